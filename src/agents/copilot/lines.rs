//! Reads Copilot CLI's event log. Some releases wrote a tool's output with unescaped newlines, which splits one event
//! over several lines. This module joins those lines again.

use crate::error::Result;
use crate::import::{Input, records_in};
use crate::jsonl::{MAX_LINE, Parser, Value};
use crate::memory;

/// Works like `Input::records`, but rejoins events that are split over several lines.
pub fn records(input: &Input, mut visit: impl FnMut(Value) -> bool) -> Result<u32> {
    let mut lines = input.lines();
    let mut parser = Parser::default();
    let mut unreadable = 0;
    let mut split_event = SplitEvent::default();
    while let Some(line) = lines.next_line()? {
        let event = parser.parse(line.bytes).filter(|&value| is_event(value));
        let should_continue = if let Some(event) = event {
            split_event.finish(&mut unreadable, &mut visit) && visit(event)
        } else {
            split_event.add(line.bytes);
            (split_event.is_in_string && split_event.lines.len() < MAX_LINE / 8)
                || split_event.finish(&mut unreadable, &mut visit)
        };
        if !should_continue {
            return Ok(unreadable);
        }
    }
    split_event.finish(&mut unreadable, &mut visit);
    Ok(unreadable)
}

/// Returns whether `value` is an event. A fragment of a string cannot look like one, because its quotes are escaped.
fn is_event(value: Value) -> bool {
    value.get("type").is_string()
}

/// The lines that have been read since the last complete event.
#[derive(Default)]
struct SplitEvent {
    /// The original lines, each with its newline.
    lines: Vec<u8>,
    /// The lines joined into one, with the newlines, carriage returns and tabs inside strings escaped.
    joined: Vec<u8>,
    is_in_string: bool,
}

impl SplitEvent {
    fn add(&mut self, line: &[u8]) {
        // `lines` and `joined` both double as they grow, and an escape can lengthen the joined text.
        memory::claim((self.lines.len() + line.len()) * 6);
        self.lines.extend_from_slice(line);
        self.lines.push(b'\n');
        let mut is_escaped = false;
        for &byte in line.strip_suffix(b"\r").unwrap_or(line).iter().chain(b"\n") {
            match byte {
                b'\n' if self.is_in_string => self.joined.extend_from_slice(br"\n"),
                b'\r' if self.is_in_string => self.joined.extend_from_slice(br"\r"),
                b'\t' if self.is_in_string => self.joined.extend_from_slice(br"\t"),
                _ => self.joined.push(byte),
            }
            self.is_in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
        }
    }

    /// Calls `visit` with the joined event or, if that is invalid, with the records on each line. Returns false as soon
    /// as `visit` does.
    fn finish(&mut self, unreadable: &mut u32, mut visit: impl FnMut(Value) -> bool) -> bool {
        if self.lines.is_empty() {
            return true;
        }
        let Self { lines, joined, .. } = std::mem::take(self);
        let mut parser = Parser::default();
        if let Some(event) = parser.parse(&joined).filter(|&value| is_event(value)) {
            return visit(event);
        }
        lines.split(|&byte| byte == b'\n').all(|line| records_in(line, &mut parser, unreadable, &mut visit))
    }
}
