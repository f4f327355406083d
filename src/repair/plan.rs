//! The transcript as the rules see it, and what they have decided to do to it.
//!
//! Every decision is recorded twice: as an edit to make to the bytes, and in the outline, which then describes the
//! file as it will be. The rules run until they find nothing more in it, so a second repair finds nothing either.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::edit::{Change, Edits, Field, text_block};
use super::rules::{self, Rule};
use super::saved_error::{Cause, SavedError};
use super::{Counts, Finding, Limits, Mode, Options};
use crate::agents::claude::{Entry, Fill, Form, Media, Outline, Record, RecordKind, Shape, Slot, Thread};
use crate::error::{Error, Result};
use crate::jsonl::{self, Parser, Source, Span, Value};

/// One repair uncovers another only a few times over; this bounds the work if a rule were ever not to settle.
const MOST_ROUNDS: usize = 16;

/// A block: its record's index in the outline, and its own among that record's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct At {
    pub record: usize,
    pub slot: usize,
}

pub struct Plan<'a> {
    pub source: Source<'a>,
    pub options: &'a Options,
    pub outline: Outline,
    /// As of the start of this round. A scrub has none.
    pub thread: Thread,
    /// The records that rules look at, in the order sent.
    pub order: Vec<usize>,
    /// Earlier copies of those records. No client sends them today, so only the simplest rules mend them too.
    pub copies: Vec<usize>,
    pub errors: Vec<SavedError>,
    /// The options' limits, tightened by current errors.
    pub limits: Limits,
    pub edits: Edits,
    pub counts: Counts,
    /// The images known to decode, which is too costly to find out twice.
    pub decodable: HashSet<At>,
    rule: &'static str,
    /// Each with the record that it concerns.
    findings: Vec<(Option<usize>, Finding)>,
}

impl<'a> Plan<'a> {
    pub fn make(source: Source<'a>, outline: Outline, options: &'a Options) -> Result<Self> {
        let rules = rules::select(options)?;
        let mut plan = Self {
            source,
            options,
            order: (0..outline.entries.len()).collect(),
            outline,
            thread: Thread::new(&Outline::default()),
            copies: Vec::new(),
            errors: Vec::new(),
            limits: options.limits,
            edits: Edits::default(),
            counts: Counts::default(),
            decodable: HashSet::default(),
            rule: "",
            findings: Vec::new(),
        };
        for _ in 0..MOST_ROUNDS {
            if !plan.run_round(&rules)? {
                break;
            }
        }
        Ok(plan)
    }

    /// Returns whether anything was found.
    fn run_round(&mut self, rules: &[&Rule]) -> Result<bool> {
        let found = self.findings.len();
        if self.options.mode != Mode::Scrub {
            self.thread = self.source.watch.compute(|| Thread::new(&self.outline));
            self.order.clone_from(&self.thread.live);
            self.copies = self.thread.copies(&self.outline);
            self.read_errors()?;
        }
        for rule in rules {
            self.source.watch.step()?;
            self.rule = rule.name;
            (rule.run)(self)?;
        }
        self.relink_removed()?;
        Ok(self.findings.len() > found)
    }

    fn read_errors(&mut self) -> Result<()> {
        // A store keeps its poison, so an error that healing got the session past still applies at the next load.
        let is_store = self.options.mode == Mode::Store;
        let last_reply = self.order.iter().rposition(|&record| self.entry(record).is_real_reply());
        self.errors.clear();
        for (place, &index) in self.order.iter().enumerate() {
            let is_spent = self.edits.records.get(&index).is_some_and(|edit| edit.is_disarmed);
            if self.outline.entries[index].kind == RecordKind::SavedError && !is_spent {
                let is_current = is_store || Some(place) > last_reply;
                let error = self.read_record(index, |record| SavedError::new(index, record, is_current))?;
                if let (true, Cause::Over(limit, value)) = (is_current, error.cause) {
                    self.limits.tighten(limit, value);
                }
                self.errors.push(error);
            }
        }
        Ok(())
    }

    /// By line.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        let mut uuids = BTreeMap::new();
        for record in self.findings.iter().filter_map(|&(record, _)| record) {
            if let std::collections::btree_map::Entry::Vacant(vacant) = uuids.entry(record) {
                vacant.insert(self.read_record(record, |record| record.uuid.text())?);
            }
        }
        let complete = |(record, finding): &(Option<usize>, Finding)| Finding {
            uuid: record.and_then(|record| uuids[&record].clone()),
            ..finding.clone()
        };
        let mut findings: Vec<_> = self.findings.iter().map(complete).collect();
        findings.sort_by_key(|finding| finding.line);
        Ok(findings)
    }
}

