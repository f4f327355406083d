//! Repairs a transcript, or all the files of a session as one run.

use std::path::{Path, PathBuf};

use super::member::Member;
use super::write::{Held, write};
use super::{Homes, Session, identify};
use crate::agents::claude;
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Lock, Original};
use crate::memory;
use crate::repair::{self, Options, Report};
use crate::undo::Run;
use crate::watch::Watch;

pub struct Settings {
    pub rules: Options,
    pub homes: Homes,
    pub is_dry_run: bool,
    /// Goes ahead although Claude Code has the session open.
    pub is_forced: bool,
    pub keeps_journal: bool,
}

pub struct FileReport {
    pub path: PathBuf,
    pub is_changed: bool,
    pub report: Result<Report>,
}

/// Reads the file once if it is healthy; otherwise rewrites it under its lock.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn repair_file(path: &Path, settings: &Settings, watch: &Watch) -> Result<FileReport> {
    let (is_changed, report) = mend(path, settings, watch, &mut |member| run_after(&[], member, settings, watch))?;
    Ok(FileReport { path: path.to_owned(), is_changed, report: Ok(report) })
}

/// The session's own transcript comes first. Trouble with a subagent's is in that file's report.
///
/// # Errors
/// If the session's own transcript cannot be repaired. Then no file has changed.
pub fn repair_session(path: &Path, settings: &Settings, watch: &Watch) -> Result<(Session, Vec<FileReport>)> {
    let session = identify(path, &settings.homes, watch)?;
    let paths = [vec![session.path.clone()], claude::subagents_of(&session.path, watch)?].concat();
    let (mut reports, mut run) = (Vec::new(), None);
    let mut shared_run = |member: &Member| match run {
        Some(run) => Ok(run),
        None => Ok(*run.insert(run_after(&paths, member, settings, watch)?)),
    };
    for path in &paths {
        let (is_changed, report) = match memory::guard(|| mend(path, settings, watch, &mut shared_run)) {
            Ok((is_changed, report)) => (is_changed, Ok(report)),
            Err(error) if reports.is_empty() || watch.is_stopped() => return Err(error),
            Err(error) => (false, Err(error)),
        };
        reports.push(FileReport { path: path.clone(), is_changed, report });
        if reports.len() < paths.len() {
            watch.end_commit();
        }
    }
    Ok((session, reports))
}

/// A run that is later than any in the journals of `member` and of the files at `others`.
fn run_after(others: &[PathBuf], member: &Member, settings: &Settings, watch: &Watch) -> Result<Run> {
    let mut latest = member.journals.latest_run(watch)?;
    for path in others {
        // A file that is out of reach has its own turn to say so.
        if let Ok(other) = Member::of(path, &settings.homes) {
            latest = latest.max(other.journals.latest_run(watch)?);
        }
    }
    Ok(Run::after(latest, &member.session_name()))
}

fn mend(
    path: &Path,
    settings: &Settings,
    watch: &Watch,
    run: &mut dyn FnMut(&Member) -> Result<Run>,
) -> Result<(bool, Report)> {
    let original = Original::open(path)?;
    if settings.is_dry_run {
        return Ok((false, repair::plan(original.settled(watch)?, &settings.rules)?.report));
    }
    let member = Member::of(path, &settings.homes)?;
    member.claim(settings.is_forced, watch)?;
    member.journals.tidy(watch)?;
    if let Some(report) = repair::report_if_healthy(original.settled(watch)?, &settings.rules)? {
        return Ok((false, report));
    }
    drop(original);

    // That first look took no lock and no fingerprint, which a healthy file should not pay for.
    let lock = Lock::acquire(&member.journals.target, watch)?;
    let original = Original::open(&lock.target)?;
    let source = original.settled(watch)?;
    let planned = Fingerprint::of(source)?;
    let plan = repair::plan(source, &settings.rules)?;
    if plan.edits.replacements.is_empty() {
        return Ok((false, plan.report));
    }
    let run = settings.keeps_journal.then(|| run(&member)).transpose()?;
    write(Held { lock, original, planned }, &plan.edits, &member.journals, run, |_| Ok::<_, Error>(()))?;
    Ok((true, plan.report))
}
