//! Some releases wrote a tool's output with raw newlines in it, which spreads one event over several lines.

use crate::error::Result;
use crate::import::{Input, records_in};
use crate::jsonl::{Kind, MAX_LINE, Parser, Value};
use crate::memory;

/// Like `Input::records`, but it puts such an event together again.
pub fn records(input: &Input, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
    let (mut lines, mut parser, mut unreadable) = (input.lines(), Parser::default(), 0);
    let mut spread = Spread::default();
    while let Some(line) = lines.next_line()? {
        let event = parser.parse(line.bytes).filter(|&value| is_event(value));
        let goes_on = if let Some(event) = event {
            spread.finish(&mut unreadable, &mut visit) && visit(event)
        } else {
            spread.add(line.bytes);
            (spread.is_in_string && spread.lines.len() < MAX_LINE / 8) || spread.finish(&mut unreadable, &mut visit)
        };
        if !goes_on {
            return Ok(unreadable);
        }
    }
    spread.finish(&mut unreadable, &mut visit);
    Ok(unreadable)
}

/// Inside a string every quote is escaped, so no piece of one passes for an event.
fn is_event(value: Value) -> bool {
    value.get("type").kind() == Kind::String
}

/// The lines since the last whole event.
#[derive(Default)]
struct Spread {
    /// As they were, each with its newline.
    lines: Vec<u8>,
    /// On one line, with what JSON forbids in a string escaped.
    joined: Vec<u8>,
    is_in_string: bool,
}

impl Spread {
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

    /// Shows `visit` the event that the lines make, or else what each holds. Returns whether it wants more.
    fn finish(&mut self, unreadable: &mut usize, mut visit: impl FnMut(Value) -> bool) -> bool {
        if self.lines.is_empty() {
            return true;
        }
        let (Self { lines, joined, .. }, mut parser) = (std::mem::take(self), Parser::default());
        if let Some(event) = parser.parse(&joined).filter(|&value| is_event(value)) {
            return visit(event);
        }
        lines.split(|&byte| byte == b'\n').all(|line| records_in(line, &mut parser, unreadable, &mut visit))
    }
}
