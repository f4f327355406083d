//! What is left of a text, or of a call's input, that is cut.

use crate::jsonl::{Kind, Parser, quote};
use crate::placeholder::Placeholder;

/// At most the first `bytes` of `text`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The start and the end of `text` in at most `bytes`, with `placeholder` between them.
pub fn clip(text: &str, bytes: usize, placeholder: &str) -> String {
    let bytes = bytes.min(text.len());
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    format!("{}\n{placeholder}\n{tail}", head(text, bytes / 2))
}

/// A tool call's input with `placeholder` in place of each long value. The short ones say what the call was about.
pub fn shortened_input(input: &str, placeholder: &str) -> String {
    const LONGEST_VALUE: usize = 160;
    const MOST_MEMBERS: usize = 8;
    let mut parser = Parser::default();
    let object = parser.parse(input.as_bytes()).filter(|input| input.kind() == Kind::Object).unwrap_or_default();
    let (mut members, mut unused_note) = (Vec::new(), Some(placeholder.to_owned()));
    for (key, value) in object.members().take(MOST_MEMBERS) {
        let json = if value.raw().len() <= LONGEST_VALUE {
            value.to_json()
        } else {
            quote(&unused_note.take().unwrap_or_else(|| Placeholder::Gone.to_string()))
        };
        members.push(format!("{}:{json}", quote(head(&key.text().unwrap_or_default(), 64))));
    }
    if let Some(placeholder) = unused_note {
        members.push(format!(r#""note":{}"#, quote(&placeholder)));
    }
    format!("{{{}}}", members.join(","))
}
