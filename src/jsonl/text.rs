//! Defines blank text and valid identifiers in the same way as hosts and APIs do.

/// Returns whether `word` consists of one or more ASCII letters, digits, `_` and `-`, as APIs require of ids and names.
#[expect(clippy::needless_bitwise_bool, reason = "ids are random, so a branch for each byte would be mispredicted")]
pub fn is_plain_word(word: &[u8]) -> bool {
    let is_plain =
        |byte: u8| (byte | 0x20).is_ascii_lowercase() | byte.is_ascii_digit() | (byte == b'_') | (byte == b'-');
    word.iter().fold(!word.is_empty(), |all, &byte| all & is_plain(byte))
}

/// Returns whether JavaScript's `trim` removes `character`. Clients and hosts use that definition of whitespace.
fn is_js_whitespace(character: char) -> bool {
    character == '\u{feff}' || (character.is_whitespace() && character != '\u{85}')
}

pub fn trim(text: &str) -> &str {
    text.trim_matches(is_js_whitespace)
}

pub fn trim_in_place(text: &mut String) {
    text.truncate(text.trim_end_matches(is_js_whitespace).len());
    text.drain(..text.len() - text.trim_start_matches(is_js_whitespace).len());
}

pub fn is_blank(text: &str) -> bool {
    trim(text).is_empty()
}
