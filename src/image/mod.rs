//! Pictures as they travel in a request: base64 text, looked at without being decoded wherever that is possible.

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
pub use header::{Format, Size, Unsized, size};
pub use inspect::{ImageInfo, pdf_is_whole};
pub use payload::Payload;
