//! The one pass over a rollout, which keeps of each record what the rules need.

use std::ops::Range;

use foldhash::HashSet;

use super::item::{Item, Role};
use super::schema;
use crate::agents::codex::read::is_rollout_record;
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::truncation::Budget;
use crate::api_error::MARK;
use crate::conversation::Slot;
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Fault, Kind, Line, Parser, Source, Value};

/// The `origin` of a compaction that a repair has added.
pub const OURS: &str = "threadmend";
/// A repair marks an error's cause by renaming its `error` key to this, which is equally long. Codex ignores it.
pub const FIXED: &str = "fixed";
/// The key of the marks that earlier releases wrote. Its value is a renamed error, or `true`.
pub const CURED: &str = "cured";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Header,
    Item,
    Compaction {
        /// A repair has added it. It holds all the turns before it, and no summary.
        is_ours: bool,
        /// The record's items replace the history. Otherwise its one item is a summary, which follows the prompts.
        is_listed: bool,
    },
    Rollback {
        turns: u32,
    },
    /// An error, which a repair may have marked.
    Error,
    /// An empty event that holds a repair's mark.
    Mark,
    /// The size of the last request, which is 0 after an overflow, and the model's window.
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

pub struct Record {
    pub extent: Extent,
    pub event: Event,
    pub items: Vec<Item>,
    pub slots: Vec<Slot>,
    pub is_utf8: bool,
    pub ordinal: Option<u64>,
    /// How many bytes of an output Codex sends, if the record says so.
    pub output_limit: Option<u32>,
}

impl Record {
    pub fn new(value: Value, extent: Extent) -> Self {
        let (mut items, mut slots) = (Vec::new(), Vec::new());
        let event = match RolloutLine::new(value) {
            RolloutLine::Response(item) => {
                slots.reserve_exact(1);
                items = vec![Item::new(item, &mut slots)];
                Event::Item
            }
            RolloutLine::Communication(communication) => {
                items = vec![Item::of_communication(communication, &mut slots)];
                Event::Item
            }
            RolloutLine::Compacted(compacted) => {
                let [listed, origin] = compacted.pick(["replacement_history", "origin"]);
                let is_ours = origin.is(OURS);
                items = listed.items().map(|item| Item::new(item, &mut slots)).collect();
                if listed.is_nullish() {
                    items.push(Item::without_blocks(compacted));
                }
                // Earlier releases could write a history that Codex skips. A newer Codex can read its own, whatever we know.
                if is_ours && listed.items().any(|item| schema::is_parsable(item) == Some(false)) {
                    Event::Other
                } else {
                    Event::Compaction { is_ours, is_listed: !listed.is_nullish() }
                }
            }
            RolloutLine::Event(event) => event_of(event),
            RolloutLine::TurnContext(context) => {
                Event::Context { model: context.get("model").text().map(|name| Model::new(&name)) }
            }
            RolloutLine::Meta(_) => Event::Header,
            RolloutLine::State => Event::State,
            RolloutLine::Bookkeeping | RolloutLine::Unknown => Event::Other,
        };
        let is_output = event == Event::Item && items[0].role == Role::Output;
        let budget = if is_output { Budget::of_record(value) } else { None };
        let output_limit = budget.map(|budget| budget.bytes().try_into().unwrap_or(u32::MAX));
        let is_utf8 = std::str::from_utf8(value.raw()).is_ok();
        Self { extent, event, items, slots, is_utf8, ordinal: value.get("ordinal").number(), output_limit }
    }

    /// Outlines the record as a blank line.
    pub fn clear(&mut self) {
        *self = Self::new(Value::default(), self.extent);
    }
}

