//! Checks an image's format and size, and whether an image or a PDF is complete, from its first and last bytes.

use memchr::memmem;

use super::header::{self, Format, Size};
use super::payload::Payload;

#[derive(Clone, Copy, Debug)]
pub struct ImageInfo {
    pub format: Format,
    /// The size in pixels, or `None` if the header is corrupt.
    pub size: Option<Size>,
    /// True if the data is not truncated, which means that it reaches its format's closing marker.
    pub is_whole: bool,
}

impl ImageInfo {
    pub fn inspect(payload: &Payload) -> Option<Self> {
        let format = Format::sniff(payload)?;
        let is_whole = match format {
            Format::Png => has_closing_marker(payload, b"IEND", 0),
            // An embedded thumbnail has a closing marker too, so only one after the frame header counts.
            Format::Jpeg => header::jpeg_frame(payload).is_ok_and(|at| has_closing_marker(payload, b"\xff\xd9", at)),
            Format::Gif => payload.tail(16).iter().rfind(|&&byte| byte != 0) == Some(&b';'),
            Format::Webp => payload.bytes(4).is_some_and(|size| u32::from_le_bytes(size) as usize + 8 <= payload.len()),
        };
        Some(Self { format, size: header::size(payload).ok(), is_whole })
    }
}

pub fn pdf_is_whole(payload: &Payload) -> bool {
    let has_header = (0..1024).map_while(|offset| payload.bytes(offset)).any(|bytes| bytes == *b"%PDF-");
    has_header && has_closing_marker(payload, b"%%EOF", 0)
}

/// Returns whether `marker` occurs after offset `after`. The last 64 bytes are searched first. If that fails, the rest
/// is decoded too, because other data, such as a motion photo's video, may follow the marker.
fn has_closing_marker(payload: &Payload, marker: &[u8], after: usize) -> bool {
    let rest = payload.len() - after;
    [rest.min(64), rest].into_iter().any(|count| memmem::rfind(&payload.tail(count), marker).is_some())
}
