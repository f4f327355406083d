//! Rules for the limits on a whole request: its number of images and its size in bytes. Duplicate images are removed
//! first, since that loses nothing, and then the oldest ones.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use super::side_file_writer::stub_with_path;
use super::{Findings, Rule, RuleContext, RuleName, image, stub, too_long};
use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Media, RecordPart};
use crate::error::{Error, Result};
use crate::image::{Payloads, first_copies};
use crate::limits::Limit;

/// The approximate size in a request of a placeholder, or of the JSON around a message's content.
const PLACEHOLDER_BYTES: u64 = 128;
/// A screenshot that is compressed to this many base64 characters is still legible.
const SMALL_IMAGE: u64 = 512 << 10;

type MediaBlock<'a> = (Block<'a>, &'a Media);

/// Returns the images and documents among `blocks`.
pub fn media<'a>(blocks: &[Block<'a>]) -> Vec<MediaBlock<'a>> {
    blocks.iter().filter_map(|&block| Some((block, block.shape().media()?))).collect()
}

/// Finds more images and documents than a request may hold, which causes "too many images and documents". The fix
/// replaces duplicates and then the oldest with placeholders. There is no default limit, because endpoints differ
/// widely and clients also drop images by themselves.
pub const IMAGE_COUNT: Rule =
    <Rule>::new(RuleName::ImageCount, &[Cause::Over(Limit::Images)], image_count).shortening_to(Limit::Images);

fn image_count(context: &RuleContext) -> Findings {
    let limit = context.limits[Limit::Images];
    if limit == u64::MAX {
        return Ok(Vec::new());
    }
    let (images, documents): (Vec<_>, Vec<_>) =
        media(&context.blocks).into_iter().partition(|(_, media)| media.is_image);
    // Some endpoints count each page of a document. The error gives only the total number of pages, so that is divided
    // among the documents in proportion to their size.
    let pages = context.unfixed_error(Cause::Over(Limit::Images)).and_then(|error| error.figures.count).unwrap_or(0);
    let bytes: u64 = documents.iter().map(|(_, document)| document.len as u64).sum();
    let weight = |media: &Media| {
        if media.is_image { 1 } else { pages.saturating_mul(media.len as u64).div_ceil(bytes.max(1)).max(1) }
    };
    let document_weight: u64 = documents.iter().map(|(_, document)| weight(document)).sum();

    // Documents are removed only until they alone are within the limit. The rest of the excess is removed from images.
    let reason = format!("a request may hold only {limit} images{}", if pages > 0 { " and pages" } else { "" });
    let removed_documents = RemovalQueue::new(context, &documents)?.take(document_weight.saturating_sub(limit), weight);
    let left = document_weight - removed_documents.iter().map(|&(index, _)| weight(documents[index].1)).sum::<u64>();
    let excess = (images.len() as u64 + left).saturating_sub(limit);
    let mut findings = stubs(context, &documents, &removed_documents, &reason)?;
    if excess > 0 {
        let removed = RemovalQueue::new(context, &images)?.take(excess, weight);
        findings.extend(stubs(context, &images, &removed, &reason)?);
    }
    Ok(findings)
}

/// Estimates the size in bytes of a request that holds the first `parts` parts.
pub fn bytes(conversation: &Conversation, parts: usize) -> u64 {
    let own = conversation.blocks_before(parts).iter().filter(|block| !block.slot.is_nested);
    let unsent: u64 = conversation.parts[..parts].iter().flat_map(RecordPart::unsent_bytes).sum();
    own.map(|block| block.slot.span.len() as u64).sum::<u64>() - unsent + PLACEHOLDER_BYTES * parts as u64
}

/// Finds a request with too many bytes, which causes HTTP 413, a bare "Bad Request" or a closed websocket. The fix
/// removes duplicate media, compresses images and then removes the oldest. If the text alone is too large, the fix
/// shortens the conversation instead.
pub const SIZE: Rule = <Rule>::new(RuleName::RequestSize, TOO_LARGE, size).shortening_to(Limit::RequestBytes);

const TOO_LARGE: &[Cause] = &[Cause::Over(Limit::RequestBytes), Cause::BadRequest, Cause::Disconnected];

fn size(context: &RuleContext) -> Findings {
    let limit = context.limits[Limit::RequestBytes];
    if limit == u64::MAX {
        return Ok(Vec::new());
    }
    let excess = bytes(context, context.parts.len()).saturating_sub(limit);
    if excess == 0 {
        return Ok(Vec::new());
    }
    let last_reply = context.last_reply_part();
    // A server also disconnects in an outage, so a disconnect is ignored if the server has already accepted a request
    // over the limit.
    let is_rejected = is_limit_certain(context)
        || context.has_active_error(Cause::BadRequest)
        || (context.has_active_error(Cause::Disconnected) && bytes(context, last_reply.unwrap_or(0)) <= limit);
    let reason = format!("a request may hold only {limit} bytes");
    if is_rejected {
        reduce_size(context, excess, &reason)
    } else if context.is_foreign || last_reply.is_some() {
        Ok(Vec::new())
    } else {
        compress(context, excess, &reason)
    }
}

