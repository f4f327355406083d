//! Helpers that shorten a text or a tool call's input.

use crate::jsonl::{Parser, quote};
use crate::placeholder::Placeholder;

/// Returns at most the first `bytes` bytes of `text`, without splitting a character.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Returns the start and the end of `text`, at most `bytes` bytes in total, with `placeholder` between them.
pub fn clip(text: &str, bytes: usize, placeholder: &str) -> String {
    let bytes = bytes.min(text.len());
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    format!("{}\n{placeholder}\n{tail}", head(text, bytes / 2))
}

/// Returns a tool call's input with its long values replaced. The first becomes `placeholder` and the others
/// `[removed]`. Short values are kept because they show what the call was about.
pub fn shortened_input(input: &str, placeholder: &str) -> String {
    const LONGEST_VALUE: usize = 160;
    const MAX_FIELDS: usize = 8;
    let mut parser = Parser::default();
    let object = parser.parse(input.as_bytes()).filter(|input| input.is_object()).unwrap_or_default();
    let mut fields = Vec::new();
    let mut unused_placeholder = Some(placeholder.to_owned());
    for (key, value) in object.fields().take(MAX_FIELDS) {
        let json = if value.raw().len() <= LONGEST_VALUE {
            value.to_json()
        } else {
            quote(&unused_placeholder.take().unwrap_or_else(|| Placeholder::Gone.to_string()))
        };
        fields.push(format!("{}:{json}", quote(head(&key.text_or_empty(), 64))));
    }
    if let Some(placeholder) = unused_placeholder {
        fields.push(format!(r#""note":{}"#, quote(&placeholder)));
    }
    format!("{{{}}}", fields.join(","))
}

/// Cuts `text` to at most `characters` characters, and marks a cut with an ellipsis.
pub fn abbreviate(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}