fn event_of(event: Value) -> Event {
    let [type_, turns, error, info, fixed, cured, mark] =
        event.pick(["type", "num_turns", "error", "info", FIXED, CURED, MARK]);
    match type_.bytes().as_deref() {
        Some(b"token_count") if info.kind() == Kind::Object => {
            let [last, window] = info.pick(["last_token_usage", "model_context_window"]);
            Event::Usage {
                tokens: last.get("input_tokens").number().unwrap_or(0),
                window: window.number().unwrap_or(0),
            }
        }
        Some(b"thread_rolled_back") => Event::Rollback { turns: turns.number().unwrap_or(0) },
        Some(b"task_complete" | b"turn_complete") if error.kind() == Kind::Object => Event::Error,
        Some(b"error") => Event::Error,
        _ if fixed.or(cured).kind() == Kind::Object => Event::Error,
        _ if mark.or(cured).is_present() => Event::Mark,
        _ => Event::Other,
    }
}

impl Model {
    fn new(name: &str) -> Self {
        let is_of_o_series = matches!(name.as_bytes(), [b'o', digit, ..] if digit.is_ascii_digit());
        let is_openais =
            (name.starts_with("gpt-") && !name.starts_with("gpt-oss")) || name.starts_with("codex") || is_of_o_series;
        Self { name_hash: xxhash_rust::xxh3::xxh3_64(name.as_bytes()), is_foreign: !is_openais }
    }
}

/// An event that is neither sent nor displayed.
pub fn is_slight(record: Value) -> bool {
    let RolloutLine::Event(event) = RolloutLine::new(record) else { return false };
    ["task_started", "token_count"].iter().any(|name| event.get("type").is(name))
}

/// A damaged line that needs repair: it hides a record that matters, or is not valid UTF-8.
pub struct Damage {
    pub file: u32,
    pub line: u32,
    /// Without its newline.
    pub range: Range<u64>,
    pub has_newline: bool,
    pub fault: Fault,
    /// The line's intact records, as a range of `Outline::records`.
    pub records: Range<usize>,
}

/// How the rollout being repaired begins and ends, leaving its ancestors aside.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Ends {
    /// `None` if the rollout has no record.
    pub starts_with_header: Option<bool>,
    pub is_paginated: bool,
    first_ordinal: Option<u64>,
    pub highest_ordinal: Option<u64>,
    /// Some ordinal is not above all those before it.
    pub has_disorder: bool,
    pub last_has_ordinal: bool,
    pub lines: u32,
    pub has_final_newline: bool,
    is_rollout: bool,
}

impl Ends {
    /// Takes in the first and the highest ordinal of the records that come next.
    fn add_ordinals(&mut self, first: Option<u64>, highest: Option<u64>) {
        self.has_disorder |= first.is_some() && first <= self.highest_ordinal;
        self.first_ordinal = self.first_ordinal.or(first);
        self.highest_ordinal = self.highest_ordinal.max(highest);
    }
}

#[derive(Default)]
pub struct Outline {
    /// From the oldest ancestor on. Records that no rule concerns are left out.
    pub records: Vec<Record>,
    pub damage: Vec<Damage>,
    pub ends: Ends,
}

impl Outline {
    pub fn new(sources: &[Source]) -> Result<Self> {
        let outline = Self::scan(sources, false)?;
        // Any record's ordinal may have to change then.
        if outline.ends.has_disorder { Self::scan(sources, true) } else { Ok(outline) }
    }

    fn scan(sources: &[Source], keeps_all: bool) -> Result<Self> {
        let mut outline = Self::default();
        for (file, &source) in sources.iter().enumerate().rev() {
            outline.ends = Ends::default();
            let add_line = |part: &mut Self, parser: &mut Parser, line: Line| {
                part.add_line(parser, line, file as u32, keeps_all);
            };
            for (lines_before, part) in jsonl::scan(source, add_line)? {
                outline.append(lines_before, part);
            }
        }
        if !outline.ends.is_rollout && sources[0].len > 0 {
            return Err(Error::UnknownFormat(if sources[0].is_utf16()? {
                "the file is UTF-16; save it as UTF-8"
            } else {
                "no line is a record of Codex's; if they are spread over several lines, join them as `jq -c .` does"
            }));
        }
        Ok(outline)
    }

    pub fn read<T>(&self, draft: &Draft, record: usize, take: impl FnOnce(Value) -> T) -> Result<T> {
        let extent = self.records[record].extent;
        Parser::default().parse(&draft.read(extent, 0..extent.len)?).map(take).ok_or(Error::FileChanged)
    }

