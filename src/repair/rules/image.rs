//! One picture at a time: its bytes, its size, its encoding and its label.

use crate::agents::claude::{Media, Shape};
use crate::error::{Error, Result};
use crate::image::{self, Bounds, Format, MAX_PIXELS, Size};
use crate::jsonl::quote;
use crate::repair::edit::{Change, Field};
use crate::repair::plan::{At, Plan};
use crate::repair::saved_error::Cause;
use crate::repair::{Limits, Mode};

/// Downscaled images beyond this are computed again when they are written, so that memory stays bounded.
const KEPT_BYTES: usize = 32 << 20;
/// The most that a PNG packs into a base64 character: one bit a pixel, deflated 1032 to 1.
const PIXELS_PER_CHARACTER: u64 = 8 * 1032 * 3 / 4;

pub fn inline(shape: &Shape) -> Option<&Media> {
    if let Shape::Media(media) = shape {
        Some(&**media).filter(|media| media.is_image && media.is_inline)
    } else {
        None
    }
}

pub fn is_broken(image: &Media) -> bool {
    image.format.is_none() || !image.is_whole
}

pub fn is_mislabelled(image: &Media) -> bool {
    image.format.is_some() && image.format != image.declared
}

/// Whether it is too large for a request of `images` images.
pub fn is_over(image: &Media, limits: &Limits, images: usize) -> bool {
    image.len as u64 > limits.max_image_base64
        || image.size.is_some_and(|size| size.longest_side() > limits.side(images))
}

pub fn count(plan: &Plan, records: &[usize]) -> usize {
    plan.blocks_of(records).filter(|(_, shape)| matches!(shape, Shape::Media(media) if media.is_image)).count()
}

fn images_where(plan: &Plan, is_wanted: impl Fn(&Media) -> bool) -> Vec<(At, Media)> {
    plan.find(|shape| inline(shape).filter(|image| is_wanted(image)).cloned())
}

pub fn data(plan: &mut Plan) -> Result<()> {
    for (at, image) in images_where(plan, is_broken) {
        let reason = match image.format {
            _ if image.len == 0 => "it is empty",
            None => "its data is not a PNG, JPEG, GIF or WebP picture",
            Some(_) => "its data is cut short or damaged",
        };
        // A JPEG decoder would fill what is missing with grey, and the model would take that for the picture.
        let may_decode = plan.options.mode != Mode::Scrub && image.format != Some(Format::Jpeg);
        if may_decode && rescale(plan, at, plan.limits.side(0))?.is_some() {
            plan.report(at.record, "re-encoded a picture whose format or ending the API refuses");
        } else {
            plan.stub(at, reason);
        }
    }
    // Damage in the middle shows only in decoding, which is worth its cost once the API has complained.
    let complaint = plan.errors.iter().rfind(|error| error.is_current && error.cause == Cause::UndecodableImage);
    for (at, image) in complaint.map(|error| plan.media_of(plan.before(error))).unwrap_or_default() {
        if !decodes(plan, at, &image)? {
            plan.stub(at, "its data is cut short or damaged");
        }
    }
    Ok(())
}

/// What is no inline picture, or too large to try, gets the benefit of the doubt.
pub fn decodes(plan: &mut Plan, at: At, media: &Media) -> Result<bool> {
    if !media.is_image || !media.is_inline || media.size.is_some_and(|size| size.pixels() > MAX_PIXELS) {
        return Ok(true);
    }
    if !plan.decodable.contains(&at) {
        let bytes = plan.decode(at)?;
        plan.decodable.extend(plan.source.watch.compute(|| image::decodes(&bytes)).then_some(at));
    }
    Ok(plan.decodable.contains(&at))
}

