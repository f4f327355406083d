//! Makes room in a record for an edit that would make it longer. If that is not enough, the edit goes into an appended
//! history instead.

use crate::jsonl::{Splices, Value};
use crate::placeholder::Placeholder;

/// The field that holds an item's labels. Some labels correspond by position to the item's content parts.
pub const LABELS: &str = "internal_chat_message_metadata_passthrough";

/// The ways to write an edited record, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Full,
    /// Removes the record's `metadata`, the edited items' labels and the timestamp's milliseconds. Placeholders are
    /// shortened to say only what was removed, as in `[image removed]`.
    Shortened,
}

impl Attempt {
    pub fn make_room(self, record: Value, splices: &mut Splices) {
        if self == Self::Shortened {
            splices.remove_fields(record, &["metadata"]);
            let time = record.get("timestamp");
            if matches!(time.raw(), [.., b'.', _, _, _, b'Z', b'"']) {
                splices.replace(time.span().end - 6..time.span().end - 2, "");
            }
        }
    }

    /// Returns the form of `text` to write in this attempt. Only our own placeholders are ever shortened.
    pub fn text(self, text: &str) -> String {
        match Placeholder::parse(text) {
            Some(placeholder) if self == Self::Shortened && placeholder.subject().is_some() => {
                placeholder.terse().to_string()
            }
            _ => text.to_owned(),
        }
    }
}
