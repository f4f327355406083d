//! Codex opens no rollout that does not begin with its `session_meta`.

use serde_json::json;

use super::CodexTranscript as Codex;
use super::item::{Item, Role};
use super::outline::{BYTE_ORDER_MARK, is_slight};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::{files, write};
use crate::error::{Error, Result};
use crate::jsonl::{self, Parser, Source, Value};
use crate::rules::{Case, Finding, Findings, Fix, Site};

/// A rollout's settings are among its first lines.
const LINES_WITH_SETTINGS: u32 = 200;

pub fn check(codex: &Codex, case: &Case) -> Findings {
    let (draft, site) = (case.conversation.draft, Site::Line { file: 0, line: 1 });
    let source = draft.sources[0];
    if draft.has_new_start() {
        return Ok(Vec::new());
    }
    if codex.outline.ends.starts_with_header == Some(false)
        && let Some(header) = rebuilt(codex, source)?
    {
        let end = room_at_start(source, header.len() as u64 + 1)?.ok_or(Error::NoRoom { line: 1 })?;
        let mut with = header.into_bytes();
        with.resize(end as usize - 1, b' ');
        with.push(b'\n');
        let (fault, cure) =
            ("the file does not begin with its header", "writes one over the first lines, which hold no conversation");
        return Ok(vec![Finding::new(site, fault, cure, vec![Fix::Gap { file: 0, range: 0..end, with }])]);
    }
    let mark = 0..BYTE_ORDER_MARK.len() as u64;
    if source.len < mark.end || source.read(mark.clone())? != BYTE_ORDER_MARK {
        return Ok(Vec::new());
    }
    let fix = Fix::Gap { file: 0, range: mark, with: vec![b' '; BYTE_ORDER_MARK.len()] };
    Ok(vec![Finding::new(site, "a byte-order mark hides the header", "blanks it", vec![fix])])
}

/// A new header. `None` if the file's name holds no thread id, since Codex would not find such a file anyway.
fn rebuilt(codex: &Codex, source: Source) -> Result<Option<String>> {
    let Some(id) = files::thread_id(&codex.path) else { return Ok(None) };
    let (mut time, mut cwd, mut provider) = (None, None, None);
    let (mut lines, mut parser) = (source.lines(0..source.len), Parser::default());
    while let Some(line) = lines.next_line()?.filter(|line| line.number <= LINES_WITH_SETTINGS) {
        let record = parser.parse(line.bytes).unwrap_or_default();
        let settings = record.get("payload").get("thread_settings").or(record.get("payload"));
        time = time.or_else(|| record.get("timestamp").text());
        cwd = cwd.or_else(|| settings.get("cwd").filled_text());
        provider = provider.or_else(|| settings.get("model_provider_id").filled_text());
    }
    let home = std::path::absolute(&codex.path)?;
    let provider = provider
        .map(Ok)
        .or_else(|| files::home_of(&home).map(|home| write::provider(home, source.watch)))
        .transpose()?;
    let (time, cwd) = (time.unwrap_or_default(), cwd.unwrap_or_else(|| "/".to_owned()));
    let mut meta = json!({ "id": id, "timestamp": time, "cwd": cwd, "originator": "threadmend", "cli_version": "0.0.0", "source": "cli" });
    meta["model_provider"] = provider.unwrap_or_else(|| "openai".to_owned()).into();
    let mut ordinal = "";
    if codex.outline.ends.is_paginated {
        (meta["history_mode"], ordinal) = ("paginated".into(), r#""ordinal":0,"#);
    }
    Ok(Some(format!(r#"{{"timestamp":{},{ordinal}"type":"session_meta","payload":{meta}}}"#, jsonl::quote(&time))))
}

/// The end of the fewest first lines that add up to `needed` bytes. `None` if any of them holds conversation.
fn room_at_start(source: Source, needed: u64) -> Result<Option<u64>> {
    let (mut lines, mut parser) = (source.lines(0..source.len), Parser::default());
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
        if !is_expendable || end >= needed {
            return Ok(is_expendable.then_some(end));
        }
    }
    Ok(None)
}

/// Whether a header may overwrite the record. Codex writes its instructions and settings anew when it resumes.
fn is_expendable(record: Value) -> bool {
    match RolloutLine::new(record) {
        RolloutLine::Response(item) => Item::new(item, &mut Vec::new()).role == Role::Harness,
        RolloutLine::Event(_) => is_slight(record),
        RolloutLine::TurnContext(_) | RolloutLine::Bookkeeping | RolloutLine::Unknown => true,
        RolloutLine::Meta(_) | RolloutLine::Compacted(_) | RolloutLine::Unmapped => false,
    }
}
