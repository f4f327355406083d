//! The backslash escapes of JSON strings.

use std::cell::Cell;

use fearless_simd::{Level, Simd, dispatch};

use super::block::{BLOCK, Chunk, escaping, padded};

/// The length of `\uXXXX`.
const UNIT_ESCAPE: usize = 6;

thread_local! {
    /// Where this thread decodes strings. A new buffer would have to be zeroed, and is not in the cache.
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}
/// A buffer that a long string has grown past this is given back.
const LARGEST_SPARE: usize = 256 << 10;

/// What each one-letter escape stands for; 0 where there is none.
pub const SHORT_ESCAPES: [u8; 256] = {
    let (letters, meanings) = (br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
    let mut table = [0; 256];
    let mut index = 0;
    while index < letters.len() {
        table[letters[index] as usize] = meanings[index];
        index += 1;
    }
    table
};

/// Reads `\uXXXX`, or a pair of them: the character (none for a lone surrogate) and the bytes that it took.
pub fn unicode_escape(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + UNIT_ESCAPE)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16(std::iter::once(unit(0)?).chain(unit(UNIT_ESCAPE))).next()?.ok();
    Some((character, character.map_or(1, char::len_utf16) * UNIT_ESCAPE))
}

/// Decodes the contents of a valid string, and lends them to `take`. A lone surrogate becomes U+FFFD.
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

/// Returns the length of the decoded text.
fn unescape_into(contents: &[u8], buffer: &mut Vec<u8>) -> usize {
    // Runs between escapes are short, so a whole block is copied for each and the next run overwrites the surplus.
    // That beats a call to memcpy, and needs a second block of room on both sides.
    let room = contents.len() + 2 * BLOCK;
    if buffer.len() < room {
        *buffer = vec![0; room];
    }
    dispatch!(Level::new(), simd => unescape_with(simd, contents, buffer))
}

#[expect(clippy::inline_always, reason = "code gets the processor's widest instructions only if it is inlined")]
#[inline(always)]
fn unescape_with<S: Simd>(simd: S, contents: &[u8], text: &mut [u8]) -> usize {
    let (mut at, mut len, mut spare) = (0, 0, None);
    while let Some(rest @ [_, ..]) = contents.get(at..)
        && let Some(output) = text[len..].first_chunk_mut::<{ 2 * BLOCK }>()
    {
        let input = padded::<{ 2 * BLOCK }>(rest, &mut spare);
        let mut escapes = escaping(Chunk::load(simd, input).any_of(*b"\\"));
        let (mut read, mut written) = (0, 0);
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

/// Where each lone surrogate's escape lies in valid JSON.
pub fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'\\', json.get(at..)?)?;
            let escape = unicode_escape(&json[start..]);
            at = start + escape.map_or(2, |(_, length)| length);
            if let Some((None, _)) = escape {
                return Some(start..at);
            }
        }
    })
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
