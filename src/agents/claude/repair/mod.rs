//! Repairs a Claude Code transcript, by implementing the repair engine's `Transcript` trait.
//!
//! `survey` outlines the file. `conversation` and `errors` turn the live thread into what the rules read, and `rules`
//! lists the rules. `chain` adds the edits that keep the parent links intact, and `edit` applies all edits to the
//! draft. `scrub` decides quickly whether a file needs any of this. `replay` repeats earlier repairs for a session
//! store, which is never written.

mod chain;
mod conversation;
mod edit;
mod errors;
mod replay;
mod rules;
mod scrub;
mod survey;

use foldhash::HashSet;
use replay::StoreReplay;
pub use scrub::{ScrubNeed, check_scrub_need};

use super::{Outline, Thread};
use crate::conversation::{Conversation, Depth};
use crate::error::Result;
use crate::jsonl::{Draft, Extent, Source};
use crate::repair::{EditBatch, HandledErrors, Mode, RuleSettings, Transcript};
use crate::rules::ListedRule;

pub struct ClaudeTranscript {
    outline: Outline,
    /// The live thread, which is rebuilt after each edit.
    thread: Thread,
    /// The numbers of the damaged lines that have been fixed. They stay in the outline, because they help to infer a
    /// missing parent.
    fixed_lines: HashSet<u32>,
    mode: Mode,
    /// Empty unless the mode is `Mode::Store`.
    replay: StoreReplay,
    /// The file's length before any edit.
    len: u64,
}

impl ClaudeTranscript {
    pub fn survey(source: Source, mode: Mode) -> Result<Self> {
        let mut claude = Self::outlined(source, mode)?;
        match mode {
            Mode::Full => survey::reject_unsupported_file(source, &claude.outline)?,
            Mode::Store => claude.replay = StoreReplay::new(&claude, &Draft::new(vec![source], false))?,
            Mode::Scrub => {}
        }
        Ok(claude)
    }

    /// Returns the line number of the last real reply in the live thread.
    pub fn last_reply_line(&self) -> Option<u32> {
        let entries = self.thread.live.iter().map(|&record| self.entry(record));
        entries.filter(|entry| entry.is_real_reply()).map(|entry| entry.line).next_back()
    }

    fn outlined(source: Source, mode: Mode) -> Result<Self> {
        let outline = survey::outline(source, mode)?;
        let thread = source.job.compute(|| Thread::new(&outline));
        tracing::debug!(records = outline.entries.len(), live = thread.live.len(), "the live thread");
        Ok(Self {
            outline,
            thread,
            fixed_lines: HashSet::default(),
            mode,
            replay: StoreReplay::default(),
            len: source.len,
        })
    }
}

fn depth(mode: Mode) -> Depth {
    if mode == Mode::Scrub { Depth::Labels } else { Depth::Payloads }
}

impl Transcript for ClaudeTranscript {
    fn rules(&self) -> Vec<ListedRule<Self>> {
        rules::listed(self.mode)
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &RuleSettings) -> Result<Conversation<'a>> {
        conversation::build(self, draft, options)
    }

    fn extent(&self, record: usize) -> Extent {
        let entry = self.entry(record);
        Extent { file: 0, offset: entry.offset, line: entry.line, len: entry.len }
    }

    fn edit(&mut self, draft: &mut Draft, EditBatch { mut edits, gaps, .. }: EditBatch) -> Result<()> {
        let omitted = chain::add_consequences(self, &mut edits);
        let ends: HashSet<_> = gaps.iter().map(|(_, range)| range.end).collect();
        for damage in self.outline.damage.iter().filter(|damage| ends.contains(&damage.range.end)) {
            self.fixed_lines.insert(damage.line);
        }
        if ends.contains(&self.len) {
            self.outline.open_tail = None;
        }
        // A fix of the bytes between records, such as a missing newline, leaves the thread as it is.
        if !edits.is_empty() {
            edit::make(self, draft, edits, omitted)?;
            self.thread = draft.sources[0].job.compute(|| Thread::new(&self.outline));
        }
        Ok(())
    }

    fn mode(&self) -> Mode {
        self.mode
    }

    fn mark_errors(&mut self, draft: &mut Draft, handled: HandledErrors) -> Result<()> {
        let edits = errors::marks(self, draft, handled)?;
        if edits.is_empty() { Ok(()) } else { self.edit(draft, EditBatch { edits, ..EditBatch::default() }) }
    }

    fn advance(&mut self, options: &RuleSettings) -> bool {
        if self.mode == Mode::Full && options.is_for_scrub {
            self.mode = Mode::Scrub;
            return true;
        }
        self.replay.advance()
    }
}
