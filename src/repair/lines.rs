//! Applies a plan to text in memory line by line, for callers that hold one object for each line.

use crate::jsonl::Replacements;

/// Each line of `text` that changes, counted from 1, with its new JSON, or `None` if the line is removed.
pub fn changed_lines(text: &[u8], replacements: Replacements) -> Vec<(u32, Option<String>)> {
    let (mut changed, mut replacements, mut start) = (Vec::new(), replacements.into_iter().peekable(), 0);
    for (end, number) in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).zip(1..) {
        if replacements.peek().is_none() {
            break;
        }
        let (mut line, mut copied) = (None::<Vec<u8>>, start);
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
