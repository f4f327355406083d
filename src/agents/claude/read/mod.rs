//! Claude Code: one pass outlines the file and converts its records. Those of the chosen thread are kept.

mod attachment;
mod content;
mod head;
mod prompt;

use std::path::Path;

use crate::agents::claude::{self, Depth, Entry, Flags, Outline, Record, RecordKind, Thread};
use crate::error::{Error, Result};
use crate::import::item::{Item, Origin};
use crate::import::reader::{Catalog, Gathered, Head, Reader, Sample};
use crate::import::{History, Input, Options, time};
use crate::job::JobContext;
use crate::jsonl::Value;
use crate::jsonl::{self, Fault, Kind, Line, Parser, Source};
pub use content::result_parts;
use head::Labels;

pub struct Transcripts;

impl Reader for Transcripts {
    fn recognises(&self, sample: Sample) -> bool {
        matches!(sample, Sample::Record(record) if claude::is_claude_record(record))
    }

    fn read(&self, input: &Input, options: &Options) -> Result<Gathered> {
        if input.is_compressed() {
            return Err(Error::UnknownFormat(
                "Claude Code does not compress transcripts; decompress it with zstd first",
            ));
        }
        let source = input.source();
        let parts = jsonl::scan(source, |survey: &mut Survey, parser, line| survey.add_line(parser, line, options))?;
        let mut gathered = Gathered { head: head::opening(input)?, ..Gathered::default() };
        let (mut outline, mut labels, mut converted) = (Outline::default(), Labels::default(), Vec::new());
        let mut is_said = Vec::new();
        for (lines_before, part) in parts {
            is_said.extend(part.is_said);
            outline.append(lines_before, part.outline);
            converted.resize_with(outline.entries.len() - part.converted.len(), || None);
            converted.extend(part.converted.into_iter().map(Some));
            time::keep_earliest(&mut gathered.started_at, part.started_at);
            gathered.dropped.records += part.untyped_records;
            labels = part.labels.over(labels);
        }
        labels.apply(&mut gathered.head);
        gathered.dropped.records +=
            outline.damage.iter().filter(|damage| damage.fault == Fault::Torn || damage.records.is_empty()).count();

        let carried = input.job.compute(|| choose(&outline, &is_said, options, &mut gathered));
        if options.max_tokens.is_some() {
            let last_reply =
                carried.iter().map(|&record| &outline.entries[record]).rfind(|entry| entry.is_real_reply());
            if let Some(entry) = last_reply {
                gathered.last_request = Some(read_again(source, entry, |record| record.request_tokens())?);
            }
        }
        for record in carried {
            let mut items = match converted[record].take() {
                Some(items) => items,
                None => read_again(source, &outline.entries[record], |record| content::of_record(record, options))?,
            };
            gathered.items.append(&mut items);
        }
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        head::head(input)
    }

    fn cwd_of(&self, record: Value) -> Option<String> {
        record.get("cwd").text()
    }

    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        head::catalog(home, job)
    }
}

/// Whether a `user` record holds anything that a person asked for. An interruption or a bare command does not.
pub fn is_prompt(record: &Record) -> bool {
    let is_asked = |item: &Item| match item {
        Item::User(origin, _) => matches!(origin, Origin::Human | Origin::Summary),
        Item::Command(command) => command.contains(' '),
        _ => false,
    };
    content::of_record(record, &Options::default()).iter().any(is_asked)
}

#[derive(Default)]
struct Survey {
    outline: Outline,
    /// For each entry of the outline, whether it is part of what was said.
    is_said: Vec<bool>,
    /// The items of the last entries of the outline, one vector for each.
    converted: Vec<Vec<Item>>,
    started_at: Option<i64>,
    untyped_records: usize,
    labels: Labels,
}

impl Survey {
    fn add_line(&mut self, parser: &mut Parser, line: Line, options: &Options) {
        self.outline.add_line(parser, line, Depth::Labels, |record| {
            match record.kind {
                RecordKind::User | RecordKind::Assistant | RecordKind::SavedError if !record.flags.is_sidechain => {
                    time::keep_earliest(&mut self.started_at, time::parse(record.timestamp));
                }
                RecordKind::Bookkeeping => {
                    self.labels.observe(record.value);
                    self.untyped_records += usize::from(record.value.get("type").kind() != Kind::String);
                    return;
                }
                // Little from before a compaction is live, so it is not held in memory. That little is read again.
                RecordKind::Boundary if options.history == History::Live => self.converted.clear(),
                _ => {}
            }
            let is_said = is_said(record);
            self.is_said.push(is_said);
            self.converted.push(if is_said { content::of_record(record, options) } else { Vec::new() });
        });
    }
}

fn is_said(record: &Record) -> bool {
    let Flags { is_sidechain, is_synthetic, .. } = record.flags;
    (record.kind.is_conversation() || attachment::is_attached(record)) && !is_sidechain && !is_synthetic
}

/// The records to carry, in order. The others are counted.
fn choose(outline: &Outline, is_said: &[bool], options: &Options, gathered: &mut Gathered) -> Vec<usize> {
    let thread = Thread::new(outline);
    let said = |records: &[usize]| records.iter().copied().filter(|&record| is_said[record]).collect::<Vec<_>>();
    if options.history == History::All {
        return said(thread.all());
    }
    let (live, everything) = (said(&thread.live), said(thread.all()).len());
    if live.len() == everything && options.history == History::Live {
        return live;
    }
    let whole = said(&thread.whole(outline));
    let on_branch = whole.len().max(live.len());
    let carried = if options.history == History::Full { whole } else { live };
    gathered.omitted.compacted = on_branch - carried.len();
    gathered.omitted.abandoned = everything - on_branch;
    carried
}

fn read_again<T>(source: Source, entry: &Entry, take: impl FnOnce(&Record) -> T) -> Result<T> {
    let (json, mut parser) = (source.read(entry.locate(&(0..entry.len)))?, Parser::default());
    Ok(take(&Record::new(parser.parse(&json).ok_or(Error::FileChanged)?)))
}
