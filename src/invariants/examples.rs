//! Helpers for the rules' unit tests. They build small conversations and run a single rule on them.

use std::fmt::Display;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::repair::applied;
use crate::agents::claude::repair::ClaudeTranscript;
use crate::agents::codex::repair::CodexTranscript;
use crate::agents::messages::Request;
use crate::job::JobContext;
use crate::jsonl::{Draft, Source};
use crate::repair::{self, Mode, RepairContext, RuleSettings, Transcript};
use crate::rules::RuleName;

pub const THREAD_ID: &str = "0199aaaa-0000-7000-8000-000000000001";

/// Returns `text` after a repair that runs only `rules`.
fn repaired<T: Transcript>(
    rules: &[RuleName],
    text: &[u8],
    error: Option<&str>,
    transcript: T,
    draft: Draft,
) -> String {
    let options = RuleSettings {
        skip: transcript.rules().iter().map(|rule| rule.name).filter(|name| !rules.contains(name)).collect(),
        error: error.map(str::to_owned),
        is_last_resort: rules.contains(&RuleName::LastResort),
        ..RuleSettings::default()
    };
    let plan = repair::plan(transcript, draft, RepairContext::in_memory(&options)).unwrap();
    String::from_utf8(applied(text, plan).0).unwrap()
}

fn to_lines(values: &[impl Display]) -> String {
    values.iter().map(|value| value.to_string() + "\n").collect()
}

fn from_lines(text: &str) -> Vec<Value> {
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn request(rule: RuleName, messages: &[impl Display], error: Option<&str>) -> Vec<Value> {
    request_with(&[rule], messages, error)
}

pub fn request_with(rules: &[RuleName], messages: &[impl Display], error: Option<&str>) -> Vec<Value> {
    let text = to_lines(messages);
    let job = JobContext::default();
    let source = Source::memory(text.as_bytes(), &job);
    from_lines(&repaired(
        rules,
        text.as_bytes(),
        error,
        Request::survey(source).unwrap(),
        Draft::new(vec![source], false),
    ))
}

fn repaired_transcript(rule: RuleName, text: &str, error: Option<&str>) -> String {
    let job = JobContext::default();
    let source = Source::memory(text.as_bytes(), &job);
    let transcript = ClaudeTranscript::survey(source, Mode::Full).unwrap();
    repaired(&[rule], text.as_bytes(), error, transcript, Draft::new(vec![source], false))
}

pub fn transcript(rule: RuleName, records: &[Value], error: Option<&str>) -> Vec<Value> {
    from_lines(&repaired_transcript(rule, &to_lines(records), error))
}

pub fn transcript_text(rule: RuleName, text: &str) -> String {
    repaired_transcript(rule, text, None)
}

fn repaired_rollout(rule: RuleName, text: &[u8], error: Option<&str>) -> String {
    let job = JobContext::default();
    let draft = CodexTranscript::draft(vec![Source::memory(text, &job)]);
    let path = format!("/rollout-2026-01-02T03-04-05-{THREAD_ID}.jsonl");
    repaired(&[rule], text, error, CodexTranscript::survey(Path::new(&path), &draft).unwrap(), draft)
}

/// Repairs a rollout with `rule`, and returns the payloads of the remaining items and compactions. If the repair has
/// written a replacement history, that history replaces all the payloads before it.
pub fn rollout(rule: RuleName, records: &[Value], error: Option<&str>) -> Vec<Value> {
    let mut payloads = Vec::new();
    for mut record in from_lines(&repaired_rollout(rule, to_lines(records).as_bytes(), error)) {
        if record["payload"]["origin"].is_string() {
            payloads = serde_json::from_value(record["payload"]["replacement_history"].take()).unwrap();
        } else if record["type"] != "event_msg" {
            payloads.push(record["payload"].take());
        }
    }
    payloads
}

pub fn rollout_text(rule: RuleName, text: &[u8]) -> String {
    repaired_rollout(rule, text, None)
}

pub fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

pub fn user(blocks: impl Into<Vec<Value>>) -> Value {
    json!({"role": "user", "content": blocks.into()})
}

pub fn reply(blocks: impl Into<Vec<Value>>) -> Value {
    json!({"role": "assistant", "content": blocks.into()})
}

/// Returns the record in which Claude Code would save `message`.
pub fn record(uuid: &str, parent: Option<&str>, message: &Value) -> Value {
    json!({"parentUuid": parent, "uuid": uuid, "type": message["role"], "message": message})
}

/// Returns the record in which Codex would save an item.
pub fn item(payload: &Value) -> Value {
    json!({"type": "response_item", "payload": payload})
}

/// Returns the record in which Codex would save a prompt.
pub fn said(words: &str) -> Value {
    item(&json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": words}]}))
}

pub fn text(words: &str) -> Value {
    json!({"type": "text", "text": words})
}

pub fn thinking(signature: &str) -> Value {
    json!({"type": "thinking", "thinking": "hm", "signature": signature})
}

pub fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Read", "input": {}})
}

pub fn result(id: &str, content: impl Into<Value>) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": content.into()})
}

/// Returns a server-side web search call and its result.
pub fn web_search(id: &str, url: &str) -> [Value; 2] {
    [
        json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}),
        json!({"type": "web_search_tool_result", "tool_use_id": id, "content": [{"type": "web_search_result", "url": url}]}),
    ]
}

pub fn citing(url: &str) -> Value {
    with(text("a fact"), "citations", json!([{"type": "web_search_result_location", "url": url}]))
}

pub fn pdf(bytes: &str) -> Value {
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": BASE64_STANDARD.encode(bytes)});
    json!({"type": "document", "source": source})
}

pub fn image(media_type: &str, data: &str) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
}

/// Returns a black PNG that is one pixel high, in base64.
pub fn png(width: u32) -> String {
    let mut bytes = std::io::Cursor::new(Vec::new());
    ::image::GrayImage::new(width, 1).write_to(&mut bytes, ::image::ImageFormat::Png).unwrap();
    BASE64_STANDARD.encode(bytes.into_inner())
}

pub fn png_block(width: u32) -> Value {
    image("image/png", &png(width))
}

pub fn width_of(image: &Value) -> u32 {
    let bytes = BASE64_STANDARD.decode(image["source"]["data"].as_str().unwrap()).unwrap();
    ::image::load_from_memory(&bytes).unwrap().width()
}
