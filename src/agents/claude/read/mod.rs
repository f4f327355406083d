//! Claude Code: one pass outlines the file, and a second reads back only the content of the live thread.

mod content;
mod head;
mod prompt;

use crate::agents::claude::{self, Depth, Entry, Outline, Record, RecordKind, Shape, Thread};
use crate::error::{Error, Result};
use crate::import::item::Item;
use crate::import::reader::{Gathered, Reader, Sample};
use crate::import::{History, Input, Options, time};
use crate::jsonl::{self, Fault, Kind, Parser, Source};
use crate::parallel::Crew;
pub use content::result_parts;
use head::{Labels, catalog, head};

const RECORDS_PER_THREAD: usize = 128;

pub static READER: Reader = Reader { name: "claude", agent: "Claude Code", recognises, read, head, catalog };

fn recognises(sample: Sample) -> bool {
    matches!(sample, Sample::Record(record) if claude::is_claude_record(record))
}

#[derive(Default)]
struct Survey {
    outline: Outline,
    started_at: Option<i64>,
    untyped_records: usize,
    labels: Labels,
}

fn read(input: &Input, options: &Options) -> Result<Gathered> {
    if input.is_compressed() {
        return Err(Error::UnknownFormat("Claude Code does not compress transcripts; decompress it with zstd first"));
    }
    let source = input.source();
    let parts = jsonl::scan(source, |survey: &mut Survey, parser, line| {
        survey.outline.add_line(parser, line, Depth::Labels, |record| match record.kind {
            RecordKind::User | RecordKind::Assistant | RecordKind::SavedError if !record.flags.is_sidechain => {
                time::keep_earliest(&mut survey.started_at, time::of(record.timestamp));
            }
            RecordKind::Bookkeeping => {
                survey.labels.observe(record.value);
                survey.untyped_records += usize::from(record.value.get("type").kind() != Kind::String);
            }
            _ => {}
        });
    })?;
    let mut gathered = Gathered { head: head::opening(input)?, ..Gathered::default() };
    let (mut outline, mut labels) = (Outline::default(), Labels::default());
    for (lines_before, part) in parts {
        outline.append(lines_before, part.outline);
        time::keep_earliest(&mut gathered.started_at, part.started_at);
        gathered.dropped.records += part.untyped_records;
        labels = part.labels.over(labels);
    }
    labels.apply(&mut gathered.head);
    gathered.dropped.records +=
        outline.damage.iter().filter(|damage| damage.fault == Fault::Torn || damage.records.is_empty()).count();

    let carried = input.watch.compute(|| choose(&outline, options, &mut gathered));
    let convert_all = |entries: Vec<&Entry>| {
        let (mut items, mut json, mut parser) = (Vec::with_capacity(entries.len()), Vec::new(), Parser::default());
        for entry in entries {
            items.append(&mut convert(source, entry, options, &mut json, &mut parser)?);
        }
        Ok::<_, Error>(items)
    };
    for items in Crew::for_parts(carried.len() / RECORDS_PER_THREAD).map_split(carried, convert_all) {
        gathered.items.append(&mut items?);
    }
    Ok(gathered)
}

/// The records to carry, in order. The others are counted.
fn choose<'a>(outline: &'a Outline, options: &Options, gathered: &mut Gathered) -> Vec<&'a Entry> {
    let thread = Thread::new(outline);
    let is_said = |entry: &&Entry| {
        let is_sent = entry.kind.is_conversation() || entry.kind == RecordKind::Mention;
        is_sent && !entry.flags.is_sidechain && !entry.flags.is_synthetic
    };
    let said =
        |records: &[usize]| records.iter().map(|&record| &outline.entries[record]).filter(is_said).collect::<Vec<_>>();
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

fn convert(
    source: Source,
    entry: &Entry,
    options: &Options,
    json: &mut Vec<u8>,
    parser: &mut Parser,
) -> Result<Vec<Item>> {
    // A queued prompt is read whole. For any other record, the content and the outline's flags are enough.
    let span = if entry.kind == RecordKind::Queued { 0..entry.len } else { entry.content.clone() };
    let mut start = span.start;
    json.clear();
    for slot in &entry.slots {
        if let Shape::Media(media) = &slot.shape
            && media.len > 0
            && !(media.is_image && options.keep_images)
        {
            // A payload that will not be imported is skipped, which leaves an empty string in the JSON.
            source.append_to(json, entry.locate(&(start..media.data.start + 1)))?;
            start = media.data.end - 1;
        }
    }
    source.append_to(json, entry.locate(&(start..span.end)))?;
    let value =
        if span.is_empty() { Some(jsonl::Value::default()) } else { parser.parse(json) }.ok_or(Error::FileChanged)?;
    Ok(if entry.kind == RecordKind::Queued {
        content::of_record(&Record::new(value), options)
    } else {
        content::of_message(entry.kind, entry.flags, value, options)
    })
}
