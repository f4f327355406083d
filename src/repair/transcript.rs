//! What an agent provides for its transcripts to be repaired.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Mode, Options, Reported};
use crate::api_error::Mark;
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Splices, Value};
use crate::rules::{BlockChange, Listed, PartChange, RecordChange};

/// A fix, expressed in terms of the one record that it changes.
#[derive(Clone)]
pub enum Edit {
    Block {
        slot: usize,
        change: BlockChange,
    },
    Part {
        /// Where the part's item starts, in a record that can hold several.
        at: u32,
        change: PartChange,
    },
    Record(RecordChange),
}

/// The edits of each record, by the record's index in the outline.
pub type Edits = BTreeMap<usize, Vec<Edit>>;

/// All that one rule has asked for.
#[derive(Default)]
pub struct Batch {
    pub edits: Edits,
    /// The ranges outside any record that have been replaced in the draft, each with its file's index.
    pub gaps: Vec<(u32, Range<u64>)>,
    /// Every endpoint refuses what these edits cure.
    pub is_universal: bool,
}

/// The errors that a repair has dealt with. The transcript must record them, so that none causes a second removal.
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
    /// In the order in which they run.
    fn rules(&self) -> Vec<Listed<Self>>;

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>>;

    fn extent(&self, record: usize) -> Extent;

    /// Writes the edits into the draft, with those that keep the transcript valid, such as relinking a removed record's
    /// children. Each edited record is outlined again from its new bytes.
    fn edit(&mut self, draft: &mut Draft, batch: Batch) -> Result<()>;

    /// How the present stretch is repaired.
    fn mode(&self) -> Mode {
        Mode::Full
    }

    fn mark_errors(&mut self, _draft: &mut Draft, _handled: HandledErrors) -> Result<()> {
        Ok(())
    }

    /// Goes on to a further stretch of the transcript, if it is repaired in several. Returns whether there is one.
    fn advance(&mut self, _options: &Options) -> bool {
        false
    }

    /// Called once, when no rule finds anything more.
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
    let (json, mut parser, mut splices) = (draft.read(record, 0..record.len)?, Parser::default(), Splices::default());
    edit(parser.parse(&json).ok_or(Error::FileChanged)?, &mut splices)?;
    let splices = splices.finish();
    let edited = jsonl::apply(&json, &splices);
    if edited.len() > jsonl::MAX_LINE {
        return Err(Error::LineTooLong { offset: record.offset });
    }
    draft.splice(record, splices);
    Ok(edited)
}