    fn add_line(&mut self, parser: &mut Parser, line: Line, file: u32, keeps_all: bool) {
        let extent = |offset: u64, len: usize| Extent { file, offset, line: line.number, len: len as u32 };
        (self.ends.lines, self.ends.has_final_newline) = (line.number, line.has_newline);
        if let Some(value) = parser.parse(line.bytes).filter(|value| value.kind() == Kind::Object) {
            let record = self.placeholder(value, extent(line.offset, line.bytes.len()));
            if keeps_all || record.event != Event::Other || !record.is_utf8 {
                self.records.push(record);
            }
            return;
        }
        let Some(salvage) = jsonl::salvage(parser, line.bytes) else { return };
        // Codex skips a damaged line. That needs no repair unless the line hides a record that matters, or is not
        // UTF-8.
        let mut is_slight = |span| parser.parse(jsonl::slice(line.bytes, span)).is_some_and(is_slight);
        if salvage.records.iter().all(&mut is_slight) && std::str::from_utf8(line.bytes).is_ok() {
            return;
        }
        let first = self.records.len();
        for span in &salvage.records {
            let value = parser.parse(jsonl::slice(line.bytes, span)).unwrap_or_default();
            let record = self.placeholder(value, extent(line.offset + u64::from(span.start), span.len()));
            self.records.push(record);
        }
        let (range, records) = (line.offset..line.offset + line.bytes.len() as u64, first..self.records.len());
        self.damage.push(Damage {
            file,
            line: line.number,
            range,
            has_newline: line.has_newline,
            fault: salvage.fault,
            records,
        });
    }

    fn placeholder(&mut self, value: Value, extent: Extent) -> Record {
        let record = Record::new(value, extent);
        let ends = &mut self.ends;
        if ends.starts_with_header.is_none() {
            ends.starts_with_header = Some(record.event == Event::Header);
            ends.is_paginated = record.ordinal.is_some();
        }
        ends.is_rollout = ends.is_rollout || is_rollout_record(value);
        ends.add_ordinals(record.ordinal, record.ordinal);
        ends.last_has_ordinal = record.ordinal.is_some();
        record
    }

    fn append(&mut self, lines_before: u32, Self { mut records, mut damage, ends: later }: Self) {
        for record in &mut records {
            record.extent.line += lines_before;
        }
        for damage in &mut damage {
            damage.line += lines_before;
            damage.records = damage.records.start + self.records.len()..damage.records.end + self.records.len();
        }
        self.records.append(&mut records);
        self.damage.append(&mut damage);
        let ends = &mut self.ends;
        if ends.starts_with_header.is_none() {
            (ends.starts_with_header, ends.is_paginated) = (later.starts_with_header, later.is_paginated);
        }
        if later.starts_with_header.is_some() {
            ends.last_has_ordinal = later.last_has_ordinal;
        }
        ends.lines = lines_before + later.lines;
        if later.lines > 0 {
            ends.has_final_newline = later.has_final_newline;
        }
        ends.add_ordinals(later.first_ordinal, later.highest_ordinal);
        ends.has_disorder |= later.has_disorder;
        ends.is_rollout |= later.is_rollout;
    }

    /// Drops the damage in these ranges, which have been overwritten.
    pub fn forget(&mut self, gaps: &[(u32, Range<u64>)]) {
        let ends: HashSet<_> = gaps.iter().map(|(file, range)| (*file, range.end)).collect();
        self.damage.retain(|damage| !ends.contains(&(damage.file, damage.range.end)));
        // A new header overwrites whole lines at the file's start, so the records on those lines are dropped too.
        if let Some((_, start)) = gaps.iter().find(|(file, range)| *file == 0 && range.start == 0) {
            self.damage.retain(|damage| damage.file > 0 || damage.range.end > start.end);
            let is_overwritten = |record: &&mut Record| record.extent.file == 0 && record.extent.offset < start.end;
            for record in self.records.iter_mut().filter(is_overwritten) {
                record.clear();
            }
        }
    }
}
