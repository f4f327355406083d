//! The pieces that every reader reduces its records to.

use std::borrow::Cow;

use super::Options;
use crate::image::{ImageInfo, Payload};
use crate::jsonl::{self, Kind, Parser, Value};
use crate::memory;
use crate::placeholder::{Placeholder, Subject};

/// About the most that an item takes besides its text, in the growing lists that it passes through.
pub const MEMORY_PER_ITEM: usize = 256;

/// Hosts serialise arguments recursively, and would overflow their stack on much more than this.
const DEEPEST_ARGUMENTS: usize = 256;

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

impl Part {
    pub fn placeholder(placeholder: &Placeholder) -> Self {
        Self::Text(placeholder.to_string())
    }

    /// Stands where the import has left something out.
    pub fn omitted(what: Subject) -> Self {
        Self::placeholder(&Placeholder::Omitted(what))
    }

    /// The note of ours that this part is.
    pub fn as_placeholder(&self) -> Option<Placeholder> {
        match self {
            Self::Text(text) => Placeholder::parse(text.trim()),
            _ => None,
        }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let (Self::Text(text) | Self::Thinking(text) | Self::Image { data: text, .. } | Self::Call { args: text, .. }) =
            self;
        text.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Human,
    /// Injected by the agent's harness, and needed to follow the conversation.
    Automation,
    Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Image,
    Document,
    /// Old content that the agent has cleared or replaced, to save room.
    Cleared,
    /// A compaction's summary that is encrypted or gone.
    Summary,
    Unmapped,
    EmptyMessage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    User(Origin, Vec<Part>),
    /// A typed command of the agent's, as `/name args`.
    Command(String),
    /// A part of the previous user message that was saved in a record of its own.
    Attachment(Part),
    Assistant(Part),
    /// `continues`: if the call already has a result, this one is appended to it.
    Result {
        call_id: String,
        parts: Vec<Part>,
        is_error: bool,
        continues: bool,
    },
    /// Something that is not imported. As an item, it vanishes uncounted if its turn is rolled back.
    Lost(Loss),
}

impl Item {
    pub fn call(id: Value, name: String, args: Value) -> Self {
        Self::Assistant(Part::Call { id: id.text().unwrap_or_default(), name, args: arguments(args) })
    }

    pub fn result(call_id: Value, parts: Vec<Part>, is_error: bool) -> Self {
        Self::Result { call_id: call_id.text().unwrap_or_default(), parts, is_error, continues: false }
    }

    /// A call written out as text, for calls that have no result to pair with.
    pub fn told_call(name: &str, input: Value) -> Self {
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        let input = input.to_words();
        Self::Assistant(Part::Text(format!("[tool call: {name}] {input}").trim_end().to_owned()))
    }
}

fn arguments(args: Value) -> String {
    let as_object = |value: Value| {
        if value.kind() != Kind::Object || value.is_deeper_than(DEEPEST_ARGUMENTS) {
            return None;
        }
        Some(value.to_json())
    };
    let raw = |string: String| format!(r#"{{"raw":{string}}}"#);
    match args.bytes() {
        Some(text) => Parser::default().parse(&text).and_then(as_object).unwrap_or_else(|| raw(args.to_json())),
        None if args.kind() == Kind::Object => {
            as_object(args).unwrap_or_else(|| raw(jsonl::quote(&args.to_compact_json())))
        }
        None => "{}".to_owned(),
    }
}

/// Adds a block to a prompt or a result: text is trimmed, and joined to the text before it by a blank line.
pub fn push_part(parts: &mut Vec<Part>, part: Part) {
    // Nearly all have one part, and a vector would make room for four.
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

/// The items of one record.
pub struct Items<'a> {
    pub all: Vec<Item>,
    options: &'a Options,
    /// The record holds harness context, so it is not empty even if nothing of it is carried.
    pub has_context: bool,
}

impl<'a> Items<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { all: Vec::with_capacity(1), options, has_context: false }
    }

    pub fn push(&mut self, item: Item) {
        // A few bytes of a record can make an item, so its length says little.
        if self.all.len() == self.all.capacity() {
            memory::claim(self.all.len() * 2 * MEMORY_PER_ITEM);
        }
        self.all.push(item);
    }

