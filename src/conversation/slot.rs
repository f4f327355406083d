//! The summary of a content block that stays in memory after its line has been read: a `Slot` holds the block's
//! position in its record and its `Shape`, but none of its text.

use std::num::NonZeroU64;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::image::{Format, ImageInfo, Payload, Size, pdf_is_whole};
use crate::jsonl::{self, Span, Value};

/// A record's, reply's or tool call's id, hashed so that a million records fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(NonZeroU64);

impl Id {
    pub fn new(text: &[u8]) -> Self {
        // Clients read invalid UTF-8 as U+FFFD, which is also how a relink writes it.
        let hash = if text.is_ascii() { xxh3_64(text) } else { xxh3_64(String::from_utf8_lossy(text).as_bytes()) };
        Self(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN))
    }

    pub fn from_value(value: Value) -> Option<Self> {
        value.bytes().map(|text| Self::new(&text))
    }

    /// Returns the id of a tool call or result. A missing id is treated as an empty string.
    pub fn from_call(value: Value) -> Self {
        Self::new(&value.bytes_or_empty())
    }
}

/// The side on which a tool runs. A server tool's result is in the same reply as its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

/// Says how closely images and documents are inspected. Whatever is not inspected is assumed to be valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Reads only the first bytes, which identify the format. An image that is not plain base64 is still inspected
    /// fully.
    Labels,
    /// Checks the base64 encoding, the header and the end of the data.
    Payloads,
}

/// A record's slots. Nearly every record has one, which then needs no allocation.
pub type Slots = SmallVec<[Slot; 1]>;

#[derive(Clone, Debug)]
pub struct Slot {
    /// The block's byte range, relative to the start of its record.
    pub span: Span,
    /// The block is nested inside a tool result, which is the nearest earlier slot that is not nested.
    pub is_nested: bool,
    pub shape: Shape,
}

/// A block's kind and flaws. The `has_legal_` fields depend on the API, so each API's own code sets them.
#[derive(Clone, Debug)]
pub enum Shape {
    Text {
        fill: Fill,
        is_cached: bool,
        is_cited: bool,
        /// The text starts with `[`, so it may be a placeholder.
        is_bracketed: bool,
    },
    Media(Box<Media>),
    Thinking {
        /// The block has a signature, which ties it to everything that was sent before it.
        is_signed: bool,
        /// The block's text is missing or is not valid Unicode, so no signature can match it.
        is_garbled: bool,
    },
    Call {
        side: Side,
        id: Id,
        has_legal_id: bool,
        /// The length of the tool's name in characters, or 0 if it has no name.
        name_len: u16,
        has_legal_name: bool,
        has_legal_input: bool,
        /// The tool asks the user a question, so its result holds the user's answer.
        is_question: bool,
        /// The call has a `caller` field: it was made by code that another tool call ran.
        has_caller: bool,
    },
    Result {
        side: Side,
        id: Id,
        status: Status,
        is_error: bool,
        is_empty: bool,
    },
    /// A summary that the API wrote, and that it uses instead of all the earlier messages.
    Summary,
    ToolReference {
        name: Option<Id>,
    },
    /// The block is not a JSON object with a `type`.
    Malformed,
    Unknown,
}

/// The state of a tool call according to its result. An async call can have several results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Unstated,
    /// More results may follow, in later messages.
    Running,
    Ended,
}

impl Shape {
    /// Returns the shape of a text block that has this text, and no citations or `cache_control`.
    pub fn text(text: Value) -> Self {
        Self::Text {
            fill: Fill::from_text(text),
            is_cached: false,
            is_cited: false,
            is_bracketed: Self::is_bracketed(text),
        }
    }

    pub fn is_bracketed(text: Value) -> bool {
        text.raw().starts_with(b"\"[")
    }

    pub fn is_client_call(&self) -> bool {
        matches!(self, Self::Call { side: Side::Client, .. })
    }

