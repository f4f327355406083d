//! Reads a session that is saved as one JSON object, indented over many lines, instead of as JSON Lines.

use super::Input;
use super::input::without_bom;
use crate::error::{Error, Result};
use crate::jsonl::{MAX_LINE, Parser, Value};

pub const BROKEN_DOCUMENT: Error = Error::UnknownFormat("it begins as indented JSON, but is cut short or is not valid");

impl Input<'_> {
    /// Returns whether the first line holds only an opening brace.
    pub fn is_indented(&self) -> Result<bool> {
        let source = self.source();
        let start = source.read_start(256)?;
        let first_line = without_bom(&start).trim_ascii_start().split(|&byte| byte == b'\n').next();
        Ok(first_line.unwrap_or_default().trim_ascii_end() == b"{")
    }

    /// Works like `records`, but also accepts an indented document, which it visits as a single record.
    pub fn document_or_records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<u32> {
        let unreadable = self.document(|document, is_truncated| {
            visit(document);
            u32::from(is_truncated)
        })?;
        match unreadable {
            Some(unreadable) => Ok(unreadable),
            None => self.records(visit),
        }
    }

    /// Calls `visit` with the parsed document and whether it was truncated. A truncated document is parsed up to its
    /// last complete message. Returns `None` if the input is not an indented document.
    pub fn document<T>(&self, visit: impl FnOnce(Value, bool) -> T) -> Result<Option<T>> {
        let source = self.source();
        if !self.is_indented()? {
            return Ok(None);
        }
        if source.len > MAX_LINE as u64 {
            return Err(Error::UnknownFormat("it is indented JSON, and over the limit of 256 MiB for that"));
        }
        let mut json = source.read(0..source.len)?;
        let mut parser = Parser::default();
        if let Some(document) = parser.parse(without_bom(&json)) {
            return Ok(Some(visit(document, false)));
        }
        let Some(end) = end_of_last_message(&json) else { return Ok(None) };
        json.truncate(end);
        json.extend_from_slice(b"]}");
        Ok(parser.parse(without_bom(&json)).map(|document| visit(document, true)))
    }
}

/// Returns the offset just after the last complete element in one of the document's top-level arrays. Returns `None` if
/// the document is not truncated.
fn end_of_last_message(json: &[u8]) -> Option<usize> {
    let mut depth = 0usize;
    let mut is_in_list = false;
    let mut end = None;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (at, &byte) in json.iter().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'{' | b'[' => {
                depth += 1;
                if depth == 2 {
                    is_in_list = byte == b'[';
                }
            }
            b'}' | b']' if depth <= 1 => return None,
            b'}' | b']' => {
                depth -= 1;
                if depth == 2 && is_in_list {
                    end = Some(at + 1);
                }
            }
            _ => {}
        }
    }
    end
}
