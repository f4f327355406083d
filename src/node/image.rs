//! Exposes the image functions to JavaScript. Hosts call them for every request, and copying an image out of V8 costs
//! far more than inspecting it. So these functions take only a prefix, or leave the string in the JavaScript heap, and
//! they return plain numbers.

use napi::{Env, JsString};
use napi_derive::napi;
use xxhash_rust::xxh3::xxh3_64;

use crate::image::{self, Format, Payload, Payloads, Size, SizeError, Tier};

/// A longer side is treated as an invalid size. The limit also lets both sides be packed into one double.
const LONGEST_SIDE: u32 = 100_000;

/// Calls `take` with the string's bytes as Latin-1, which V8 copies without conversion. Base64 is ASCII, so nothing is
/// lost.
fn with_bytes<T>(text: JsString, take: impl FnOnce(&[u8]) -> T) -> napi::Result<T> {
    Ok(take(&text.into_latin1()?.as_slice()[..text.latin1_len()?]))
}

/// Returns the index of the image's format in `Format::ALL`, or -1 if the format is unknown.
#[napi(catch_unwind)]
pub fn sniff_format(prefix: JsString) -> napi::Result<i32> {
    with_bytes(prefix, |text| Format::sniff(&Payload::lenient(text)).map_or(-1, |format| format as i32))
}

/// Returns `width * 2^20 + height`, 0 if the image has no valid size, or -1 if the header continues past `prefix`.
#[napi(catch_unwind)]
pub fn packed_size(prefix: JsString) -> napi::Result<f64> {
    with_bytes(prefix, |text| match image::size(&Payload::lenient(text)) {
        Ok(size) if size.longest_side() <= LONGEST_SIDE => {
            f64::from(size.width) * f64::from(1 << 20) + f64::from(size.height)
        }
        Err(SizeError::CutShort) => -1.0,
        _ => 0.0,
    })
}

#[napi(catch_unwind)]
pub fn image_tokens(width: u32, height: u32, is_high_tier: bool) -> u32 {
    image::tokens(Size { width, height }, if is_high_tier { Tier::HIGH } else { Tier::STANDARD })
}

/// Returns, for each payload, the index of the first payload that equals it.
#[napi(catch_unwind)]
pub fn first_copies(env: &Env, payloads: Vec<JsString>) -> napi::Result<Vec<u32>> {
    let firsts = image::first_copies(&InHeap { env, payloads: &payloads }, payloads.len())?;
    Ok(firsts.into_iter().map(|index| index as u32).collect())
}

struct InHeap<'a> {
    env: &'a Env,
    payloads: &'a [JsString<'a>],
}

impl Payloads for InHeap<'_> {
    type Error = napi::Error;

    fn length(&self, index: usize) -> napi::Result<usize> {
        self.payloads[index].utf16_len()
    }

    fn digest(&self, index: usize) -> napi::Result<u64> {
        with_bytes(self.payloads[index], xxh3_64)
    }

    fn are_equal(&self, first: usize, second: usize) -> napi::Result<bool> {
        self.env.strict_equals(self.payloads[first], self.payloads[second])
    }
}