/// Looking.
impl Plan<'_> {
    pub fn entry(&self, record: usize) -> &Entry {
        &self.outline.entries[record]
    }

    pub fn shape(&self, at: At) -> &Shape {
        &self.entry(at.record).slots[at.slot].shape
    }

    pub fn shape_mut(&mut self, at: At) -> &mut Shape {
        &mut self.outline.entries[at.record].slots[at.slot].shape
    }

    /// The blocks that `records` send.
    pub fn blocks_of<'s>(&'s self, records: &'s [usize]) -> impl Iterator<Item = (At, &'s Shape)> {
        let sent = records.iter().filter(|&&record| self.entry(record).kind.is_conversation());
        sent.flat_map(|&record| {
            self.entry(record).slots.iter().enumerate().map(move |(slot, block)| (At { record, slot }, &block.shape))
        })
    }

    /// What `pick` makes of each block, the copies' included.
    pub fn find<T>(&self, pick: impl Fn(&Shape) -> Option<T>) -> Vec<(At, T)> {
        let blocks = self.blocks_of(&self.order).chain(self.blocks_of(&self.copies));
        blocks.filter_map(|(at, shape)| Some((at, pick(shape)?))).collect()
    }

    pub fn find_where(&self, is_wanted: impl Fn(&Shape) -> bool) -> Vec<At> {
        self.find(|shape| is_wanted(shape).then_some(())).into_iter().map(|(at, ())| at).collect()
    }

    /// The images and documents that `records` send.
    pub fn media_of(&self, records: &[usize]) -> Vec<(At, Media)> {
        let media = |(at, shape): (At, &Shape)| {
            if let Shape::Media(media) = shape { Some((at, (**media).clone())) } else { None }
        };
        self.blocks_of(records).filter_map(media).collect()
    }

    /// The records that an error can blame.
    pub fn before(&self, error: &SavedError) -> &[usize] {
        &self.order[..self.thread.place(error.record).unwrap_or(0)]
    }

    /// Reads part of a record back from the file.
    pub fn read<T>(&self, record: usize, span: &Span, take: impl FnOnce(Value) -> T) -> Result<T> {
        let json = self.source.read(self.entry(record).locate(span))?;
        Parser::default().parse(&json).map(take).ok_or(Error::FileChanged)
    }

    pub fn read_record<T>(&self, record: usize, take: impl FnOnce(&Record) -> T) -> Result<T> {
        self.read(record, &(0..self.entry(record).len), |value| take(&Record::new(value)))
    }

    pub fn read_block<T>(&self, at: At, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.read(at.record, &self.entry(at.record).slots[at.slot].span, take)
    }

    /// The bytes of an image or document as they are in the file.
    pub fn decode(&self, at: At) -> Result<Vec<u8>> {
        self.read_block(at, super::edit::payload_bytes)
    }
}

/// Deciding.
impl Plan<'_> {
    pub fn report(&mut self, record: usize, detail: impl Into<String>) {
        self.report_line(self.entry(record).line, detail);
        if let Some((concerned, _)) = self.findings.last_mut() {
            *concerned = Some(record);
        }
    }

    pub fn report_line(&mut self, line: u32, detail: impl Into<String>) {
        self.findings.push((None, Finding { rule: self.rule, line, uuid: None, detail: detail.into() }));
    }

    /// The caller brings the block's shape up to date.
    pub fn change(&mut self, at: At, change: Change) {
        let Slot { span, shape, .. } = &self.outline.entries[at.record].slots[at.slot];
        let (start, is_image) = (span.start, if let Shape::Media(media) = shape { Some(media.is_image) } else { None });
        let edit = self.edits.record(at.record);
        edit.changes_image |= is_image == Some(true);
        edit.changes_document |= is_image == Some(false);
        // A signature does not cover `cache_control`.
        edit.alters_request |= !matches!(change, Change::Unset(_));
        edit.change_block(at.slot, start, change);
    }

    pub fn set(&mut self, at: At, field: Field, json: impl Into<String>) {
        self.change(at, Change::Set(field, json.into()));
    }

    pub fn replace_with_text(&mut self, at: At, text: &str) {
        let is_bare = self.entry(at.record).form == Form::Text;
        self.change(at, Change::Replace(if is_bare { jsonl::quote(text) } else { text_block(text) }));
        self.counts.stubbed += u32::from(matches!(self.shape(at), Shape::Media(media) if media.is_image));
        self.forget_nested(at);
        *self.shape_mut(at) = Shape::Text { fill: Fill::Filled, is_cached: false };
    }

    /// Replaces an image or document with a note, for the model and for the findings, of what went and why.
    pub fn stub(&mut self, at: At, reason: &str) {
        let is_document = matches!(self.shape(at), Shape::Media(media) if !media.is_image);
        let what = if is_document { "document" } else { "image" };
        self.replace_with_text(at, &format!("[{what} removed: {reason}]"));
        self.report(at.record, format!("{what} replaced with a note: {reason}"));
    }

    /// What a result holds goes with it.
    pub(super) fn forget_nested(&mut self, at: At) {
        let slots = &mut self.outline.entries[at.record].slots[at.slot..];
        if let [outer, rest @ ..] = slots
            && !outer.is_nested
        {
            rest.iter_mut().take_while(|slot| slot.is_nested).for_each(|slot| slot.shape = Shape::Removed);
        }
    }
}
