//! Repairs one file.

use std::path::Path;

use super::journals::Journals;
use super::plan::Plan;
use super::survey::survey;
use super::{Mode, Options, Report};
use crate::agents::claude::{self, Place};
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original, Rewrite};
use crate::watch::Watch;

/// Reads the file once if it is clean; otherwise rewrites it under its lock.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn repair(path: &Path, options: &Options, watch: &Watch) -> Result<Report> {
    super::rules::select(options)?;
    let mut original = Original::open(path)?;
    let journals = Journals::of(path, options.config_dir.as_deref())?;
    if !options.dry_run {
        if !options.allow_live {
            refuse_if_live(journals.place.as_ref(), watch)?;
        }
        journals.tidy(watch)?;
    }
    let mut lock = None;
    loop {
        let plan = plan(&original, options, watch)?;
        let findings = if options.mode == Mode::Scrub { Vec::new() } else { plan.findings()? };
        let report = Report { changed: plan.has_findings() && !options.dry_run, counts: plan.counts, findings };
        if !report.changed {
            return Ok(report);
        }
        let held = match lock.take() {
            Some(held) => held,
            None => Lock::acquire(&journals.target, watch)?,
        };
        // Another repair may have run between the scan and the lock. None can from now on.
        if original.is_current(&held.target)? && !tail_has_moved(&plan, &original)? {
            // First, while the journals of a file that has moved can still be matched to it.
            journals.sweep(watch);
            rewrite(&plan, &original, &held, &journals, options)?;
            let counts = report.counts;
            tracing::info!(
                filePath = %path.display(),
                corrected = counts.corrected,
                stubbed = counts.stubbed,
                cacheStripped = counts.cache_stripped,
                "repaired the transcript"
            );
            return Ok(report);
        }
        drop(plan);
        original = Original::open(&held.target)?;
        lock = Some(held);
    }
}

fn refuse_if_live(place: Option<&Place>, watch: &Watch) -> Result<()> {
    let client = place.and_then(|place| claude::running_client(&place.config_dir, &place.session_id(watch)?));
    client.map_or(Ok(()), |pid| Err(Error::SessionLive { pid }))
}

/// An append in flight looks like a torn tail, so the tail of a file that is growing is left out of the plan.
fn plan<'a>(original: &'a Original, options: &'a Options, watch: &'a Watch) -> Result<Plan<'a>> {
    let source = original.source(watch);
    let mut outline = survey(source, options)?;
    if let Some((_, tail)) = outline.open_tail
        && original.is_growing(watch)?
    {
        outline.truncate(tail);
        return Plan::make(source.prefix(tail), outline, options);
    }
    Plan::make(source, outline, options)
}

/// Whether the plan takes an unfinished line for torn, and that line has gone on since.
fn tail_has_moved(plan: &Plan, original: &Original) -> Result<bool> {
    let end = plan.source.len;
    Ok(plan.edits.gaps.iter().any(|(gap, _)| gap.end == end)
        && !plan.source.is_line_start(end)?
        && original.has_grown()?)
}

fn rewrite(plan: &Plan, original: &Original, lock: &Lock, journals: &Journals, options: &Options) -> Result<()> {
    let mut rewrite = Rewrite::begin(lock, original)?;
    let mut journal =
        (!options.without_journal).then(|| journals.begin(lock, &original.metadata, options.run)).transpose()?;
    plan.edits.render(plan.source, &plan.outline.entries, |range, with| {
        if range.is_empty() && with.is_empty() {
            return Ok(());
        }
        rewrite.copy_until(range.start)?;
        if let Some(journal) = &mut journal {
            journal.start_edit(&range, with.len() as u64)?;
        }
        rewrite.skip_until(range.end, |old| journal.as_mut().map_or(Ok(()), |journal| journal.write(old)))?;
        rewrite.write(with.as_bytes())
    })?;
    rewrite.copy_until(plan.source.len)?;
    if let Some(journal) = journal {
        let (before, after) = rewrite.fingerprints();
        journal.finish(before, after)?;
    }
    rewrite.sync()?;
    if tail_has_moved(plan, original)? {
        return Err(Error::FileChanged);
    }
    rewrite.commit()
}
