//! Scans a rollout and its ancestors, and builds their outline: the position, kind and block shapes of each record,
//! without its text. The outline also lists the damaged lines.

use std::ops::Range;

use foldhash::HashSet;

use super::item::{ItemOutline, ItemRole};
use super::schema;
use crate::agents::codex::read::is_rollout_record;
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::truncation::Budget;
use crate::api_error::MARK;
use crate::conversation::Slot;
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Fault, Line, Parser, Source, Value};

/// The `origin` of a compaction that a repair has added.
pub const OURS: &str = "threadmend";
/// A repair marks an error as handled by renaming its `error` key to this, which has the same length. Codex ignores the
/// renamed field.
pub const FIXED: &str = "fixed";
/// Earlier threadmend releases marked errors with this key. Its value is the original error, or `true`.
pub const CURED: &str = "cured";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutlineKind {
    Header,
    Item,
    Compaction {
        /// Whether a repair added this compaction. If so, it lists all earlier turns instead of a summary.
        is_ours: bool,
        /// Whether the record lists items that replace the history. If not, its only item is a summary, which Codex
        /// sends after the earlier prompts.
        is_listed: bool,
    },
    Rollback {
        turns: u32,
    },
    /// An error, which a repair may have marked.
    Error,
    /// An empty event that holds a repair's mark.
    Mark,
    /// The token count of the last request, which is 0 after an overflow, and the size of the model's context window.
    Usage {
        tokens: u32,
        window: u32,
    },
    /// The settings of a turn.
    Context {
        model: Option<Model>,
    },
    State,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model {
    pub name_hash: u64,
    pub is_foreign: bool,
}

pub struct RecordOutline {
    pub extent: Extent,
    pub kind: OutlineKind,
    pub items: Vec<ItemOutline>,
    pub slots: Vec<Slot>,
    pub is_utf8: bool,
    pub ordinal: Option<u64>,
    /// The number of bytes that Codex sends of this tool output, if the record saves a limit.
    pub output_limit: Option<u32>,
}

impl RecordOutline {
    pub fn new(value: Value, extent: Extent) -> Self {
        let mut items = Vec::new();
        let mut slots = Vec::new();
        let kind = match RolloutLine::new(value) {
            RolloutLine::Response(item) => {
                slots.reserve_exact(1);
                items = vec![ItemOutline::new(item, &mut slots)];
                OutlineKind::Item
            }
            RolloutLine::Communication(communication) => {
                items = vec![ItemOutline::from_communication(communication, &mut slots)];
                OutlineKind::Item
            }
            RolloutLine::Compacted(compacted) => {
                let [listed, origin] = compacted.pick(["replacement_history", "origin"]);
                let is_ours = origin.is(OURS);
                items = listed.items().map(|item| ItemOutline::new(item, &mut slots)).collect();
                if listed.is_nullish() {
                    items.push(ItemOutline::without_blocks(compacted));
                }
                // Earlier threadmend releases could write a compaction that Codex cannot parse and skips. Check only
                // our own compactions: a newer Codex may write items that it can parse and `schema` does not know.
                if is_ours && listed.items().any(|item| schema::is_parsable(item) == Some(false)) {
                    OutlineKind::Other
                } else {
                    OutlineKind::Compaction { is_ours, is_listed: !listed.is_nullish() }
                }
            }
            RolloutLine::Event(event) => classify_event(event),
            RolloutLine::TurnContext(context) => {
                OutlineKind::Context { model: context.get("model").text().map(|name| Model::new(&name)) }
            }
            RolloutLine::Meta(_) => OutlineKind::Header,
            RolloutLine::State => OutlineKind::State,
            RolloutLine::Bookkeeping | RolloutLine::Unknown => OutlineKind::Other,
        };
        let is_output = kind == OutlineKind::Item && items[0].role == ItemRole::Output;
        let budget = if is_output { Budget::from_record(value) } else { None };
        let output_limit = budget.map(|budget| budget.bytes().try_into().unwrap_or(u32::MAX));
        let is_utf8 = std::str::from_utf8(value.raw()).is_ok();
        Self { extent, kind, items, slots, is_utf8, ordinal: value.get("ordinal").number(), output_limit }
    }

    /// Resets this outline to that of a blank line.
    pub fn clear(&mut self) {
        *self = Self::new(Value::default(), self.extent);
    }
}

fn classify_event(event: Value) -> OutlineKind {
    let [type_, turns, error, info, fixed, cured, mark] =
        event.pick(["type", "num_turns", "error", "info", FIXED, CURED, MARK]);
    match type_.bytes().as_deref() {
        Some(b"token_count") if info.is_object() => {
            let [last, window] = info.pick(["last_token_usage", "model_context_window"]);
            OutlineKind::Usage {
                tokens: last.get("input_tokens").number().unwrap_or(0),
                window: window.number().unwrap_or(0),
            }
        }
        Some(b"thread_rolled_back") => OutlineKind::Rollback { turns: turns.number().unwrap_or(0) },
        Some(b"task_complete" | b"turn_complete") if error.is_object() => OutlineKind::Error,
        Some(b"error") => OutlineKind::Error,
        _ if fixed.or(cured).is_object() => OutlineKind::Error,
        _ if mark.or(cured).is_present() => OutlineKind::Mark,
        _ => OutlineKind::Other,
    }
}

impl Model {
    fn new(name: &str) -> Self {
        let is_o_series = matches!(name.as_bytes(), [b'o', digit, ..] if digit.is_ascii_digit());
        let is_openai =
            (name.starts_with("gpt-") && !name.starts_with("gpt-oss")) || name.starts_with("codex") || is_o_series;
        Self { name_hash: xxhash_rust::xxh3::xxh3_64(name.as_bytes()), is_foreign: !is_openai }
    }
}

/// Returns whether the record is an event that Codex neither sends nor displays.
pub fn is_silent_event(record: Value) -> bool {
    let RolloutLine::Event(event) = RolloutLine::new(record) else { return false };
    event.get("type").is_any(&["task_started", "token_count"])
}

/// A damaged line that needs repair: it hides a record that matters, or is not valid UTF-8.
pub struct DamagedLine {
    pub file: u32,
    pub line: u32,
    /// The line's byte range, without its newline.
    pub range: Range<u64>,
    pub has_newline: bool,
    pub fault: Fault,
    /// The line's intact records, as a range of `RolloutOutline::records`.
    pub records: Range<usize>,
}

/// Facts about the file being repaired as a whole. They do not cover its ancestors.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct FileFacts {
    /// This is `None` if the rollout has no records.
    pub starts_with_header: Option<bool>,
    /// Whether the first record has an ordinal, which is the sequence number that newer clients give each record.
    pub is_paginated: bool,
    first_ordinal: Option<u64>,
    pub highest_ordinal: Option<u64>,
    /// Whether some ordinal is not higher than all those before it.
    pub has_disorder: bool,
    pub last_has_ordinal: bool,
    pub lines: u32,
    pub has_final_newline: bool,
    is_rollout: bool,
}

