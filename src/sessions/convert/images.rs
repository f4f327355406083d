//! Brings a conversation's images within an API's limits. If they do not all fit, the newest are kept.

use crate::error::Result;
use crate::image::{self, Bounds, Payload};
use crate::import::{Message, Omitted, Part};
use crate::job::JobContext;
use crate::limits::{Limit, Limits};
use crate::placeholder::Subject;

/// This much of a request is reserved for the client's instructions and tools, and for later turns.
const SPARE_BYTES: usize = 2 << 20;

/// Keeps each image, downscales it, or replaces it with a placeholder and counts it in `omitted`.
pub fn fit_to_limits(messages: &mut [Message], limits: &Limits, omitted: &mut Omitted, job: &JobContext) -> Result<()> {
    let mut images = Vec::new();
    let mut text_bytes = 0;
    for message in messages {
        // No API accepts an image in a reply.
        let may_hold_images = !matches!(message, Message::Assistant(_));
        for part in message.parts_mut() {
            match part {
                Part::Image { .. } if may_hold_images => images.push(part),
                Part::Image { .. } => leave_out(part, omitted),
                _ => text_bytes += part.size(),
            }
        }
    }
    let bounds = Bounds { max_side: limits.side(images.len()), max_base64: limits[Limit::ImageBase64] as usize };
    let mut room = (limits[Limit::RequestBytes] as usize).saturating_sub(text_bytes + SPARE_BYTES);
    let mut slots = limits[Limit::Images];
    for image in images.into_iter().rev() {
        job.check()?;
        let length = if slots > 0 { bring_within(image, bounds) } else { None };
        match length {
            Some(length) if length <= room => {
                room -= length;
                slots -= 1;
            }
            Some(_) => {
                slots = 0;
                leave_out(image, omitted);
            }
            None => leave_out(image, omitted),
        }
    }
    Ok(())
}

/// Downscales the image if it exceeds `bounds`, and returns the length of its base64. Returns `None` if the image
/// cannot be read or downscaled.
fn bring_within(image: &mut Part, bounds: Bounds) -> Option<usize> {
    let Part::Image { media_type, data } = image else { return None };
    let payload = Payload::unwrapped(data.as_bytes());
    let size = image::size(&payload).ok()?;
    if size.longest_side() > bounds.max_side || data.len() > bounds.max_base64 {
        let smaller = image::downscale(&payload.decode(), bounds)?;
        (*media_type, *data) = (smaller.format.media_type(), smaller.base64);
    }
    Some(data.len())
}

fn leave_out(image: &mut Part, omitted: &mut Omitted) {
    *image = Part::omitted(Subject::Image);
    omitted.images += 1;
}
