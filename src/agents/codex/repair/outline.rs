//! The one pass over a rollout, which keeps of each record what the rules need.

use std::ops::Range;

use foldhash::HashSet;

use super::item::Item;
use crate::agents::codex::read::is_rollout_record;
use crate::agents::codex::record::RolloutLine;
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
    Item,
    /// The record's items replace the history. If it has none, Codex keeps only the text of the earlier prompts.
    Compaction {
        /// A repair has added it. It holds all the turns before it, and no summary.
        is_ours: bool,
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
    /// A hash of the name of the model that answers from here on.
    Model {
        name: u64,
        is_foreign: bool,
    },
    Other,
}

pub struct Record {
    pub extent: Extent,
    pub event: Event,
    pub items: Vec<Item>,
    pub slots: Vec<Slot>,
    pub is_utf8: bool,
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
            RolloutLine::Compacted(compacted) => {
                items = compacted.get("replacement_history").items().map(|item| Item::new(item, &mut slots)).collect();
                Event::Compaction { is_ours: compacted.get("origin").is(OURS) }
            }
            RolloutLine::Event(event) => event_of(event),
            RolloutLine::TurnContext(context) => context.get("model").text().map_or(Event::Other, |name| model(&name)),
            _ => Event::Other,
        };
        Self { extent, event, items, slots, is_utf8: std::str::from_utf8(value.raw()).is_ok() }
    }

    pub fn clear(&mut self) {
        *self = Self { extent: self.extent, event: Event::Other, items: Vec::new(), slots: Vec::new(), is_utf8: true };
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

fn model(name: &str) -> Event {
    let is_of_o_series = matches!(name.as_bytes(), [b'o', digit, ..] if digit.is_ascii_digit());
    let is_openais =
        (name.starts_with("gpt-") && !name.starts_with("gpt-oss")) || name.starts_with("codex") || is_of_o_series;
    Event::Model { name: xxhash_rust::xxh3::xxh3_64(name.as_bytes()), is_foreign: !is_openais }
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
    pub highest_ordinal: Option<u64>,
    pub last_has_ordinal: bool,
    pub lines: u32,
    pub has_final_newline: bool,
    is_rollout: bool,
}

#[derive(Default)]
pub struct Outline {
    /// From the oldest ancestor on. Records that no rule concerns are left out.
    pub records: Vec<Record>,
    pub damage: Vec<Damage>,
    pub ends: Ends,
}

impl Outline {
    pub fn of(sources: &[Source]) -> Result<Self> {
        let mut outline = Self::default();
        for (file, &source) in sources.iter().enumerate().rev() {
            outline.ends = Ends::default();
            for (lines_before, part) in
                jsonl::scan(source, |part: &mut Self, parser, line| part.add_line(parser, line, file as u32))?
            {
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

    fn add_line(&mut self, parser: &mut Parser, line: Line, file: u32) {
        let extent = |offset: u64, len: usize| Extent { file, offset, line: line.number, len: len as u32 };
        (self.ends.lines, self.ends.has_final_newline) = (line.number, line.has_newline);
        if let Some(value) = parser.parse(line.bytes).filter(|value| value.kind() == Kind::Object) {
            let record = self.note(value, extent(line.offset, line.bytes.len()));
            if record.event != Event::Other || !record.is_utf8 {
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
            let record = self.note(value, extent(line.offset + u64::from(span.start), span.len()));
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

    fn note(&mut self, value: Value, extent: Extent) -> Record {
        let (ends, ordinal) = (&mut self.ends, value.get("ordinal").number::<u64>());
        if ends.starts_with_header.is_none() {
            ends.starts_with_header = Some(matches!(RolloutLine::new(value), RolloutLine::Meta(_)));
            ends.is_paginated = ordinal.is_some();
        }
        ends.is_rollout = ends.is_rollout || is_rollout_record(value);
        (ends.highest_ordinal, ends.last_has_ordinal) = (ends.highest_ordinal.max(ordinal), ordinal.is_some());
        Record::new(value, extent)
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
        (ends.highest_ordinal, ends.is_rollout) =
            (ends.highest_ordinal.max(later.highest_ordinal), ends.is_rollout || later.is_rollout);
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
