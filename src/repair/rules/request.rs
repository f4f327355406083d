//! Limits on the request as a whole. Repeats go first, since the model loses nothing by them; then the oldest.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use crate::agents::claude::{Media, Shape};
use crate::error::{Error, Result};
use crate::image::{Payloads, first_copies};
use crate::repair::plan::{At, Plan};

/// About what a note takes in a request.
const NOTE_BYTES: u64 = 128;

pub fn image_count(plan: &mut Plan) -> Result<()> {
    let limit = plan.limits.max_images;
    let mut media = plan.media_of(&plan.order);
    // The API counts documents against the same limit, but they go only if the pictures are not enough.
    let excess = (media.len() as u64).saturating_sub(limit);
    if media.iter().filter(|(_, media)| media.is_image).count() as u64 >= excess {
        media.retain(|(_, media)| media.is_image);
    }
    shed(plan, &media, excess, |_| 1, &format!("a request may hold only {limit} images"))
}

pub fn request_size(plan: &mut Plan) -> Result<()> {
    let limit = plan.limits.max_request_bytes;
    if limit == u64::MAX {
        return Ok(());
    }
    // Where the text alone is too much, giving up pictures would cure nothing.
    let payloads: u64 = plan.media_of(&plan.order).iter().map(|(_, media)| media.len as u64 + NOTE_BYTES).sum();
    if request_bytes(plan, &plan.order).saturating_sub(payloads + NOTE_BYTES * plan.order.len() as u64) > limit {
        return Ok(());
    }
    let reason = format!("a request may hold only {limit} bytes");
    for (at, _) in plan.media_of(&plan.order).into_iter().filter(|(_, media)| media.len as u64 > limit) {
        plan.stub(at, &reason);
    }
    let mut media = plan.media_of(&plan.order);
    media.retain(|(_, media)| media.len as u64 > NOTE_BYTES);
    let excess = request_bytes(plan, &plan.order).saturating_sub(limit);
    shed(plan, &media, excess, |media| media.len as u64 - NOTE_BYTES, &reason)
}

/// What `records` come to in a request, once the edits so far are made. It errs on the high side for edited blocks.
pub fn request_bytes(plan: &Plan, records: &[usize]) -> u64 {
    let record_bytes = |&record: &usize| {
        let entry = plan.entry(record);
        let mut bytes = u64::from(entry.content.end - entry.content.start) + NOTE_BYTES;
        let mut gone_until = 0;
        for slot in entry.slots.iter().filter(|slot| !slot.is_added()) {
            let is_replaced = plan.edits.is_replaced(record, slot.span.start);
            match &slot.shape {
                _ if slot.span.start < gone_until => {}
                _ if is_replaced => {
                    gone_until = slot.span.end;
                    bytes = bytes + NOTE_BYTES - u64::from(slot.span.end - slot.span.start);
                }
                Shape::Media(media) => {
                    bytes = bytes + media.len as u64 + 2 - u64::from(media.data.end - media.data.start);
                }
                _ => {}
            }
        }
        bytes
    };
    records.iter().filter(|&&record| plan.entry(record).kind.is_conversation()).map(record_bytes).sum()
}

/// Replaces some of `media` with notes, until their `weight` makes up for `excess`.
fn shed(
    plan: &mut Plan,
    media: &[(At, Media)],
    mut excess: u64,
    weight: fn(&Media) -> u64,
    reason: &str,
) -> Result<()> {
    if excess == 0 {
        return Ok(());
    }
    let firsts = first_copies(&InFile { plan, media }, media.len())?;
    let mut last_copies = firsts.clone();
    firsts.iter().enumerate().for_each(|(index, &first)| last_copies[first] = index);

    let (mut repeats, mut originals): (Vec<_>, Vec<_>) = (0..media.len()).partition(|&index| firsts[index] != index);
    // Late edits invalidate less of a prompt cache, and a picture is as old as its last showing.
    repeats.sort_by_key(|&index| Reverse(index));
    originals.sort_by_key(|&index| last_copies[index]);
    let mut is_shed = vec![false; media.len()];
    for index in repeats.into_iter().chain(originals) {
        is_shed[index] = excess > 0;
        excess = excess.saturating_sub(weight(&media[index].1));
    }
    for index in (0..media.len()).filter(|&index| is_shed[index]) {
        let is_shown_above = !is_shed[firsts[index]];
        plan.stub(
            media[index].0,
            &if is_shown_above { format!("the same one is shown above, and {reason}") } else { reason.to_owned() },
        );
    }
    Ok(())
}

struct InFile<'a> {
    plan: &'a Plan<'a>,
    media: &'a [(At, Media)],
}

impl InFile<'_> {
    /// The base64 text; the whole block where the source is a URL.
    fn text(&self, index: usize) -> Result<Vec<u8>> {
        self.plan.read_block(self.media[index].0, |block| {
            block.get("source").get("data").bytes().map_or_else(|| block.raw().to_vec(), std::borrow::Cow::into_owned)
        })
    }
}

impl Payloads for InFile<'_> {
    type Error = Error;

    fn length(&self, index: usize) -> Result<usize> {
        Ok(self.media[index].1.len)
    }

    fn digest(&self, index: usize) -> Result<u64> {
        Ok(xxh3_64(&self.text(index)?))
    }

    fn are_equal(&self, first: usize, second: usize) -> Result<bool> {
        Ok(self.text(first)? == self.text(second)?)
    }
}
