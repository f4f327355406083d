//! Rules that check each image by itself: its data, its size, its base64 encoding and its media type.

use super::{BlockChange, Finding, Findings, Rule, RuleContext, RuleName, stub, stub_invalid};
use crate::api_error::{Cause, ErrorStatus};
use crate::conversation::{Block, Conversation, Media, Shape};
use crate::error::{Error, Result};
use crate::image::{self, Bounds, Format, MAX_PIXELS, Size};
use crate::limits::{Limit, Limits};

/// The most pixels that a PNG can pack into one base64 character: one bit a pixel, deflated 1032 to 1.
const PIXELS_PER_CHARACTER: u64 = 8 * 1032 * 3 / 4;
/// The bytes reserved for a new payload's `data:` prefix in a Codex rollout, whose records cannot grow.
const LABEL_BYTES: usize = 32;

const INVALID_IMAGE: &[Cause] = &[Cause::BadImage, Cause::UndecodableImage, Cause::RejectedImage];

/// Returns whether `image` is too large for a request that holds `images` images in total.
pub fn is_over(image: &Media, limits: &Limits, images: usize) -> bool {
    image.len as u64 > limits[Limit::ImageBase64]
        || image.size.is_some_and(|size| size.longest_side() > limits.side(images))
}

pub fn count(conversation: &Conversation) -> usize {
    conversation.blocks_where(Shape::is_image).count()
}

/// Returns the images among `blocks` whose data is stored in the transcript.
pub fn images<'a>(blocks: &[Block<'a>]) -> impl Iterator<Item = (Block<'a>, &'a Media)> {
    blocks.iter().filter_map(|&block| Some((block, block.shape().inline_image()?)))
}

/// Finds images that are empty, damaged or in an unsupported format, which cause "Could not process image". The fix
/// converts an image that still decodes, such as a BMP, and replaces any other with a placeholder.
pub const DATA: Rule = <Rule>::new(RuleName::ImageData, INVALID_IMAGE, data).universal();

fn data(context: &RuleContext) -> Findings {
    // Only a full decode finds damage in the middle of an image. That is slow, so it is done only after an API error.
    let decode_error = context.errors.iter().rfind(|error| {
        let still_strips = error.is_marker && error.status == ErrorStatus::Past;
        error.cause == Cause::UndecodableImage && (error.needs_fix() || still_strips)
    });
    let last_reply = context.last_reply();
    let mut findings = Vec::new();
    for (block, image) in images(&context.blocks) {
        let is_suspect = decode_error.is_some_and(|error| block.part < error.parts);
        if !image.is_broken() && (!is_suspect || context.decoder.decodes(context, block, image)?) {
            continue;
        }
        // Other providers accept more formats, such as HEIC. A later reply shows that this image was accepted.
        let is_answered = last_reply > Some(context.message_of(block.part));
        if image.format.is_none()
            && image.len > 0
            && is_answered
            && !INVALID_IMAGE.iter().any(|&cause| context.is_strict_about(cause))
        {
            continue;
        }
        // A broken JPEG is not converted: the decoder would fill the missing area with grey, which would mislead the
        // model.
        if image.is_broken()
            && image.format != Some(Format::Jpeg)
            && let Some((change, _)) = rescale(context, block, image, bounds(context, image, 0, u64::MAX))?
        {
            let fault = "an image is in an unsupported format or does not end properly";
            findings.push(Finding::for_block(context, block, fault, "re-encodes it", change));
            continue;
        }
        let reason = match image.format {
            None if image.len == 0 => "it is empty",
            None => "its data is not a PNG, JPEG, GIF or WebP picture",
            Some(_) => "its data is cut short or damaged",
        };
        findings.push(stub_invalid(context, block, image, reason)?);
    }
    Ok(findings)
}

/// Finds images with too many bytes or pixels, which cause "image exceeds 5 MB" or "dimensions exceed max allowed
/// size". The fix compresses or downscales the image, or replaces it with a placeholder if that is not possible.
pub const SIZE: Rule = Rule::new(RuleName::ImageSize, TOO_LARGE, |context| {
    let limits = &context.limits;
    let total = count(context);
    let mut findings = Vec::new();
    for (block, image) in images(&context.blocks).filter(|(_, image)| is_over(image, limits, total)) {
        let excess = match image.size.filter(|size| size.longest_side() > limits.side(total)) {
            Some(_) => format!("it is over the limit of {} pixels a side", limits.side(total)),
            None => format!("its {} base64 characters are over the limit of {}", image.len, limits[Limit::ImageBase64]),
        };
        if let Some(Size { width, height }) = image.size.filter(|size| is_too_large_to_decode(*size, image.len))
            && !context.stubs_huge_images
        {
            return Err(Error::ImageTooLarge { line: context.part_of(block).extent.line, width, height });
        }
        findings.push(shrink_or_stub(context, block, image, bounds(context, image, total, u64::MAX), &excess)?);
    }
    Ok(findings)
});

const TOO_LARGE: &[Cause] = &[
    Cause::Over(Limit::ImageBase64),
    Cause::Over(Limit::ImageSide),
    Cause::Over(Limit::SideOver20Images),
    Cause::BadImage,
    Cause::RejectedImage,
    Cause::UndecodableImage,
];

