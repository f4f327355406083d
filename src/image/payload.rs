//! Reads bytes at any offset of base64 text, without decoding the rest.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use fearless_simd::{Level, dispatch};

const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Base64 text that holds only the standard alphabet and no padding, so that byte `3n` starts at character `4n`.
pub struct Payload<'a>(Cow<'a, [u8]>);

/// Returns zero if `byte` is in the standard base64 alphabet. It has no branches, so a loop over it can be vectorised.
#[inline]
fn distance_from_digit(byte: u8) -> u8 {
    let from_letter = (byte | 0x20).wrapping_sub(b'a').saturating_sub(b'z' - b'a');
    let from_slash_or_numeral = byte.wrapping_sub(b'/').saturating_sub(b'9' - b'/');
    from_letter.min(from_slash_or_numeral).min(byte ^ b'+')
}

#[expect(clippy::inline_always, reason = "code gets the processor's widest instructions only if it is inlined")]
#[inline(always)]
fn are_digits(text: &[u8]) -> bool {
    text.iter().fold(0, |invalid, &byte| invalid | distance_from_digit(byte)) == 0
}

impl<'a> Payload<'a> {
    /// Reads `text` as Node does: the URL-safe alphabet is accepted too, and any other character is skipped.
    pub fn lenient(text: &'a [u8]) -> Self {
        let unpadded = text.strip_suffix(b"==").or_else(|| text.strip_suffix(b"=")).unwrap_or(text);
        if unpadded.chunks(16 << 10).all(|chunk| dispatch!(Level::new(), _ => are_digits(chunk))) {
            return Self(Cow::Borrowed(unpadded));
        }
        let standard = text.iter().map(|&byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        });
        Self(standard.filter(|&byte| distance_from_digit(byte) == 0).collect())
    }

    /// Reads `text` as `lenient` does, after skipping the prefix of a `data:` URL.
    pub fn unwrapped(text: &'a [u8]) -> Self {
        if text.trim_ascii_start().starts_with(b"data:")
            && let Some(comma) = memchr::memchr(b',', text)
        {
            return Self::lenient(&text[comma + 1..]);
        }
        Self::lenient(text)
    }

    /// Returns whether `text`, from which this payload was created, is strict base64.
    pub fn is_exactly(&self, text: &[u8]) -> bool {
        matches!(self.0, Cow::Borrowed(digits) if digits.as_ptr() == text.as_ptr()) && text.len() == self.text_len()
    }

    /// Returns the number of decoded bytes.
    pub fn len(&self) -> usize {
        self.0.len() * 3 / 4
    }

    /// Returns the length of the string that `to_text` would return.
    pub fn text_len(&self) -> usize {
        self.len().div_ceil(3) * 4
    }

    /// Returns the payload as strict, padded base64.
    pub fn to_text(&self) -> String {
        encode(&self.decode())
    }

    pub fn decode(&self) -> Vec<u8> {
        self.tail(self.len())
    }

    /// Decodes the last `count` bytes. The result can start up to two bytes earlier, at the start of a base64 group.
    pub fn tail(&self, count: usize) -> Vec<u8> {
        LENIENT.decode(self.digits(self.len().saturating_sub(count), self.len())).unwrap_or_default()
    }

    /// Decodes the `N` bytes at `offset`, or returns `None` if the payload is too short.
    pub fn bytes<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        let mut decoded = [0; 24];
        if offset + N > self.len() {
            return None;
        }
        LENIENT.decode_slice(self.digits(offset, offset + N), &mut decoded).ok()?;
        decoded[offset % 3..].first_chunk().copied()
    }

    /// Returns the groups of base64 digits that hold bytes `start..end`. A single digit left over at the end is
    /// excluded, because it encodes no whole byte.
    fn digits(&self, start: usize, end: usize) -> &[u8] {
        &self.0[start / 3 * 4..(end.div_ceil(3) * 4).min((self.len() * 4).div_ceil(3))]
    }
}

pub fn encode(bytes: &[u8]) -> String {
    LENIENT.encode(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_any_window_of_any_length() {
        for len in 0..20u8 {
            let bytes: Vec<u8> = (0..len).map(|n| n.wrapping_mul(251)).collect();
            let text = encode(&bytes);
            let payload = Payload::unwrapped(text.as_bytes());
            assert!(payload.is_exactly(text.as_bytes()));
            assert_eq!(payload.decode(), bytes);
            for offset in 0..20 {
                assert_eq!(payload.bytes::<4>(offset), bytes.get(offset..).and_then(<[u8]>::first_chunk).copied());
            }
        }
    }

    #[test]
    fn knows_the_alphabet() {
        for byte in 0..=u8::MAX {
            assert_eq!(are_digits(&[byte]), base64::alphabet::STANDARD.as_str().as_bytes().contains(&byte));
        }
    }

    #[test]
    fn normalises_base64_that_the_api_rejects() {
        for text in ["data:image/png;base64,+/+/QQ==", "+/+/\r\nQQ==", "-_-_QQ==", "+/+/QQ", "+/+/QQ="] {
            let payload = Payload::unwrapped(text.as_bytes());
            assert!(!payload.is_exactly(text.as_bytes()), "{text}");
            assert_eq!(payload.to_text(), "+/+/QQ==");
        }
    }
}
