//! Searches text with SIMD instructions in blocks of 64 bytes. Each search returns a mask with one bit for each byte.
#![expect(clippy::inline_always, reason = "code gets the processor's widest instructions only if it is inlined")]

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

pub const BLOCK: usize = 64;
pub const STRETCH: usize = 8 * BLOCK;

#[derive(Clone, Copy)]
pub struct Chunk<S: Simd>(u8x64<S>);

impl<S: Simd> Chunk<S> {
    /// Loads the first 64 of `bytes`, padded with zeros if there are fewer.
    #[inline(always)]
    pub fn load(simd: S, bytes: &[u8]) -> Self {
        Self(u8x64::load_array_ref(simd, padded(bytes, &mut None)))
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, bytes: [u8; N]) -> u64 {
        let mut found = self.0.simd_eq(bytes[0]);
        for &byte in &bytes[1..] {
            found |= self.0.simd_eq(byte);
        }
        found.to_bitmask()
    }

    #[inline(always)]
    pub fn quotes_and_controls(self) -> u64 {
        // Flipping bit 1 maps the quote (0x22) to 0x20 and keeps the control characters below that.
        (self.0 ^ 2).simd_le(0x20).to_bitmask()
    }

    /// Returns a mask of the bytes that end a run of plain text: quotes, backslashes and control characters.
    #[inline(always)]
    pub fn specials(self) -> u64 {
        ((self.0 ^ 2).simd_le(0x20) | self.0.simd_eq(b'\\')).to_bitmask()
    }
}

/// Returns how many bytes at the start of `bytes` are plain text, counted in whole units of `STRETCH`. Testing once for
/// each stretch is about 1.4 times as fast as testing each block.
#[inline(always)]
pub fn plain_stretches<S: Simd>(simd: S, bytes: &[u8]) -> usize {
    let mut length = 0;
    for stretch in bytes.as_chunks::<STRETCH>().0 {
        let [mut from_quote, mut from_backslash] = [u8x64::splat(simd, u8::MAX); 2];
        for block in stretch.as_chunks::<BLOCK>().0 {
            let block = u8x64::load_array_ref(simd, block);
            from_quote = from_quote.min(block ^ 2);
            from_backslash = from_backslash.min(block ^ b'\\');
        }
        if (from_quote.simd_le(0x20) | from_backslash.simd_eq(0)).any_true() {
            break;
        }
        length += STRETCH;
    }
    length
}

/// Returns the first `N` of `bytes`. If there are fewer, they are copied to `spare` and padded with zeros.
#[inline(always)]
pub fn padded<'a, const N: usize>(bytes: &'a [u8], spare: &'a mut Option<[u8; N]>) -> &'a [u8; N] {
    bytes.first_chunk().unwrap_or_else(|| {
        let copy = spare.insert([0; N]);
        copy[..bytes.len()].copy_from_slice(bytes);
        copy
    })
}

/// Returns a mask of the backslashes that escape the next byte: the first of each run, the third, and so on.
#[inline(always)]
pub fn escaping(backslashes: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let firsts = backslashes & !(backslashes << 1);
    // Adding a run's first bit carries through the run and clears it. That leaves the runs that start on an odd bit.
    let from_odd = backslashes & backslashes.wrapping_add(firsts & EVEN);
    (from_odd & !EVEN) | (backslashes & !from_odd & EVEN)
}
