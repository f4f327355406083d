//! Writes a repair's edits to one file, with its journal.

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
    let watch = lock.watch;
    let source = original.source(watch).prefix(planned.len);
    journals.tidy_folder(watch)?;
    journals.settle(lock)?;
    // The journal is begun first, so that a sweep finds whatever a kill leaves from here on.
    let mut journal = match run {
        Some(run) => Some(journals.begin(lock, run, &edits.side_files)?),
        None => None,
    };
    let mut rewrite = Rewrite::begin(lock, &original)?;
    for (range, with) in &edits.replacements {
        rewrite.copy_until(source, range.start)?;
        if let Some(journal) = &mut journal {
            journal.writer.start_edit(range, with.len() as u64)?;
            rewrite.skip_until(source, range.end, |old| journal.writer.write(old))?;
        } else {
            rewrite.skip_until(source, range.end, |_| Ok(()))?;
        }
        rewrite.write(with)?;
    }
    rewrite.copy_until(source, source.len)?;
    let (before, after) = rewrite.fingerprints();
    if before != planned {
        return Err(Error::FileChanged);
    }
    let pending = match journal {
        Some(journal) => Some(journal.finish(before, after, watch)?),
        None => None,
    };
    journals.write_side_files(lock, &edits.side_files, pending.is_some())?;

    let reaches_the_end = edits.replacements.last().is_some_and(|(range, _)| range.end == source.len);
    let mends_tail = reaches_the_end && !source.is_line_start(source.len)?;
    rewrite.commit(original, |original| {
        // The plan has taken an unfinished last line for torn. If the file has grown, that line may be whole now.
        if mends_tail && original.has_grown()? {
            return Err(Error::FileChanged);
        }
        last_look(original)
    })?;
    if let Some(pending) = pending {
        pending.confirm();
    }
    Ok(())
}
