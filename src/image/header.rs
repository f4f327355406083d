//! Reads an image's format and size from its header.
//!
//! An image library would need decoded bytes. This module decodes only the few bytes that it reads, straight from the
//! base64 text. In the benchmark's `images` suite, that is several times as fast as decoding even the first kilobyte.

use super::Payload;

/// The formats that the Messages API accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Png,
    Jpeg,
    Gif,
    Webp,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Png, Self::Jpeg, Self::Gif, Self::Webp];

    pub fn sniff(payload: &Payload) -> Option<Self> {
        match &payload.bytes::<3>(0)? {
            b"\xff\xd8\xff" => Some(Self::Jpeg),
            b"\x89PN" if payload.bytes(3)? == *b"G" => Some(Self::Png),
            b"GIF" if payload.bytes(3)? == *b"8" => Some(Self::Gif),
            b"RIF" if payload.bytes(3)? == *b"F" && payload.bytes(8)? == *b"WEBP" => Some(Self::Webp),
            _ => None,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn longest_side(self) -> u32 {
        self.width.max(self.height)
    }

    pub fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }
}

/// The reason why an image's size could not be read.
#[derive(Debug, PartialEq, Eq)]
pub enum SizeError {
    /// The payload ends inside the header.
    CutShort,
    Invalid,
}

fn read<const N: usize>(payload: &Payload, offset: usize) -> Result<[u8; N], SizeError> {
    payload.bytes(offset).ok_or(SizeError::CutShort)
}

pub fn size(payload: &Payload) -> Result<Size, SizeError> {
    let le16 = |offset| read(payload, offset).map(|bytes| u32::from(u16::from_le_bytes(bytes)));
    let le24 = |offset| read(payload, offset).map(|[low, middle, high]| u32::from_le_bytes([low, middle, high, 0]));
    let be32 = |offset| read(payload, offset).map(u32::from_be_bytes);
    let (width, height) = match Format::sniff(payload) {
        None => return Err(read::<12>(payload, 0).err().unwrap_or(SizeError::Invalid)),
        Some(Format::Png) if read(payload, 12)? == *b"IHDR" => (be32(16)?, be32(20)?),
        Some(Format::Png) => return Err(SizeError::Invalid),
        Some(Format::Gif) => (le16(6)?, le16(8)?),
        Some(Format::Jpeg) => {
            let both = be32(jpeg_frame(payload)? + 5)?;
            (both & 0xffff, both >> 16)
        }
        Some(Format::Webp) => match &read(payload, 12)? {
            b"VP8 " => (le16(26)? & 0x3fff, le16(28)? & 0x3fff),
            b"VP8L" => ((le16(21)? & 0x3fff) + 1, (le24(22)? >> 6 & 0x3fff) + 1),
            b"VP8X" => (le24(24)? + 1, le24(27)? + 1),
            _ => return Err(SizeError::Invalid),
        },
    };
    if width == 0 || height == 0 { Err(SizeError::Invalid) } else { Ok(Size { width, height }) }
}

/// Returns the offset of a JPEG's frame header. Earlier segments are skipped whole, including any thumbnails in them.
pub fn jpeg_frame(payload: &Payload) -> Result<usize, SizeError> {
    let mut at = 2;
    loop {
        at += match read::<4>(payload, at)? {
            // Of the markers C0 to CF, three are tables and the rest start a frame.
            [0xff, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf, ..] => return Ok(at),
            [0xff, 0xd9 | 0xda, ..] => return Err(SizeError::Invalid),
            [0xff, 0x01 | 0xd0..=0xd8, ..] => 2,
            [0xff, 0x02..=0xfe, high, low] => 2 + usize::from(u16::from_be_bytes([high, low])),
            // Skip padding, and stray bytes that decoders also ignore.
            _ => 1,
        };
    }
}
