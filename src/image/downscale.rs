//! Re-encodes an image so that the API accepts it, losing as little quality as possible.

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType as Filter, PixelType, ResizeAlg, ResizeOptions, Resizer};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{Rgb, RgbImage, RgbaImage};

use super::decode::decode;
use super::{Format, Size, payload};

/// The Lanczos filter needs 60 bytes of weights for each pixel of a side, so a longer side is first reduced to this
/// length by nearest-neighbour sampling.
const LONGEST_FILTERED_SIDE: u32 = 1 << 16;

/// This quality is high enough to keep small text sharp.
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

/// Returns the image upright and within `bounds`, or `None` if it cannot be decoded or cannot be made that small.
///
/// Text needs resolution to stay legible, so resolution is reduced last. We try PNG at the largest allowed size (unless
/// the image was a JPEG), then JPEG at that size, and only then fewer pixels.
pub fn downscale(bytes: &[u8], bounds: Bounds) -> Option<Rescaled> {
    let decoded = decode(bytes)?;
    let original = &decoded.pixels;
    let mut side = original.width().max(original.height()).min(bounds.max_side);
    let mut format = if decoded.was_jpeg { Format::Jpeg } else { Format::Png };
    while side > 0 {
        let resized = resize(original, side);
        let pixels = resized.as_ref().unwrap_or(original);
        let encoded = if format == Format::Png { png(pixels) } else { jpeg(pixels) }?;
        let length = encoded.len().div_ceil(3) * 4;
        if length <= bounds.max_base64 {
            let (width, height) = pixels.dimensions();
            return Some(Rescaled { base64: payload::encode(&encoded), format, size: Size { width, height } });
        }
        if format == Format::Png {
            format = Format::Jpeg;
        } else {
            // The size in bytes is proportional to the area. Aiming 5% lower usually saves another round.
            let area = u128::from(side).pow(2) * bounds.max_base64 as u128 / length as u128;
            side = (area.isqrt() * 19 / 20) as u32;
        }
    }
    None
}

/// Scales the image with a Lanczos filter so that its longest side is `side`. Returns `None` if it is no larger than
/// that.
fn resize(original: &RgbaImage, side: u32) -> Option<RgbaImage> {
    let longest = u64::from(original.width().max(original.height()));
    if u64::from(side) >= longest {
        return None;
    }
    let scale = |length: u32| ((u64::from(length) * u64::from(side) + longest / 2) / longest).max(1) as u32;
    let width = scale(original.width());
    let height = scale(original.height());
    let lanczos = ResizeAlg::Convolution(Filter::Lanczos3);
    if longest <= u64::from(LONGEST_FILTERED_SIDE) {
        return resample(original, width, height, lanczos);
    }
    let thin = |length: u32| length.min(LONGEST_FILTERED_SIDE);
    let thinned = resample(original, thin(original.width()), thin(original.height()), ResizeAlg::Nearest)?;
    resample(&thinned, width, height, lanczos)
}

fn resample(original: &RgbaImage, width: u32, height: u32, algorithm: ResizeAlg) -> Option<RgbaImage> {
    let source = ImageRef::new(original.width(), original.height(), original, PixelType::U8x4).ok()?;
    let mut target = Image::new(width, height, PixelType::U8x4);
    Resizer::new().resize(&source, &mut target, &ResizeOptions::new().resize_alg(algorithm)).ok()?;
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

/// Blends the image onto a white background. Simply dropping the alpha channel could leave dark text on black.
fn on_white(pixels: &RgbaImage) -> RgbImage {
    RgbImage::from_fn(pixels.width(), pixels.height(), |x, y| {
        let [red, green, blue, alpha] = pixels.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|channel| (channel * alpha / 255 + 255 - alpha) as u8))
    })
}
