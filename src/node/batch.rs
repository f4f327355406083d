//! Packs imported messages into batches, so that JavaScript can build them in short steps. js/import/batch.ts unpacks
//! them.
//!
//! `JSON.parse` would copy every character of text again on the main thread, and it makes objects more slowly than
//! object literals do. So a batch's JSON is one flat list, mostly of numbers, from which JavaScript builds the objects:
//!
//! ```text
//! message   = origin content | ASSISTANT count part... | TOOL count result...
//! result    = text(call id) content is_error
//! content   = 0 text | count part...
//! part      = TEXT text | THINKING text | IMAGE text(media type) text(data)
//!           | CALL text(id) text(name) count argument...
//! argument  = "key" text | "key" [any other value]
//! ```
//!
//! A `text` is a number: the next `n` characters of `ascii`, or the next `-n` of `wide`. Slicing those two strings
//! copies nothing.

use std::fmt::Write;
use std::iter::{empty, repeat, repeat_n};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::import::{Message, Origin, Part, ToolResult};
use crate::jsonl::{Parser, Value};
use crate::memory;

/// A batch is closed at this size, which the main thread can unpack in a millisecond or two.
const BATCH_BYTES: usize = 2 << 20;
/// The first batches are smaller, so that JavaScript can start sooner. V8 also maps fresh pages for any string over 128
/// KiB.
const SMALL_BATCH_BYTES: usize = 112 << 10;
const SMALL_BATCHES: usize = 32;
/// A byte of JSON costs JavaScript about this many times as much as a byte of text.
const JSON_WEIGHT: usize = 16;
/// The longest string that V8 allows, in characters.
const LONGEST_STRING: usize = (1 << 29) - 24;
/// How long the main thread waits for a batch before it returns to the event loop.
const BATCH_WAIT: Duration = Duration::from_millis(1);

/// Says what kind of message or part comes next. js/import/batch.ts has the same numbers.
#[derive(Clone, Copy)]
enum Tag {
    Human = 0,
    Automation = 1,
    Summary = 2,
    Assistant = 3,
    Tool = 4,
    Text = 5,
    Thinking = 6,
    Image = 7,
    Call = 8,
}

pub struct MessageBatch {
    /// The JSON is pure ASCII, which JavaScript copies and parses fastest.
    pub json: String,
    pub ascii: Vec<u8>,
    pub wide: Vec<u16>,
}

/// Receives the batches from the packer. The packer sends `None` at the end, so that a crash is not mistaken for
/// completion.
pub struct Batches(Receiver<Result<Option<MessageBatch>>>);

impl Batches {
    /// Returns the receiver and a function that packs the messages. When that function runs on another thread, it packs
    /// later batches while JavaScript unpacks the earlier ones. The function never panics.
    pub fn new(messages: Vec<Message>) -> (Self, impl FnOnce() + Send) {
        let (sender, receiver) = mpsc::channel();
        let pack = move || {
            let mut messages = messages.into_iter();
            let pack_all = || {
                for size in repeat_n(SMALL_BATCH_BYTES, SMALL_BATCHES).chain(repeat(BATCH_BYTES)) {
                    if messages.len() == 0 || sender.send(Ok(Some(MessageBatch::take(&mut messages, size)))).is_err() {
                        break;
                    }
                }
                Ok(None)
            };
            // The send fails if the receiver has been dropped, and then nobody needs the result.
            let _ = sender.send(memory::guard(pack_all));
        };
        (Self(receiver), pack)
    }

    /// Returns the next batch, an empty batch if the next one is not ready yet, or `None` at the end.
    pub fn next(&self) -> Result<Option<MessageBatch>> {
        self.0.recv_timeout(BATCH_WAIT).unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Ok(Some(MessageBatch::take(&mut empty(), 0))),
            RecvTimeoutError::Disconnected => Err(Error::Internal("the stream of messages ended early".to_owned())),
        })
    }
}

impl MessageBatch {
    /// Estimates how many bytes the batch needs in JavaScript's memory.
    fn weight(&self) -> usize {
        self.json.len() * JSON_WEIGHT + self.ascii.len() + self.wide.len() * 2
    }

    /// Returns an upper bound on the batch's size in JavaScript's heap. The worst case for its length is JSON like
    /// `[{},{}]`.
    pub fn max_heap_bytes(&self) -> usize {
        self.weight() + self.json.len() * JSON_WEIGHT
    }

