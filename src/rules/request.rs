//! Limits on the request as a whole. Repeated pictures are removed first, since that loses nothing; then the oldest.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use super::side_file_writer::stub_naming;
use super::{Findings, Rule, RuleContext, RuleName, image, stub, too_long};
use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Media, Part};
use crate::error::{Error, Result};
use crate::image::{Payloads, first_copies};
use crate::limits::Limit;

/// About what a note, or a message's envelope, takes in a request.
const NOTE_BYTES: u64 = 128;
/// A screenshot that is compressed to this many base64 characters is still legible.
const SMALL_IMAGE: u64 = 512 << 10;

type Sent<'a> = (Block<'a>, &'a Media);

pub fn media<'a>(blocks: &[Block<'a>]) -> Vec<Sent<'a>> {
    blocks.iter().filter_map(|&block| Some((block, block.shape().media()?))).collect()
}

pub const IMAGE_COUNT: Rule =
    <Rule>::new(RuleName::ImageCount, &[Cause::Over(Limit::Images)], image_count).shortening_to(Limit::Images);

/// Endpoints differ widely in this, and clients leave pictures out by themselves, so there is no default limit.
fn image_count(context: &RuleContext) -> Findings {
    let (conversation, limit) = (context.conversation, context.limits[Limit::Images]);
    if limit == u64::MAX {
        return Ok(Vec::new());
    }
    let (images, documents): (Vec<_>, Vec<_>) =
        media(&conversation.blocks).into_iter().partition(|(_, media)| media.is_image);
    // Some endpoints count each page of a document. The error gives the total, which is split among them by size.
    let pages =
        conversation.unfixed_error(Cause::Over(Limit::Images)).and_then(|error| error.figures.count).unwrap_or(0);
    let bytes: u64 = documents.iter().map(|(_, document)| document.len as u64).sum();
    let weight = |media: &Media| {
        if media.is_image { 1 } else { pages.saturating_mul(media.len as u64).div_ceil(bytes.max(1)).max(1) }
    };
    let of_documents: u64 = documents.iter().map(|(_, document)| weight(document)).sum();

    // Documents are removed only until they alone are within the limit. Pictures make up the rest.
    let reason = format!("a request may hold only {limit} images{}", if pages > 0 { " and pages" } else { "" });
    let shed_documents = Shedding::new(conversation, &documents)?.take(of_documents.saturating_sub(limit), weight);
    let left = of_documents - shed_documents.iter().map(|&(index, _)| weight(documents[index].1)).sum::<u64>();
    let excess = (images.len() as u64 + left).saturating_sub(limit);
    let mut findings = stubs(context, &documents, &shed_documents, &reason)?;
    if excess > 0 {
        let shed = Shedding::new(conversation, &images)?.take(excess, weight);
        findings.extend(stubs(context, &images, &shed, &reason)?);
    }
    Ok(findings)
}

/// About how many bytes the first `parts` parts take in a request.
pub fn bytes(conversation: &Conversation, parts: usize) -> u64 {
    let own = conversation.blocks_before(parts).iter().filter(|block| !block.slot.is_nested);
    let unsent: u64 = conversation.parts[..parts].iter().flat_map(Part::unsent_bytes).sum();
    own.map(|block| block.slot.span.len() as u64).sum::<u64>() - unsent + NOTE_BYTES * parts as u64
}

pub const SIZE: Rule = <Rule>::new(RuleName::RequestSize, TOO_LARGE, size).shortening_to(Limit::RequestBytes);

const TOO_LARGE: &[Cause] = &[Cause::Over(Limit::RequestBytes), Cause::BadRequest, Cause::Disconnected];

fn size(context: &RuleContext) -> Findings {
    let (conversation, limit) = (context.conversation, context.limits[Limit::RequestBytes]);
    if limit == u64::MAX {
        return Ok(Vec::new());
    }
    let excess = bytes(conversation, conversation.parts.len()).saturating_sub(limit);
    if excess == 0 {
        return Ok(Vec::new());
    }
    let last_reply = conversation.parts.iter().rposition(|part| part.is_real_reply);
    // A server also hangs up in an outage, so that proves nothing if it has accepted a request over the limit.
    let is_rejected = limit != conversation.api.limits[Limit::RequestBytes]
        || conversation.has_active_error(Cause::Over(Limit::RequestBytes))
        || conversation.has_active_error(Cause::BadRequest)
        || (conversation.has_active_error(Cause::Disconnected)
            && bytes(conversation, last_reply.unwrap_or(0)) <= limit);
    let reason = format!("a request may hold only {limit} bytes");
    if is_rejected {
        shed(context, excess, &reason)
    } else if conversation.is_foreign || last_reply.is_some() {
        Ok(Vec::new())
    } else {
        compress(context, excess, &reason)
    }
}

/// What compressing it would save.
fn saving(media: &Media) -> u64 {
    if media.is_image { (media.len as u64).saturating_sub(SMALL_IMAGE) } else { 0 }
}

