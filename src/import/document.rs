//! A session that is one JSON object, indented over many lines.

use super::Input;
use super::input::without_mark;
use crate::error::{Error, Result};
use crate::jsonl::{MAX_LINE, Parser, Value};

pub const BROKEN_DOCUMENT: Error = Error::UnknownFormat("it begins as indented JSON, but is cut short or is not valid");

impl Input<'_> {
    /// Whether the first line is a lone brace.
    pub fn is_indented(&self) -> Result<bool> {
        let source = self.source();
        let start = source.read(0..source.len.min(256))?;
        let first_line = without_mark(&start).trim_ascii_start().split(|&byte| byte == b'\n').next();
        Ok(first_line.unwrap_or_default().trim_ascii_end() == b"{")
    }

    /// Shows `visit` the input, if it is such an object. Of one that is cut short, it sees the whole messages.
    pub fn document<T>(&self, visit: impl FnOnce(Value) -> T) -> Result<Option<T>> {
        self.visit_document(|document, _| visit(document))
    }

    /// Like `records`, for formats that may also be one indented document.
    pub fn document_or_records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        let unreadable = self.visit_document(|document, is_cut| {
            visit(document);
            usize::from(is_cut)
        })?;
        match unreadable {
            Some(unreadable) => Ok(unreadable),
            None => self.records(visit),
        }
    }

    /// `visit` is also told whether the document was cut short.
    fn visit_document<T>(&self, visit: impl FnOnce(Value, bool) -> T) -> Result<Option<T>> {
        let source = self.source();
        if !self.is_indented()? {
            return Ok(None);
        }
        if source.len > MAX_LINE as u64 {
            return Err(Error::UnknownFormat("it is indented JSON, and over the limit of 256 MiB for that"));
        }
        let (mut json, mut parser) = (source.read(0..source.len)?, Parser::default());
        if let Some(document) = parser.parse(without_mark(&json)) {
            return Ok(Some(visit(document, false)));
        }
        let Some(end) = end_of_last_message(&json) else { return Ok(None) };
        json.truncate(end);
        json.extend_from_slice(b"]}");
        Ok(parser.parse(without_mark(&json)).map(|document| visit(document, true)))
    }
}

/// Where the last whole object in one of the document's own lists ends. `None` if the document is not cut short.
fn end_of_last_message(json: &[u8]) -> Option<usize> {
    let (mut depth, mut is_in_list, mut end) = (0usize, false, None);
    let (mut is_in_string, mut is_escaped) = (false, false);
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
