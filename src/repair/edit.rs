//! The edits that rules decide on, and how they become replacements of byte ranges in the file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::agents::claude::{Block, Entry, Id, Record, RecordKind, Side};
use crate::error::{Error, Result};
use crate::image::{self, Bounds, Payload};
use crate::jsonl::{self, Kind, Parser, Source, Splice, Splices, Value};

#[derive(Clone, Copy)]
pub enum Field {
    Block(&'static str),
    /// A member of an image's or document's `source`.
    Source(&'static str),
}

/// Of several changes to one thing, the last counts.
pub enum Change {
    Remove,
    Replace(String),
    Set(Field, String),
    Unset(&'static str),
    /// Writes the payload as plain base64.
    Recode,
    /// `base64` is the result, where there was room to keep it; otherwise it is computed again.
    Downscale {
        bounds: Bounds,
        base64: Option<String>,
    },
}

#[derive(Clone, Copy)]
pub enum NewParent {
    Root,
    Record(usize),
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent edits")]
pub struct RecordEdit {
    pub is_removed: bool,
    /// Of a removed record: an ancestor that had not been removed then.
    pub heir: Option<usize>,
    /// The request is no longer what later replies were sent.
    pub alters_request: bool,
    /// Something that this record's own thinking was signed over is gone.
    pub follows_loss: bool,
    pub changes_image: bool,
    pub changes_document: bool,
    pub link: Option<NewParent>,
    /// A saved error loses what makes it a marker.
    pub is_disarmed: bool,
    pub mends_surrogates: bool,
    /// Its tool results move to the front of its content.
    pub hoists_results: bool,
    /// JSON in place of the whole content.
    pub content: Option<String>,
    /// Results to put before the other blocks: by slot, the JSON id of the interrupted call that each answers.
    pub answers: BTreeMap<usize, String>,
    /// By the offset of the block in the record.
    pub blocks: BTreeMap<u32, Vec<Change>>,
}

#[derive(Default)]
pub struct Edits {
    pub records: BTreeMap<usize, RecordEdit>,
    /// Replacements between records.
    pub gaps: Vec<(Range<u64>, &'static str)>,
    /// How many bytes of downscaled images are being kept.
    pub kept_bytes: usize,
}

pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, jsonl::quote(text))
}

fn data_of(block: Value<'_>) -> Cow<'_, [u8]> {
    block.get("source").get("data").bytes().unwrap_or_default()
}

pub fn payload_bytes(block: Value) -> Vec<u8> {
    Payload::unwrapped(&data_of(block)).decode()
}

impl Edits {
    pub fn record(&mut self, record: usize) -> &mut RecordEdit {
        self.records.entry(record).or_default()
    }

    pub fn is_removed(&self, record: usize) -> bool {
        self.records.get(&record).is_some_and(|edit| edit.is_removed)
    }

    pub fn has_changed_document(&self, record: usize) -> bool {
        self.records.get(&record).is_some_and(|edit| edit.changes_document)
    }

    /// Whether the block at `offset` of a record is removed or replaced as a whole.
    pub fn is_replaced(&self, record: usize, offset: u32) -> bool {
        let last = || self.records.get(&record)?.blocks.get(&offset)?.last();
        matches!(last(), Some(Change::Remove | Change::Replace(_)))
    }

    /// Hands each replacement to `replace`, in file order. Only one record is in memory at a time.
    pub fn render(
        &self,
        source: Source,
        entries: &[Entry],
        mut replace: impl FnMut(Range<u64>, &str) -> Result<()>,
    ) -> Result<()> {
        let mut gaps = self.gaps.clone();
        gaps.sort_by_key(|(range, _)| (range.start, range.end));
        let mut gaps = gaps.into_iter().peekable();
        for (&record, edit) in &self.records {
            let entry = &entries[record];
            while let Some((range, with)) = gaps.next_if(|(range, _)| range.start <= entry.offset) {
                replace(range, with)?;
            }
            for Splice { span, with } in edit.splices(source, entries, entry)? {
                replace(entry.locate(&span), &with)?;
            }
        }
        gaps.try_for_each(|(range, with)| replace(range, with))
    }
}

impl RecordEdit {
    /// `offset` is where the block in `slot` starts. An answer has no bytes to edit, so it is renamed or withdrawn.
    pub fn change_block(&mut self, slot: usize, offset: u32, change: Change) {
        match (self.answers.get_mut(&slot), change) {
            (None, change) => self.blocks.entry(offset).or_default().push(change),
            (Some(id), Change::Set(Field::Block("tool_use_id"), json)) => *id = json,
            (Some(_), _) => drop(self.answers.remove(&slot)),
        }
    }

    pub fn splices(&self, source: Source, entries: &[Entry], entry: &Entry) -> Result<Vec<Splice>> {
        let (json, mut parser) = (source.read(entry.range())?, Parser::default());
        let record = Record::new(parser.parse(&json).ok_or(Error::FileChanged)?);
        if Id::of(record.uuid) != entry.uuid || record.content.span() != entry.content {
            return Err(Error::FileChanged);
        }
        let mut splices = Splices::default();
        if self.is_removed {
            splices.replace(0..entry.len + u32::from(entry.owns_newline), "");
            return Ok(splices.finish());
        }
        if let Some(link) = self.link {
            let parent = match link {
                NewParent::Root => "null".to_owned(),
                NewParent::Record(parent) => {
                    let json = source.read(entries[parent].range())?;
                    Parser::default().parse(&json).ok_or(Error::FileChanged)?.get("uuid").to_json()
                }
            };
            splices.set(record.value, record.kind.link_key(), &parent);
        }
        if self.is_disarmed {
            splices
                .remove_members(record.value, &["apiError", "apiErrorParams", "errorDetails", "healsDistinctCarrier"]);
        }
        if self.mends_surrogates {
            record.sent().into_iter().for_each(|value| splices.replace_lone_surrogates(value));
        }
        match &self.content {
            Some(content) => self.set_content(&mut splices, &record, content),
            None => source.watch.compute(|| self.edit_content(&mut splices, record.content))?,
        }
        let splices = splices.finish();
        if !self.hoists_results {
            return Ok(splices);
        }
        // Blocks move as the other edits leave them.
        let with = with_results_first(&jsonl::apply(&json, &splices)).ok_or(Error::FileChanged)?;
        Ok(vec![Splice { span: 0..entry.len, with }])
    }

    fn set_content(&self, splices: &mut Splices, record: &Record, content: &str) {
        let content = format!("[{}{}", self.answers_json(), &content[1..]);
        if record.body.kind() == Kind::Object {
            splices.set(record.body, if record.kind == RecordKind::Queued { "prompt" } else { "content" }, &content);
        } else {
            let role = if record.kind == RecordKind::User { "user" } else { "assistant" };
            splices.set(record.value, "message", &format!(r#"{{"role":"{role}","content":{content}}}"#));
        }
    }

    fn answers_json(&self) -> String {
        const HEAD: &str = r#"{"type":"tool_result","tool_use_id":"#;
        const TAIL: &str = r#","is_error":true,"content":"[the call was interrupted: no result was recorded]"},"#;
        self.answers.values().flat_map(|id| [HEAD, id, TAIL]).collect()
    }

    fn edit_content(&self, splices: &mut Splices, content: Value) -> Result<()> {
        let Range { start, end } = content.span();
        if !self.answers.is_empty() && content.kind() == Kind::String {
            splices.insert(start, format!(r#"[{}{{"type":"text","text":"#, self.answers_json()));
            splices.insert(end, "}]");
        } else if !self.answers.is_empty() {
            splices.insert(start + 1, self.answers_json());
        }
        let last_change = |block: Value| self.blocks.get(&block.span().start).and_then(|changes| changes.last());
        let is_doomed = |block: Value| matches!(last_change(block), Some(Change::Remove));
        splices.remove_items(content, is_doomed);
        content.items().for_each(|block| splices.remove_items(block.get("content"), is_doomed));
        self.blocks.iter().try_for_each(|(&start, changes)| edit_block(splices, content.at(start), changes))
    }
}

fn with_results_first(record: &[u8]) -> Option<String> {
    let mut parser = Parser::default();
    let content = Record::new(parser.parse(record)?).content;
    let (results, others): (Vec<_>, _) =
        content.items().partition(|&block| matches!(Block::new(block), Block::Result { side: Side::Client, .. }));
    let mut splices = Splices::default();
    for (place, block) in content.items().zip(results.into_iter().chain(others)) {
        splices.replace(place.span(), String::from_utf8_lossy(block.raw()));
    }
    Some(String::from_utf8_lossy(&jsonl::apply(record, &splices.finish())).into_owned())
}

fn edit_block(splices: &mut Splices, block: Value, changes: &[Change]) -> Result<()> {
    if !block.is_present() {
        return Err(Error::FileChanged);
    }
    let mut done = Vec::new();
    for change in changes.iter().rev() {
        let key = match change {
            Change::Remove => return Ok(()),
            Change::Replace(json) => {
                splices.replace(block.span(), json);
                return Ok(());
            }
            Change::Set(Field::Block(key) | Field::Source(key), _) | Change::Unset(key) => key,
            Change::Recode | Change::Downscale { .. } => "data",
        };
        if done.contains(&key) {
            continue;
        }
        done.push(key);
        let mut set_data = |base64: &str| splices.set(block.get("source"), key, &format!("\"{base64}\""));
        match change {
            Change::Recode => set_data(&Payload::unwrapped(&data_of(block)).to_text()),
            Change::Downscale { base64: Some(base64), .. } => set_data(base64),
            Change::Downscale { bounds, .. } => {
                let bytes = payload_bytes(block);
                set_data(&image::downscale(&bytes, *bounds).ok_or(Error::FileChanged)?.base64);
            }
            Change::Set(Field::Block(_), json) => splices.set(block, key, json),
            Change::Set(Field::Source(_), json) => splices.set(block.get("source"), key, json),
            _ => splices.remove_members(block, &[key]),
        }
    }
    Ok(())
}