/// With no error, the limit may not be this endpoint's. So pictures are only compressed, and only if that is enough.
fn compress(context: &RuleContext, excess: u64, reason: &str) -> Findings {
    let most_pixels = context.conversation.api.most_pixels_sent;
    let sent_len = |image: &Media| match image.size {
        Some(size) if size.pixels() > most_pixels => image.len as u64 * most_pixels / size.pixels(),
        _ => image.len as u64,
    };
    let saving = |image: &Media| sent_len(image).saturating_sub(SMALL_IMAGE);
    let images: Vec<_> = image::images(&context.conversation.blocks).collect();
    let unsent: u64 = images.iter().map(|(_, image)| image.len as u64 - sent_len(image)).sum();
    let (mut excess, mut findings) = (excess.saturating_sub(unsent), Vec::new());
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

fn shed(context: &RuleContext, mut excess: u64, reason: &str) -> Findings {
    let (conversation, limit) = (context.conversation, context.limits[Limit::RequestBytes]);
    let mut sent = media(&conversation.blocks);
    sent.retain(|(_, media)| media.len as u64 > NOTE_BYTES);
    let whole = |media: &Media| media.len as u64 - NOTE_BYTES;
    // Where the text alone is too much, giving up pictures would cure nothing. Cutting text takes more than a hang-up.
    if sent.iter().map(|(_, media)| whole(media)).sum::<u64>() < excess {
        let is_named = limit != conversation.api.limits[Limit::RequestBytes];
        let is_proved = is_named || conversation.has_active_error(Cause::Over(Limit::RequestBytes));
        return if is_proved { too_long::shorten_to_bytes(context, limit) } else { Ok(Vec::new()) };
    }
    let hopeless: Vec<_> = sent.iter().filter(|(_, media)| media.len as u64 - saving(media) > limit).collect();
    if !hopeless.is_empty() {
        return hopeless.into_iter().map(|&(block, media)| stub(context, block, media, reason)).collect();
    }

    // Repeats go first. Originals are removed only if compressing all the large pictures would not be enough.
    let mut shedding = Shedding::new(conversation, &sent)?;
    let repeats: u64 = shedding.repeats().map(|index| whole(sent[index].1)).sum();
    let savings: u64 = shedding.originals().map(|index| saving(sent[index].1)).sum();
    let shed = if excess <= repeats + savings {
        shedding.take(excess.min(repeats), whole)
    } else {
        let of_repeats: u64 = shedding.repeats().map(|index| saving(sent[index].1)).sum();
        shedding.take(excess - savings - of_repeats, |media| whole(media) - saving(media))
    };
    excess = excess.saturating_sub(shed.iter().map(|&(index, _)| whole(sent[index].1)).sum());
    let mut findings = stubs(context, &sent, &shed, reason)?;
    for (block, image) in shedding.originals().map(|index| sent[index]).filter(|(_, media)| saving(media) > 0) {
        if excess == 0 {
            break;
        }
        findings.push(
            match image::shrink(context, block, image, image::bounds(context, image, 0, SMALL_IMAGE), reason)? {
                Some(finding) => finding,
                None => stub(context, block, image, reason)?,
            },
        );
        excess = excess.saturating_sub(saving(image));
    }
    Ok(findings)
}

/// Pictures or documents in the order in which they are given up.
struct Shedding<'a> {
    sent: &'a [Sent<'a>],
    /// For each of `sent`, the index of its first copy.
    firsts: Vec<usize>,
    /// The indexes of those not yet given up, next first.
    order: Vec<usize>,
}

impl<'a> Shedding<'a> {
    fn new(conversation: &Conversation, sent: &'a [Sent<'a>]) -> Result<Self> {
        let firsts = first_copies(&InFile { conversation, sent }, sent.len())?;
        let mut last_copies = firsts.clone();
        for (index, &first) in firsts.iter().enumerate() {
            last_copies[first] = index;
        }
        let (mut order, mut originals): (Vec<_>, Vec<_>) = (0..sent.len()).partition(|&index| firsts[index] != index);
        // The newest repeat goes first, since a late edit invalidates less of the prompt cache. Then the originals go,
        // starting with the one whose last copy is oldest.
        order.sort_by_key(|&index| Reverse(index));
        originals.sort_by_key(|&index| last_copies[index]);
        order.append(&mut originals);
        Ok(Self { sent, firsts, order })
    }

    fn repeats(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(|&index| self.firsts[index] != index)
    }

    fn originals(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(|&index| self.firsts[index] == index)
    }

    /// Gives up enough for their `weight` to cover `excess`. Returns each index, and whether an earlier copy stays.
    fn take(&mut self, mut excess: u64, weight: impl Fn(&Media) -> u64) -> Vec<(usize, bool)> {
        let mut count = 0;
        while excess > 0 && count < self.order.len() {
            excess = excess.saturating_sub(weight(self.sent[self.order[count]].1));
            count += 1;
        }
        let mut taken: Vec<_> = self.order.drain(..count).collect();
        taken.sort_unstable();
        taken.iter().map(|&index| (index, taken.binary_search(&self.firsts[index]).is_err())).collect()
    }
}

fn stubs(context: &RuleContext, sent: &[Sent], shed: &[(usize, bool)], reason: &str) -> Findings {
    let (repeated, mut findings) = (format!("the same one is shown above, and {reason}"), Vec::new());
    for &(index, is_shown) in shed {
        let (block, media) = sent[index];
        findings.push(if is_shown {
            stub_naming(context, block, media, &repeated, None)
        } else {
            stub(context, block, media, reason)?
        });
    }
    Ok(findings)
}

struct InFile<'a> {
    conversation: &'a Conversation<'a>,
    sent: &'a [Sent<'a>],
}

impl InFile<'_> {
    /// The base64 text; the whole block where it only names a URL.
    fn text(&self, index: usize) -> Result<Vec<u8>> {
        let (block, media) = self.sent[index];
        let span = if media.is_inline && !media.data.is_empty() { &media.data } else { &block.slot.span };
        self.conversation.read_span(self.conversation.part_of(block), span.clone(), |value| {
            value.bytes().map_or_else(|| value.raw().to_vec(), std::borrow::Cow::into_owned)
        })
    }
}

impl Payloads for InFile<'_> {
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
    fn a_repeat_goes_before_an_older_image() {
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
