//! Tests of the repair engine on small Claude Code transcripts.

use serde_json::{Value, json};

use super::*;
use crate::agents::claude::repair::ClaudeTranscript;
use crate::invariants::repair::applied;
use crate::job::JobContext;
use crate::jsonl::{Draft, Source};

const BAD_ID: &str = "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'";

/// Builds a transcript with a tool call that has this id, its result and, optionally, a saved error.
fn transcript(call_id: &str, error: Option<&str>) -> Vec<u8> {
    let message = |role: &str, content: Value| json!({ "type": role, "message": { "role": role, "content": content } });
    let mut records = vec![
        message("user", json!("go")),
        message("assistant", json!([{ "type": "tool_use", "id": call_id, "name": "Read", "input": {} }])),
        message("user", json!([{ "type": "tool_result", "tool_use_id": call_id, "content": "out" }])),
    ];
    if let Some(error) = error {
        records.push(message("assistant", json!([{ "type": "text", "text": format!("API Error: 400 {error}") }])));
        records[3]["isApiErrorMessage"] = json!(true);
    }
    let mut text = Vec::new();
    for (index, mut record) in records.into_iter().enumerate() {
        record["uuid"] = json!(format!("u{index}"));
        record["parentUuid"] = json!(index.checked_sub(1).map(|parent| format!("u{parent}")));
        text.extend(format!("{record}\n").bytes());
    }
    text
}

fn repaired(text: &[u8], options: &RuleSettings) -> (Vec<u8>, Report) {
    let job = JobContext::default();
    let source = Source::memory(text, &job);
    let outline = ClaudeTranscript::survey(source, options.mode).unwrap();
    applied(text, plan(outline, Draft::new(vec![source], false), RepairContext::in_memory(options)).unwrap())
}

#[test]
fn a_healthy_transcript_gets_no_edit() {
    let text = transcript("toolu_1", None);
    let (after, report) = repaired(&text, &RuleSettings::default());
    assert_eq!((after, report.state, report.findings), (text, State::Healthy, Vec::new()));
}

#[test]
fn a_fixed_error_is_marked_so_that_a_second_repair_finds_nothing() {
    let (after, first) = repaired(&transcript("a:b", Some(BAD_ID)), &RuleSettings::default());
    assert_eq!((first.state, first.remaining, first.findings[0].line), (State::Stuck, None, 2));
    let (again, second) = repaired(&after, &RuleSettings::default());
    assert_eq!((again, second.state), (after, State::Healthy));
    assert!(second.last_error.unwrap().is_handled);
}

#[test]
fn a_skipped_rule_changes_nothing_and_marks_nothing() {
    let text = transcript("a:b", Some(BAD_ID));
    let rule = repaired(&text, &RuleSettings::default()).1.findings[0].rule;
    let (after, report) = repaired(&text, &RuleSettings { skip: vec![rule], ..RuleSettings::default() });
    assert_eq!((after, report.state), (text, State::Failing));
}

#[test]
fn an_unknown_error_removes_nothing_unless_the_last_resort_is_asked_for() {
    let text = transcript("toolu_1", Some("something new"));
    let (after, report) = repaired(&text, &RuleSettings::default());
    assert_eq!((&after, report.remaining.unwrap().reason), (&text, Reason::NoRule));
    let (after, report) = repaired(&text, &RuleSettings { is_last_resort: true, ..RuleSettings::default() });
    assert_eq!((after == text, report.findings[0].rule, report.state), (false, RuleName::LastResort, State::Failing));
}
