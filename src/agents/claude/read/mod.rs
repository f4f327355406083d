//! Imports a Claude Code transcript. One pass outlines the file and converts its records to items. The reader then
//! works out the thread from the outline, and keeps the items of that thread.
//!
//! `content` converts one record. It uses `prompt` to separate the user's text from the client's, and `attachment` for
//! attached files. `head` reads the title and the first prompt for a session list.

mod attachment;
mod content;
mod head;
mod prompt;

use std::path::Path;

pub use content::result_parts;
use head::Labels;

use crate::agents::backend::Listing;
use crate::agents::claude::{self, Depth, Outline, Record, RecordKind, Thread, TranscriptEntry, files};
use crate::error::{Error, Result};
use crate::import::item::{Item, Origin};
use crate::import::reader::{Catalog, CatalogEntry, Head, RawConversation, Reader};
use crate::import::{History, Input, Options, lenient, time};
use crate::job::JobContext;
use crate::jsonl::{self, Fault, Line, Parser, Source, Value};

pub struct ClaudeReader;

impl Reader for ClaudeReader {
    fn recognises(&self, record: Value) -> bool {
        claude::is_claude_record(record)
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        if input.is_compressed() {
            return Err(Error::UnknownFormat(
                "Claude Code does not compress transcripts; decompress it with zstd first",
            ));
        }
        let source = input.source();
        let parts = jsonl::scan(source, |scan: &mut ImportScan, parser, line| scan.add_line(parser, line, options))?;
        let mut gathered = RawConversation { head: head::opening(input)?, ..RawConversation::default() };
        let mut outline = Outline::default();
        let mut labels = Labels::default();
        let mut converted = Vec::new();
        let mut is_imported = Vec::new();
        for (lines_before, part) in parts {
            is_imported.extend(part.is_imported);
            outline.append(lines_before, part.outline);
            converted.resize_with(outline.entries.len() - part.converted.len(), || None);
            converted.extend(part.converted.into_iter().map(Some));
            time::keep_earliest(&mut gathered.started_at, part.started_at);
            gathered.dropped.records += part.untyped_records;
            labels = part.labels.over(labels);
        }
        labels.apply(&mut gathered.head);
        gathered.dropped.records +=
            outline.damage.iter().filter(|damage| damage.fault == Fault::Torn || damage.records.is_empty()).count()
                as u32;

        let chosen = input.job.compute(|| choose(&outline, &is_imported, options, &mut gathered));
        if options.max_tokens.is_some() {
            let last_reply = chosen.iter().map(|&record| &outline.entries[record]).rfind(|entry| entry.is_real_reply());
            if let Some(entry) = last_reply {
                gathered.last_request = Some(read_again(source, entry, |record| record.request_tokens())?);
            }
        }
        for record in chosen {
            let mut items = match converted[record].take() {
                Some(items) => items,
                None => read_again(source, &outline.entries[record], |record| content::record_items(record, options))?,
            };
            gathered.items.append(&mut items);
        }
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        let mut head = head::opening(input)?;
        let mut labels = Labels::default();
        input.records_at_ends(&Labels::NEEDLES, |record| labels.observe(record))?;
        labels.apply(&mut head);
        Ok(head)
    }

    fn cwd_of(&self, record: Value) -> Option<String> {
        record.get("cwd").text()
    }

    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        let Listing { sessions, walk, .. } = files::sessions(home, job);
        lenient::warn_of_failures(walk, home, job);
        let sessions = sessions.into_iter().map(|(id, path)| CatalogEntry::file(id, path)).collect();
        // A session that is one folder too deep belongs to the project that contains its folder.
        let is_filed_under =
            |path: &Path, cwd: &Path| path.ancestors().take(2).any(|one| files::is_filed_under(one, cwd));
        Catalog { is_filed_under, ..Catalog::from_files(sessions, job, &Self) }
    }
}

/// Returns whether a `user` record holds a request from the user. An interruption or a slash command without arguments
/// does not count.
pub fn is_prompt(record: &Record) -> bool {
    let is_asked = |item: &Item| match item {
        Item::User(origin, _) => matches!(origin, Origin::Human | Origin::Summary),
        Item::Command(command) => command.contains(' '),
        _ => false,
    };
    content::record_items(record, Options::default()).iter().any(is_asked)
}

/// The result of scanning one part of the file.
#[derive(Default)]
struct ImportScan {
    outline: Outline,
    /// Says for each entry of the outline whether it is a prompt, a reply, a result or a user's attachment.
    is_imported: Vec<bool>,
    /// The items of each entry. An import of the live history drops those from before the last compaction.
    converted: Vec<Vec<Item>>,
    started_at: Option<i64>,
    untyped_records: u32,
    labels: Labels,
}

impl ImportScan {
    fn add_line(&mut self, parser: &mut Parser, line: Line, options: Options) {
        self.outline.add_line(parser, line, Depth::Labels, |record| {
            match record.kind {
                RecordKind::User | RecordKind::Assistant | RecordKind::SavedError if !record.flags.is_sidechain => {
                    time::keep_earliest(&mut self.started_at, time::parse(record.timestamp));
                }
                RecordKind::Bookkeeping => {
                    self.labels.observe(record.value);
                    self.untyped_records += u32::from(!record.value.get("type").is_string());
                    return;
                }
                // Few records from before a compaction are live, so we free their items and read those few again later.
                RecordKind::Boundary if options.history == History::Live => self.converted.clear(),
                _ => {}
            }
            let is_imported = is_imported(record);
            self.is_imported.push(is_imported);
            self.converted.push(if is_imported { content::record_items(record, options) } else { Vec::new() });
        });
    }
}

fn is_imported(record: &Record) -> bool {
    (record.kind.is_conversation() || attachment::is_attached(record))
        && !record.flags.is_sidechain
        && !record.flags.is_synthetic
}

/// Returns the records to import, in order. Counts the compacted and abandoned records in `gathered`.
fn choose(outline: &Outline, is_imported: &[bool], options: Options, gathered: &mut RawConversation) -> Vec<usize> {
    let thread = Thread::new(outline);
    let imported =
        |records: &[usize]| records.iter().copied().filter(|&record| is_imported[record]).collect::<Vec<_>>();
    if options.history == History::All {
        return imported(thread.all());
    }
    let live = imported(&thread.live);
    let everything = imported(thread.all()).len();
    if live.len() == everything && options.history == History::Live {
        return live;
    }
    let whole = imported(&thread.whole(outline));
    let on_branch = whole.len().max(live.len());
    let chosen = if options.history == History::Full { whole } else { live };
    gathered.omitted.compacted = (on_branch - chosen.len()) as u32;
    gathered.omitted.abandoned = (everything - on_branch) as u32;
    chosen
}

fn read_again<T>(source: Source, entry: &TranscriptEntry, take: impl FnOnce(&Record) -> T) -> Result<T> {
    let json = source.read(entry.offset..entry.offset + u64::from(entry.len))?;
    Ok(take(&Record::new(Parser::default().parse(&json).ok_or(Error::FileChanged)?)))
}
