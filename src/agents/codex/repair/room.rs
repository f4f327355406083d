//! What a record can give up when an edit would make it longer.

use crate::jsonl::{Splices, Value};
use crate::note::Note;

/// The member that holds an item's labels, some of which run parallel to its content.
pub const LABELS: &str = "internal_chat_message_metadata_passthrough";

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
        match self {
            Self::AsItIs | Self::Metadata => &[],
            Self::Labels => &[LABELS],
            Self::Id => &[LABELS, "id"],
        }
    }
}

impl Wording {
    /// Only a note of ours is ever shortened.
    pub fn of(self, text: &str) -> String {
        let Some(note) = Note::parse(text).filter(|note| note.subject().is_some()) else { return text.to_owned() };
        match self {
            Self::Full => note,
            Self::Terse => note.terse(),
            Self::Least => Note::Elided,
        }
        .to_string()
    }
}