impl FileFacts {
    /// Updates the facts about ordinals, given the first and the highest ordinal of the next run of records.
    fn add_ordinals(&mut self, first: Option<u64>, highest: Option<u64>) {
        self.has_disorder |= first.is_some() && first <= self.highest_ordinal;
        self.first_ordinal = self.first_ordinal.or(first);
        self.highest_ordinal = self.highest_ordinal.max(highest);
    }
}

#[derive(Default)]
pub struct RolloutOutline {
    /// The records in order, starting with the oldest ancestor. Those that no rule needs are left out.
    pub records: Vec<RecordOutline>,
    pub damage: Vec<DamagedLine>,
    pub facts: FileFacts,
}

impl RolloutOutline {
    pub fn new(sources: &[Source]) -> Result<Self> {
        let outline = Self::scan(sources, false)?;
        // If ordinals are out of order, any record may need a new one, so scan again and keep every record.
        if outline.facts.has_disorder { Self::scan(sources, true) } else { Ok(outline) }
    }

    fn scan(sources: &[Source], keeps_all: bool) -> Result<Self> {
        let mut outline = Self::default();
        for (file, &source) in sources.iter().enumerate().rev() {
            outline.facts = FileFacts::default();
            let add_line = |part: &mut Self, parser: &mut Parser, line: Line| {
                part.add_line(parser, line, file as u32, keeps_all);
            };
            for (lines_before, part) in jsonl::scan(source, add_line)? {
                outline.append(lines_before, part);
            }
        }
        if !outline.facts.is_rollout && sources[0].len > 0 {
            return Err(Error::UnknownFormat(if sources[0].is_utf16()? {
                "the file is UTF-16; save it as UTF-8"
            } else {
                "no line holds a Codex record; if each record spans several lines, reformat the file with `jq -c .`"
            }));
        }
        Ok(outline)
    }

