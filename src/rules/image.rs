//! One picture at a time: its bytes, its size, its encoding and its label.

use super::{BlockChange, Finding, Findings, Rule, RuleContext, RuleName, stub, stub_unfit};
use crate::api_error::{Cause, ErrorStatus};
use crate::conversation::{Block, Conversation, Media};
use crate::error::{Error, Result};
use crate::image::{self, Bounds, Format, MAX_PIXELS, Size};
use crate::limits::{Limit, Limits};

/// The most pixels that a PNG can pack into one base64 character: one bit a pixel, deflated 1032 to 1.
const PIXELS_PER_CHARACTER: u64 = 8 * 1032 * 3 / 4;
/// Room for the `data:` prefix of a new payload in a rollout, whose records cannot grow.
const LABEL_BYTES: usize = 32;

const IMAGE: &[Cause] = &[Cause::BadImage, Cause::UndecodableImage, Cause::RejectedImage];

/// Whether it is too large for a request of `images` pictures.
pub fn is_over(image: &Media, limits: &Limits, images: usize) -> bool {
    image.len as u64 > limits[Limit::ImageBase64]
        || image.size.is_some_and(|size| size.longest_side() > limits.side(images))
}

pub fn count(conversation: &Conversation) -> usize {
    conversation.blocks_where(|shape| shape.media().is_some_and(|media| media.is_image)).count()
}

pub fn images<'a>(blocks: &[Block<'a>]) -> impl Iterator<Item = (Block<'a>, &'a Media)> {
    blocks.iter().filter_map(|&block| Some((block, block.shape().inline_image()?)))
}

pub const DATA: Rule = <Rule>::new(RuleName::ImageData, IMAGE, data).universal();

fn data(context: &RuleContext) -> Findings {
    let conversation = context.conversation;
    // Damage in the middle shows only in decoding, which is worth its cost once the API has complained.
    let complaint = conversation.errors.iter().rfind(|error| {
        let still_strips = error.is_marker && error.status == ErrorStatus::Past;
        error.cause == Cause::UndecodableImage && (error.needs_fix() || still_strips)
    });
    let (last_reply, mut findings) = (conversation.last_reply(), Vec::new());
    for (block, image) in images(&conversation.blocks) {
        let is_suspect = complaint.is_some_and(|error| (block.part as usize) < error.parts);
        if !image.is_broken() && (!is_suspect || context.decoder.decodes(conversation, block, image)?) {
            continue;
        }
        // Other providers take more formats, such as HEIC, and a reply shows that this one did.
        let is_answered = last_reply > Some(conversation.message_of(block.part as usize));
        if image.format.is_none()
            && image.len > 0
            && is_answered
            && !IMAGE.iter().any(|&cause| context.is_strict_about(cause))
        {
            continue;
        }
        // A JPEG decoder would fill what is missing with grey, and the model would take that for the picture.
        if image.is_broken()
            && image.format != Some(Format::Jpeg)
            && let Some((change, _)) = rescale(context, block, image, bounds(context, image, 0, u64::MAX))?
        {
            let fault = "a picture has a format or an ending that the API refuses";
            findings.push(Finding::of_block(conversation, block, fault, "encodes it anew", change));
            continue;
        }
        let reason = match image.format {
            None if image.len == 0 => "it is empty",
            None => "its data is not a PNG, JPEG, GIF or WebP picture",
            Some(_) => "its data is cut short or damaged",
        };
        findings.push(stub_unfit(context, block, image, reason)?);
    }
    Ok(findings)
}

pub const SIZE: Rule = Rule::new(RuleName::ImageSize, TOO_LARGE, size);

const TOO_LARGE: &[Cause] = &[
    Cause::Over(Limit::ImageBase64),
    Cause::Over(Limit::ImageSide),
    Cause::Over(Limit::SideOver20Images),
    Cause::BadImage,
    Cause::RejectedImage,
    Cause::UndecodableImage,
];

fn size(context: &RuleContext) -> Findings {
    let (conversation, limits) = (context.conversation, &context.limits);
    let total = count(conversation);
    let mut findings = Vec::new();
    for (block, image) in images(&conversation.blocks).filter(|(_, image)| is_over(image, limits, total)) {
        let excess = match image.size.filter(|size| size.longest_side() > limits.side(total)) {
            Some(_) => format!("it is over the limit of {} pixels a side", limits.side(total)),
            None => format!("its {} base64 characters are over the limit of {}", image.len, limits[Limit::ImageBase64]),
        };
        if let Some(Size { width, height }) = image.size.filter(|size| is_too_large_to_decode(*size, image.len))
            && !context.stubs_huge_images
        {
            return Err(Error::ImageTooLarge { line: conversation.part_of(block).extent.line, width, height });
        }
        findings.push(match shrink(context, block, image, bounds(context, image, total, u64::MAX), &excess)? {
            Some(finding) => finding,
            None => stub(context, block, image, &excess)?,
        });
    }
    Ok(findings)
}

