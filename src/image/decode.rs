//! Decodes a picture, once there is known to be memory for whatever its headers claim.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbaImage};

use super::Size;
use crate::memory;

/// Decoding takes four bytes a pixel.
pub const MAX_PIXELS: u64 = 200_000_000;

/// Pictures that need no more memory than this are decoded in parallel: several fit in what is always kept spare.
const SMALL_BYTES: u64 = 4 << 20;
/// What a decoder may take for headers and one row of pixels, at first. A PNG's colour profile is compressed, and
/// expands up to this.
const FIRST_HEADER_LIMIT: u64 = 4 << 20;
/// The TIFF decoder believes a count in a header up to this many bytes, and takes no limit of ours for that.
const TIFF_HEADER_BYTES: u64 = 256 << 20;
/// Four copies as RGBA: the picture, the resizer's two buffers and its result.
const BYTES_PER_PIXEL: u64 = 16;
/// For each pixel of a row: a decoder's few rows, at up to 8 bytes a pixel.
const BYTES_PER_COLUMN: u64 = 48;

pub struct Decoded {
    /// The first frame, with its EXIF orientation applied.
    pub pixels: RgbaImage,
    pub was_jpeg: bool,
    /// Large pictures take turns until they are dropped, or several would count on the same free memory.
    _turn: Option<MutexGuard<'static, ()>>,
}

pub fn decodes(bytes: &[u8]) -> bool {
    decode(bytes).is_some()
}

/// Also asks for the memory that it takes to downscale the picture.
pub fn decode(bytes: &[u8]) -> Option<Decoded> {
    static LARGE: Mutex<()> = Mutex::new(());

    let format = image::guess_format(bytes).ok()?;
    let mut decoder = open(bytes, format)?;
    let (width, height) = decoder.dimensions();
    let pixels = Size { width, height }.pixels();
    if !(1..=MAX_PIXELS).contains(&pixels) {
        return None;
    }
    // Two decoded copies, for rotating.
    let mut needed = decoder.total_bytes() * 2 + pixels * BYTES_PER_PIXEL + u64::from(width) * BYTES_PER_COLUMN;
    if format == ImageFormat::WebP {
        needed += webp_claims(bytes);
    }
    let mut turn = None;
    if needed > SMALL_BYTES {
        turn = Some(LARGE.lock().unwrap_or_else(PoisonError::into_inner));
    }
    // Some decoders copy all of the file.
    needed += bytes.len() as u64 * 2;
    memory::claim(needed as usize);
    // A GIF's frame or a TIFF's tile can claim to be larger than the picture.
    decoder.set_limits(limit_of(needed + FIRST_HEADER_LIMIT)).ok()?;

    let image = unless_it_panics(|| {
        let orientation = decoder.orientation();
        let mut image = DynamicImage::from_decoder(decoder).ok()?;
        if let Ok(orientation) = orientation {
            image.apply_orientation(orientation);
        }
        Some(image)
    })??;
    Some(Decoded { pixels: image.into_rgba8(), was_jpeg: format == ImageFormat::Jpeg, _turn: turn })
}

/// Reads the headers. The decoder's limit is raised only as far as they need, and each rise is asked for.
fn open(bytes: &[u8], format: ImageFormat) -> Option<impl ImageDecoder> {
    let unlimited = if format == ImageFormat::Tiff { TIFF_HEADER_BYTES } else { bytes.len() as u64 * 2 };
    let mut limit = FIRST_HEADER_LIMIT;
    loop {
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        reader.limits(limit_of(limit));
        memory::claim(unlimited as usize);
        match unless_it_panics(|| reader.into_decoder())? {
            Ok(decoder) => return Some(decoder),
            Err(ImageError::Limits(_)) if limit < MAX_PIXELS * 8 => limit *= 2,
            Err(_) => return None,
        }
        // Only a row that is too wide, or metadata that is too large, can be helped by a higher limit.
        if format != ImageFormat::Png {
            return None;
        }
        memory::claim(limit as usize * 2);
    }
}

fn limit_of(bytes: u64) -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(bytes);
    limits
}

/// A decoder may panic on a broken file. That counts as a failure to decode.
fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// The WebP decoder takes no limit. It allocates for the length that the EXIF chunk claims and for the size that a
/// lossy frame claims, before it compares them with the file.
fn webp_claims(bytes: &[u8]) -> u64 {
    const FIRST_CHUNK: usize = 12;
    const CHUNK_HEAD: usize = 8;
    /// An animation's frame has chunks of its own after this much.
    const FRAME_HEAD: usize = 16;

    let (mut exif, mut frame, mut at) = (0, 0, FIRST_CHUNK);
    while let Some((head, body)) = bytes.get(at..).and_then(<[u8]>::split_first_chunk::<CHUNK_HEAD>) {
        let len = u32::from_le_bytes([head[4], head[5], head[6], head[7]]) as usize;
        if head.starts_with(b"EXIF") {
            exif = exif.max(len as u64);
        }
        // RFC 6386, section 9.1: a key frame's start code, then 14 bits for each side.
        if let [_, _, _, 0x9d, 0x01, 0x2a, sides @ ..] = body
            && let Some(sides) = sides.first_chunk().copied().map(u32::from_le_bytes)
        {
            frame = frame.max(Size { width: sides & 0x3fff, height: sides >> 16 & 0x3fff }.pixels() * 2);
        }
        at += CHUNK_HEAD + if head.starts_with(b"ANMF") { FRAME_HEAD } else { len.next_multiple_of(2) };
    }
    exif + frame
}
