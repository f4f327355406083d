//! JSON strings. They are nearly all of a transcript's bytes, so finding their end is the hot loop.

use wide::u8x16;

/// The string holds a backslash escape.
pub const ESCAPED: u8 = 1;
/// The string holds half of a surrogate pair, which `JSON.parse` takes and the API refuses.
pub const LONE_SURROGATE: u8 = 2;

/// The length of `\uXXXX`.
const UNIT_ESCAPE: usize = 6;

/// What each one-letter escape stands for; 0 where there is none.
const SHORT_ESCAPES: [u8; 256] = {
    let (letters, meanings) = (br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
    let mut table = [0; 256];
    let mut index = 0;
    while index < letters.len() {
        table[letters[index] as usize] = meanings[index];
        index += 1;
    }
    table
};

/// Strings are searched in blocks of this many bytes, with one bit for each byte.
const BLOCK: usize = 64;

fn bits_where(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let vectors = block.as_chunks().0.iter().rev();
    vectors.fold(0, |bits, &bytes| bits << 16 | u64::from(test(u8x16::from_array(bytes)).to_bitmask()))
}

fn equal(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

fn quotes_and_controls(bytes: u8x16) -> u8x16 {
    // Flipping bit 1 maps the quote (0x22) to 0x20 and keeps the control characters below that.
    let flipped = bytes ^ u8x16::splat(2);
    flipped.min(u8x16::splat(0x20)).simd_eq(flipped)
}

/// The bytes that end a run of plain text.
fn specials(bytes: u8x16) -> u8x16 {
    quotes_and_controls(bytes) | equal(bytes, b'\\')
}

/// The first `N` of `bytes`. If there are fewer, they are copied to `spare` and followed by zeros.
#[inline]
fn padded<'a, const N: usize>(bytes: &'a [u8], spare: &'a mut Option<[u8; N]>) -> &'a [u8; N] {
    bytes.first_chunk().unwrap_or_else(|| {
        let copy = spare.insert([0; N]);
        copy[..bytes.len()].copy_from_slice(bytes);
        copy
    })
}

/// Validates the string whose contents start at `at`. Returns the offset after its closing quote, and its flags.
#[expect(clippy::inline_always, reason = "the call costs as much as a short string does")]
#[inline(always)]
pub fn skip(bytes: &[u8], at: usize) -> Option<(usize, u8)> {
    // Keys and most values end within one vector.
    if let Some(head) = bytes[at..].first_chunk() {
        let first = specials(u8x16::from_array(*head)).to_bitmask().trailing_zeros() as usize;
        if head.get(first) == Some(&b'"') {
            return Some((at + first + 1, 0));
        }
    }
    skip_plain(bytes, at)
}

/// The loop for ids and base64, which hold no escapes. The padding counts as a control character.
#[inline(never)]
fn skip_plain(bytes: &[u8], mut at: usize) -> Option<(usize, u8)> {
    let mut spare = None;
    loop {
        let block = padded::<BLOCK>(&bytes[at..], &mut spare);
        let found = block.as_chunks().0.iter().map(|&bytes| specials(u8x16::from_array(bytes)));
        if found.fold(u8x16::ZERO, |any, lanes| any | lanes).any() {
            let first = bits_where(block, specials).trailing_zeros() as usize;
            return match block[first] {
                b'"' => Some((at + first + 1, 0)),
                b'\\' => skip_escaped(bytes, at + first),
                _ => None,
            };
        }
        at += BLOCK;
    }
}

/// The loop for code and tool output, where escapes are too frequent and too irregular to branch on each. It passes
/// over `\n`, `\t`, `\"` and `\\` by arithmetic on the bits, and stops for the end and for any other escape.
fn skip_escaped(bytes: &[u8], mut at: usize) -> Option<(usize, u8)> {
    let (mut flags, mut opens_escaped, mut spare) = (ESCAPED, 0, None);
    loop {
        let block = padded::<BLOCK>(&bytes[at..], &mut spare);
        let backslashes = bits_where(block, |bytes| equal(bytes, b'\\'));
        let common = bits_where(block, |bytes| equal(bytes, b'n') | equal(bytes, b't') | equal(bytes, b'"'));
        let escapes = escaping(backslashes & !opens_escaped);
        let escaped = escapes << 1 | opens_escaped;
        let stops = (bits_where(block, quotes_and_controls) & !escaped) | (escaped & !(common | backslashes));
        if stops == 0 {
            (at, opens_escaped) = (at + BLOCK, escapes >> (BLOCK - 1));
            continue;
        }
        let first = stops.trailing_zeros() as usize;
        (at, opens_escaped) = (at + first, 0);
        if escaped >> first & 1 == 0 {
            return (block[first] == b'"').then_some((at + 1, flags));
        } else if SHORT_ESCAPES[usize::from(block[first])] == 0 {
            let (character, length) = unicode_escape(&bytes[at - 1..])?;
            flags |= if character.is_some() { 0 } else { LONE_SURROGATE };
            at += length - 2;
        }
        at += 1;
    }
}

/// The backslashes that escape the next byte: the first of each run, the third, and so on.
fn escaping(backslashes: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let firsts = backslashes & !(backslashes << 1);
    // Adding a run's first bit carries through the run and clears it. That leaves the runs that start on an odd bit.
    let from_odd = backslashes & backslashes.wrapping_add(firsts & EVEN);
    (from_odd & !EVEN) | (backslashes & !from_odd & EVEN)
}

/// Reads `\uXXXX`, or a pair of them: the character (none for a lone surrogate) and the bytes that it took.
fn unicode_escape(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + UNIT_ESCAPE)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16(std::iter::once(unit(0)?).chain(unit(UNIT_ESCAPE))).next()?.ok();
    Some((character, character.map_or(1, char::len_utf16) * UNIT_ESCAPE))
}

/// Decodes the contents of a valid string. A lone surrogate becomes U+FFFD.
pub fn unescape(contents: &[u8]) -> Vec<u8> {
    crate::memory::require(contents.len());
    // Runs between escapes are short, so a whole block is copied for each and the next run overwrites the surplus.
    // That beats a call to memcpy, and needs a second block of room on both sides.
    let mut text = vec![0; contents.len() + 2 * BLOCK];
    let (mut at, mut len, mut spare) = (0, 0, None);
    while let Some(rest @ [_, ..]) = contents.get(at..)
        && let Some(output) = text[len..].first_chunk_mut::<{ 2 * BLOCK }>()
    {
        let input = padded::<{ 2 * BLOCK }>(rest, &mut spare);
        let mut escapes =
            escaping(input.first_chunk().map_or(0, |block| bits_where(block, |bytes| equal(bytes, b'\\'))));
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
    text.truncate(len);
    text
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

/// One or more ASCII letters, digits, `_` and `-`, as APIs want ids and names.
pub fn is_plain_word(word: &[u8]) -> bool {
    let is_plain =
        |byte: u8| (byte | 0x20).is_ascii_lowercase() | byte.is_ascii_digit() | (byte == b'_') | (byte == b'-');
    // Ids are random, so a branch for each byte would often be mispredicted.
    word.iter().fold(!word.is_empty(), |all, &byte| all & is_plain(byte))
}

/// What JavaScript's `trim` removes, which the clients and hosts go by.
fn is_white(character: char) -> bool {
    character == '\u{feff}' || (character.is_whitespace() && character != '\u{85}')
}

pub fn trim(text: &str) -> &str {
    text.trim_matches(is_white)
}

pub fn trim_in_place(text: &mut String) {
    text.truncate(text.trim_end_matches(is_white).len());
    text.drain(..text.len() - text.trim_start_matches(is_white).len());
}

pub fn is_blank(text: &str) -> bool {
    trim(text).is_empty()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::invariants;

    fn piece() -> impl Strategy<Value = String> {
        let escapes = vec![r"\n", r"\t", r#"\""#, r"\\", r"\/", r"\r", r"\u00e9", r"\ud83d\ude00", r"\ud83d", "é", "n"];
        prop_oneof![
            30 => prop::sample::select(escapes).prop_map(str::to_owned),
            10 => (0..70usize).prop_map(|len| "x".repeat(len)),
            5 => (0..40usize).prop_map(|len| r"\\".repeat(len)),
            1 => prop::sample::select(vec!["\\", "\"", "\n", r"\q", r"\u12"]).prop_map(str::to_owned),
        ]
    }

    proptest! {
        #![proptest_config(invariants::seeded(5000))]

        #[test]
        fn escapes_are_read_wherever_they_fall_in_a_block(pieces in prop::collection::vec(piece(), 0..24)) {
            invariants::assert_walks_like_serde(format!("\"{}\"", pieces.concat()).as_bytes());
        }
    }
}
