//! Removes NUL characters from a conversation, because some endpoints reject a request that contains one. They appear
//! when a tool prints binary data or UTF-16.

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
            // Split at escaped backslashes first, because `\\u0000` is a backslash followed by plain text.
            Part::Call { args, .. } if args.contains(ESCAPED) => {
                *args = args.split(r"\\").map(|piece| piece.replace(ESCAPED, "")).collect::<Vec<_>>().join(r"\\");
            }
            _ => {}
        }
    }
}
