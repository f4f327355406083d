//! Writes a repair's edits to one file, with its journal.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Lock, Original, Rewrite};
use crate::repair::FileEdits;
use crate::undo::{Journals, Run};

/// A file that is locked and open while its repair is planned.
pub struct Held<'a> {
    pub lock: &'a Lock<'a>,
    pub original: Original,
    /// The fingerprint of the bytes that the plan is made from, taken before the planning reads them.
    pub planned: Fingerprint,
}

/// Without a `run`, no journal is kept. `last_look` can still call the rewrite off.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn write(
    Held { lock, original, planned }: Held,
    edits: &FileEdits,
    journals: &Journals,
    run: Option<Run>,
    last_look: impl FnOnce(&Original) -> Result<()>,
) -> Result<()> {
    let (watch, owner) = (lock.watch, &original.metadata);
    let source = original.source(watch).prefix(planned.len);
    journals.settle(lock)?;
    let side_files = journals.new_side_files(&edits.side_files)?;
    let mut rewrite = Rewrite::begin(lock, &original)?;
    let mut journal = run.map(|run| journals.begin(lock, owner, run, &side_files)).transpose()?;
    for (range, with) in &edits.replacements {
        rewrite.copy_until(source, range.start)?;
        let mut writer = journal.as_mut().map(|journal| &mut journal.writer);
        writer.as_mut().map_or(Ok(()), |writer| writer.start_edit(range, with.len() as u64))?;
        rewrite.skip_until(source, range.end, |old| writer.as_mut().map_or(Ok(()), |writer| writer.write(old)))?;
        rewrite.write(with)?;
    }
    rewrite.copy_until(source, source.len)?;
    let (before, after) = rewrite.fingerprints();
    if before != planned {
        return Err(Error::FileChanged);
    }
    let pending = journal.map(|journal| journal.finish(before, after, watch)).transpose()?;
    journals.write_side_files(&side_files, owner, watch)?;

    // If the plan treats an unfinished last line as torn, the file must not have grown since: the line may be whole
    // now.
    let reaches_the_end = |(range, _): &(Range<u64>, _)| range.end == source.len;
    let mends_tail = edits.replacements.last().is_some_and(reaches_the_end) && !source.is_line_start(source.len)?;
    rewrite.commit(original, |original| {
        if mends_tail && original.has_grown()? { Err(Error::FileChanged) } else { last_look(original) }
    })?;
    if let Some(pending) = pending {
        pending.confirm();
    }
    Ok(())
}
