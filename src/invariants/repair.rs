//! Asserts properties of repairs: a second repair finds nothing, a rollout's bytes keep their offsets, a scrub agrees
//! with a full check, and an undo restores the exact bytes.

use std::fs;
use std::path::Path;

use serde_json::Value as Tree;

use crate::agents::backend::Links;
use crate::agents::claude::repair::{ClaudeTranscript, ScrubNeed, check_scrub_need};
use crate::agents::codex::repair::CodexTranscript;
use crate::agents::messages::API;
use crate::agents::{Agent, Homes};
use crate::api_error::MARK;
use crate::conversation::{Depth, Media};
use crate::error::{Error, Result};
use crate::image::Format;
use crate::job::JobContext;
use crate::jsonl::{Draft, Source, Span};
use crate::repair::{self, Counts, Mode, Plan, RepairContext, Report, RuleSettings};
use crate::rules::image::is_over;
use crate::sessions::undo::{UndoSettings, undo_session};
use crate::sessions::{self, Backends, RepairSettings};

fn options(mode: Mode) -> RuleSettings {
    RuleSettings { mode, stubs_huge_images: true, ..RuleSettings::default() }
}

/// Returns `text` with the edits of `plan` applied, and the plan's report.
pub fn applied(text: &[u8], mut plan: Plan) -> (Vec<u8>, Report) {
    let mut repaired = Vec::new();
    let mut copied = 0;
    for (range, with) in plan.edits.remove(0).replacements {
        repaired.extend([&text[copied..range.start as usize], &with].concat());
        copied = range.end as usize;
    }
    repaired.extend(&text[copied..]);
    (repaired, plan.report)
}

/// Repairs a Claude Code transcript in memory. Returns `None` if `text` is not a transcript.
fn repaired(text: &[u8], mode: Mode) -> Option<(Vec<u8>, Report)> {
    repaired_saving_to(None, text, mode)
}

fn repaired_saving_to(side_folder: Option<&Path>, text: &[u8], mode: Mode) -> Option<(Vec<u8>, Report)> {
    let job = JobContext::default();
    let options = options(mode);
    let source = Source::memory(text, &job);
    let repair_context = RepairContext { side_folder, ..RepairContext::in_memory(&options) };
    let plan = ClaudeTranscript::survey(source, mode)
        .and_then(|transcript| repair::plan(transcript, Draft::new(vec![source], false), repair_context));
    let (repaired, report) = match plan {
        Err(Error::UnknownFormat(_) | Error::IndentedRecord { .. }) => return None,
        plan => applied(text, plan.unwrap()),
    };
    assert!(
        mode != Mode::Scrub
            || report.findings.is_empty()
            || check_scrub_need(source, &options).unwrap() != ScrubNeed::Nothing,
        "the first look missed it"
    );
    Some((repaired, report))
}

fn plan_transcript(text: &[u8], options: &RuleSettings) -> Plan {
    let job = JobContext::default();
    let source = Source::memory(text, &job);
    let transcript = ClaudeTranscript::survey(source, Mode::Full).unwrap();
    repair::plan(transcript, Draft::new(vec![source], false), RepairContext::in_memory(options)).unwrap()
}

fn plan_rollout(text: &[u8]) -> Result<Plan> {
    let job = JobContext::default();
    let options = options(Mode::Full);
    let draft = CodexTranscript::draft(vec![Source::memory(text, &job)]);
    let path = Path::new("/rollout-2026-01-02T03-04-05-0199aaaa-0000-7000-8000-000000000001.jsonl");
    repair::plan(CodexTranscript::survey(path, &draft)?, draft, RepairContext::in_memory(&options))
}

fn is_damaged(text: &[u8], line: u32) -> bool {
    let line = text.split(|&byte| byte == b'\n').nth(line as usize - 1).unwrap();
    crate::jsonl::Parser::default().parse(line).is_none()
}

/// Asserts that every edit of a rollout either keeps the length of what it replaces or is appended, and that a second
/// repair finds nothing.
pub fn assert_no_byte_moves(text: &[u8]) {
    let plan = match plan_rollout(text) {
        Err(Error::UnknownFormat(_)) => return,
        // If a fix does not fit in place, it is normally appended. That is impossible only for the header and for a
        // line that holds several records.
        Err(Error::NoRoom { line }) if line == 1 || is_damaged(text, line) => return,
        plan => plan.unwrap(),
    };
    for (range, with) in &plan.edits[0].replacements {
        assert!(
            range.end - range.start == with.len() as u64 || range.start == text.len() as u64,
            "{range:?} becomes {} bytes",
            with.len()
        );
    }
    let (once, report) = applied(text, plan);
    assert_eq!(once == text, report.findings.is_empty());
    let again = plan_rollout(&once).unwrap().report.findings;
    let [before, after] = [text, &once].map(String::from_utf8_lossy);
    assert!(again.is_empty(), "{before}\n{:#?}\n{after}\n{again:#?}", report.findings);
}

/// Asserts that a repair changes the text exactly when it reports a finding, and that a second repair finds nothing.
pub fn assert_repair_settles(text: &[u8]) {
    for mode in [Mode::Scrub, Mode::Full] {
        let Some((once, report)) = repaired(text, mode) else { continue };
        assert_eq!(once == text, report.findings.is_empty());
        let (_, again) = repaired(&once, mode).expect("a transcript stays one");
        let [before, after] = [text, &once].map(String::from_utf8_lossy);
        assert!(again.findings.is_empty(), "{before}\n{:#?}\n{after}\n{:#?}", report.findings, again.findings);
    }
}

