//! Makes room in a record for an edit that would make it longer. If that is not enough, the edit goes into an appended
//! history instead.

use crate::jsonl::{Splices, Value};
use crate::placeholder::Placeholder;

/// The member that holds an item's labels, some of which run parallel to its content.
pub const LABELS: &str = "internal_chat_message_metadata_passthrough";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    AsItIs,
    /// The record loses Codex's own bookkeeping, its items' labels and the milliseconds of its time. A placeholder says
    /// only what was removed, as in `[image removed]`.
    Squeezed,
}

impl Attempt {
    pub fn make_room(self, record: Value, splices: &mut Splices) {
        if self == Self::Squeezed {
            splices.remove_members(record, &["metadata"]);
            let time = record.get("timestamp");
            if matches!(time.raw(), [.., b'.', _, _, _, b'Z', b'"']) {
                splices.replace(time.span().end - 6..time.span().end - 2, "");
            }
        }
    }

    /// Returns `text` as this attempt words it. Only a placeholder of ours is ever shortened.
    pub fn word(self, text: &str) -> String {
        let placeholder =
            Placeholder::parse(text).filter(|placeholder| self == Self::Squeezed && placeholder.subject().is_some());
        placeholder.map_or_else(|| text.to_owned(), |placeholder| placeholder.terse().to_string())
    }
}
