//! Repairs a Claude Code transcript: its own rules, the conversation that it holds, and how edits become bytes.

mod conversation;
mod edit;
pub mod rules;
mod scrub;
mod survey;

use std::ops::Range;

use foldhash::HashSet;

pub use scrub::{ScrubNeed, first_look};

use super::{Outline, Thread};
use crate::conversation::{Conversation, Depth};
use crate::error::Result;
use crate::jsonl::{Draft, Extent, Source};
use crate::repair::{Edits, Mode, Options, Transcript};
use crate::rules::Rule;

pub struct ClaudeTranscript {
    outline: Outline,
    /// Made again after each edit.
    thread: Thread,
    /// The damaged lines that have been mended. They stay in the outline as clues to a missing parent.
    mended: HashSet<u32>,
    mode: Mode,
    /// The file's length before any edit.
    len: u64,
}

impl ClaudeTranscript {
    pub fn survey(source: Source, mode: Mode) -> Result<Self> {
        let outline = survey::outline(source, mode)?;
        let thread = source.watch.compute(|| Thread::new(&outline));
        Ok(Self { outline, thread, mended: HashSet::default(), mode, len: source.len })
    }
}

fn depth(mode: Mode) -> Depth {
    if mode == Mode::Scrub { Depth::Labels } else { Depth::Payloads }
}

impl Transcript for ClaudeTranscript {
    fn rules(&self) -> &'static [Rule<Self>] {
        if self.mode == Mode::Scrub { rules::OF_SCRUB } else { rules::ALL }
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>> {
        conversation::build(self, draft, options)
    }

    fn extent(&self, record: usize) -> Extent {
        let entry = &self.outline.entries[record];
        Extent { file: 0, offset: entry.offset, line: entry.line, len: entry.len }
    }

    fn add_consequences(&self, edits: &mut Edits) {
        edit::add_consequences(self, edits);
    }

    fn edit(&mut self, draft: &mut Draft, edits: Edits) -> Result<()> {
        edit::make(self, draft, edits)?;
        self.thread = draft.sources[0].watch.compute(|| Thread::new(&self.outline));
        Ok(())
    }

    fn forget_gaps(&mut self, gaps: &[(u32, Range<u64>)]) {
        let ends: HashSet<_> = gaps.iter().map(|(_, range)| range.end).collect();
        for damage in self.outline.damage.iter().filter(|damage| ends.contains(&damage.range.end)) {
            self.mended.insert(damage.line);
        }
        self.outline.open_tail.take_if(|_| ends.contains(&self.len));
    }
}
