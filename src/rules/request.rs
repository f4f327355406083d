//! Limits on the request as a whole. Repeated pictures are removed first, since that loses nothing; then the oldest.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use super::{Case, Finding, Findings, image};
use crate::conversation::{Block, Cause, Conversation, Limit, Media};
use crate::error::{Error, Result};
use crate::image::{Payloads, first_copies};

/// About what a note, or a message's envelope, takes in a request.
const NOTE_BYTES: u64 = 128;
/// A screenshot that is compressed to this many base64 characters is still legible.
const SMALL_PICTURE: u64 = 512 << 10;

type Sent<'a> = (Block<'a>, &'a Media);

pub fn media<'a>(blocks: &[Block<'a>]) -> Vec<Sent<'a>> {
    blocks.iter().filter_map(|&block| Some((block, block.shape().media()?))).collect()
}

pub fn image_count(case: &Case) -> Findings {
    let (conversation, limit) = (case.conversation, case.limits[Limit::Images]);
    let (pictures, documents): (Vec<_>, Vec<_>) =
        media(&conversation.blocks).into_iter().partition(|(_, media)| media.is_image);
    // Some endpoints count each page of a document. The error gives the total, which is split among them by size.
    let refusal = conversation.current(Cause::Over(Limit::Images)).find(|refusal| !refusal.is_answered);
    let pages = refusal.and_then(|refusal| refusal.figures.count).unwrap_or(0);
    let bytes: u64 = documents.iter().map(|(_, document)| document.len as u64).sum();
    let weight = |media: &Media| {
        if media.is_image { 1 } else { pages.saturating_mul(media.len as u64).div_ceil(bytes.max(1)).max(1) }
    };
    let of_documents: u64 = documents.iter().map(|(_, document)| weight(document)).sum();

    // Documents are removed only until they alone are within the limit. Pictures make up the rest.
    let reason = format!("a request may hold only {limit} images{}", if pages > 0 { " and pages" } else { "" });
    let shed_documents = Shedding::new(conversation, &documents)?.take(of_documents.saturating_sub(limit), weight);
    let left = of_documents - shed_documents.iter().map(|&(index, _)| weight(documents[index].1)).sum::<u64>();
    let excess = (pictures.len() as u64 + left).saturating_sub(limit);
    let mut findings = stubs(conversation, &documents, &shed_documents, &reason);
    if excess > 0 {
        findings.extend(stubs(
            conversation,
            &pictures,
            &Shedding::new(conversation, &pictures)?.take(excess, weight),
            &reason,
        ));
    }
    Ok(findings)
}

/// About how many bytes the conversation takes in a request.
pub fn bytes(conversation: &Conversation) -> u64 {
    let own = conversation.blocks.iter().filter(|block| !block.slot.is_nested);
    own.map(|block| block.slot.span.len() as u64).sum::<u64>() + NOTE_BYTES * conversation.parts.len() as u64
}

pub fn size(case: &Case) -> Findings {
    let (conversation, limit) = (case.conversation, case.limits[Limit::RequestBytes]);
    let is_strict = [Cause::BadRequest, Cause::Disconnected, Cause::Over(Limit::RequestBytes)]
        .into_iter()
        .any(|cause| case.is_strict_about(cause));
    let applies = limit < u64::MAX && (is_strict || limit != conversation.api.limits[Limit::RequestBytes]);
    let mut excess = if applies { bytes(conversation).saturating_sub(limit) } else { 0 };
    if excess == 0 {
        return Ok(Vec::new());
    }
    let mut sent = media(&conversation.blocks);
    sent.retain(|(_, media)| media.len as u64 > NOTE_BYTES);
    let whole = |media: &Media| media.len as u64 - NOTE_BYTES;
    // Where the text alone is too much, giving up pictures would cure nothing.
    if sent.iter().map(|(_, media)| whole(media)).sum::<u64>() < excess {
        return Ok(Vec::new());
    }
    let reason = format!("a request may hold only {limit} bytes");
    let saving = |media: &Media| if media.is_image { (media.len as u64).saturating_sub(SMALL_PICTURE) } else { 0 };
    let is_hopeless = |(_, media): &&Sent| media.len as u64 - saving(media) > limit;
    let hopeless: Vec<_> =
        sent.iter().filter(is_hopeless).map(|&(block, _)| Finding::stub(conversation, block, &reason)).collect();
    if !hopeless.is_empty() {
        return Ok(hopeless);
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
    let mut findings = stubs(conversation, &sent, &shed, &reason);
    for (block, picture) in shedding.originals().map(|index| sent[index]).filter(|(_, media)| saving(media) > 0) {
        if excess > 0 {
            findings.push(image::shrink(
                case,
                block,
                picture,
                image::bounds(case, picture, 0, SMALL_PICTURE),
                &reason,
            )?);
            excess = excess.saturating_sub(saving(picture));
        }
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
        firsts.iter().enumerate().for_each(|(index, &first)| last_copies[first] = index);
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
        let is_needed = |&&index: &&usize| {
            let rest = excess.saturating_sub(weight(self.sent[index].1));
            std::mem::replace(&mut excess, rest) > 0
        };
        let count = self.order.iter().take_while(is_needed).count();
        let mut taken: Vec<_> = self.order.drain(..count).collect();
        taken.sort_unstable();
        taken.iter().map(|&index| (index, taken.binary_search(&self.firsts[index]).is_err())).collect()
    }
}

fn stubs(conversation: &Conversation, sent: &[Sent], shed: &[(usize, bool)], reason: &str) -> Vec<Finding> {
    let repeated = format!("the same one is shown above, and {reason}");
    let stub = |&(index, is_shown): &(usize, bool)| {
        Finding::stub(conversation, sent[index].0, if is_shown { &repeated } else { reason })
    };
    shed.iter().map(stub).collect()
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