pub fn size(plan: &mut Plan) -> Result<()> {
    let (limits, images) = (plan.limits, count(plan, &plan.order));
    for (at, image) in images_where(plan, |image| is_over(image, &limits, images)) {
        let excess = match image.size.filter(|size| size.longest_side() > limits.side(images)) {
            Some(_) => format!("it is over the limit of {} pixels a side", limits.side(images)),
            None => format!("its {} base64 characters are over the limit of {}", image.len, limits.max_image_base64),
        };
        if let Some(Size { width, height }) = image.size.filter(|size| is_too_large_to_decode(*size, image.len))
            && !plan.options.stub_huge_images
        {
            return Err(Error::ImageTooLarge { line: plan.entry(at.record).line, width, height });
        }
        let rescaled = if plan.options.mode == Mode::Scrub { None } else { rescale(plan, at, limits.side(images))? };
        match rescaled.zip(image.size) {
            Some((to, from)) if to.pixels() == from.pixels() => {
                plan.report(at.record, format!("compressed a picture: {excess}"));
            }
            Some((to, from)) => {
                let sizes = format!("from {}x{} to {}x{}", from.width, from.height, to.width, to.height);
                plan.report(at.record, format!("downscaled a picture {sizes}: {excess}"));
            }
            None if rescaled.is_some() => plan.report(at.record, format!("re-encoded a picture: {excess}")),
            None => plan.stub(at, &excess),
        }
    }
    Ok(())
}

/// A header that claims more than its data could hold is merely broken.
fn is_too_large_to_decode(size: Size, len: usize) -> bool {
    size.pixels() > MAX_PIXELS && size.pixels() / PIXELS_PER_CHARACTER <= len as u64
}

/// Re-encodes a picture to fit the limits, always from the bytes in the file. Returns its size, if that worked.
fn rescale(plan: &mut Plan, at: At, max_side: u32) -> Result<Option<Size>> {
    let max_base64 = usize::try_from(plan.limits.max_image_base64).unwrap_or(usize::MAX);
    let bounds = Bounds { max_side, max_base64 };
    let bytes = plan.decode(at)?;
    let Some(rescaled) = plan.source.watch.compute(|| image::downscale(&bytes, bounds)) else { return Ok(None) };
    let (len, format, size) = (rescaled.base64.len(), Some(rescaled.format), Some(rescaled.size));
    if let Shape::Media(media) = plan.shape_mut(at) {
        **media = Media { len, declared: format, format, size, is_strict: true, is_whole: true, ..(**media).clone() };
    }
    plan.edits.kept_bytes += len;
    let base64 = (plan.edits.kept_bytes <= KEPT_BYTES).then_some(rescaled.base64);
    plan.change(at, Change::Downscale { bounds, base64 });
    plan.set(at, Field::Source("type"), quote("base64"));
    plan.set(at, Field::Source("media_type"), quote(rescaled.format.media_type()));
    plan.decodable.insert(at);
    Ok(size)
}

pub fn encoding(plan: &mut Plan) -> Result<()> {
    let is_wrapped = |media: &Media| !media.is_strict && media.is_whole;
    for (at, is_image) in plan
        .find(|shape| if let Shape::Media(media) = shape { is_wrapped(media).then_some(media.is_image) } else { None })
    {
        plan.change(at, Change::Recode);
        plan.set(at, Field::Source("type"), quote("base64"));
        if !is_image {
            plan.set(at, Field::Source("media_type"), quote("application/pdf"));
        }
        if let Shape::Media(media) = plan.shape_mut(at) {
            media.is_strict = true;
        }
        plan.report(at.record, "rewrote data as plain base64, without a data: prefix or line breaks");
    }
    Ok(())
}

pub fn media_type(plan: &mut Plan) -> Result<()> {
    for (at, image) in images_where(plan, is_mislabelled) {
        let actual = image.format.map_or("", Format::media_type);
        plan.set(at, Field::Source("media_type"), quote(actual));
        if let Shape::Media(media) = plan.shape_mut(at) {
            media.declared = media.format;
        }
        plan.counts.corrected += 1;
        let label = image
            .declared
            .map_or("had no valid type".to_owned(), |declared| format!("was labelled {}", declared.media_type()));
        plan.report(at.record, format!("relabelled a picture as {actual}: it {label}"));
    }
    Ok(())
}
