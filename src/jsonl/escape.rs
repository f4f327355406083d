//! Decodes and finds the backslash escapes in JSON strings.

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::block::{BLOCK, Chunk, escaping, padded};

/// The length of `\uXXXX`.
const UNIT_ESCAPE: usize = 6;

thread_local! {
    /// This thread's buffer for decoding strings. It is reused, because a new buffer would have to be zeroed and would
    /// not be in the processor's cache.
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}
/// A buffer that has grown larger than this is freed instead of reused.
const LARGEST_SPARE: usize = 256 << 10;

/// Maps the letter of each one-letter escape to the byte that it stands for. Other entries are 0.
pub const SHORT_ESCAPES: [u8; 256] = {
    let letters = br#""\/bfnrt"#;
    let meanings = b"\"\\/\x08\x0c\n\r\t";
    let mut table = [0; 256];
    let mut index = 0;
    while index < letters.len() {
        table[letters[index] as usize] = meanings[index];
        index += 1;
    }
    table
};

/// Parses `\uXXXX`, or a surrogate pair of them. Returns the character (`None` for a lone surrogate) and the length of
/// the escape in bytes.
pub fn unicode_escape(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + UNIT_ESCAPE)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16(std::iter::once(unit(0)?).chain(unit(UNIT_ESCAPE))).next()?.ok();
    Some((character, character.map_or(1, char::len_utf16) * UNIT_ESCAPE))
}

/// Decodes the contents of a valid JSON string, and passes the result to `take`. A lone surrogate becomes U+FFFD.
#[inline(never)]
pub fn unescape<T>(contents: &[u8], take: impl FnOnce(&[u8]) -> T) -> T {
    let mut buffer = SPARE_BUFFER.take();
    let len = unescape_into(contents, &mut buffer);
    let taken = take(&buffer[..len]);
    if buffer.len() <= LARGEST_SPARE {
        SPARE_BUFFER.set(buffer);
    }
    taken
}

/// Decodes `contents` into `buffer`, and returns the length of the decoded text.
fn unescape_into(contents: &[u8], buffer: &mut Vec<u8>) -> usize {
    // The runs of text between escapes are short, so we copy a whole block for each, and the next run overwrites the
    // excess. That is faster than calling memcpy, but both input and output need a second block of room.
    let room = contents.len() + 2 * BLOCK;
    if buffer.len() < room {
        *buffer = vec![0; room];
    }
    dispatch!(Level::new(), simd => unescape_with(simd, contents, buffer))
}

#[expect(clippy::inline_always, reason = "code gets the processor's widest instructions only if it is inlined")]
#[inline(always)]
fn unescape_with<S: Simd>(simd: S, contents: &[u8], text: &mut [u8]) -> usize {
    let mut at = 0;
    let mut len = 0;
    let mut spare = None;
    while let Some(rest @ [_, ..]) = contents.get(at..)
        && let Some(output) = text[len..].first_chunk_mut::<{ 2 * BLOCK }>()
    {
        let input = padded::<{ 2 * BLOCK }>(rest, &mut spare);
        let mut escapes = escaping(Chunk::load(simd, input).any_of(*b"\\"));
        let mut read = 0;
        let mut written = 0;
        while read < BLOCK {
            output[written % BLOCK..][..BLOCK].copy_from_slice(&input[read..][..BLOCK]);
            if escapes == 0 {
                let end = BLOCK.min(rest.len());
                (read, written) = (end, written + end - read);
                break;
            }
            let escape = escapes.trailing_zeros() as usize;
            written += escape - read;
            if input[escape + 1] == b'u' {
                let (character, length) = unicode_escape(&rest[escape..]).unwrap_or((None, UNIT_ESCAPE));
                written += character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut output[written..]).len();
                read = escape + length;
                break;
            }
            output[written % BLOCK] = SHORT_ESCAPES[usize::from(input[escape + 1])];
            (read, written) = (escape + 2, written + 1);
            escapes &= escapes - 1;
        }
        (at, len) = (at + read, len + written);
    }
    len
}

/// Returns the range of each `\uXXXX` escape in valid JSON whose character satisfies `is_wanted`. The character is
/// `None` for a lone surrogate.
fn find_escapes(json: &[u8], is_wanted: impl Fn(Option<char>) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'\\', json.get(at..)?)?;
            let escape = unicode_escape(&json[start..]);
            at = start + escape.map_or(2, |(_, length)| length);
            if let Some((character, _)) = escape
                && is_wanted(character)
            {
                return Some(start..at);
            }
        }
    })
}

/// Returns the range of each escaped lone surrogate in valid JSON.
pub fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    find_escapes(json, |character| character.is_none())
}

/// Returns the range of each escaped control character, such as `\u0000`, in valid JSON.
/// Tabs and line breaks are skipped.
pub fn control_escapes(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    find_escapes(json, |character| character.is_some_and(|found| found < ' ' && !matches!(found, '\t' | '\n' | '\r')))
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