    pub fn is_client_result(&self) -> bool {
        matches!(self, Self::Result { side: Side::Client, .. })
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text { .. })
    }

    pub fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking { .. })
    }

    pub fn is_call(&self) -> bool {
        matches!(self, Self::Call { .. })
    }

    pub fn is_result(&self) -> bool {
        matches!(self, Self::Result { .. })
    }

    /// Returns whether the block is thinking whose signature is missing or cannot match.
    pub fn is_invalid_thinking(&self) -> bool {
        matches!(self, Self::Thinking { is_signed: false, .. } | Self::Thinking { is_garbled: true, .. })
    }

    /// Returns whether the block is text, or a client tool's call or result. Every endpoint accepts those types.
    pub fn is_basic(&self) -> bool {
        self.is_text() || self.is_client_call() || self.is_client_result()
    }

    pub fn is_image(&self) -> bool {
        self.media().is_some_and(|media| media.is_image)
    }

    pub fn media(&self) -> Option<&Media> {
        if let Self::Media(media) = self { Some(media) } else { None }
    }

    /// Returns the block's image if its data is stored in the record.
    pub fn inline_image(&self) -> Option<&Media> {
        self.media().filter(|media| media.is_image && media.is_inline)
    }
}

/// Says whether a text field has any content. `Blank` text has only whitespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// The field is missing or is not a string.
    Absent,
    Empty,
    Blank,
    Filled,
}

impl Fill {
    pub fn from_text(text: Value) -> Self {
        match text.raw() {
            b"\"\"" => Self::Empty,
            [b'"', first, ..] if first.is_ascii_graphic() && *first != b'\\' => Self::Filled,
            // Indentation or a line break is nearly always followed by a visible character, which saves decoding the
            // string.
            [b'"', rest @ .., _] if has_text_after_whitespace(rest) => Self::Filled,
            _ => {
                text.text().map_or(Self::Absent, |text| if jsonl::is_blank(&text) { Self::Blank } else { Self::Filled })
            }
        }
    }
}

fn has_text_after_whitespace(mut escaped: &[u8]) -> bool {
    while let [b' ', rest @ ..] | [b'\\', b'n' | b't' | b'r', rest @ ..] = escaped {
        escaped = rest;
    }
    escaped.first().is_some_and(|&byte| byte.is_ascii_graphic() && byte != b'\\')
}

/// Returns whether base64 has a `data:` prefix or line breaks. Encoders break a line after 64 or 76 characters, so only
/// the start and the last byte are checked.
fn is_wrapped(text: &[u8]) -> bool {
    text.iter().take(128).chain(text.last()).any(|byte| *byte == b':' || byte.is_ascii_whitespace())
}

/// The facts about an image or a document.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Media {
    pub is_image: bool,
    /// The block holds base64 data, rather than referring to a URL or an uploaded file.
    pub is_inline: bool,
    /// The JSON string that holds the payload, with its quotes, relative to the record.
    pub data: Span,
    /// The length of the base64 text, which is what the API measures.
    pub len: usize,
    /// The format that the block's media type claims.
    pub declared: Option<Format>,
    /// The format that the data really has.
    pub format: Option<Format>,
    pub size: Option<Size>,
    /// The payload is plain base64, and the block says that it is.
    pub is_strict: bool,
    /// The data has a valid header and is not truncated.
    pub is_whole: bool,
}

impl Media {
    /// Inspects an image or a document. `base64` is the content of the JSON string at `data`, or `None` if the block
    /// only refers to its data.
    pub fn new(is_image: bool, data: Span, base64: Option<&[u8]>, declared: Option<Format>, depth: Depth) -> Self {
        let mut media = Self {
            is_image,
            is_inline: base64.is_some(),
            data,
            len: base64.map_or(0, <[u8]>::len),
            declared,
            format: None,
            size: None,
            is_strict: true,
            is_whole: true,
        };
        match (base64, depth) {
            (None, _) => {}
            (Some(text), Depth::Labels) if !is_image || !is_wrapped(text) => {
                media.format = Format::sniff(&Payload::lenient(&text[..text.len().min(32)]));
            }
            (Some(text), _) => media.inspect(text),
        }
        media
    }

    fn inspect(&mut self, text: &[u8]) {
        let payload = Payload::unwrapped(text);
        self.is_strict = payload.is_exactly(text);
        self.len = payload.text_len();
        if self.is_image {
            let image = ImageInfo::inspect(&payload);
            self.format = image.map(|image| image.format);
            self.size = image.and_then(|image| image.size);
            self.is_whole = image.is_some_and(|image| image.is_whole) && self.size.is_some();
        } else {
            self.is_whole = pdf_is_whole(&payload);
        }
    }

    pub fn is_broken(&self) -> bool {
        !self.is_whole || (self.is_image && self.is_inline && self.format.is_none())
    }

    pub fn is_mislabelled(&self) -> bool {
        self.is_image && self.format.is_some() && self.format != self.declared
    }
}