    /// Parses a record as it currently stands in the draft, and returns the result of calling `take` on it.
    pub fn read<T>(&self, draft: &Draft, record: usize, take: impl FnOnce(Value) -> T) -> Result<T> {
        draft.parse_record(self.records[record].extent, take)
    }

    fn add_line(&mut self, parser: &mut Parser, line: Line, file: u32, keeps_all: bool) {
        let extent = |offset: u64, len: usize| Extent { file, offset, line: line.number, len: len as u32 };
        self.facts.lines = line.number;
        self.facts.has_final_newline = line.has_newline;
        if let Some(value) = parser.parse(line.bytes).filter(|value| value.is_object()) {
            let record = self.outline_record(value, extent(line.offset, line.bytes.len()));
            if keeps_all || record.kind != OutlineKind::Other || !record.is_utf8 {
                self.records.push(record);
            }
            return;
        }
        let Some(salvage) = jsonl::salvage(parser, line.bytes) else { return };
        // Codex skips a damaged line. That needs no repair unless the line hides a record that matters, or is not
        // UTF-8.
        let mut is_silent_event = |span| parser.parse(jsonl::slice(line.bytes, span)).is_some_and(is_silent_event);
        if salvage.records.iter().all(&mut is_silent_event) && std::str::from_utf8(line.bytes).is_ok() {
            return;
        }
        let first = self.records.len();
        for span in &salvage.records {
            let value = parser.parse(jsonl::slice(line.bytes, span)).unwrap_or_default();
            let record = self.outline_record(value, extent(line.offset + u64::from(span.start), span.len()));
            self.records.push(record);
        }
        let range = line.offset..line.offset + line.bytes.len() as u64;
        let records = first..self.records.len();
        self.damage.push(DamagedLine {
            file,
            line: line.number,
            range,
            has_newline: line.has_newline,
            fault: salvage.fault,
            records,
        });
    }

    /// Outlines one record, and updates the facts about its file.
    fn outline_record(&mut self, value: Value, extent: Extent) -> RecordOutline {
        let record = RecordOutline::new(value, extent);
        let facts = &mut self.facts;
        if facts.starts_with_header.is_none() {
            facts.starts_with_header = Some(record.kind == OutlineKind::Header);
            facts.is_paginated = record.ordinal.is_some();
        }
        facts.is_rollout = facts.is_rollout || is_rollout_record(value);
        facts.add_ordinals(record.ordinal, record.ordinal);
        facts.last_has_ordinal = record.ordinal.is_some();
        record
    }

    /// Appends the outline of the next chunk of the file, which was scanned separately.
    fn append(&mut self, lines_before: u32, Self { mut records, mut damage, facts: later }: Self) {
        for record in &mut records {
            record.extent.line += lines_before;
        }
        for damage in &mut damage {
            damage.line += lines_before;
            damage.records = damage.records.start + self.records.len()..damage.records.end + self.records.len();
        }
        self.records.append(&mut records);
        self.damage.append(&mut damage);
        let facts = &mut self.facts;
        if facts.starts_with_header.is_none() {
            facts.starts_with_header = later.starts_with_header;
            facts.is_paginated = later.is_paginated;
        }
        if later.starts_with_header.is_some() {
            facts.last_has_ordinal = later.last_has_ordinal;
        }
        facts.lines = lines_before + later.lines;
        if later.lines > 0 {
            facts.has_final_newline = later.has_final_newline;
        }
        facts.add_ordinals(later.first_ordinal, later.highest_ordinal);
        facts.has_disorder |= later.has_disorder;
        facts.is_rollout |= later.is_rollout;
    }

    /// Drops from this outline every record or damaged line that a fix has overwritten. `gaps` lists the overwritten
    /// ranges, each with the index of its file.
    pub fn drop_overwritten(&mut self, gaps: &[(u32, Range<u64>)]) {
        let gap_ends: HashSet<_> = gaps.iter().map(|(file, range)| (*file, range.end)).collect();
        self.damage.retain(|damage| !gap_ends.contains(&(damage.file, damage.range.end)));
        // A new header overwrites whole lines at the file's start, so the records on those lines are dropped too.
        if let Some((_, start)) = gaps.iter().find(|(file, range)| *file == 0 && range.start == 0) {
            self.damage.retain(|damage| damage.file > 0 || damage.range.end > start.end);
            let is_overwritten =
                |record: &&mut RecordOutline| record.extent.file == 0 && record.extent.offset < start.end;
            for record in self.records.iter_mut().filter(is_overwritten) {
                record.clear();
            }
        }
    }
}
