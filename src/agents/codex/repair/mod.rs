//! Repairs a rollout and the rollouts that it inherits from.
//!
//! A repair never moves a byte, because forks and Codex's databases store offsets into the file and would not notice a
//! shift. An edited record is padded with spaces to its old length, and a removed one is blanked. If a fix does not fit
//! in its line, or would remove content from another thread, the repair appends the whole repaired history as a
//! `compacted` record instead.
//!
//! Reading: `outline` scans the files, using `item` for each API item. `thread` replays the outline to get the
//! conversation that Codex would send, `errors` reads the saved API errors, and `rules` finds the problems.
//!
//! Writing: `own_history` chooses between editing in place and appending. `edit` and `room` change single records.
//! `compaction` builds the appended history with help from `schema` and `order`, and `append` formats the new lines.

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

use outline::RolloutOutline;
use own_history::Placement;
use thread::ReplayedThread;

use super::config::Config;
use super::files;
use super::truncation::Budget;
use crate::conversation::Conversation;
use crate::error::Result;
use crate::jsonl::{Draft, Extent, Source};
use crate::repair::{EditBatch, HandledErrors, Reported, RuleSettings, Transcript};
use crate::rules::ListedRule;

pub struct CodexTranscript {
    outline: RolloutOutline,
    /// The replayed history, which is rebuilt after each batch of edits.
    thread: ReplayedThread,
    /// The rollout's path. Its file name holds the thread's id.
    path: PathBuf,
    placement: Placement,
    /// Whether the appended history must put each tool output right after its call.
    puts_outputs_first: bool,
}

impl CodexTranscript {
    /// Outlines and replays a thread. The draft's first source must be the rollout at `path`, followed by its
    /// ancestors, newest first.
    pub fn survey(path: &Path, draft: &Draft) -> Result<Self> {
        let outline = RolloutOutline::new(&draft.sources)?;
        let thread = ReplayedThread::replay(&outline, draft)?;
        tracing::debug!(files = draft.sources.len(), items = thread.history.len(), "the live thread");
        Ok(Self { thread, outline, path: path.to_owned(), placement: Placement::default(), puts_outputs_first: false })
    }

    /// Returns how much Codex sends of a tool output whose record has no budget of its own.
    fn output_budget(&self, draft: &Draft) -> Result<Budget> {
        let path = std::path::absolute(&self.path)?;
        // Ignore an invalid config: Codex would not start with it, so it cannot have set the budget.
        let config = files::home_of(&path).and_then(|home| Config::read(home, draft.sources[0].job).ok());
        let saved = self.thread.read_context(&self.outline, draft, Budget::from_turn)?;
        Ok(config.and_then(|config| config.output_budget()).or(saved).unwrap_or(Budget::DEFAULT))
    }

    pub fn draft(sources: Vec<Source>) -> Draft {
        Draft::new(sources, true)
    }
}

impl Transcript for CodexTranscript {
    fn rules(&self) -> Vec<ListedRule<Self>> {
        rules::listed()
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &RuleSettings) -> Result<Conversation<'a>> {
        self.thread.conversation(&self.outline, draft, options, || self.output_budget(draft))
    }

    fn extent(&self, record: usize) -> Extent {
        self.outline.records[record].extent
    }

    fn edit(&mut self, draft: &mut Draft, mut batch: EditBatch) -> Result<()> {
        edit::remove_ids_after_removed_reasoning(self, &mut batch.edits);
        self.outline.drop_overwritten(&batch.gaps);
        own_history::edit(self, draft, &batch)?;
        self.thread = ReplayedThread::replay(&self.outline, draft)?;
        Ok(())
    }

    fn mark_errors(&mut self, draft: &mut Draft, handled: HandledErrors) -> Result<()> {
        own_history::mark_errors(self, draft, handled)
    }

    fn finish(self, draft: &mut Draft, findings: &mut [Reported]) -> Result<()> {
        own_history::finish(self, draft, findings)
    }
}
