//! One picture at a time: its bytes, its size, its encoding and its label.

use xxhash_rust::xxh3::xxh3_128;

use super::{BlockChange, Case, Finding, Findings};
use crate::conversation::{Block, Cause, Conversation, Limit, Limits, Media};
use crate::error::{Error, Result};
use crate::image::{self, Bounds, Format, MAX_PIXELS, Size};

/// The most pixels that a PNG can pack into one base64 character: one bit a pixel, deflated 1032 to 1.
const PIXELS_PER_CHARACTER: u64 = 8 * 1032 * 3 / 4;
/// Room for the `data:` prefix of a new payload in a rollout, whose records cannot grow.
const LABEL_BYTES: usize = 32;

/// Whether it is too large for a request of `images` pictures.
pub fn is_over(image: &Media, limits: &Limits, images: usize) -> bool {
    image.len as u64 > limits[Limit::ImageBase64]
        || image.size.is_some_and(|size| size.longest_side() > limits.side(images))
}

pub fn count(conversation: &Conversation) -> usize {
    conversation.blocks_where(|shape| shape.media().is_some_and(|media| media.is_image)).count()
}

pub fn pictures<'a>(blocks: &[Block<'a>]) -> impl Iterator<Item = (Block<'a>, &'a Media)> {
    blocks.iter().filter_map(|&block| Some((block, block.shape().inline_image()?)))
}

pub fn data(case: &Case) -> Findings {
    let conversation = case.conversation;
    // Damage in the middle shows only in decoding, which is worth its cost once the API has complained.
    let complaint = conversation.refusals.iter().rfind(|refusal| {
        refusal.cause == Cause::UndecodableImage && (refusal.is_current || refusal.is_marker) && !refusal.is_answered
    });
    let mut findings = Vec::new();
    for (block, image) in pictures(&conversation.blocks) {
        let is_suspect = complaint.is_some_and(|refusal| (block.part as usize) < refusal.parts);
        if !image.is_broken() && (!is_suspect || decodes(case, block, image)?) {
            continue;
        }
        // A JPEG decoder would fill what is missing with grey, and the model would take that for the picture.
        let may_convert = image.is_broken() && image.format != Some(Format::Jpeg);
        let bounds = bounds(case, image, 0, u64::MAX);
        findings.push(match may_convert.then(|| rescale(case, block, image, bounds)).transpose()?.flatten() {
            Some((change, _)) => {
                let fault = "a picture has a format or an ending that the API refuses";
                Finding::of_block(conversation, block, fault, "encodes it anew", change)
            }
            None if image.len == 0 => Finding::stub(conversation, block, "it is empty"),
            None if image.format.is_none() => {
                Finding::stub(conversation, block, "its data is not a PNG, JPEG, GIF or WebP picture")
            }
            None => Finding::stub(conversation, block, "its data is cut short or damaged"),
        });
    }
    Ok(findings)
}

/// A picture that is too large to decode is assumed to be sound.
pub fn decodes(case: &Case, block: Block, image: &Media) -> Result<bool> {
    if image.size.is_some_and(|size| size.pixels() > MAX_PIXELS) {
        return Ok(true);
    }
    let bytes = case.conversation.decode(block, image)?;
    let (hash, mut known) = (xxh3_128(&bytes), case.progress.decodable.borrow_mut());
    let is_sound = known.contains(&hash) || case.conversation.watch().compute(|| image::decodes(&bytes));
    known.extend(is_sound.then_some(hash));
    Ok(is_sound)
}

pub fn size(case: &Case) -> Findings {
    let (conversation, limits) = (case.conversation, &case.limits);
    let images = count(conversation);
    let mut findings = Vec::new();
    for (block, image) in pictures(&conversation.blocks).filter(|(_, image)| is_over(image, limits, images)) {
        let excess = match image.size.filter(|size| size.longest_side() > limits.side(images)) {
            Some(_) => format!("it is over the limit of {} pixels a side", limits.side(images)),
            None => format!("its {} base64 characters are over the limit of {}", image.len, limits[Limit::ImageBase64]),
        };
        if let Some(Size { width, height }) = image.size.filter(|size| is_too_large_to_decode(*size, image.len))
            && !case.stubs_huge_images
        {
            return Err(Error::ImageTooLarge { line: conversation.part_of(block).extent.line, width, height });
        }
        findings.push(shrink(case, block, image, bounds(case, image, images, u64::MAX), &excess)?);
    }
    Ok(findings)
}

/// False if the header claims more pixels than `len` characters could hold: such a picture is broken, not huge.
fn is_too_large_to_decode(size: Size, len: usize) -> bool {
    size.pixels() > MAX_PIXELS && size.pixels() / PIXELS_PER_CHARACTER <= len as u64
}

/// The bounds for a picture in a request of `images` pictures, with its base64 no longer than `characters`.
pub fn bounds(case: &Case, image: &Media, images: usize, characters: u64) -> Bounds {
    let room =
        if case.conversation.draft.keeps_offsets { image.data.len().saturating_sub(LABEL_BYTES) } else { usize::MAX };
    let max_base64 = usize::try_from(case.limits[Limit::ImageBase64].min(characters)).unwrap_or(usize::MAX);
    Bounds { max_side: case.limits.side(images), max_base64: max_base64.min(room) }
}

/// Makes a picture fit `bounds`, or else replaces it with a note.
pub fn shrink(case: &Case, block: Block, image: &Media, bounds: Bounds, reason: &str) -> Result<Finding> {
    let Some((change, to)) = rescale(case, block, image, bounds)? else {
        return Ok(Finding::stub(case.conversation, block, reason));
    };
    let cure = match image.size.filter(|from| from.pixels() != to.pixels()) {
        Some(from) => format!("downscales it from {}x{} to {}x{}", from.width, from.height, to.width, to.height),
        None => "compresses it".to_owned(),
    };
    Ok(Finding::of_block(case.conversation, block, &format!("a picture is too large: {reason}"), &cure, change))
}

fn rescale(case: &Case, block: Block, image: &Media, bounds: Bounds) -> Result<Option<(BlockChange, Size)>> {
    if !case.may_decode {
        return Ok(None);
    }
    let bytes = case.conversation.decode(block, image)?;
    let rescaled = case.conversation.watch().compute(|| image::downscale(&bytes, bounds));
    Ok(rescaled.map(|new| (BlockChange::Payload { base64: new.base64, format: Some(new.format) }, new.size)))
}

pub fn encoding(case: &Case) -> Findings {
    let conversation = case.conversation;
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

pub fn media_type(case: &Case) -> Findings {
    let relabel = |(block, image): (Block, &Media)| {
        let actual = image.format.filter(|_| image.is_mislabelled())?;
        let label = image
            .declared
            .map_or("has no valid type".to_owned(), |declared| format!("is labelled {}", declared.media_type()));
        let (fault, cure) = (format!("a picture {label}"), format!("labels it {}", actual.media_type()));
        Some(Finding::of_block(case.conversation, block, &fault, &cure, BlockChange::Relabel(actual)))
    };
    Ok(pictures(&case.conversation.blocks).filter_map(relabel).collect())
}
