//! Finds the end of a JSON string. Strings are nearly all of a transcript's bytes, so this is the hot loop.
#![expect(clippy::inline_always, reason = "code gets the processor's widest instructions only if it is inlined")]

use fearless_simd::prelude::*;

use super::block::{BLOCK, Chunk, STRETCH, escaping, plain_stretches};
use super::escape::{SHORT_ESCAPES, unicode_escape};

/// This flag is set if the string holds a backslash escape.
pub const ESCAPED: u8 = 1;
/// This flag is set if the string holds half of a surrogate pair, which `JSON.parse` accepts and the API rejects.
pub const LONE_SURROGATE: u8 = 2;

/// Finds the ends of the strings in one document, from left to right.
pub struct StringScanner<S> {
    simd: S,
    /// The offset of the last block that was searched. `specials` is that block's mask. Keys and most values are short,
    /// so one search serves several strings.
    start: usize,
    specials: u64,
}

impl<S: Simd> StringScanner<S> {
    pub fn new(simd: S) -> Self {
        Self { simd, start: 0, specials: 0 }
    }

    /// Validates the string whose contents start at `at`. Returns the offset after its closing quote, and its flags.
    #[inline(always)]
    pub fn skip(&mut self, bytes: &[u8], mut at: usize) -> Option<(usize, u8)> {
        let simd = self.simd;
        let mut ahead = self.specials.unbounded_shr((at - self.start) as u32);
        // The zero padding after the last byte counts as a control character, so the loop always ends.
        while ahead == 0 {
            ahead = Chunk::load(simd, &bytes[at..]).specials();
            (self.start, self.specials) = (at, ahead);
            if ahead == 0 {
                at = simd.vectorize(
                    #[inline(always)]
                    || skip_plain_blocks(simd, bytes, at + BLOCK),
                );
            }
        }
        at += ahead.trailing_zeros() as usize;
        match bytes.get(at)? {
            b'"' => Some((at + 1, 0)),
            b'\\' => simd.vectorize(
                #[inline(always)]
                || skip_escaped(simd, bytes, at),
            ),
            _ => None,
        }
    }
}

/// Returns the offset of the first block that is not all plain text. This is the fast loop for prose and base64.
#[inline(always)]
fn skip_plain_blocks<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> usize {
    let long_at = at + STRETCH;
    while bytes[at..].first_chunk::<BLOCK>().is_some() && Chunk::load(simd, &bytes[at..]).specials() == 0 {
        at += BLOCK;
        // Few strings are this long, and most of those are images, so we switch to larger steps.
        if at == long_at {
            at += plain_stretches(simd, &bytes[at..]);
        }
    }
    at
}

/// Finds the end of a string that has escapes, and returns the same as `skip`.
///
/// In code and tool output, escapes are too frequent and too irregular to branch on each. This loop skips `\n`, `\t`,
/// `\"` and `\\` with bit arithmetic, and stops only at the end of the string or at another kind of escape.
#[inline(always)]
fn skip_escaped<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> Option<(usize, u8)> {
    let mut flags = ESCAPED;
    let mut opens_escaped = 0;
    loop {
        let block = Chunk::load(simd, &bytes[at..]);
        let backslashes = block.any_of(*b"\\");
        let common = block.any_of(*b"nt\"");
        let escapes = escaping(backslashes & !opens_escaped);
        let escaped = escapes << 1 | opens_escaped;
        let stops = (block.quotes_and_controls() & !escaped) | (escaped & !(common | backslashes));
        if stops == 0 {
            (at, opens_escaped) = (at + BLOCK, escapes >> (BLOCK - 1));
            continue;
        }
        let first = stops.trailing_zeros() as usize;
        (at, opens_escaped) = (at + first, 0);
        if escaped >> first & 1 == 0 {
            return if *bytes.get(at)? == b'"' { Some((at + 1, flags)) } else { None };
        }
        if SHORT_ESCAPES[usize::from(*bytes.get(at)?)] == 0 {
            let (character, length) = unicode_escape(&bytes[at - 1..])?;
            if character.is_none() {
                flags |= LONE_SURROGATE;
            }
            at += length - 2;
        }
        at += 1;
    }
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
        fn a_long_string_ends_or_fails_at_any_byte(before in 0..2200usize, byte in 0..128u8, after in 0..1100usize) {
            let text = format!("\"{}{}{}\"", "x".repeat(before), char::from(byte), "x".repeat(after));
            invariants::assert_walks_like_serde(text.as_bytes());
        }

        #[test]
        fn escapes_are_read_wherever_they_fall_in_a_block(pieces in prop::collection::vec(piece(), 0..24)) {
            invariants::assert_walks_like_serde(format!("\"{}\"", pieces.concat()).as_bytes());
        }
    }
}
