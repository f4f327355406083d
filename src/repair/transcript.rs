//! The `Transcript` trait, which each agent implements so that the engine can read and edit its sessions.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Mode, Reported, RuleSettings};
use crate::api_error::Mark;
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Splices, Value};
use crate::rules::{BlockChange, ListedRule, PartChange, RecordChange};

/// A fix, expressed in terms of the one record that it changes.
#[derive(Clone)]
pub enum Edit {
    Block {
        slot: usize,
        change: BlockChange,
    },
    Part {
        /// The offset of the part's item in the record. It identifies the item in a record that holds several.
        at: u32,
        change: PartChange,
    },
    Record(RecordChange),
}

/// The edits of each record, by the record's index in the outline.
pub type Edits = BTreeMap<usize, Vec<Edit>>;

/// All the edits from one run of a rule.
#[derive(Default)]
pub struct EditBatch {
    pub edits: Edits,
    /// The ranges outside any record that have been replaced in the draft, each with its file's index.
    pub gaps: Vec<(u32, Range<u64>)>,
    /// Every endpoint rejects the content that these edits fix.
    pub is_universal: bool,
}

/// The errors that a repair has handled. The transcript must record them, so that no error causes a second removal.
#[derive(Default)]
pub struct HandledErrors {
    /// The record of each saved error, and the name of its cause.
    pub saved: Vec<(usize, String)>,
    /// The caller has passed one of the errors, so that error has no record to hold its mark.
    pub has_passed_error: bool,
    /// The mark that covers all the errors.
    pub mark: Mark,
}

/// An outline of a transcript, kept up to date as its draft is edited.
pub trait Transcript: Sized {
    /// Returns the agent's rules, in the order in which they run.
    fn rules(&self) -> Vec<ListedRule<Self>>;

    /// Builds the conversation that the client would send from the draft as it now stands.
    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &RuleSettings) -> Result<Conversation<'a>>;

    /// Returns the position of a record in its file.
    fn extent(&self, record: usize) -> Extent;

    /// Writes the edits into the draft, along with any that keep the transcript valid, such as relinking a removed
    /// record's children. Each edited record is outlined again from its new bytes.
    fn edit(&mut self, draft: &mut Draft, batch: EditBatch) -> Result<()>;

    /// Returns the mode in which the current section of the transcript is repaired.
    fn mode(&self) -> Mode {
        Mode::Full
    }

    /// Records in the draft that the repair has handled these errors.
    fn mark_errors(&mut self, _draft: &mut Draft, _handled: HandledErrors) -> Result<()> {
        Ok(())
    }

    /// Moves to the next section, if the transcript is repaired in several. Returns false if there is none.
    fn advance(&mut self, _options: &RuleSettings) -> bool {
        false
    }

    /// Makes any final changes. The engine calls this once, after the last section.
    fn finish(self, _draft: &mut Draft, _findings: &mut [Reported]) -> Result<()> {
        Ok(())
    }
}

/// Makes the splices that `edit` asks for in a record, and returns the record's new bytes.
pub fn rewrite(
    draft: &mut Draft,
    record: Extent,
    edit: impl FnOnce(Value, &mut Splices) -> Result<()>,
) -> Result<Vec<u8>> {
    let json = draft.read_record(record)?;
    let mut parser = Parser::default();
    let mut splices = Splices::default();
    edit(parser.parse(&json).ok_or(Error::FileChanged)?, &mut splices)?;
    let splices = splices.finish();
    let edited = jsonl::apply(&json, &splices);
    if edited.len() > jsonl::MAX_LINE {
        return Err(Error::LineTooLong { offset: record.offset });
    }
    draft.splice(record, splices);
    Ok(edited)
}
