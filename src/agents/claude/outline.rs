//! Holds the structure of a whole transcript without its text: each record's position, links and block shapes. Memory
//! use therefore depends on the number of records, not on the size of the file.

use std::ops::Range;

use memchr::memmem;

use super::record::Flags;
use super::{Depth, Id, Parent, Record, RecordKind, Shape, Side, Slots, is_claude_record};
use crate::agents::messages::{media_slot, slots};
use crate::conversation::{Fill, Slot};
use crate::jsonl::{self, Fault, Kind, Line, Parser, Salvage, Span, Value};

/// The JSON type of a record's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Blocks,
    /// A string, which has one text slot.
    Text,
    Unusable,
}

/// The outline of one record.
#[derive(Clone, Debug)]
pub struct TranscriptEntry {
    /// Where the record starts in the file. Its spans are relative to this offset.
    pub offset: u64,
    pub len: u32,
    pub line: u32,
    /// The record is alone on its line, and a newline follows.
    pub owns_newline: bool,
    pub kind: RecordKind,
    pub flags: Flags,
    pub has_lone_surrogate: bool,
    pub uuid: Option<Id>,
    pub parent: Parent,
    pub reply_id: Option<Id>,
    pub turn: Option<u32>,
    pub form: Form,
    pub slots: Slots,
    pub preserved: Option<Box<Preserved>>,
}

/// The records from before a compaction boundary that clients still send. They are sent right after `anchor`.
#[derive(Clone, Debug)]
pub struct Preserved {
    pub anchor: Option<Id>,
    /// The preserved records, as newer clients list them. Older clients name only the first and the last, in `ends`.
    pub listed: Vec<Id>,
    pub ends: Option<(Id, Id)>,
}

/// A line that is not one JSON object.
#[derive(Clone, Debug)]
pub struct Damage {
    pub line: u32,
    /// The line's bytes in the file, including the newline if there is one.
    pub range: Range<u64>,
    pub fault: Fault,
    /// The intact records in the line, relative to `range`.
    pub records: Vec<Span>,
    /// The parent that a torn record names, if its `parentUuid` is still readable.
    pub torn_parent: Parent,
}

#[derive(Default)]
pub struct Outline {
    /// The records in file order, except those of kind `Bookkeeping`.
    pub entries: Vec<TranscriptEntry>,
    pub damage: Vec<Damage>,
    /// The number of the last line, if that line has no newline.
    pub open_tail: Option<u32>,
    pub has_claude_records: bool,
    pub has_other_records: bool,
}

impl Outline {
    /// Adds the records in `line`, and passes each one to `observe`.
    pub fn add_line(&mut self, parser: &mut Parser, line: Line, depth: Depth, mut observe: impl FnMut(&Record)) {
        if !line.has_newline && !line.bytes.trim_ascii().is_empty() {
            self.open_tail = Some(line.number);
        }
        if let Some(value) = parser.parse(line.bytes).filter(|value| value.is_object()) {
            return self.add_record(value, line, depth, &mut observe);
        }
        let Some(Salvage { records, fault }) = jsonl::salvage(parser, line.bytes) else { return };
        for span in &records {
            let bytes = jsonl::slice(line.bytes, span);
            let part = Line { bytes, offset: line.offset + u64::from(span.start), has_newline: false, ..line };
            self.add_record(parser.parse(bytes).unwrap_or_default(), part, depth, &mut observe);
        }
        self.damage.push(Damage {
            line: line.number,
            range: line.offset..line.offset + line.bytes.len() as u64 + u64::from(line.has_newline),
            fault,
            torn_parent: torn_parent(parser, line.bytes, &records),
            records,
        });
    }

    fn add_record(&mut self, value: Value, line: Line, depth: Depth, observe: &mut impl FnMut(&Record)) {
        let record = Record::new(value);
        observe(&record);
        self.has_claude_records = self.has_claude_records || is_claude_record(value);
        if record.kind == RecordKind::Bookkeeping {
            self.has_other_records |= !value.get("sessionId").is_present();
        } else {
            self.entries.push(TranscriptEntry::new(&record, line, depth));
        }
    }

