//! Repairs a rollout, and the rollouts that it inherits from. No byte moves, since forks and Codex's databases hold
//! offsets into the file and would not notice a shift. So a record is shortened and padded, or blanked. Where that would
//! cost another thread something, or the cure has no room, the thread gets a history of its own instead.

mod append;
mod compaction;
mod edit;
mod errors;
mod item;
mod order;
mod outline;
mod own_history;
mod room;
mod rules;
mod schema;
mod thread;

use std::path::{Path, PathBuf};

use super::config::Config;
use super::files;
use super::truncation::Budget;
use crate::conversation::Conversation;
use crate::error::Result;
use crate::jsonl::{Draft, Extent, Source};
use crate::repair::{Batch, HandledErrors, Options, Reported, Transcript};
use crate::rules::Listed;
use outline::Outline;
use own_history::Placement;
use thread::Thread;

pub struct CodexTranscript {
    outline: Outline,
    /// Made again after each edit.
    thread: Thread,
    /// The file's name holds the thread's id.
    path: PathBuf,
    placement: Placement,
    /// The appended history is to have each output right after its call.
    puts_outputs_first: bool,
}

impl CodexTranscript {
    /// The draft's first source is the rollout at `path`. What it inherits follows, newest first.
    pub fn survey(path: &Path, draft: &Draft) -> Result<Self> {
        let outline = Outline::new(&draft.sources)?;
        let thread = Thread::replay(&outline, draft)?;
        tracing::debug!(files = draft.sources.len(), items = thread.history.len(), "the live thread");
        Ok(Self { thread, outline, path: path.to_owned(), placement: Placement::default(), puts_outputs_first: false })
    }

    /// How much Codex sends of an output whose own record does not say.
    fn output_budget(&self, draft: &Draft) -> Result<Budget> {
        let path = std::path::absolute(&self.path)?;
        // Codex does not start with settings that are not valid, so those say nothing.
        let config = files::home_of(&path).and_then(|home| Config::read(home, draft.sources[0].job).ok());
        let saved = self.thread.output_budget(&self.outline, draft)?;
        Ok(config.and_then(|config| config.output_budget()).or(saved).unwrap_or(Budget::USUAL))
    }

    pub fn draft(sources: Vec<Source>) -> Draft {
        Draft::new(sources, true)
    }
}

impl Transcript for CodexTranscript {
    fn rules(&self) -> Vec<Listed<Self>> {
        rules::listed()
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>> {
        self.thread.conversation(&self.outline, draft, options, || self.output_budget(draft))
    }

    fn extent(&self, record: usize) -> Extent {
        self.outline.records[record].extent
    }

    fn edit(&mut self, draft: &mut Draft, mut batch: Batch) -> Result<()> {
        edit::forget_ids_of_companions(self, &mut batch.edits);
        self.outline.forget(&batch.gaps);
        own_history::edit(self, draft, &batch)?;
        self.thread = Thread::replay(&self.outline, draft)?;
        Ok(())
    }

    fn mark_errors(&mut self, draft: &mut Draft, handled: HandledErrors) -> Result<()> {
        own_history::mark_errors(self, draft, handled)
    }

    fn finish(self, draft: &mut Draft, findings: &mut [Reported]) -> Result<()> {
        own_history::finish(self, draft, findings)
    }
}
