//! What is remembered of a block once its line has left the buffer.

use super::{Block, Id, Side};
use crate::image::{Format, Payload, Picture, Size, pdf_is_whole};
use crate::jsonl::{self, Kind, Span, Value};

/// How closely images and documents are looked at. What is not looked at is taken to be sound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The first bytes, which name the format.
    Labels,
    /// The encoding, the header and the end.
    Payloads,
}

#[derive(Clone, Debug)]
pub struct Slot {
    /// Relative to the record.
    pub span: Span,
    /// It stands inside the nearest result before it.
    pub is_nested: bool,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Text {
        fill: Fill,
        is_cached: bool,
    },
    Media(Box<Media>),
    /// `is_sound`: it has what the API needs to check its signature.
    Thinking {
        is_sound: bool,
    },
    /// `name_len` is in characters, and 0 without a name.
    Call {
        side: Side,
        id: Id,
        has_legal_id: bool,
        name_len: u16,
        has_object_input: bool,
    },
    Result {
        side: Side,
        id: Id,
        is_error: bool,
        is_empty: bool,
    },
    ToolReference {
        name: Option<Id>,
    },
    Malformed,
    Unknown,
    /// A repair has taken it out.
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Missing, or not a string.
    Absent,
    Empty,
    Blank,
    Filled,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Media {
    pub is_image: bool,
    pub is_inline: bool,
    /// The base64 string with its quotes, relative to the record.
    pub data: Span,
    /// Of the base64 text, which is what the API measures.
    pub len: usize,
    pub declared: Option<Format>,
    pub format: Option<Format>,
    pub size: Option<Size>,
    /// Plain base64, and labelled as that.
    pub is_strict: bool,
    /// Its header and its end are in place.
    pub is_whole: bool,
}

impl Slot {
    /// A block that a repair adds, and that so has no place in the file yet.
    pub fn added(shape: Shape) -> Self {
        Self { span: 0..0, is_nested: false, shape }
    }

    pub fn is_added(&self) -> bool {
        self.span.is_empty()
    }
}

impl Fill {
    pub fn of(text: Value) -> Self {
        match text.raw() {
            b"\"\"" => Self::Empty,
            [b'"', first, ..] if first.is_ascii_graphic() && *first != b'\\' => Self::Filled,
            _ => {
                text.text().map_or(Self::Absent, |text| if jsonl::is_blank(&text) { Self::Blank } else { Self::Filled })
            }
        }
    }
}

/// The slots of `blocks`, each result followed by those of its own content.
pub fn slots(blocks: Value, depth: Depth) -> Vec<Slot> {
    let mut slots = Vec::with_capacity(1);
    for value in blocks.items() {
        let block = Block::new(value);
        slots.push(Slot { span: value.span(), is_nested: false, shape: shape(&block, depth) });
        if let Block::Result { side: Side::Client, content, .. } = block {
            slots.extend(content.items().map(|value| {
                let shape = match shape(&Block::new(value), depth) {
                    // These belong to a message. Inside a result they must not be paired or counted as its own.
                    Shape::Call { .. } | Shape::Result { .. } | Shape::Thinking { .. } => Shape::Unknown,
                    shape => shape,
                };
                Slot { span: value.span(), is_nested: true, shape }
            }));
        }
    }
    slots
}

fn shape(block: &Block, depth: Depth) -> Shape {
    let id_of = |id: Value| Id::new(&id.bytes().unwrap_or_default());
    match *block {
        Block::Text { text, cache_control } => {
            Shape::Text { fill: Fill::of(text), is_cached: cache_control.is_present() }
        }
        Block::Media { is_image, is_inline, source_type, media_type, data } => {
            let text = data.bytes().unwrap_or_default();
            let declared = Format::ALL.into_iter().find(|format| media_type.is(format.media_type()));
            let mut media = Media {
                is_image,
                is_inline,
                data: data.span(),
                len: text.len(),
                declared,
                format: None,
                size: None,
                is_strict: true,
                is_whole: true,
            };
            match depth {
                _ if !is_inline => {}
                Depth::Labels => media.format = Format::sniff(&Payload::lenient(&text[..text.len().min(32)])),
                Depth::Payloads => {
                    media.inspect(&text);
                    media.is_strict &= source_type.is("base64") && (is_image || media_type.is("application/pdf"));
                }
            }
            Shape::Media(Box::new(media))
        }
        Block::Thinking { text, signature, is_redacted } => {
            let has_text = is_redacted || (text.kind() == Kind::String && !text.has_lone_surrogate());
            Shape::Thinking { is_sound: has_text && Fill::of(signature) == Fill::Filled }
        }
        Block::Call { side, id, name, input } => Shape::Call {
            side,
            id: id_of(id),
            has_legal_id: id.bytes().is_some_and(|id| is_legal_id(&id)),
            name_len: name
                .bytes()
                .map_or(0, |name| name.iter().filter(|&&byte| byte & 0xc0 != 0x80).take(9999).count() as u16),
            has_object_input: input.kind() == Kind::Object,
        },
        Block::Result { side, call_id, content, is_error } => {
            let is_empty = content.is_nullish()
                || content.raw() == b"\"\""
                || (content.kind() == Kind::Array && content.items().next().is_none());
            Shape::Result { side, id: id_of(call_id), is_error, is_empty }
        }
        Block::ToolReference { name } => Shape::ToolReference { name: Id::of(name) },
        Block::Malformed => Shape::Malformed,
        Block::Unknown => Shape::Unknown,
    }
}

fn is_legal_id(id: &[u8]) -> bool {
    !id.is_empty() && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
}

impl Media {
    fn inspect(&mut self, text: &[u8]) {
        let payload = Payload::unwrapped(text);
        self.is_strict = payload.is_exactly(text);
        self.len = payload.text_len();
        if self.is_image {
            let picture = Picture::inspect(&payload);
            self.format = picture.map(|picture| picture.format);
            self.size = picture.and_then(|picture| picture.size);
            self.is_whole = picture.is_some_and(|picture| picture.is_whole) && self.size.is_some();
        } else {
            self.is_whole = pdf_is_whole(&payload);
        }
    }
}