    /// Checks that V8 can allocate the batch's strings, because V8 aborts the process if it cannot.
    pub fn require_room(&self) -> Result<()> {
        if self.json.len().max(self.ascii.len()).max(self.wide.len()) > LONGEST_STRING {
            return Err(Error::OutOfMemory);
        }
        memory::claim(self.weight() * 2);
        Ok(())
    }

    /// Packs messages until the batch reaches `size`. Each message is freed as soon as it is packed.
    fn take(messages: &mut impl Iterator<Item = Message>, size: usize) -> Self {
        let json = String::with_capacity(size / JSON_WEIGHT) + "[";
        let mut batch = Self { json, ascii: Vec::with_capacity(size), wide: Vec::new() };
        let mut parser = Parser::default();
        for message in messages {
            batch.message(&message, &mut parser);
            if batch.weight() >= size {
                break;
            }
        }
        batch.json.truncate(batch.json.trim_end_matches(',').len());
        batch.json.push(']');
        batch
    }

    fn number(&mut self, number: usize) -> &mut Self {
        self.json.push_str(itoa::Buffer::new().format(number));
        self.json.push(',');
        self
    }

    fn tag(&mut self, tag: Tag) -> &mut Self {
        self.number(tag as usize)
    }

    /// Appends `json` with its non-ASCII characters escaped. This is safe because they can only occur inside strings.
    fn escaped(&mut self, mut json: &str) {
        loop {
            let (ascii, rest) = json.split_at(encoding_rs::Encoding::ascii_valid_up_to(json.as_bytes()));
            self.json.push_str(ascii);
            let mut rest = rest.chars();
            let Some(character) = rest.next() else { return };
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(self.json, "\\u{unit:04x}");
            }
            json = rest.as_str();
        }
    }

    /// Appends UTF-8 `text` to `ascii` or `wide`, and its length to the JSON.
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let text = text.as_ref();
        if text.is_ascii() {
            self.ascii.extend_from_slice(text);
            return self.number(text.len());
        }
        let start = self.wide.len();
        self.wide.resize(start + text.len() + 1, 0);
        let units = encoding_rs::mem::convert_utf8_to_utf16(text, &mut self.wide[start..]);
        self.wide.truncate(start + units);
        self.json.push('-');
        self.number(units)
    }

    fn message(&mut self, message: &Message, parser: &mut Parser) {
        match message {
            Message::User(Origin::Human, parts) => self.tag(Tag::Human).content(parts, parser),
            Message::User(Origin::Automation, parts) => self.tag(Tag::Automation).content(parts, parser),
            Message::User(Origin::Summary, parts) => self.tag(Tag::Summary).content(parts, parser),
            Message::Assistant(parts) => self.tag(Tag::Assistant).parts(parts, parser),
            Message::Tool(results) => {
                self.tag(Tag::Tool).number(results.len());
                for ToolResult { call_id, parts, is_error } in results {
                    self.text(call_id).content(parts, parser).number(usize::from(*is_error));
                }
                self
            }
        };
    }

    /// Appends content as a single string, or as a list of parts if it holds more than one text.
    fn content(&mut self, parts: &[Part], parser: &mut Parser) -> &mut Self {
        match parts {
            [] => self.number(0).text(""),
            [Part::Text(text)] => self.number(0).text(text),
            _ => self.parts(parts, parser),
        }
    }

    fn parts(&mut self, parts: &[Part], parser: &mut Parser) -> &mut Self {
        self.number(parts.len());
        for part in parts {
            match part {
                Part::Text(text) => self.tag(Tag::Text).text(text),
                Part::Thinking(text) => self.tag(Tag::Thinking).text(text),
                Part::Image { media_type, data } => self.tag(Tag::Image).text(media_type).text(data),
                Part::Call { id, name, args } => self.tag(Tag::Call).text(id).text(name).arguments(args, parser),
            };
        }
        self
    }

    fn arguments(&mut self, json: &str, parser: &mut Parser) -> &mut Self {
        let object = parser.parse(json.as_bytes()).expect("a call's arguments are JSON");
        let json_of = |value: Value| &json[value.span().start as usize..value.span().end as usize];
        self.number(object.fields().count());
        for (key, value) in object.fields() {
            self.escaped(json_of(key));
            self.json.push(',');
            if value.with_bytes(|text| _ = self.text(text)).is_none() {
                self.json.push('[');
                self.escaped(json_of(value));
                self.json.push_str("],");
            }
        }
        self
    }
}
