//! Records that a repair adds at the end of a rollout, which moves no byte.

use super::outline::Outline;
use crate::jsonl::{Draft, quote};

/// An event that is neither sent nor displayed.
pub const EMPTY_EVENT: &str = r#"{"type":"token_count"}"#;

pub fn record(time: &str, ordinal: Option<u64>, type_: &str, payload: &str) -> String {
    let ordinal = ordinal.map(|ordinal| format!(r#","ordinal":{ordinal}"#)).unwrap_or_default();
    format!(r#"{{"timestamp":{}{ordinal},"type":"{type_}","payload":{payload}}}"#, quote(time))
}

/// The bytes that add these records, each a type and a payload, to what `draft` has at its end.
pub fn lines(outline: &Outline, draft: &Draft, records: &[(&str, &str)]) -> Vec<u8> {
    let ends = &outline.ends;
    // A repair can have raised the last records' ordinals.
    let own = outline.records.iter().filter(|record| record.extent.file == 0);
    let highest = own.filter_map(|record| record.ordinal).max().max(ends.highest_ordinal);
    let appended = draft.appended();
    let mut lines = if ends.has_final_newline || !appended.is_empty() { Vec::new() } else { b"\n".to_vec() };
    let appended_records = appended.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).count() as u64;
    let time = format!("{:.3}", jiff::Timestamp::now());
    for (&(type_, payload), step) in records.iter().zip(appended_records + 1..) {
        let ordinal = if ends.is_paginated { highest.map(|highest| highest.saturating_add(step)) } else { None };
        lines.extend(record(&time, ordinal, type_, payload).into_bytes());
        lines.push(b'\n');
    }
    lines
}
