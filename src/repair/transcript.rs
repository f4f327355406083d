//! What an agent provides for its transcripts to be repaired.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Options;
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Splices, Value};
use crate::rules::{BlockChange, PartChange, RecordChange, Rule};

/// A fix, as it falls on one record.
#[derive(Clone)]
pub enum Edit {
    Block {
        slot: usize,
        change: BlockChange,
    },
    /// Its slots tell the part from others of the same record.
    Part {
        slots: Range<usize>,
        change: PartChange,
    },
    Record(RecordChange),
}

/// By record.
pub type Edits = BTreeMap<usize, Vec<Edit>>;

/// An outline of a transcript, which follows its draft as that is edited.
pub trait Transcript: Sized + 'static {
    /// In the order in which they run.
    fn rules(&self) -> &'static [Rule<Self>];

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>>;

    fn extent(&self, record: usize) -> Extent;

    /// Adds the edits that must go with these for the transcript to stay whole.
    fn add_consequences(&self, _edits: &mut Edits) {}

    /// Turns the edits into bytes, and outlines each record again from those.
    fn edit(&mut self, draft: &mut Draft, edits: Edits) -> Result<()>;

    /// These ranges, each with its file, have been replaced.
    fn forget_gaps(&mut self, _gaps: &[(u32, Range<u64>)]) {}
}

/// Makes the splices that `edit` asks for in a record, and returns the record as it then is.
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