/// Returns whether the caller or an error has confirmed the limit on a request's size.
fn is_limit_certain(context: &RuleContext) -> bool {
    context.limits[Limit::RequestBytes] != context.api.limits[Limit::RequestBytes]
        || context.has_active_error(Cause::Over(Limit::RequestBytes))
}

/// Returns the bytes that compressing an image would save. Documents cannot be compressed.
fn saving(media: &Media) -> u64 {
    if media.is_image { (media.len as u64).saturating_sub(SMALL_IMAGE) } else { 0 }
}

/// Compresses large images, but only if that saves all of `excess`. This is used when there is no error: the endpoint
/// may have a higher limit, so nothing is removed.
fn compress(context: &RuleContext, excess: u64, reason: &str) -> Findings {
    let most_pixels = context.api.most_pixels_sent;
    let sent_len = |image: &Media| match image.size {
        Some(size) if size.pixels() > most_pixels => image.len as u64 * most_pixels / size.pixels(),
        _ => image.len as u64,
    };
    let saving = |image: &Media| sent_len(image).saturating_sub(SMALL_IMAGE);
    let images: Vec<_> = image::images(&context.blocks).collect();
    let unsent: u64 = images.iter().map(|(_, image)| image.len as u64 - sent_len(image)).sum();
    let mut excess = excess.saturating_sub(unsent);
    let mut findings = Vec::new();
    if images.iter().map(|(_, image)| saving(image)).sum::<u64>() < excess {
        return Ok(findings);
    }
    for (block, image) in images.into_iter().filter(|(_, image)| saving(image) > 0) {
        if excess == 0 {
            break;
        }
        if let Some(finding) =
            image::shrink(context, block, image, image::bounds(context, image, 0, SMALL_IMAGE), reason)?
        {
            findings.push(finding);
            excess = excess.saturating_sub(saving(image));
        }
    }
    Ok(findings)
}

/// Removes and compresses media to save `excess` bytes, once an error or the caller has confirmed the limit.
fn reduce_size(context: &RuleContext, mut excess: u64, reason: &str) -> Findings {
    let limit = context.limits[Limit::RequestBytes];
    let mut sent = media(&context.blocks);
    sent.retain(|(_, media)| media.len as u64 > PLACEHOLDER_BYTES);
    let removal_saving = |media: &Media| media.len as u64 - PLACEHOLDER_BYTES;
    // If the text alone is over the limit, removing images cannot help. Text is cut only if the limit is certain, and a
    // disconnect does not show that.
    if sent.iter().map(|(_, media)| removal_saving(media)).sum::<u64>() < excess {
        return if is_limit_certain(context) { too_long::shorten_to_bytes(context, limit) } else { Ok(Vec::new()) };
    }
    let never_fit: Vec<_> = sent.iter().filter(|(_, media)| media.len as u64 - saving(media) > limit).collect();
    if !never_fit.is_empty() {
        return never_fit.into_iter().map(|&(block, media)| stub(context, block, media, reason)).collect();
    }

    // Duplicates are removed first. Originals are removed only if compressing all the large images would not be enough.
    let mut queue = RemovalQueue::new(context, &sent)?;
    let duplicates: u64 = queue.duplicates().map(|index| removal_saving(sent[index].1)).sum();
    let savings: u64 = queue.originals().map(|index| saving(sent[index].1)).sum();
    let removed = if excess <= duplicates + savings {
        queue.take(excess.min(duplicates), removal_saving)
    } else {
        let duplicate_savings: u64 = queue.duplicates().map(|index| saving(sent[index].1)).sum();
        queue.take(excess - savings - duplicate_savings, |media| removal_saving(media) - saving(media))
    };
    excess = excess.saturating_sub(removed.iter().map(|&(index, _)| removal_saving(sent[index].1)).sum());
    let mut findings = stubs(context, &sent, &removed, reason)?;
    for (block, image) in queue.originals().map(|index| sent[index]).filter(|(_, media)| saving(media) > 0) {
        if excess == 0 {
            break;
        }
        findings.push(image::shrink_or_stub(
            context,
            block,
            image,
            image::bounds(context, image, 0, SMALL_IMAGE),
            reason,
        )?);
        excess = excess.saturating_sub(saving(image));
    }
    Ok(findings)
}