/// Returns whether an image has too many pixels to decode safely. If its header claims more pixels than `len` base64
/// characters could hold, the image is broken rather than huge, and the result is false.
fn is_too_large_to_decode(size: Size, len: usize) -> bool {
    size.pixels() > MAX_PIXELS && size.pixels() / PIXELS_PER_CHARACTER <= len as u64
}

/// Returns the bounds that `image` must fit in a request with `images` images. `characters` is a further limit on the
/// length of its base64.
pub fn bounds(context: &RuleContext, image: &Media, images: usize, characters: u64) -> Bounds {
    let room = if context.draft.keeps_offsets { image.data.len().saturating_sub(LABEL_BYTES) } else { usize::MAX };
    let max_base64 = usize::try_from(context.limits[Limit::ImageBase64].min(characters)).unwrap_or(usize::MAX);
    Bounds { max_side: context.limits.side(images), max_base64: max_base64.min(room) }
}

/// Returns a finding that makes the image fit `bounds`, or `None` if the image cannot be rescaled.
pub fn shrink(
    context: &RuleContext,
    block: Block,
    image: &Media,
    bounds: Bounds,
    reason: &str,
) -> Result<Option<Finding>> {
    let Some((change, to)) = rescale(context, block, image, bounds)? else { return Ok(None) };
    let action = match image.size.filter(|from| from.pixels() != to.pixels()) {
        Some(from) => format!("downscales it from {}x{} to {}x{}", from.width, from.height, to.width, to.height),
        None => "compresses it".to_owned(),
    };
    let fault = format!("an image is too large: {reason}");
    Ok(Some(Finding::for_block(context, block, &fault, &action, change)))
}

pub fn shrink_or_stub(
    context: &RuleContext,
    block: Block,
    image: &Media,
    bounds: Bounds,
    reason: &str,
) -> Result<Finding> {
    shrink(context, block, image, bounds, reason)?.map_or_else(|| stub(context, block, image, reason), Ok)
}

fn rescale(context: &RuleContext, block: Block, image: &Media, bounds: Bounds) -> Result<Option<(BlockChange, Size)>> {
    if !context.may_rescale {
        return Ok(None);
    }
    let bytes = context.decode(block, image)?;
    let rescaled = context.job().compute(|| image::downscale(&bytes, bounds));
    Ok(rescaled.map(|new| (BlockChange::Payload { base64: new.base64, format: Some(new.format) }, new.size)))
}

/// Finds images and documents whose base64 has a `data:` prefix or line breaks, which cause "invalid base64 data". The
/// fix rewrites the data as plain base64.
pub const ENCODING: Rule =
    <Rule>::new(RuleName::Base64, &[Cause::BadImage, Cause::RejectedImage, Cause::InvalidPdf], encoding).universal();

fn encoding(context: &RuleContext) -> Findings {
    let mut findings = Vec::new();
    for &block in &context.blocks {
        if let Some(media) = block.shape().media().filter(|media| !media.is_strict && media.is_whole) {
            let base64 = context.encode(block, media)?;
            let fault = "the data of an image or document is not plain base64";
            let change = BlockChange::Payload { base64, format: media.format };
            findings.push(Finding::for_block(context, block, fault, "rewrites it as plain base64", change));
        }
    }
    Ok(findings)
}

/// Finds images whose media type is missing or wrong, which cause "does not match the provided media type". The fix
/// sets the type that the data really has.
pub const MEDIA_TYPE: Rule = <Rule>::new(RuleName::ImageType, INVALID_IMAGE, media_type).universal();

fn media_type(context: &RuleContext) -> Findings {
    let mut findings = Vec::new();
    for (block, image) in images(&context.blocks).filter(|(_, image)| image.is_mislabelled()) {
        let Some(actual) = image.format else { continue };
        let fault = match image.declared {
            Some(declared) => format!("an image is wrongly labelled {}", declared.media_type()),
            None => "an image has no valid media type".to_owned(),
        };
        let action = format!("labels it {}", actual.media_type());
        findings.push(Finding::for_block(context, block, &fault, &action, BlockChange::Relabel(actual)));
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn data_that_is_not_an_image_becomes_a_placeholder() {
        let given = [user([image("image/png", "anVuaw=="), png_block(8)])];
        let placeholder = text("[image removed: its data is not a PNG, JPEG, GIF or WebP picture]");
        assert_eq!(request(RuleName::ImageData, &given, None), [user([placeholder, png_block(8)])]);
    }

    #[test]
    fn a_wide_image_is_scaled_to_the_limit_that_an_error_names() {
        let error = Some("image dimensions exceed max allowed size: 16 pixels");
        let repaired = request(RuleName::ImageSize, &[user([png_block(32), png_block(8)])], error);
        assert_eq!([0, 1].map(|index| width_of(&repaired[0]["content"][index])), [16, 8]);
    }

    #[test]
    fn a_data_url_prefix_is_removed() {
        let given = [user([image("image/png", &format!("data:image/png;base64,{}", png(8)))])];
        assert_eq!(request(RuleName::Base64, &given, None), [user([png_block(8)])]);
    }

    #[test]
    fn a_wrong_label_is_corrected() {
        assert_eq!(request(RuleName::ImageType, &[user([image("image/gif", &png(8))])], None), [user([png_block(8)])]);
    }
}
