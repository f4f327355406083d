//! Some endpoints refuse a request that holds a NUL, as a binary or UTF-16 output does.

use crate::import::{Message, Part};
use crate::jsonl::is_blank;
use crate::placeholder::Placeholder;

const ESCAPED: &str = r"\u0000";

pub fn remove(messages: &mut [Message]) {
    for part in messages.iter_mut().flat_map(Message::parts_mut) {
        match part {
            Part::Text(text) if text.contains('\0') => {
                text.retain(|character| character != '\0');
                if is_blank(text) {
                    *text = Placeholder::NoContent.to_string();
                }
            }
            // An escaped backslash starts no escape.
            Part::Call { args, .. } if args.contains(ESCAPED) => {
                *args = args.split(r"\\").map(|piece| piece.replace(ESCAPED, "")).collect::<Vec<_>>().join(r"\\");
            }
            _ => {}
        }
    }
}