    /// Adds the outline of the next part of the file, which has `lines_before` lines before it.
    pub fn append(&mut self, lines_before: u32, mut part: Self) {
        for entry in &mut part.entries {
            entry.line = entry.line.saturating_add(lines_before);
        }
        for damage in &mut part.damage {
            damage.line = damage.line.saturating_add(lines_before);
        }
        if let Some(line) = &mut part.open_tail {
            *line = line.saturating_add(lines_before);
        }
        if self.entries.is_empty() {
            self.entries = part.entries;
        } else {
            self.entries.append(&mut part.entries);
        }
        self.damage.append(&mut part.damage);
        self.open_tail = part.open_tail.or(self.open_tail);
        self.has_claude_records |= part.has_claude_records;
        self.has_other_records |= part.has_other_records;
    }
}

/// Returns the parent that a torn record names. Clients write `parentUuid` first, so it usually survives.
fn torn_parent(parser: &mut Parser, line: &[u8], records: &[Span]) -> Parent {
    const KEY: &[u8] = b"\"parentUuid\":";
    let torn = &line[..records.first().map_or(line.len(), |record| record.start as usize)];
    Parent::from_link(
        memmem::find(torn, KEY).and_then(|at| parser.parse_start(&torn[at + KEY.len()..])).unwrap_or_default(),
    )
}

/// Returns the slot for the content of a file that a prompt names with `@`.
fn mention_slot(content: Value, depth: Depth) -> Slot {
    let [type_, file] = content.pick(["type", "file"]);
    if type_.is_any(&["image", "pdf"]) {
        return media_slot(content, type_.is("image"), file.get("base64"), file.get("type"), depth);
    }
    let text = file.first_of(["content", "cells"]);
    let shape =
        Shape::Text { fill: Fill::Filled, is_cached: false, is_cited: false, is_bracketed: Shape::is_bracketed(text) };
    Slot { span: text.span(), is_nested: false, shape }
}

impl TranscriptEntry {
    pub fn new(record: &Record, line: Line, depth: Depth) -> Self {
        let content = record.content;
        let (form, slots) = match content.kind() {
            Kind::Object if record.kind == RecordKind::Mention => (Form::Blocks, [mention_slot(content, depth)].into()),
            Kind::Array => (Form::Blocks, slots(content, depth)),
            Kind::String => (Form::Text, slots(content, depth)),
            _ => (Form::Unusable, Slots::new()),
        };
        Self {
            offset: line.offset,
            len: line.bytes.len() as u32,
            line: line.number,
            owns_newline: line.has_newline,
            kind: record.kind,
            flags: record.flags,
            has_lone_surrogate: record.sent().into_iter().any(Value::has_lone_surrogate),
            uuid: Id::from_value(record.uuid),
            parent: record.parent,
            reply_id: Id::from_value(record.reply_id),
            turn: record.turn,
            form,
            slots,
            preserved: if record.kind == RecordKind::Boundary {
                Some(Box::new(Preserved::new(record.value)))
            } else {
                None
            },
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = Id> {
        self.slots.iter().filter_map(|slot| match slot.shape {
            Shape::Call { side: Side::Client, id, .. } => Some(id),
            _ => None,
        })
    }

    /// Returns the ids of the tool calls that this record answers.
    pub fn answers(&self) -> impl Iterator<Item = Id> {
        self.slots.iter().filter_map(|slot| match slot.shape {
            Shape::Result { side: Side::Client, id, .. } => Some(id),
            _ => None,
        })
    }

    pub fn is_result(&self) -> bool {
        self.kind == RecordKind::User && self.answers().next().is_some()
    }

    /// Returns whether this is a `user` record that starts a turn.
    pub fn is_prompt(&self) -> bool {
        self.kind == RecordKind::User && !self.flags.is_meta && !self.is_result()
    }

    /// Returns whether the model wrote this record, which shows that the API accepted everything before it.
    pub fn is_real_reply(&self) -> bool {
        self.kind == RecordKind::Assistant && !self.flags.is_synthetic
    }
}

impl Preserved {
    fn new(boundary: Value) -> Self {
        let [messages, segment] = boundary.get("compactMetadata").pick(["preservedMessages", "preservedSegment"]);
        Self {
            anchor: Id::from_value(messages.get("anchorUuid").or(segment.get("anchorUuid"))),
            listed: messages.get("uuids").items().filter_map(Id::from_value).collect(),
            ends: Id::from_value(segment.get("headUuid")).zip(Id::from_value(segment.get("tailUuid"))),
        }
    }
}
