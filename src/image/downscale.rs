//! Re-encodes a picture so that the API accepts it, losing as little quality as possible.

use std::io::Cursor;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{PixelType, Resizer};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage, RgbaImage};

use super::{Format, Size, payload};
use crate::memory;

/// Pictures that need no more memory than this are decoded in parallel: several fit in what is always kept spare.
const SMALL_BYTES: usize = 4 << 20;

/// Decoding takes four bytes a pixel.
pub const MAX_PIXELS: u64 = 200_000_000;

/// High enough that small text keeps its edges.
const JPEG_QUALITY: u8 = 88;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub max_side: u32,
    pub max_base64: usize,
}

pub struct Rescaled {
    pub base64: String,
    pub format: Format,
    pub size: Size,
}

pub fn decodes(bytes: &[u8]) -> bool {
    let _turn = take_turn(bytes);
    decode(bytes).is_some()
}

/// The picture within `bounds` and upright; nothing if it does not decode, or cannot be made that small.
///
/// Resolution is what keeps text legible, so it goes last: lossless at full size is tried first, then JPEG at
/// full size, and only then fewer pixels.
pub fn downscale(bytes: &[u8], bounds: Bounds) -> Option<Rescaled> {
    let _turn = take_turn(bytes);
    let (original, was_jpeg) = decode(bytes)?;
    let mut side = original.width().max(original.height()).min(bounds.max_side);
    let mut format = if was_jpeg { Format::Jpeg } else { Format::Png };
    while side > 0 {
        let resized = resize(&original, side);
        let pixels = resized.as_ref().unwrap_or(&original);
        let encoded = if format == Format::Png { png(pixels) } else { jpeg(pixels) }?;
        let length = encoded.len().div_ceil(3) * 4;
        if length <= bounds.max_base64 {
            let (width, height) = pixels.dimensions();
            return Some(Rescaled { base64: payload::encode(&encoded), format, size: Size { width, height } });
        }
        if std::mem::replace(&mut format, Format::Jpeg) == Format::Jpeg {
            // The size in bytes is proportional to the area. Aiming 5% lower usually saves another round.
            let area = u128::from(side).pow(2) * bounds.max_base64 as u128 / length as u128;
            side = (area.isqrt() * 19 / 20) as u32;
        }
    }
    None
}

/// Checks that there is memory to decode a picture. Large pictures take turns, or several would count on the same free
/// memory.
fn take_turn(bytes: &[u8]) -> Option<MutexGuard<'static, ()>> {
    static LARGE: Mutex<()> = Mutex::new(());
    let measure = || {
        let decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok()?.into_decoder().ok()?;
        let (width, height) = decoder.dimensions();
        let pixels = Some(Size { width, height }.pixels()).filter(|&pixels| pixels <= MAX_PIXELS)?;
        // Two decoded copies, for rotating; then four as RGBA: the picture, the resizer's two buffers and its result.
        Some((decoder.total_bytes() * 2 + pixels * 16) as usize)
    };
    let needed = std::panic::catch_unwind(measure).ok()??;
    let turn = (needed > SMALL_BYTES).then(|| LARGE.lock().unwrap_or_else(PoisonError::into_inner));
    memory::require(needed);
    turn
}

/// The first frame with its EXIF orientation applied, and whether it was a JPEG.
fn decode(bytes: &[u8]) -> Option<(RgbaImage, bool)> {
    let decode = || {
        let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok()?;
        let was_jpeg = reader.format() == Some(ImageFormat::Jpeg);
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(MAX_PIXELS * 8);
        reader.limits(limits);
        let mut decoder = reader.into_decoder().ok()?;
        let (width, height) = decoder.dimensions();
        (1..=MAX_PIXELS).contains(&Size { width, height }.pixels()).then_some(())?;
        let orientation = decoder.orientation();
        let mut picture = DynamicImage::from_decoder(decoder).ok()?;
        if let Ok(orientation) = orientation {
            picture.apply_orientation(orientation);
        }
        Some((picture.into_rgba8(), was_jpeg))
    };
    // A decoder may panic on a broken file. That counts as a failure to decode.
    std::panic::catch_unwind(decode).ok()?
}

/// Lanczos, to a longest side of `side`; nothing if it is that size already.
fn resize(original: &RgbaImage, side: u32) -> Option<RgbaImage> {
    let longest = u64::from(original.width().max(original.height()));
    (u64::from(side) < longest).then_some(())?;
    let scale = |length: u32| ((u64::from(length) * u64::from(side) + longest / 2) / longest).max(1) as u32;
    let source = ImageRef::new(original.width(), original.height(), original, PixelType::U8x4).ok()?;
    let mut target = Image::new(scale(original.width()), scale(original.height()), PixelType::U8x4);
    Resizer::new().resize(&source, &mut target, None).ok()?;
    RgbaImage::from_raw(target.width(), target.height(), target.into_vec())
}

fn png(pixels: &RgbaImage) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut bytes, CompressionType::Level(3), FilterType::Adaptive);
    let is_opaque = pixels.pixels().all(|pixel| pixel[3] == u8::MAX);
    if is_opaque { on_white(pixels).write_with_encoder(encoder) } else { pixels.write_with_encoder(encoder) }.ok()?;
    Some(bytes)
}

fn jpeg(pixels: &RgbaImage) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    on_white(pixels).write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)).ok()?;
    Some(bytes)
}

/// Merely dropping the alpha channel would leave dark text on black.
fn on_white(pixels: &RgbaImage) -> RgbImage {
    RgbImage::from_fn(pixels.width(), pixels.height(), |x, y| {
        let [red, green, blue, alpha] = pixels.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|channel| (channel * alpha / 255 + 255 - alpha) as u8))
    })
}
