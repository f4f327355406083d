//! Packs imported messages so that JavaScript can take them over in short steps. js/import/batch.ts unpacks them.
//!
//! Parsing text out of JSON would copy every character again, on the main thread. So the JSON holds only the
//! messages' shape, with a number for each text: the next `n` characters of `ascii`, or the next `-n` of `wide`.
//! Slicing those two strings copies nothing.

use std::fmt::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::import::{Message, Origin, Part, ToolResult};
use crate::jsonl::quote;
use crate::memory;
use crate::parallel::Crew;

/// A batch is closed at this size, which takes the main thread a millisecond or two.
const BATCH_BYTES: usize = 2 << 20;
/// The JSON costs JavaScript about this much more, byte for byte, than the text.
const JSON_WEIGHT: usize = 8;
const MESSAGES_PER_THREAD: usize = 256;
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
                while messages.len() > 0 && sender.send(Ok(Some(Batch::take(&mut messages)))).is_ok() {}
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
            RecvTimeoutError::Timeout => Ok(Some(Batch::take(&mut std::iter::empty()))),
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
    fn take(messages: &mut impl Iterator<Item = Message>) -> Self {
        let mut batch = Self { json: "[".to_owned(), ascii: Vec::new(), wide: Vec::new() };
        for (index, message) in messages.enumerate() {
            batch.raw(if index == 0 { "" } else { "," }).message(&message);
            if batch.weight() >= BATCH_BYTES {
                break;
            }
        }
        batch.raw("]");
        batch
    }

    fn raw(&mut self, json: &str) -> &mut Self {
        if json.is_ascii() {
            self.json.push_str(json);
        } else {
            for unit in json.encode_utf16() {
                match u8::try_from(unit) {
                    Ok(byte) if byte.is_ascii() => self.json.push(byte.into()),
                    _ => _ = write!(self.json, "\\u{unit:04x}"),
                }
            }
        }
        self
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
        self.raw(r#"{"type":"tool_result","toolCallId":"#).raw(&quote(&result.call_id)).raw(r#","content":"#);
        self.content(&result.parts).raw(if result.is_error { r#","isError":true}"# } else { "}" });
    }

    fn part(&mut self, part: &Part) {
        match part {
            Part::Text(text) => self.raw(r#"{"type":"text","text":"#).text(text),
            Part::Thinking(text) => self.raw(r#"{"type":"thinking","text":"#).text(text),
            Part::Image { media_type, data } => {
                self.raw(r#"{"type":"image","mediaType":"#).raw(&quote(media_type)).raw(r#","data":"#).text(data)
            }
            Part::Call { id, name, args } => self
                .raw(r#"{"type":"tool_call","id":"#)
                .raw(&quote(id))
                .raw(r#","name":"#)
                .raw(&quote(name))
                .raw(r#","args":"#)
                .raw(args),
        }
        .raw("}");
    }
}
