//! Applies a plan to text in memory line by line, for callers that hold one object for each line.

use crate::jsonl::Replacements;

/// Returns the number, counted from 1, and the new JSON of each line that changes. A removed line has `None`.
pub fn changed_lines(text: &[u8], replacements: Replacements) -> Vec<(u32, Option<String>)> {
    let mut changed = Vec::new();
    let mut replacements = replacements.into_iter().peekable();
    let mut start = 0;
    for (end, number) in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).zip(1..) {
        if replacements.peek().is_none() {
            break;
        }
        let mut line: Option<Vec<u8>> = None;
        let mut copied = start;
        while let Some((range, with)) = replacements.next_if(|(range, _)| (range.start as usize) < end) {
            line.get_or_insert_default().extend([&text[copied..range.start as usize], &with].concat());
            copied = range.end as usize;
        }
        if let Some(mut line) = line {
            line.extend(&text[copied..end]);
            let json = if line.is_empty() { None } else { Some(String::from_utf8_lossy(&line).into_owned()) };
            changed.push((number, json));
        }
        start = end;
    }
    changed
}
