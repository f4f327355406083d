//! Formats the records that a repair adds at the end of a rollout. Appending is safe because it moves no existing byte.

use super::outline::RolloutOutline;
use crate::jsonl::{Draft, quote};

/// The payload of an event that Codex neither sends nor displays.
pub const EMPTY_EVENT: &str = r#"{"type":"token_count"}"#;

pub fn record(time: &str, ordinal: Option<u64>, type_: &str, payload: &str) -> String {
    let ordinal = ordinal.map(|ordinal| format!(r#","ordinal":{ordinal}"#)).unwrap_or_default();
    format!(r#"{{"timestamp":{}{ordinal},"type":"{type_}","payload":{payload}}}"#, quote(time))
}

/// Returns the lines that add `records`, each a type and a payload, after anything that `draft` has already appended.
pub fn lines(outline: &RolloutOutline, draft: &Draft, records: &[(&str, &str)]) -> Vec<u8> {
    let facts = &outline.facts;
    // Check the records too, because this repair may have raised their ordinals since the file was scanned.
    let own = outline.records.iter().filter(|record| record.extent.file == 0);
    let highest = own.filter_map(|record| record.ordinal).max().max(facts.highest_ordinal);
    let appended = draft.appended();
    let mut lines = if facts.has_final_newline || !appended.is_empty() { Vec::new() } else { b"\n".to_vec() };
    let appended_records = appended.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).count() as u64;
    let time = format!("{:.3}", jiff::Timestamp::now());
    for (&(type_, payload), step) in records.iter().zip(appended_records + 1..) {
        let ordinal = if facts.is_paginated { highest.map(|highest| highest.saturating_add(step)) } else { None };
        lines.extend(record(&time, ordinal, type_, payload).into_bytes());
        lines.push(b'\n');
    }
    lines
}
