//! Defines `Item`, the agent-neutral piece of conversation that every reader produces from its records, and `Items`,
//! which collects the items of one record. `builder` turns items into messages.

use std::borrow::Cow;

use super::Options;
use crate::image::{ImageInfo, Payload};
use crate::jsonl::{self, Parser, Value};
use crate::memory;
use crate::placeholder::{Placeholder, Subject};

/// An estimate of the most memory that an item needs besides its text, including spare capacity in the vectors that
/// hold it.
pub const MEMORY_PER_ITEM: usize = 256;

/// Hosts serialise tool arguments recursively, so much deeper nesting than this would overflow their stack.
const MAX_ARGUMENT_DEPTH: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Thinking(String),
    Image {
        media_type: &'static str,
        data: String,
    },
    /// `args` is the JSON of an object.
    Call {
        id: String,
        name: String,
        args: String,
    },
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// Any value but a string gives an empty text, which an import leaves out.
impl From<Value<'_>> for Part {
    fn from(text: Value) -> Self {
        Self::Text(text.text_or_empty())
    }
}

impl Part {
    pub fn placeholder(placeholder: &Placeholder) -> Self {
        Self::Text(placeholder.to_string())
    }

    /// Returns the placeholder for content that the import has left out.
    pub fn omitted(what: Subject) -> Self {
        Self::placeholder(&Placeholder::Omitted(what))
    }

    /// Parses this part as one of our placeholders. Returns `None` for any other content.
    pub fn as_placeholder(&self) -> Option<Placeholder> {
        match self {
            Self::Text(text) => Placeholder::parse(text.trim()),
            _ => None,
        }
    }

