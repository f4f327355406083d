//! Packs imported messages so that JavaScript can take them over in short steps. js/import/batch.ts unpacks them.
//!
//! Parsing text out of JSON would copy every character again, on the main thread. So the JSON holds only the
//! messages' shape, with a number for each text: the next `n` characters of `ascii`, or the next `-n` of `wide`.
//! Slicing those two strings copies nothing.

use std::fmt::Write;
use std::iter::{empty, repeat, repeat_n};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::import::{Message, Origin, Part, ToolResult};
use crate::jsonl::{is_plain_word, quote};
use crate::memory;
use crate::parallel::Crew;

/// A batch is closed at this size, which takes the main thread a millisecond or two.
const BATCH_BYTES: usize = 2 << 20;
/// The first batches are smaller. JavaScript can start sooner, and V8 maps fresh pages for any string over 128 KiB.
const SMALL_BATCH_BYTES: usize = 112 << 10;
const SMALL_BATCHES: usize = 32;
/// The JSON costs JavaScript about this much more, byte for byte, than the text.
const JSON_WEIGHT: usize = 8;
const MESSAGES_PER_THREAD: usize = 32;
/// How long the main thread waits for a batch before it looks after the event loop again.
const PATIENCE: Duration = Duration::from_millis(1);

pub struct Batch {
    /// All ASCII, which JavaScript takes over and parses fastest.
    pub json: String,
    pub ascii: Vec<u8>,
    pub wide: Vec<u16>,
}

/// `None` marks the end, so that a packer that has died is not taken for one that is done.
pub struct Batches(Receiver<Result<Option<Batch>>>);

impl Batches {
    /// With an idle core, later batches are packed while JavaScript takes the earlier ones.
    pub fn pack(messages: Vec<Message>) -> Self {
        let crew = Crew::for_parts((messages.len() / MESSAGES_PER_THREAD).min(2));
        let (sender, receiver) = mpsc::channel();
        crew.hand_off(move || {
            let mut messages = messages.into_iter();
            let pack_all = || {
                for size in repeat_n(SMALL_BATCH_BYTES, SMALL_BATCHES).chain(repeat(BATCH_BYTES)) {
                    if messages.len() == 0 || sender.send(Ok(Some(Batch::take(&mut messages, size)))).is_err() {
                        break;
                    }
                }
                Ok(None)
            };
            // Nobody may be waiting any more.
            let _ = sender.send(memory::guard(pack_all));
        });
        Self(receiver)
    }

    /// An empty batch if the next one is not ready.
    pub fn next(&self) -> Result<Option<Batch>> {
        self.0.recv_timeout(PATIENCE).unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Ok(Some(Batch::take(&mut empty(), 0))),
            RecvTimeoutError::Disconnected => Err(Error::Internal("the messages broke off".to_owned())),
        })
    }
}

impl Batch {
    /// About what it comes to in JavaScript's memory.
    pub fn weight(&self) -> usize {
        self.json.len() * JSON_WEIGHT + self.ascii.len() + self.wide.len() * 2
    }

    /// Each message is freed as it is packed.
    fn take(messages: &mut impl Iterator<Item = Message>, size: usize) -> Self {
        let json = String::with_capacity(size / JSON_WEIGHT) + "[";
        let mut batch = Self { json, ascii: Vec::with_capacity(size), wide: Vec::new() };
        for (index, message) in messages.enumerate() {
            batch.raw(if index == 0 { "" } else { "," }).message(&message);
            if batch.weight() >= size {
                break;
            }
        }
        batch.raw("]");
        batch
    }

    /// `json` must be ASCII.
    fn raw(&mut self, json: &str) -> &mut Self {
        self.json.push_str(json);
        self
    }

    /// Any JSON. What is not ASCII is in a string, so it can be escaped.
    fn escaped(&mut self, mut json: &str) -> &mut Self {
        memory::require(json.len() * 3);
        loop {
            let (ascii, rest) = json.split_at(encoding_rs::Encoding::ascii_valid_up_to(json.as_bytes()));
            self.raw(ascii);
            let mut rest = rest.chars();
            let Some(character) = rest.next() else { return self };
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(self.json, "\\u{unit:04x}");
            }
            json = rest.as_str();
        }
    }

    fn string(&mut self, text: &str) -> &mut Self {
        if is_plain_word(text.as_bytes()) { self.raw("\"").raw(text).raw("\"") } else { self.escaped(&quote(text)) }
    }

    fn text(&mut self, text: &str) -> &mut Self {
        memory::require(text.len() * 3);
        if text.is_ascii() {
            self.ascii.extend_from_slice(text.as_bytes());
            let _ = write!(self.json, "{}", text.len());
        } else {
            let start = self.wide.len();
            self.wide.resize(start + text.len(), 0);
            let units = encoding_rs::mem::convert_str_to_utf16(text, &mut self.wide[start..]);
            self.wide.truncate(start + units);
            let _ = write!(self.json, "-{units}");
        }
        self
    }

    fn list<T>(&mut self, items: &[T], write: fn(&mut Self, &T)) -> &mut Self {
        self.raw("[");
        for (index, item) in items.iter().enumerate() {
            write(self.raw(if index == 0 { "" } else { "," }), item);
        }
        self.raw("]")
    }

    fn message(&mut self, message: &Message) {
        match message {
            Message::User(origin, parts) => self.raw(r#"{"role":"user","content":"#).content(parts).raw(match origin {
                Origin::Human => r#","provenance":{"source":"human","kind":"prompt","visibility":"transcript"}"#,
                Origin::Automation => r#","provenance":{"source":"runtime","kind":"automation","visibility":"hidden"}"#,
                Origin::Summary => {
                    r#","provenance":{"source":"runtime","kind":"compaction_summary","visibility":"summary"}"#
                }
            }),
            Message::Assistant(parts) => self.raw(r#"{"role":"assistant","content":"#).list(parts, Self::part),
            Message::Tool(results) => self.raw(r#"{"role":"tool","content":"#).list(results, Self::result),
        }
        .raw("}");
    }

    /// A string, unless it holds a picture.
    fn content(&mut self, parts: &[Part]) -> &mut Self {
        match parts {
            [] => self.text(""),
            [Part::Text(text)] => self.text(text),
            _ => self.list(parts, Self::part),
        }
    }

    fn result(&mut self, result: &ToolResult) {
        self.raw(r#"{"type":"tool_result","toolCallId":"#).string(&result.call_id).raw(r#","content":"#);
        self.content(&result.parts).raw(if result.is_error { r#","isError":true}"# } else { "}" });
    }

    fn part(&mut self, part: &Part) {
        match part {
            Part::Text(text) => self.raw(r#"{"type":"text","text":"#).text(text),
            Part::Thinking(text) => self.raw(r#"{"type":"thinking","text":"#).text(text),
            Part::Image { media_type, data } => {
                self.raw(r#"{"type":"image","mediaType":"#).string(media_type).raw(r#","data":"#).text(data)
            }
            Part::Call { id, name, args } => self
                .raw(r#"{"type":"tool_call","id":"#)
                .string(id)
                .raw(r#","name":"#)
                .string(name)
                .raw(r#","args":"#)
                .escaped(args),
        }
        .raw("}");
    }
}
