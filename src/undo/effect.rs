//! Whether a journal's rewrite is in effect in a transcript.

use super::journal::Journal;
use super::shelf::State;
use crate::error::Result;
use crate::jsonl::{Parser, Source};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The transcript starts with the bytes that the rewrite left.
    Shown,
    /// The transcript starts with its old bytes: the rewrite never took place, or has been undone.
    Spent,
    Changed,
}

impl Effect {
    pub fn of(journal: &Journal, transcript: Source, is_borrowed: bool) -> Result<Self> {
        let Journal { before, after, .. } = *journal;
        // A format 1 journal got its final name before the rewrite, so only in format 2 does the name prove anything.
        let took_place = journal.header.is_verified && State::of(&journal.path) == Some(State::Done) && !is_borrowed;
        let starts_as_new = after.is_start_of(transcript)?;
        if starts_as_new && took_place {
            return Ok(Self::Shown);
        }
        Ok(match (starts_as_new, before.is_start_of(transcript)?) {
            (false, false) => Self::Changed,
            (true, false) => Self::Shown,
            (true, true) if after.len > before.len || is_record_at(transcript, after.len)? => Self::Shown,
            (_, true) => Self::Spent,
        })
    }
}

/// Whether a whole record starts at `offset`. After a repair has cut off a torn last line, the next record can start
/// with the same bytes, so that the file looks unrepaired. But that record parses, and the torn line did not.
fn is_record_at(transcript: Source, offset: u64) -> Result<bool> {
    let mut lines = transcript.lines(offset..transcript.len);
    Ok(lines.next_line()?.is_some_and(|line| Parser::default().parse(line.bytes).is_some()))
}