/// False if the header claims more pixels than `len` characters could hold: such a picture is broken, not huge.
fn is_too_large_to_decode(size: Size, len: usize) -> bool {
    size.pixels() > MAX_PIXELS && size.pixels() / PIXELS_PER_CHARACTER <= len as u64
}

/// The bounds for a picture in a request of `images` pictures, with its base64 no longer than `characters`.
pub fn bounds(context: &RuleContext, image: &Media, images: usize, characters: u64) -> Bounds {
    let room = if context.conversation.draft.keeps_offsets {
        image.data.len().saturating_sub(LABEL_BYTES)
    } else {
        usize::MAX
    };
    let max_base64 = usize::try_from(context.limits[Limit::ImageBase64].min(characters)).unwrap_or(usize::MAX);
    Bounds { max_side: context.limits.side(images), max_base64: max_base64.min(room) }
}

/// Makes a picture fit `bounds`, if that can be done.
pub fn shrink(
    context: &RuleContext,
    block: Block,
    image: &Media,
    bounds: Bounds,
    reason: &str,
) -> Result<Option<Finding>> {
    let Some((change, to)) = rescale(context, block, image, bounds)? else { return Ok(None) };
    let cure = match image.size.filter(|from| from.pixels() != to.pixels()) {
        Some(from) => format!("downscales it from {}x{} to {}x{}", from.width, from.height, to.width, to.height),
        None => "compresses it".to_owned(),
    };
    Ok(Some(Finding::of_block(
        context.conversation,
        block,
        &format!("a picture is too large: {reason}"),
        &cure,
        change,
    )))
}

fn rescale(context: &RuleContext, block: Block, image: &Media, bounds: Bounds) -> Result<Option<(BlockChange, Size)>> {
    if !context.may_rescale {
        return Ok(None);
    }
    let bytes = context.conversation.decode(block, image)?;
    let rescaled = context.conversation.job().compute(|| image::downscale(&bytes, bounds));
    Ok(rescaled.map(|new| (BlockChange::Payload { base64: new.base64, format: Some(new.format) }, new.size)))
}

pub const ENCODING: Rule =
    <Rule>::new(RuleName::Base64, &[Cause::BadImage, Cause::RejectedImage, Cause::InvalidPdf], encoding).universal();

fn encoding(context: &RuleContext) -> Findings {
    let conversation = context.conversation;
    let mut findings = Vec::new();
    for &block in &conversation.blocks {
        if let Some(media) = block.shape().media().filter(|media| !media.is_strict && media.is_whole) {
            let base64 = conversation.encode(block, media)?;
            let (fault, change) =
                ("a payload is not plain base64", BlockChange::Payload { base64, format: media.format });
            findings.push(Finding::of_block(conversation, block, fault, "writes it as that", change));
        }
    }
    Ok(findings)
}

pub const MEDIA_TYPE: Rule = <Rule>::new(RuleName::ImageType, IMAGE, media_type).universal();

fn media_type(context: &RuleContext) -> Findings {
    let mut findings = Vec::new();
    for (block, image) in images(&context.conversation.blocks).filter(|(_, image)| image.is_mislabelled()) {
        let Some(actual) = image.format else { continue };
        let fault = match image.declared {
            Some(declared) => format!("a picture is labelled {}", declared.media_type()),
            None => "a picture has no valid type".to_owned(),
        };
        let cure = format!("labels it {}", actual.media_type());
        findings.push(Finding::of_block(context.conversation, block, &fault, &cure, BlockChange::Relabel(actual)));
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn what_is_no_image_becomes_a_note() {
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
    fn a_prefix_is_taken_off() {
        let given = [user([image("image/png", &format!("data:image/png;base64,{}", png(8)))])];
        assert_eq!(request(RuleName::Base64, &given, None), [user([png_block(8)])]);
    }

    #[test]
    fn a_wrong_label_is_corrected() {
        assert_eq!(request(RuleName::ImageType, &[user([image("image/gif", &png(8))])], None), [user([png_block(8)])]);
    }
}