    /// The loss is inserted before the last item, so that later parts can still join that item.
    pub fn lose(&mut self, loss: Loss) {
        self.push(Item::Lost(loss));
        if let [.., last, loss] = &mut self.all[..] {
            std::mem::swap(last, loss);
        }
    }

    /// Blocks of one origin make one message. Nobody typed a note of ours, but a picture's placeholder keeps its place.
    pub fn user(&mut self, mut origin: Origin, part: Part) {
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

    /// Adds `text` to the user's message, if it is a string.
    pub fn user_text(&mut self, origin: Origin, text: Value) {
        self.user(origin, Part::Text(text.text().unwrap_or_default()));
    }

    /// A command that the person ran in the agent's shell, which the model is told of.
    pub fn shell_command(&mut self, command: Value, output: Value) {
        let [command, output] = [command, output].map(|text| text.text().unwrap_or_default());
        self.user(Origin::Automation, Part::Text(format!("[shell command: {command}]\n{output}")));
    }

    /// Thinking that has no text is encrypted, and counted.
    pub fn thinking(&mut self, text: Value) {
        match text.text().filter(|text| !jsonl::is_blank(text)) {
            Some(text) => self.assistant(Part::Thinking(text)),
            None => self.lose(Loss::Unmapped),
        }
    }

    /// A text file, or a part of one, that came with a prompt.
    pub fn attached_text(&mut self, name: &str, contents: &str) {
        self.user(Origin::Automation, Part::Text(format!("[attached file: {name}]\n{contents}")));
    }

    /// As `image` for a picture, and as `document` for any other file.
    pub fn file(&mut self, media_type: Value, data: Value) -> Part {
        if is_image(media_type) { self.image(data) } else { self.document() }
    }

    /// Counts a document, and returns its placeholder.
    pub fn document(&mut self) -> Part {
        self.lose(Loss::Document);
        Part::omitted(Subject::Document)
    }

    /// Counts a block that no message can hold, and returns its placeholder.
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

    pub fn assistant(&mut self, part: Part) {
        if !matches!(&part, Part::Text(text) | Part::Thinking(text) if jsonl::is_blank(text)) {
            self.push(Item::Assistant(part));
        }
    }

    /// The picture, if pictures are kept and a provider would take this one; otherwise a placeholder, and a loss.
    pub fn image(&mut self, data: Value) -> Part {
        self.image_of(|| data.bytes())
    }

    /// Like `image`. `base64` is called only if pictures are kept.
    pub fn image_of<'d>(&mut self, base64: impl FnOnce() -> Option<Cow<'d, [u8]>>) -> Part {
        if self.options.keep_images
            && let Some(image) = base64().and_then(|text| sound_image(&text))
        {
            return image;
        }
        self.lose(Loss::Image);
        Part::omitted(Subject::Image)
    }

    /// A prompt that held only documents is still a prompt, so that its turn starts with one.
    pub fn mark_lone_document(&mut self) {
        if let [lost @ .., Item::User(origin, parts)] = &mut self.all[..]
            && !lost.is_empty()
            && lost.iter().all(|item| *item == Item::Lost(Loss::Document))
            && typed_words(parts).is_empty()
        {
            *origin = Origin::Human;
        }
    }

    /// The items of a record that is a message. A message that gave no item is counted as empty.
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

fn sound_image(base64: &[u8]) -> Option<Part> {
    let payload = Payload::unwrapped(base64);
    let image = ImageInfo::inspect(&payload).filter(|image| image.is_whole && image.size.is_some())?;
    let data = if payload.is_exactly(base64) { String::from_utf8(base64.to_vec()).ok()? } else { payload.to_text() };
    Some(Part::Image { media_type: image.format.media_type(), data })
}

/// What a person typed in these items, without our notes.
pub fn typed_text(items: &[Item]) -> Option<String> {
    let mut pieces = Vec::new();
    for item in items {
        match item {
            Item::User(Origin::Human, parts) => pieces.append(&mut typed_words(parts)),
            Item::Command(command) => pieces.push(command),
            _ => {}
        }
    }
    if pieces.is_empty() { None } else { Some(pieces.join("\n\n")) }
}

/// The stretches of text between our notes, each of which is a line of its own.
fn typed_words(parts: &[Part]) -> Vec<&str> {
    let mut stretches = Vec::new();
    for part in parts {
        let Part::Text(text) = part else { continue };
        let (mut start, mut end) = (0, 0);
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