    /// Returns the size of the part's text, image data or arguments, in bytes.
    pub fn size(&self) -> usize {
        let (Self::Text(text) | Self::Thinking(text) | Self::Image { data: text, .. } | Self::Call { args: text, .. }) =
            self;
        text.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Human,
    /// The agent added this message itself, and the conversation cannot be followed without it.
    Automation,
    Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Image,
    Document,
    /// The agent has cleared or replaced this old content to save context.
    Cleared,
    /// The summary of a compaction is encrypted or missing.
    Summary,
    Unmapped,
    EmptyMessage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    User(Origin, Vec<Part>),
    /// A slash command that the user typed, in the form `/name args`.
    Command(String),
    /// A part of the previous user message that was saved in a record of its own.
    Attachment(Part),
    Assistant(Part),
    /// A tool result. If `continues` is set and the call already has a result, this one is appended to that result.
    Result {
        call_id: String,
        parts: Vec<Part>,
        is_error: bool,
        continues: bool,
    },
    /// Content that is not imported. The loss is recorded as an item so that it goes uncounted if its turn is rolled
    /// back.
    Lost(Loss),
}

/// Returns a call's arguments as a JSON object. A string that holds no object, or an object that is nested too deeply,
/// is wrapped as `{"raw": "..."}`.
fn arguments(args: Value) -> String {
    let as_object = |value: Value| {
        if !value.is_object() || value.is_deeper_than(MAX_ARGUMENT_DEPTH) {
            return None;
        }
        Some(value.to_json())
    };
    let raw = |string: String| format!(r#"{{"raw":{string}}}"#);
    match args.bytes() {
        Some(text) => Parser::default().parse(&text).and_then(as_object).unwrap_or_else(|| raw(args.to_json())),
        None if args.is_object() => as_object(args).unwrap_or_else(|| raw(jsonl::quote(&args.to_compact_json()))),
        None => "{}".to_owned(),
    }
}

/// Appends a part to a prompt or a result. Text is trimmed, and joined to any text just before it with a blank line.
pub fn push_part(parts: &mut Vec<Part>, part: Part) {
    // Nearly all prompts and results have one part, and a plain `push` would allocate room for four.
    parts.reserve_exact(usize::from(parts.is_empty()));
    match (parts.last_mut(), part) {
        (_, Part::Text(text)) if jsonl::is_blank(&text) => {}
        (Some(Part::Text(before)), Part::Text(text)) => {
            before.truncate(before.trim_end().len());
            before.push_str(if before.is_empty() { "" } else { "\n\n" });
            before.push_str(jsonl::trim(&text));
        }
        (_, Part::Text(mut text)) => {
            jsonl::trim_in_place(&mut text);
            parts.push(Part::Text(text));
        }
        (_, part) => parts.push(part),
    }
}

/// Collects the items of one record.
pub struct Items {
    pub all: Vec<Item>,
    options: Options,
    /// The record holds context that the agent added, so it does not count as empty even if none of it is imported.
    pub has_context: bool,
}

impl Items {
    pub fn new(options: Options) -> Self {
        Self { all: Vec::with_capacity(1), options, has_context: false }
    }

    pub fn push(&mut self, item: Item) {
        // A few bytes of JSON can produce an item, so the record's length is no guide to the memory that its items
        // need.
        if self.all.len() == self.all.capacity() {
            memory::claim(self.all.len() * 2 * MEMORY_PER_ITEM);
        }
        self.all.push(item);
    }

    /// Records a loss. The loss goes before the last item, so that later parts can still be appended to that item.
    pub fn lose(&mut self, loss: Loss) {
        self.push(Item::Lost(loss));
        if let [.., last, loss] = &mut self.all[..] {
            std::mem::swap(last, loss);
        }
    }

    /// Adds a part to the user's message. Consecutive parts with the same origin form one message. Our placeholders
    /// count as automation, because the user did not type them, but an image's placeholder stays in the prompt.
    pub fn user(&mut self, mut origin: Origin, part: impl Into<Part>) {
        let part = part.into();
        if origin == Origin::Human
            && part.as_placeholder().is_some_and(|placeholder| placeholder != Placeholder::Omitted(Subject::Image))
        {
            origin = Origin::Automation;
        }
        if let Some(Item::User(open, parts)) = self.all.last_mut()
            && *open == origin
        {
            return push_part(parts, part);
        }
        let mut parts = Vec::new();
        push_part(&mut parts, part);
        if !parts.is_empty() {
            self.push(Item::User(origin, parts));
        }
    }

    pub fn call(&mut self, id: Value, name: impl Into<String>, args: Value) {
        self.push(Item::Assistant(Part::Call { id: id.text_or_empty(), name: name.into(), args: arguments(args) }));
    }

    /// Adds a tool call as plain text. This is for calls whose result was never saved, which providers would reject.
    pub fn call_as_text(&mut self, name: &str, input: Value) {
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        self.assistant(format!("[tool call: {name}] {}", input.to_display_text()).trim_end());
    }

    pub fn result(&mut self, call_id: Value, parts: Vec<Part>, is_error: bool) {
        self.push(Item::Result { call_id: call_id.text_or_empty(), parts, is_error, continues: false });
    }

    /// Adds a part to the user's message if it has an `origin`, and otherwise to the reply.
    pub fn add(&mut self, origin: Option<Origin>, part: Part) {
        match origin {
            Some(origin) => self.user(origin, part),
            None => self.assistant(part),
        }
    }

    pub fn document_in_prompt(&mut self) {
        let omitted = self.document();
        self.user(Origin::Automation, omitted);
    }

    /// Adds a command that the user ran in the agent's shell, with its output. The agent shows both to the model.
    pub fn shell_command(&mut self, command: Value, output: Value) {
        let [command, output] = [command, output].map(Value::text_or_empty);
        self.user(Origin::Automation, format!("[shell command: {command}]\n{output}"));
    }

    /// Adds a thinking block. A block without text is encrypted, so it is counted as a loss.
    pub fn thinking(&mut self, text: Value) {
        match text.text().filter(|text| !jsonl::is_blank(text)) {
            Some(text) => self.assistant(Part::Thinking(text)),
            None => self.lose(Loss::Unmapped),
        }
    }

    /// Adds a text file, or an excerpt of one, that was attached to a prompt.
    pub fn attached_text(&mut self, name: &str, contents: &str) {
        self.user(Origin::Automation, format!("[attached file: {name}]\n{contents}"));
    }

    /// Calls `image` if the media type is an image type, and `document` otherwise.
    pub fn file(&mut self, media_type: Value, data: Value) -> Part {
        if is_image(media_type) { self.image(data) } else { self.document() }
    }

    /// Counts a document, and returns its placeholder.
    pub fn document(&mut self) -> Part {
        self.lose(Loss::Document);
        Part::omitted(Subject::Document)
    }

    /// Counts a block that has no equivalent in imported messages, and returns its placeholder.
    pub fn unmapped(&mut self) -> Part {
        self.lose(Loss::Unmapped);
        Part::omitted(Subject::Block)
    }

    pub fn unmapped_in_prompt(&mut self) {
        let omitted = self.unmapped();
        self.user(Origin::Automation, omitted);
    }

    pub fn unmapped_in_reply(&mut self) {
        let omitted = self.unmapped();
        self.assistant(omitted);
    }

    pub fn assistant(&mut self, part: impl Into<Part>) {
        let part = part.into();
        if !matches!(&part, Part::Text(text) | Part::Thinking(text) if jsonl::is_blank(text)) {
            self.push(Item::Assistant(part));
        }
    }

    /// Returns an image part if `keep_images` is set and the image is valid. Otherwise counts a loss and returns a
    /// placeholder.
    pub fn image(&mut self, data: Value) -> Part {
        self.image_with(|| data.bytes())
    }

    /// Works like `image`, but calls `base64` for the data only if images are kept.
    pub fn image_with<'d>(&mut self, base64: impl FnOnce() -> Option<Cow<'d, [u8]>>) -> Part {
        if self.options.keep_images
            && let Some(image) = base64().and_then(|text| valid_image(&text))
        {
            return image;
        }
        self.lose(Loss::Image);
        Part::omitted(Subject::Image)
    }

    /// Marks a prompt that held only documents as the user's own, so that its turn still starts with a prompt.
    pub fn mark_lone_document(&mut self) {
        if let [lost @ .., Item::User(origin, parts)] = &mut self.all[..]
            && !lost.is_empty()
            && lost.iter().all(|item| *item == Item::Lost(Loss::Document))
            && typed_stretches(parts).is_empty()
        {
            *origin = Origin::Human;
        }
    }

    /// Returns the items of a record that is a message. A message that produced no items is counted as empty.
    pub fn finish_message(mut self) -> Vec<Item> {
        if self.all.is_empty() && !self.has_context {
            self.lose(Loss::EmptyMessage);
        }
        self.all
    }
}

pub fn is_image(media_type: Value) -> bool {
    media_type.bytes().is_some_and(|media_type| media_type.starts_with(b"image/"))
}

fn valid_image(base64: &[u8]) -> Option<Part> {
    let payload = Payload::unwrapped(base64);
    let image = ImageInfo::inspect(&payload).filter(|image| image.is_whole && image.size.is_some())?;
    let data = if payload.is_exactly(base64) { String::from_utf8(base64.to_vec()).ok()? } else { payload.to_text() };
    Some(Part::Image { media_type: image.format.media_type(), data })
}

/// Returns the text that the user typed in these items, without our placeholders.
pub fn typed_text(items: &[Item]) -> Option<String> {
    let mut pieces = Vec::new();
    for item in items {
        match item {
            Item::User(Origin::Human, parts) => pieces.append(&mut typed_stretches(parts)),
            Item::Command(command) => pieces.push(command),
            _ => {}
        }
    }
    if pieces.is_empty() { None } else { Some(pieces.join("\n\n")) }
}

/// Returns the stretches of text between our placeholders. Each placeholder is on a line of its own.
fn typed_stretches(parts: &[Part]) -> Vec<&str> {
    let mut stretches = Vec::new();
    for part in parts {
        let Part::Text(text) = part else { continue };
        let mut start = 0;
        let mut end = 0;
        for line in text.split_inclusive('\n') {
            if Placeholder::parse(line.trim_end()).is_some() {
                stretches.push(jsonl::trim(&text[start..end]));
                start = end + line.len();
            }
            end += line.len();
        }
        stretches.push(jsonl::trim(&text[start..]));
    }
    stretches.retain(|stretch| !stretch.is_empty());
    stretches
}
