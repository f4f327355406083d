//! Decodes an image, after checking that there is enough memory for the sizes that its headers declare.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard};

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbaImage};

use super::Size;
use crate::memory;

/// The largest image that is decoded. A decoded image needs four bytes for each pixel.
pub const MAX_PIXELS: u64 = 200_000_000;

/// Images that need no more memory than this are decoded in parallel, because several fit in the memory headroom.
const SMALL_BYTES: u64 = 4 << 20;
/// The initial memory limit for decoding the headers and one row of pixels. A PNG's compressed colour profile can
/// expand up to this limit.
const FIRST_HEADER_LIMIT: u64 = 4 << 20;
/// The TIFF decoder allocates up to this many bytes for a count that a header declares, and ignores our limit.
const TIFF_HEADER_BYTES: u64 = 256 << 20;
/// Downscaling holds four RGBA copies: the image, the resizer's two buffers, and the result.
const BYTES_PER_PIXEL: u64 = 16;
/// The memory needed for each pixel of width. A decoder buffers a few rows, at up to 8 bytes a pixel.
const BYTES_PER_COLUMN: u64 = 48;

pub struct Decoded {
    /// The first frame, with its EXIF orientation applied.
    pub pixels: RgbaImage,
    pub was_jpeg: bool,
    /// A lock that allows only one large decoded image at a time. Otherwise several could rely on the same free memory.
    _large_image_lock: Option<MutexGuard<'static, ()>>,
}

pub fn decodes(bytes: &[u8]) -> bool {
    decode(bytes).is_some()
}

/// Decodes an image, or returns `None` if it is invalid or too large. The memory claim also covers downscaling it.
pub fn decode(bytes: &[u8]) -> Option<Decoded> {
    static LARGE: Mutex<()> = Mutex::new(());

    let format = image::guess_format(bytes).ok()?;
    let mut decoder = open(bytes, format)?;
    let (width, height) = decoder.dimensions();
    let pixels = Size { width, height }.pixels();
    if !(1..=MAX_PIXELS).contains(&pixels) {
        return None;
    }
    // Rotating the image needs two decoded copies.
    let mut needed = decoder.total_bytes() * 2 + pixels * BYTES_PER_PIXEL + u64::from(width) * BYTES_PER_COLUMN;
    if format == ImageFormat::WebP {
        needed += webp_declared_bytes(bytes);
    }
    let mut lock = None;
    if needed > SMALL_BYTES {
        lock = Some(crate::job::lock(&LARGE));
    }
    // Some decoders copy the whole file.
    needed += bytes.len() as u64 * 2;
    memory::claim(needed as usize);
    // The decoder needs a limit, because a GIF frame or a TIFF tile can declare a larger size than the image.
    decoder.set_limits(memory_limit(needed + FIRST_HEADER_LIMIT)).ok()?;

    let image = catch_panic(|| {
        let orientation = decoder.orientation();
        let mut image = DynamicImage::from_decoder(decoder).ok()?;
        if let Ok(orientation) = orientation {
            image.apply_orientation(orientation);
        }
        Some(image)
    })??;
    Some(Decoded { pixels: image.into_rgba8(), was_jpeg: format == ImageFormat::Jpeg, _large_image_lock: lock })
}

/// Reads the headers and returns a decoder. The decoder's memory limit is raised only as far as the headers need, and
/// each increase is claimed from the memory budget.
fn open(bytes: &[u8], format: ImageFormat) -> Option<impl ImageDecoder> {
    let unlimited = if format == ImageFormat::Tiff { TIFF_HEADER_BYTES } else { bytes.len() as u64 * 2 };
    let mut limit = FIRST_HEADER_LIMIT;
    loop {
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        reader.limits(memory_limit(limit));
        memory::claim(unlimited as usize);
        match catch_panic(|| reader.into_decoder())? {
            Ok(decoder) => return Some(decoder),
            Err(ImageError::Limits(_)) if limit < MAX_PIXELS * 8 => limit *= 2,
            Err(_) => return None,
        }
        // A higher limit helps only with a PNG that has very wide rows or very large metadata.
        if format != ImageFormat::Png {
            return None;
        }
        memory::claim(limit as usize * 2);
    }
}

fn memory_limit(bytes: u64) -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(bytes);
    limits
}

/// Runs `work`, and returns `None` if it panics. A decoder may panic on a corrupt file.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Returns how many extra bytes the WebP decoder may allocate, since it accepts no limit. It allocates the declared
/// length of the EXIF chunk and the declared size of a lossy frame before it checks them against the file.
fn webp_declared_bytes(bytes: &[u8]) -> u64 {
    const FIRST_CHUNK: usize = 12;
    const CHUNK_HEAD: usize = 8;
    /// The length of an animation frame's header, which is followed by the frame's own chunks.
    const FRAME_HEAD: usize = 16;

    let mut exif = 0;
    let mut frame = 0;
    let mut at = FIRST_CHUNK;
    while let Some((head, body)) = bytes.get(at..).and_then(<[u8]>::split_first_chunk::<CHUNK_HEAD>) {
        let len = u32::from_le_bytes([head[4], head[5], head[6], head[7]]) as usize;
        if head.starts_with(b"EXIF") {
            exif = exif.max(len as u64);
        }
        // In a key frame, the start code is followed by 14 bits for each side (RFC 6386, section 9.1).
        if let [_, _, _, 0x9d, 0x01, 0x2a, sides @ ..] = body
            && let Some(sides) = sides.first_chunk().copied().map(u32::from_le_bytes)
        {
            frame = frame.max(Size { width: sides & 0x3fff, height: sides >> 16 & 0x3fff }.pixels() * 2);
        }
        at += CHUNK_HEAD + if head.starts_with(b"ANMF") { FRAME_HEAD } else { len.next_multiple_of(2) };
    }
    exif + frame
}
