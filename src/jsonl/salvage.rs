//! Recovers the intact records from a line that is not one JSON object. A crash can leave such a line.

use super::lines::KEPT_PER_LINE;
use super::parse::is_space;
use super::{Parser, Span, Value};
use crate::memory;

/// The kind of damage in a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Part of the line is not a complete record, and cannot be read.
    Torn,
    /// The line holds complete records with no newline between them.
    Joined,
    /// The line holds zero bytes, where the file system had not yet written the data.
    Nul,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Salvage {
    pub records: Vec<Span>,
    pub fault: Fault,
}

/// Returns the intact records in a damaged line, and the kind of damage. Returns `None` for a blank line.
pub fn salvage(parser: &mut Parser, line: &[u8]) -> Option<Salvage> {
    salvage_also(parser, line, |_| false)
}

/// Works like `salvage`, but also accepts an object as a record if `is_other_record` returns true for it.
pub fn salvage_also(parser: &mut Parser, line: &[u8], is_other_record: fn(Value) -> bool) -> Option<Salvage> {
    let is_record = |value: Value| is_record(value) || is_other_record(value);
    let mut records = Vec::new();
    let mut is_torn = false;
    let mut start = 0;
    for run in line.split(|&byte| byte == 0) {
        if !run.is_empty() {
            is_torn |= !salvage_run(parser, &line[..start + run.len()], start, &mut records, is_record);
        }
        start += run.len() + 1;
    }
    let fault = match (is_torn, line.contains(&0)) {
        (true, _) => Fault::Torn,
        (false, true) => Fault::Nul,
        (false, false) if records.is_empty() => return None,
        (false, false) => Fault::Joined,
    };
    memory::claim(records.len() * KEPT_PER_LINE);
    parser.salvaged += 1 + records.len();
    Some(Salvage { records, fault })
}

/// Collects the complete records at both ends of `line[start..]`. Returns whether only whitespace is left between them.
fn salvage_run(
    parser: &mut Parser,
    line: &[u8],
    mut start: usize,
    records: &mut Vec<Span>,
    is_record: impl Fn(Value) -> bool + Copy,
) -> bool {
    while let Some(record) = parser.parse_start(&line[start..]).filter(|&value| is_record(value)) {
        let span = record.span();
        records.push(start as u32 + span.start..start as u32 + span.end);
        start += span.end as usize;
    }
    let from_the_front = records.len();
    let mut rest = &line[start..];
    while let Some(span) = last_object(rest).filter(|span| parser.parse(&rest[span.clone()]).is_some_and(is_record)) {
        records.push((start + span.start) as u32..(start + span.end) as u32);
        rest = &rest[..span.start];
    }
    records[from_the_front..].reverse();
    rest.iter().all(|&byte| is_space(byte))
}

/// Returns whether `value` is a whole record and not an object nested in a torn one. It looks for fields that only
/// records have.
fn is_record(value: Value) -> bool {
    let [type_, role, message] = value.pick(["type", "role", "message"]);
    let record_fields = value.pick(["parentUuid", "sessionId", "leafUuid", "snapshot", "payload"]);
    (type_.is_string() && record_fields.into_iter().any(Value::is_present))
        || (role.is_present() && message.is_present())
}

/// Returns the range of the object at the end of `text`. It matches braces backwards, which takes linear time whatever
/// the torn text before the object contains.
fn last_object(text: &[u8]) -> Option<std::ops::Range<usize>> {
    let last = text.iter().rposition(|&byte| !is_space(byte))?;
    if text[last] != b'}' {
        return None;
    }
    let mut depth = 0u32;
    let mut in_string = false;
    for at in (0..=last).rev() {
        match text[at] {
            b'"' => in_string ^= text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0,
            b'}' if !in_string => depth += 1,
            b'{' if !in_string && depth == 1 => return Some(at..last + 1),
            b'{' if !in_string => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &str = r#"{"parentUuid":null,"type":"user","text":"a \" } { \\"}"#;

    fn found(line: &str) -> Option<(usize, Fault)> {
        let Salvage { records, fault } = salvage(&mut Parser::default(), line.as_bytes())?;
        assert!(records.iter().all(|span| crate::jsonl::slice(line.as_bytes(), span) == RECORD.as_bytes()));
        Some((records.len(), fault))
    }

    #[test]
    fn finds_the_record_after_a_tear_at_any_byte() {
        for cut in 1..RECORD.len() {
            assert_eq!(found(&format!("{}{RECORD}\r", &RECORD[..cut])), Some((1, Fault::Torn)), "cut at {cut}");
        }
    }

    #[test]
    fn tells_the_faults_apart() {
        assert_eq!(found(" \r"), None);
        assert_eq!(found(&format!("{RECORD} {RECORD}")), Some((2, Fault::Joined)));
        assert_eq!(found(&format!("\0\0{RECORD}\0")), Some((1, Fault::Nul)));
        assert_eq!(found(r#"{"parentUuid":null,"content":[{"type":"text"}"#), Some((0, Fault::Torn)));
    }
}
