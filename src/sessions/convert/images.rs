//! Brings a conversation's pictures within an API's limits. If not all of them fit, the newest are kept.

use crate::error::Result;
use crate::image::{self, Bounds, Payload};
use crate::import::writer::ImageLimits;
use crate::import::{Message, Omitted, Part};
use crate::job::JobContext;
use crate::placeholder::Subject;

const CROWD: usize = 20;
/// Left for the client's own instructions and tools, and for the turns to come.
const SPARE_BYTES: usize = 2 << 20;

/// Each picture is kept, downscaled, or replaced with a note and counted.
pub fn admit(messages: &mut [Message], limits: ImageLimits, omitted: &mut Omitted, job: &JobContext) -> Result<()> {
    let (mut images, mut text_bytes) = (Vec::new(), 0);
    for message in messages {
        // No API takes a picture in a reply.
        let may_hold_images = !matches!(message, Message::Assistant(_));
        for part in message.parts_mut() {
            match part {
                Part::Image { .. } if may_hold_images => images.push(part),
                Part::Image { .. } => leave_out(part, omitted),
                _ => text_bytes += part.size(),
            }
        }
    }
    let max_side = if images.len() > CROWD { limits.crowded_side } else { limits.side };
    let bounds = Bounds { max_side, max_base64: limits.base64 };
    let (mut room, mut places) = (limits.request_bytes.saturating_sub(text_bytes + SPARE_BYTES), limits.count);
    for image in images.into_iter().rev() {
        job.check()?;
        let length = if places > 0 { bring_within(image, bounds) } else { None };
        match length {
            Some(length) if length <= room => (room, places) = (room - length, places - 1),
            Some(_) => {
                places = 0;
                leave_out(image, omitted);
            }
            None => leave_out(image, omitted),
        }
    }
    Ok(())
}

/// Returns the length of its base64; nothing if it is out of bounds and cannot be downscaled.
fn bring_within(image: &mut Part, bounds: Bounds) -> Option<usize> {
    let Part::Image { media_type, data } = image else { return None };
    let payload = Payload::unwrapped(data.as_bytes());
    let size = image::size(&payload).ok()?;
    if size.width.max(size.height) > bounds.max_side || data.len() > bounds.max_base64 {
        let smaller = image::downscale(&payload.decode(), bounds)?;
        (*media_type, *data) = (smaller.format.media_type(), smaller.base64);
    }
    Some(data.len())
}

fn leave_out(image: &mut Part, omitted: &mut Omitted) {
    *image = Part::omitted(Subject::Image);
    omitted.images += 1;
}