/// Asserts that no rule finds anything after each step of the last resort.
pub fn assert_last_resort_settles(text: &[u8]) {
    let last_resort =
        RuleSettings { error: Some("400 Rejected".to_owned()), is_last_resort: true, ..options(Mode::Full) };
    let Some((mut text, _)) = repaired(text, Mode::Full) else { return };
    for _ in 0..4 {
        let (after, report) = applied(&text, plan_transcript(&text, &last_resort));
        let again = repaired(&after, Mode::Full).unwrap().1.findings;
        let [shown_before, shown_after] = [&text, &after].map(|text| String::from_utf8_lossy(text));
        assert!(again.is_empty(), "{shown_before}\n{:#?}\n{shown_after}\n{again:#?}", report.findings);
        // Disable the mark, so that the same error counts as new and triggers the next step.
        text = shown_after.replace(MARK, "unmarked").into_bytes();
    }
}

/// Asserts that, if `check` sees an active error, a plain scrub fixes every fault that needs no shortening, and
/// shortens nothing. Returns false if `text` has no active error or no such fault, in which case nothing was tested.
#[cfg(test)]
pub fn assert_scrub_fixes_what_check_finds(text: &[u8]) -> bool {
    use crate::rules::RuleName::{ImageCount, RequestSize, TooLong, UnknownBlock};
    const SHORTENING: [crate::rules::RuleName; 4] = [TooLong, ImageCount, RequestSize, UnknownBlock];

    let Some((_, checked)) = repaired(text, Mode::Full) else { return false };
    let is_active = checked.last_error.is_some_and(|error| !error.is_handled && !error.message.contains("529"));
    if !is_active || checked.findings.iter().all(|finding| SHORTENING.contains(&finding.rule)) {
        return false;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("projects/p/session.jsonl");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    let user_home = folder.path().join("home");
    let backends = Backends::new(Homes { user_home, ..Homes::default() });
    let settings = RepairSettings { rules: options(Mode::Scrub), is_forced: true, ..RepairSettings::default() };
    let scrubbed = sessions::scrub(&backends, &path, settings, &JobContext::default()).unwrap().remove(0);
    assert!(scrubbed.report.unwrap().findings.iter().all(|finding| !SHORTENING.contains(&finding.rule)));

    let check = RuleSettings { skip: SHORTENING.to_vec(), ..options(Mode::Full) };
    let left = plan_transcript(&fs::read(&path).unwrap(), &check).report;
    assert!(left.findings.is_empty(), "{}\n{:#?}", String::from_utf8_lossy(text), left.findings);
    true
}

/// Repairs `text` on disk, with a journal and side files, and asserts that an undo restores the exact bytes.
pub fn assert_undo_is_exact(text: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = &crate::fs::real_path(folder.path()).unwrap().join("session.jsonl");
    let in_memory = repaired_saving_to(Some(&path.with_extension("").join("tool-results")), text, Mode::Full);
    let Some((expected, _)) = in_memory.filter(|(_, report)| !report.findings.is_empty()) else { return };
    fs::write(path, text).unwrap();
    let user_home = path.with_file_name("home");
    let backends = Backends::new(Homes { user_home, ..Homes::default() });
    let settings = RepairSettings { rules: options(Mode::Full), keeps_journal: true, ..RepairSettings::default() };
    if !backends
        .identify(path, Links::Ignore, &JobContext::default())
        .is_ok_and(|session| session.agent == Agent::Claude)
    {
        return;
    }
    sessions::repair_file(&backends, path, &settings, &JobContext::default()).unwrap();
    assert!(fs::read(path).unwrap() == expected, "the file differs from the repair in memory");
    let own = backends.identify_repaired(path, &JobContext::default()).unwrap();
    assert_eq!(undo_session(&own, true, UndoSettings::default(), &JobContext::default()).unwrap().remaining, 0);
    assert!(fs::read(path).unwrap() == text, "the undo is not exact");
}

/// Asserts that the scrub, which skips most lines, reports the same counts as a full parse of each line.
pub fn assert_scrub_misses_nothing(text: &[u8]) {
    for line in text.split(|&byte| byte == b'\n') {
        if let Ok(record) = serde_json::from_slice::<Tree>(line) {
            assert_eq!(repaired(line, Mode::Scrub).unwrap().1.counts, count_plainly(&record));
        }
    }
}

fn count_plainly(record: &Tree) -> Counts {
    let content = match record["type"].as_str() {
        Some("user") => &record["message"]["content"],
        Some("assistant") if record["isApiErrorMessage"] != true => &record["message"]["content"],
        Some("attachment") if record["attachment"]["type"] == "queued_command" => &record["attachment"]["prompt"],
        _ => &Tree::Null,
    };
    let blocks = || content.as_array().into_iter().flatten();
    let nested =
        blocks().filter(|block| block["type"] == "tool_result").filter_map(|result| result["content"].as_array());
    let mut counts = Counts::default();
    for block in blocks().chain(nested.flatten()) {
        let source = &block["source"];
        if block["type"] == "image" && source["type"].as_str().is_none_or(|kind| kind == "base64") {
            let data = source["data"].as_str().unwrap_or_default().as_bytes();
            let declared = Format::ALL.into_iter().find(|format| source["media_type"] == format.media_type());
            let image = Media::new(true, Span::default(), Some(data), declared, Depth::Labels);
            if image.is_broken() || is_over(&image, &API.limits, 0) {
                counts.stubbed += 1;
            } else if image.is_mislabelled() || !image.is_strict {
                counts.corrected += 1;
            }
        } else if block["type"] == "text" && block["text"].as_str().is_some_and(crate::jsonl::is_blank) {
            counts.cache_stripped += u32::from(block.get("cache_control").is_some());
        }
    }
    counts
}
