//! Inspects and downscales images in the form that a request holds them: base64 text.
//!
//! A `Payload` reads single bytes from that text. `header` and `inspect` use it to find an image's format and size, and
//! whether it is complete, without decoding all of it. `cost` turns a size into tokens, and `dedup` finds duplicates.
//! Only `decode` and `downscale` work on pixels.

mod cost;
mod decode;
mod dedup;
mod downscale;
mod header;
mod inspect;
mod payload;

pub use cost::{Tier, tokens};
pub use decode::{MAX_PIXELS, decodes};
pub use dedup::{Payloads, first_copies};
pub use downscale::{Bounds, downscale};
pub use header::{Format, Size, SizeError, size};
pub use inspect::{ImageInfo, pdf_is_whole};
pub use payload::Payload;
