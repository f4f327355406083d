//! The rule that restores a rollout's header. Codex cannot open a rollout unless its first line is a `session_meta`
//! record.

use serde_json::json;

use super::{Codex, lines};
use crate::agents::codex::config::{Config, DEFAULT_PROVIDER};
use crate::agents::codex::files;
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::repair::item::{ItemOutline, ItemRole};
use crate::agents::codex::repair::outline::is_silent_event;
use crate::error::{Error, Result};
use crate::jsonl::{self, Parser, Source, Value};
use crate::rules::{Finding, Fix, OwnRule, RuleName, Site};

/// Only this many lines at the start of a rollout are searched for its header and settings.
const LINES_WITH_SETTINGS: u32 = 200;

/// Finds a header that is missing, torn, misplaced or preceded by a byte-order mark. Codex then fails with `does not
/// start with session metadata` or `failed to parse thread ID`. The fix blanks the byte-order mark, moves the header to
/// the first line, or writes a new header over leading lines that hold no conversation.
pub const RULE: OwnRule<Codex> = lines::rule(RuleName::SessionHeader, |codex, context| {
    let draft = context.draft;
    let site = Site::Line { file: 0, line: 1 };
    let source = draft.sources[0];
    if draft.has_new_start() {
        return Ok(Vec::new());
    }
    // A new header needs the thread id from the file name. Without one, Codex would not find the file anyway.
    if codex.outline.facts.starts_with_header == Some(false)
        && let Some(id) = files::thread_id(&codex.path)
    {
        if let Some(with) = with_header_first(source, id)? {
            let fix = Fix::Gap { file: 0, range: 0..with.len() as u64, with };
            return Ok(vec![Finding::new(site, "the header is not the first line", "moves it there", vec![fix])]);
        }
        let header = rebuild_header(codex, source, id)?;
        let end = room_at_start(source, header.len() as u64 + 1)?.ok_or(Error::NoRoom { line: 1 })?;
        let mut with = header.into_bytes();
        with.resize(end as usize - 1, b' ');
        with.push(b'\n');
        let fault = "the file does not start with a header";
        let action = "writes a new header over the first lines, which hold no conversation";
        return Ok(vec![Finding::new(site, fault, action, vec![Fix::Gap { file: 0, range: 0..end, with }])]);
    }
    let marks = bom_len(source)?;
    if marks == 0 {
        return Ok(Vec::new());
    }
    let fix = Fix::Gap { file: 0, range: 0..marks as u64, with: vec![b' '; marks] };
    Ok(vec![Finding::new(site, "a byte-order mark precedes the header", "replaces it with spaces", vec![fix])])
});

/// Returns the number of bytes that byte-order marks take up at the start of the file.
fn bom_len(source: Source) -> Result<usize> {
    Ok(source.lines_from(0).next_line()?.map_or(0, |line| line.offset as usize))
}

/// Returns the lines up to and including the thread's header, reordered so that the header comes first. Returns `None`
/// if no header with this `id` is found.
fn with_header_first(source: Source, id: &str) -> Result<Option<Vec<u8>>> {
    let mut lines = source.lines_from(0);
    let mut parser = Parser::default();
    let mut has_item = false;
    while let Some(line) = lines.next_line()?.filter(|line| line.number <= LINES_WITH_SETTINGS) {
        match RolloutLine::new(parser.parse(line.bytes).unwrap_or_default()) {
            RolloutLine::Meta(meta) if meta.get("id").is(id) => {
                // Fail here: items must stay at the offsets in the outline, and writing a new header instead would lose
                // the link to the parent thread.
                if has_item || !line.has_newline {
                    return Err(Error::NoRoom { line: 1 });
                }
                let mut before = source.read(0..line.offset)?;
                before[..bom_len(source)?].fill(b' ');
                return Ok(Some([line.bytes, b"\n", &before].concat()));
            }
            RolloutLine::Response(_) | RolloutLine::Compacted(_) => has_item = true,
            _ => {}
        }
    }
    Ok(None)
}

/// Returns the value of the field `key` in a torn header line, or `None` if the key is not there.
fn surviving_field<'a>(parser: &'a mut Parser, line: &'a [u8], key: &str) -> Result<Option<serde_json::Value>> {
    let key = format!("\"{key}\":");
    let Some(at) = memchr::memmem::find(line, key.as_bytes()) else { return Ok(None) };
    let value =
        parser.parse_start(&line[at + key.len()..]).and_then(|value| serde_json::from_str(&value.to_json()).ok());
    // If the key is there but its value is cut off, fail, because a header without that value would be wrong.
    value.map(Some).ok_or(Error::NoRoom { line: 1 })
}

