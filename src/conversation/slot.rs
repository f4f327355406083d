//! What is remembered of a content block once its line has left the read buffer: where it lies, and its shape.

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

    /// A missing id pairs like an empty one.
    pub fn of_call(value: Value) -> Self {
        Self::new(&value.bytes().unwrap_or_default())
    }
}

/// Who runs a tool. A server tool's result stands in the same reply as its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

/// How closely pictures and documents are inspected. Whatever is not inspected is assumed to be sound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The first bytes, which name the format, unless they show that a picture is not plain base64.
    Labels,
    /// The encoding, the header and the end.
    Payloads,
}

/// A record's slots. Nearly every record has one, which then needs no allocation.
pub type Slots = SmallVec<[Slot; 1]>;

#[derive(Clone, Debug)]
pub struct Slot {
    /// Relative to the record.
    pub span: Span,
    /// The block is inside a tool result: the nearest one before it among the slots.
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
        /// It starts as a note of ours does.
        is_bracketed: bool,
    },
    Media(Box<Media>),
    Thinking {
        /// It has a signature, which ties it to all that was sent before it.
        is_signed: bool,
        /// Its text is missing or not valid Unicode, so no signature can match it.
        is_garbled: bool,
    },
    Call {
        side: Side,
        id: Id,
        has_legal_id: bool,
        /// In characters; 0 without a name.
        name_len: u16,
        has_legal_name: bool,
        has_legal_input: bool,
        /// The tool asks the user a question, so its result is something that a person typed.
        is_question: bool,
        /// Code that another call ran has made this call, and its `caller` field names that one.
        has_caller: bool,
    },
    Result {
        side: Side,
        id: Id,
        status: Status,
        is_error: bool,
        is_empty: bool,
    },
    /// A summary that the API has written, and takes in place of all the messages before it.
    Summary,
    ToolReference {
        name: Option<Id>,
    },
    /// Not an object with a type.
    Malformed,
    Unknown,
}

/// What a result says of a call that can have several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Unstated,
    /// More results may follow, in later messages.
    Running,
    Ended,
}

impl Shape {
    /// A text block with nothing but this text in it.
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

    pub fn media(&self) -> Option<&Media> {
        if let Self::Media(media) = self { Some(media) } else { None }
    }

    /// A picture whose bytes are in the record.
    pub fn inline_image(&self) -> Option<&Media> {
        self.media().filter(|media| media.is_image && media.is_inline)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Missing, or not a string.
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
            // Text that opens with indentation or a line break nearly always shows a word soon after.
            [b'"', rest @ .., _] if shows_a_word_early(rest) => Self::Filled,
            _ => {
                text.text().map_or(Self::Absent, |text| if jsonl::is_blank(&text) { Self::Blank } else { Self::Filled })
            }
        }
    }
}

fn shows_a_word_early(mut escaped: &[u8]) -> bool {
    while let [b' ', rest @ ..] | [b'\\', b'n' | b't' | b'r', rest @ ..] = escaped {
        escaped = rest;
    }
    escaped.first().is_some_and(|&byte| byte.is_ascii_graphic() && byte != b'\\')
}

/// Whether base64 has a `data:` prefix or line breaks. Encoders break a line after 64 or 76 characters.
fn is_wrapped(text: &[u8]) -> bool {
    text.iter().take(128).chain(text.last()).any(|byte| *byte == b':' || byte.is_ascii_whitespace())
}

/// A picture or a document.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Media {
    pub is_image: bool,
    /// False where the block only names a URL or an uploaded file.
    pub is_inline: bool,
    /// The JSON string that holds the payload, with its quotes, relative to the record.
    pub data: Span,
    /// The length of the base64 text, which is what the API measures.
    pub len: usize,
    pub declared: Option<Format>,
    pub format: Option<Format>,
    pub size: Option<Size>,
    /// The payload is plain base64, and the block says that it is.
    pub is_strict: bool,
    /// Its header and its end are in place.
    pub is_whole: bool,
}

impl Media {
    /// `base64` is the payload in the JSON string at `data`, or `None` if the block only refers to its payload.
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
