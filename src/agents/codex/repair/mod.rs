//! Repairs a rollout, and the rollouts that it inherits from. No byte moves, since forks and Codex's databases hold
//! offsets into the file and would not notice a shift. So a record is shortened and padded, or blanked.

mod conversation;
mod edit;
mod header;
mod item;
mod lines;
mod outline;
mod room;
pub mod rules;

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::conversation::Conversation;
use crate::error::Result;
use crate::jsonl::{Draft, Extent, Source};
use crate::repair::{Edits, Options, Transcript};
use crate::rules::Rule;
use conversation::Thread;
use outline::Outline;

pub struct CodexTranscript {
    outline: Outline,
    /// Made again after each edit.
    thread: Thread,
    /// The file's name holds the thread's id.
    path: PathBuf,
}

impl CodexTranscript {
    /// The draft's first source is the rollout at `path`. What it inherits follows, newest first.
    pub fn survey(path: &Path, draft: &Draft) -> Result<Self> {
        let outline = Outline::of(&draft.sources)?;
        Ok(Self { thread: Thread::replay(&outline, draft)?, outline, path: path.to_owned() })
    }

    pub fn draft(sources: Vec<Source>) -> Draft {
        Draft::new(sources, true)
    }
}

impl Transcript for CodexTranscript {
    fn rules(&self) -> &'static [Rule<Self>] {
        rules::ALL
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, _: &Options) -> Result<Conversation<'a>> {
        self.thread.conversation(&self.outline, draft)
    }

    fn extent(&self, record: usize) -> Extent {
        self.outline.records[record].extent
    }

    fn add_consequences(&self, edits: &mut Edits) {
        edit::forget_ids_of_companions(self, edits);
    }

    fn edit(&mut self, draft: &mut Draft, edits: Edits) -> Result<()> {
        for (record, edits) in edits {
            edit::make(&mut self.outline.records[record], draft, &edits)?;
        }
        self.thread = Thread::replay(&self.outline, draft)?;
        Ok(())
    }

    fn forget_gaps(&mut self, gaps: &[(u32, Range<u64>)]) {
        self.outline.forget(gaps);
    }
}
