//! What a record can give up when an edit would make it longer.

use crate::jsonl::{Splices, Value};

/// Each level also gives up all that the levels before it do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    AsItIs,
    /// Codex's own bookkeeping, which older releases do not write either.
    Metadata,
    /// The labels on an item, and the milliseconds of the record's time.
    Labels,
    /// Last, since the API ties reasoning to the item after it by that item's id.
    Id,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wording {
    Full,
    /// Only what was removed, without the reason: `[image removed]`.
    Terse,
    Least,
}

/// From the least loss to the most.
pub const ATTEMPTS: [(Room, Wording); 7] = [
    (Room::AsItIs, Wording::Full),
    (Room::Metadata, Wording::Full),
    (Room::AsItIs, Wording::Terse),
    (Room::Metadata, Wording::Terse),
    (Room::Labels, Wording::Terse),
    (Room::Labels, Wording::Least),
    (Room::Id, Wording::Least),
];

impl Room {
    pub fn make(self, record: Value, splices: &mut Splices) {
        if self >= Self::Metadata {
            splices.remove_members(record, &["metadata"]);
        }
        let time = record.get("timestamp");
        if self >= Self::Labels && matches!(time.raw(), [.., b'.', _, _, _, b'Z', b'"']) {
            splices.replace(time.span().end - 6..time.span().end - 2, "");
        }
    }

    /// The members that an item gives up.
    pub fn keys(self) -> &'static [&'static str] {
        const KEYS: [&str; 2] = ["internal_chat_message_metadata_passthrough", "id"];
        &KEYS[..usize::from(self >= Self::Labels) + usize::from(self >= Self::Id)]
    }
}

impl Wording {
    /// Only a note of ours, which stands in brackets, is ever shortened.
    pub fn of(self, text: &str) -> String {
        let Some(note) =
            text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|note| note.contains(" removed"))
        else {
            return text.to_owned();
        };
        match self {
            Self::Full => text.to_owned(),
            Self::Terse => {
                format!("[{} removed]", note.split(" removed").next().unwrap_or_default().trim_end_matches(" was"))
            }
            Self::Least => "[…]".to_owned(),
        }
    }
}
