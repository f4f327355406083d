//! Groups the live records into the messages of the request that a client would send.

use super::{Outline, RecordKind, Thread};

/// Which releases' way of building a request is meant, where they differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Old,
    New,
}

pub struct Message {
    pub is_assistant: bool,
    /// Indexes into the outline, in the order sent.
    pub records: Vec<usize>,
}

/// `with_blank_replies` keeps the replies that are only whitespace, which clients before 2.1 send.
pub fn messages(outline: &Outline, thread: &Thread, _client: Client, _with_blank_replies: bool) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for &record in &thread.live {
        let kind = outline.entries[record].kind;
        let is_assistant = kind == RecordKind::Assistant;
        match messages.last_mut() {
            _ if !kind.is_conversation() && kind != RecordKind::Mention => {}
            Some(last) if last.is_assistant == is_assistant => last.records.push(record),
            _ => messages.push(Message { is_assistant, records: vec![record] }),
        }
    }
    messages
}