/// A queue of images or documents, in the order in which they are to be removed.
struct RemovalQueue<'a> {
    sent: &'a [MediaBlock<'a>],
    /// For each entry of `sent`, this holds the index of the first entry with the same data.
    first_copy: Vec<usize>,
    /// The indexes into `sent` of the entries that have not been removed yet. The next to remove comes first.
    order: Vec<usize>,
}

impl<'a> RemovalQueue<'a> {
    fn new(conversation: &Conversation, sent: &'a [MediaBlock<'a>]) -> Result<Self> {
        let first_copy = first_copies(&TranscriptPayloads { conversation, sent }, sent.len())?;
        let mut last_copies = first_copy.clone();
        for (index, &first) in first_copy.iter().enumerate() {
            last_copies[first] = index;
        }
        let (mut order, mut originals): (Vec<_>, Vec<_>) =
            (0..sent.len()).partition(|&index| first_copy[index] != index);
        // The newest duplicate is removed first, since a late edit invalidates less of the prompt cache. The originals
        // follow, starting with the one whose last copy is oldest.
        order.sort_by_key(|&index| Reverse(index));
        originals.sort_by_key(|&index| last_copies[index]);
        order.append(&mut originals);
        Ok(Self { sent, first_copy, order })
    }

    fn duplicates(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(|&index| self.first_copy[index] != index)
    }

    fn originals(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(|&index| self.first_copy[index] == index)
    }

    /// Takes entries from the queue until their total `weight` reaches `excess`. Returns the index of each, and whether
    /// an earlier copy of it stays in the conversation.
    fn take(&mut self, mut excess: u64, weight: impl Fn(&Media) -> u64) -> Vec<(usize, bool)> {
        let mut count = 0;
        while excess > 0 && count < self.order.len() {
            excess = excess.saturating_sub(weight(self.sent[self.order[count]].1));
            count += 1;
        }
        let mut taken: Vec<_> = self.order.drain(..count).collect();
        taken.sort_unstable();
        taken.iter().map(|&index| (index, taken.binary_search(&self.first_copy[index]).is_err())).collect()
    }
}

/// Replaces the `removed` entries with placeholders. An entry whose earlier copy stays needs no side file.
fn stubs(context: &RuleContext, sent: &[MediaBlock], removed: &[(usize, bool)], reason: &str) -> Findings {
    let repeated = format!("the same one is shown above, and {reason}");
    let mut findings = Vec::new();
    for &(index, is_shown) in removed {
        let (block, media) = sent[index];
        findings.push(if is_shown {
            stub_with_path(context, block, media, &repeated, None)
        } else {
            stub(context, block, media, reason)?
        });
    }
    Ok(findings)
}

/// Reads media data from the transcript, so that `first_copies` can find duplicates.
struct TranscriptPayloads<'a> {
    conversation: &'a Conversation<'a>,
    sent: &'a [MediaBlock<'a>],
}

impl TranscriptPayloads<'_> {
    /// Returns the entry's base64 text, or the JSON of its whole block if it only refers to a URL.
    fn text(&self, index: usize) -> Result<Vec<u8>> {
        let (block, media) = self.sent[index];
        let span = if media.is_inline && !media.data.is_empty() { &media.data } else { &block.slot.span };
        self.conversation.read_span(self.conversation.part_of(block), span.clone(), |value| {
            value.bytes().map_or_else(|| value.raw().to_vec(), std::borrow::Cow::into_owned)
        })
    }
}

impl Payloads for TranscriptPayloads<'_> {
    type Error = Error;

    fn length(&self, index: usize) -> Result<usize> {
        Ok(self.sent[index].1.len)
    }

    fn digest(&self, index: usize) -> Result<u64> {
        Ok(xxh3_64(&self.text(index)?))
    }

    fn are_equal(&self, first: usize, second: usize) -> Result<bool> {
        Ok(self.text(first)? == self.text(second)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_duplicate_is_removed_before_an_older_image() {
        let given = [user([png_block(8), png_block(9), png_block(9)])];
        let placeholder = text("[image removed: the same one is shown above, and a request may hold only 2 images]");
        let error = Some("too many images and documents: 3 + 0 > 2");
        assert_eq!(request(RuleName::ImageCount, &given, error), [user([png_block(8), png_block(9), placeholder])]);
    }

    #[test]
    fn without_an_error_no_number_of_images_is_too_many() {
        let given = [user(vec![png_block(8); 700])];
        assert_eq!(request(RuleName::ImageCount, &given, None), given);
    }

    #[test]
    fn text_that_is_too_large_is_fitted() {
        let given = [user([text("q")]), reply([text(&"word ".repeat(40_000))]), user([text("more")])];
        let repaired = request(RuleName::RequestSize, &given, Some("Request too large (max 100KB)"));
        assert!(repaired[1].to_string().len() < 90_000 && [&repaired[0], &repaired[2]] == [&given[0], &given[2]]);
    }
}
