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

/// All ones in the lanes of quotes, backslashes and control characters.
#[inline]
fn special_lanes(bytes: [u8; 16]) -> u8x16 {
    let bytes = u8x16::from_array(bytes);
    // Flipping bit 1 maps the quote (0x22) to 0x20 and keeps the control characters below that.
    let flipped = bytes ^ u8x16::splat(2);
    flipped.min(u8x16::splat(0x20)).simd_eq(flipped) | bytes.simd_eq(u8x16::splat(b'\\'))
}

/// A bit for each special byte of the 64 at `at`. The end of the input counts as a control character.
#[inline]
fn special_bits(bytes: &[u8], at: usize) -> u64 {
    let bits = |block: &[u8; 64]| {
        let lanes: [u8x16; 4] = std::array::from_fn(|index| special_lanes(block.as_chunks().0[index]));
        if !((lanes[0] | lanes[1]) | (lanes[2] | lanes[3])).any() {
            return 0;
        }
        lanes.iter().rev().fold(0, |bits, lanes| bits << 16 | u64::from(lanes.to_bitmask()))
    };
    let rest = &bytes[at..];
    if let Some(block) = rest.first_chunk() {
        return bits(block);
    }
    let mut padded = [0; 64];
    padded[..rest.len()].copy_from_slice(rest);
    bits(&padded)
}

/// Validates the string whose contents start at `at`. Returns the offset after its closing quote, and its flags.
#[inline]
pub fn skip(bytes: &[u8], at: usize) -> Option<(usize, u8)> {
    // Keys and most values end within one vector.
    if let Some(head) = bytes[at..].first_chunk() {
        let first = special_lanes(*head).to_bitmask().trailing_zeros() as usize;
        if head.get(first) == Some(&b'"') {
            return Some((at + first + 1, 0));
        }
    }
    skip_long(bytes, at)
}

fn skip_long(bytes: &[u8], mut block: usize) -> Option<(usize, u8)> {
    let mut flags = 0;
    loop {
        let mut bits = special_bits(bytes, block);
        let mut next_block = block + 64;
        while bits != 0 {
            let offset = bits.trailing_zeros();
            let at = block + offset as usize;
            match *bytes.get(at)? {
                b'"' => return Some((at + 1, flags)),
                b'\\' if SHORT_ESCAPES[usize::from(*bytes.get(at + 1)?)] != 0 => {
                    flags |= ESCAPED;
                    bits &= !(0b11 << offset);
                    next_block = next_block.max(at + 2);
                }
                b'\\' => {
                    let (character, length) = unicode_escape(&bytes[at..])?;
                    flags |= if character.is_some() { ESCAPED } else { ESCAPED | LONE_SURROGATE };
                    next_block = at + length;
                    break;
                }
                _ => return None,
            }
        }
        block = next_block;
    }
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
pub fn unescape(mut rest: &[u8]) -> Vec<u8> {
    crate::memory::require(rest.len());
    let mut text = Vec::with_capacity(rest.len());
    loop {
        // Runs between escapes are short: copying a whole vector and cutting it back beats a call to memcpy.
        let run = if let Some(head) = rest.first_chunk::<16>() {
            let run = (special_lanes(*head).to_bitmask() | 1 << 16).trailing_zeros() as usize;
            text.extend_from_slice(head);
            text.truncate(text.len() - 16 + run);
            run
        } else {
            let run = rest.iter().take_while(|&&byte| byte != b'\\').count();
            text.extend_from_slice(&rest[..run]);
            run
        };
        rest = &rest[run..];
        match rest {
            [] => return text,
            [b'\\', b'u', ..] => {
                let (character, length) = unicode_escape(rest).unwrap_or((None, rest.len()));
                text.extend(character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes());
                rest = &rest[length..];
            }
            [b'\\', letter, after @ ..] => {
                text.push(SHORT_ESCAPES[usize::from(*letter)]);
                rest = after;
            }
            _ => {}
        }
    }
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

/// JavaScript's `trim`, which the clients and hosts go by.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character == '\u{feff}' || (character.is_whitespace() && character != '\u{85}'))
}

pub fn is_blank(text: &str) -> bool {
    trim(text).is_empty()
}
