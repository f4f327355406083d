//! What an agent provides for its transcripts to be repaired.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Options;
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Splices, Value};
use crate::rules::{BlockChange, PartChange, RecordChange, Rule};

/// A fix, expressed in terms of the one record that it changes.
#[derive(Clone)]
pub enum Edit {
    Block {
        slot: usize,
        change: BlockChange,
    },
    /// `slots` says which of the record's parts is meant.
    Part {
        slots: Range<usize>,
        change: PartChange,
    },
    Record(RecordChange),
}

/// The edits of each record, by the record's index in the outline.
pub type Edits = BTreeMap<usize, Vec<Edit>>;

/// An outline of a transcript, kept up to date as its draft is edited.
pub trait Transcript: Sized + 'static {
    /// In the order in which they run.
    fn rules(&self) -> &'static [Rule<Self>];

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>>;

    fn extent(&self, record: usize) -> Extent;

    /// Adds the further edits that keep the transcript valid, such as relinking a removed record's children.
    fn add_consequences(&self, _edits: &mut Edits) {}

    /// Writes the edits into the draft, and outlines each edited record again from its new bytes.
    fn edit(&mut self, draft: &mut Draft, edits: Edits) -> Result<()>;

    /// Forgets the damage in these ranges, which have been replaced. Each range comes with its file's index.
    fn forget_gaps(&mut self, _gaps: &[(u32, Range<u64>)]) {}
}

/// Makes the splices that `edit` asks for in a record, and returns the record's new bytes.
pub fn rewrite(draft: &mut Draft, record: Extent, edit: impl FnOnce(Value, &mut Splices)) -> Result<Vec<u8>> {
    let (json, mut parser, mut splices) = (draft.read(record, 0..record.len)?, Parser::default(), Splices::default());
    edit(parser.parse(&json).ok_or(Error::FileChanged)?, &mut splices);
    let splices = splices.finish();
    let edited = jsonl::apply(&json, &splices);
    if edited.len() > jsonl::MAX_LINE {
        return Err(Error::LineTooLong { offset: record.offset });
    }
    draft.splice(record, splices);
    Ok(edited)
}