/// Builds a new header from the remains of the old one and from the thread's settings.
fn rebuild_header(codex: &Codex, source: Source, id: &str) -> Result<String> {
    let mut time = None;
    let mut cwd = None;
    let mut provider = None;
    let mut inherited = serde_json::Map::new();
    let mut lines = source.lines_from(0);
    let mut parser = Parser::default();
    while let Some(line) = lines.next_line()?.filter(|line| line.number <= LINES_WITH_SETTINGS) {
        if line.number == 1 && parser.parse(line.bytes).is_none() {
            for key in ["history_base", "forked_from_id", "model_provider"] {
                inherited.extend(surviving_field(&mut parser, line.bytes, key)?.map(|value| (key.to_owned(), value)));
            }
        }
        let record = parser.parse(line.bytes).unwrap_or_default();
        let settings = record.get("payload").get("thread_settings").or(record.get("payload"));
        time = time.or_else(|| record.get("timestamp").text());
        cwd = cwd.or_else(|| settings.get("cwd").non_empty_text());
        provider = provider.or_else(|| settings.get("model_provider_id").non_empty_text());
    }
    let path = std::path::absolute(&codex.path)?;
    if provider.is_none()
        && !inherited.contains_key("model_provider")
        && let Some(home) = files::home_of(&path)
    {
        provider = Some(Config::read(home, source.job)?.provider().to_owned());
    }
    let time = time.unwrap_or_default();
    let cwd = cwd.unwrap_or_else(|| "/".to_owned());
    let mut meta = json!({
        "id": id, "timestamp": time, "cwd": cwd, "originator": "threadmend", "cli_version": "0.0.0", "source": "cli"
    });
    meta["model_provider"] = provider.unwrap_or_else(|| DEFAULT_PROVIDER.to_owned()).into();
    for (key, value) in inherited {
        meta[key] = value;
    }
    let mut ordinal = "";
    if codex.outline.facts.is_paginated {
        meta["history_mode"] = "paginated".into();
        ordinal = r#""ordinal":0,"#;
    }
    Ok(format!(r#"{{"timestamp":{},{ordinal}"type":"session_meta","payload":{meta}}}"#, jsonl::quote(&time)))
}

/// Returns the end offset of the fewest leading lines that add up to `needed` bytes. Returns `None` if any of them
/// holds part of the conversation.
fn room_at_start(source: Source, needed: u64) -> Result<Option<u64>> {
    let mut lines = source.lines_from(0);
    let mut parser = Parser::default();
    while let Some(line) = lines.next_line()?.filter(|line| line.has_newline) {
        let is_expendable = match parser.parse(line.bytes) {
            Some(record) => is_expendable(record),
            None => jsonl::salvage(&mut parser, line.bytes).is_none_or(|salvage| {
                salvage
                    .records
                    .iter()
                    .all(|span| parser.parse(jsonl::slice(line.bytes, span)).is_some_and(is_expendable))
            }),
        };
        let end = line.offset + line.bytes.len() as u64 + 1;
        if !is_expendable {
            break;
        }
        if end >= needed {
            return Ok(Some(end));
        }
    }
    Ok(None)
}

/// Returns whether a new header may overwrite the record. Instructions and settings may be overwritten, because Codex
/// writes them again when it resumes.
fn is_expendable(record: Value) -> bool {
    match RolloutLine::new(record) {
        RolloutLine::Response(item) => ItemOutline::new(item, &mut Vec::new()).role == ItemRole::Harness,
        RolloutLine::Event(_) => is_silent_event(record),
        RolloutLine::TurnContext(_) | RolloutLine::State | RolloutLine::Bookkeeping | RolloutLine::Unknown => true,
        RolloutLine::Meta(_) | RolloutLine::Compacted(_) | RolloutLine::Communication(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::invariants::examples::*;

    fn first_record(text: &str) -> Value {
        let repaired = rollout_text(RuleName::SessionHeader, text.as_bytes());
        assert_eq!(repaired.len(), text.len());
        serde_json::from_str(repaired.lines().next().unwrap()).unwrap()
    }

    #[test]
    fn a_header_keeps_its_parent_and_provider_whether_it_is_misplaced_or_torn() {
        let base = json!({"thread_id": "parent", "end_byte_offset": 9});
        let meta = json!({"history_base": base, "id": THREAD_ID, "model_provider": "azure", "pad": "x".repeat(400)});
        let header = json!({"type": "session_meta", "payload": meta}).to_string();
        let event = json!({"type": "event_msg", "payload": {"type": "task_started"}});
        for start in [format!("{event}\n{header}"), header[..header.len() - 50].to_owned()] {
            let meta = &first_record(&format!("{start}\n{}\n", said("q")))["payload"];
            assert_eq!((&meta["history_base"], &meta["model_provider"]), (&base, &json!("azure")));
        }
    }
}
