//! Repairs a transcript, or all the files of a session as one run.

use std::path::{Path, PathBuf};

use super::file::{Claim, SessionFile};
use super::find::agent_of;
use super::holders::{Holders, sources};
use super::write::{Held, write};
use super::{Agent, Homes, Session, identify};
use crate::agents::claude;
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Lock};
use crate::memory;
use crate::repair::{Mode, Options, Purpose, Report};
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

/// Reads the file once if it is healthy; otherwise rewrites it under its lock. Returns the file's own report, and then
/// a report for each inherited file that has findings.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn repair_file(path: &Path, settings: &Settings, watch: &Watch) -> Result<Vec<FileReport>> {
    // The scrub knows only Claude Code's records, and passes over all others.
    let agent = if settings.rules.mode == Mode::Scrub { Agent::Claude } else { agent_of(path, watch)? };
    let holders = Holders::of(path, agent, watch)?;
    let paths: Vec<_> = holders.files[1..].iter().map(|(path, _)| path.clone()).collect();
    mend(&holders, settings, watch, &mut |member| run_after(&paths, member, settings, watch))
}

/// The session's own transcript comes first. Trouble with a subagent's is in that file's report.
///
/// # Errors
/// If the session's own transcript cannot be repaired. Then no file has changed.
pub fn repair_session(path: &Path, settings: &Settings, watch: &Watch) -> Result<(Session, Vec<FileReport>)> {
    let session = identify(path, &settings.homes, watch)?;
    if session.agent == Agent::Codex {
        let reports = repair_file(&session.path, settings, watch)?;
        return Ok((session, reports));
    }
    let paths = [vec![session.path.clone()], claude::subagents_of(&session.path, watch)?].concat();
    let (mut reports, mut run) = (Vec::new(), None);
    let mut shared_run = |member: &SessionFile| match run {
        Some(run) => Ok(run),
        None => Ok(*run.insert(run_after(&paths, member, settings, watch)?)),
    };
    // The error that the host passed is about the session's own request, so it does not apply to subagents.
    let of_subagents = Settings {
        rules: Options { error: None, is_last_resort: false, ..settings.rules.clone() },
        homes: settings.homes.clone(),
        ..*settings
    };
    for path in &paths {
        let settings = if reports.is_empty() { settings } else { &of_subagents };
        match memory::guard(|| mend(&Holders::of(path, Agent::Claude, watch)?, settings, watch, &mut shared_run)) {
            Ok(mut report) => reports.append(&mut report),
            Err(error) if reports.is_empty() || watch.is_stopped() => return Err(error),
            Err(error) => reports.push(FileReport { path: path.clone(), is_changed: false, report: Err(error) }),
        }
        if reports.len() < paths.len() {
            watch.end_commit();
        }
    }
    Ok((session, reports))
}

/// A run that is later than any in the journals of `member` and of the files at `others`.
fn run_after(others: &[PathBuf], member: &SessionFile, settings: &Settings, watch: &Watch) -> Result<Run> {
    let mut latest = member.journals.latest_run(watch)?;
    for path in others {
        // A file that cannot be reached is skipped here. Its own repair reports the error.
        if let Ok(other) = SessionFile::of(path, member.agent(), &settings.homes) {
            latest = latest.max(other.journals.latest_run(watch)?);
        }
    }
    Ok(Run::after(latest, &member.session_name()))
}

fn open_since_of(holders: &Holders, settings: &Settings, watch: &Watch) -> Result<Option<u64>> {
    let own = SessionFile::of(&holders.files[0].0, holders.agent, &settings.homes)?;
    Ok((holders.agent == Agent::Claude && Claim::default().add(&own, false, watch).is_err()).then_some(0))
}

/// The quick repair before a resume. A session that has been refused gets the full repair instead.
pub fn scrub(path: &Path, mut settings: Settings, watch: &Watch) -> Result<Vec<FileReport>> {
    let file = crate::jsonl::Original::open(path)?;
    let need = claude::repair::first_look(file.settled(watch)?, &settings.rules)?;
    drop(file);
    match need {
        claude::repair::ScrubNeed::Nothing => {
            SessionFile::of(path, Agent::Claude, &settings.homes)?.journals.tidy(watch)?;
            Ok(vec![FileReport { path: path.to_owned(), is_changed: false, report: Ok(Report::default()) }])
        }
        claude::repair::ScrubNeed::Blocks => repair_file(path, &settings, watch),
        claude::repair::ScrubNeed::FullRepair => {
            (settings.rules.mode, settings.rules.also_scrubs) = (Mode::Full, true);
            Ok(repair_session(path, &settings, watch)?.1)
        }
    }
}

type RunFor<'a> = &'a mut dyn FnMut(&SessionFile) -> Result<Run>;

fn mend(holders: &Holders, settings: &Settings, watch: &Watch, run: RunFor) -> Result<Vec<FileReport>> {
    let (files, options) = (holders.open(watch)?, &settings.rules);
    let open_since = &|| open_since_of(holders, settings, watch);
    if settings.is_dry_run {
        let side_folder = (holders.agent == Agent::Claude).then_some(Path::new("tool-results"));
        let plan = holders.plan(sources(&files, watch)?, Purpose { options, side_folder, open_since })?;
        return Ok(by_file(holders, plan.report, &[]));
    }
    let own = SessionFile::of(&holders.files[0].0, holders.agent, &settings.homes)?;
    if holders.agent == Agent::Claude {
        Claim::default().add(&own, settings.is_forced, watch)?;
    }
    own.journals.tidy(watch)?;
    let purpose = Purpose { options, side_folder: own.journals.side_folder.as_deref(), open_since };
    if let Some(report) = holders.report_if_healthy(sources(&files, watch)?, purpose)? {
        return Ok(by_file(holders, report, &[]));
    }
    drop(files);
    // That first look took no lock and no fingerprint, to keep healthy files fast. So the rewrite reads again.
    rewrite(holders, &own, settings, watch, run)
}

fn rewrite(
    holders: &Holders,
    own: &SessionFile,
    settings: &Settings,
    watch: &Watch,
    run: RunFor,
) -> Result<Vec<FileReport>> {
    let inherited = holders.files[1..]
        .iter()
        .map(|(path, _)| SessionFile::of(path, holders.agent, &settings.homes).map_err(Error::about(path)));
    let inherited = inherited.collect::<Result<Vec<_>>>()?;
    let members: Vec<_> = [own].into_iter().chain(&inherited).collect();
    // Locks are taken oldest file first, so that the repairs of two forks cannot deadlock.
    let locks =
        members.iter().rev().map(|member| Lock::acquire(&member.journals.target, watch)).collect::<Result<Vec<_>>>()?;
    let mut claim = Claim::default();
    if holders.agent == Agent::Codex {
        claim.add(own, settings.is_forced, watch)?;
    }
    let files = holders.open(watch)?;
    let sources = sources(&files, watch)?;
    let fingerprints = sources.iter().map(|&source| Fingerprint::of(source)).collect::<Result<Vec<_>>>()?;
    let plan = holders.plan(
        sources,
        Purpose {
            options: &settings.rules,
            side_folder: own.journals.side_folder.as_deref(),
            open_since: &|| open_since_of(holders, settings, watch),
        },
    )?;

    let changing: Vec<_> = (0..files.len()).filter(|&index| !plan.edits[index].replacements.is_empty()).collect();
    for &index in &changing {
        if files[index].expanded.is_some() {
            return Err(holders.in_file(index)(Error::Compressed));
        } else if index > 0 {
            claim.add(members[index], settings.is_forced, watch).map_err(holders.in_file(index))?;
        }
    }
    let run = (settings.keeps_journal && !changing.is_empty()).then(|| run(own)).transpose()?;
    // The conversation's own file is written last, since it holds the mark that the error has been answered.
    for ((index, file), lock) in
        files.into_iter().enumerate().rev().zip(&locks).filter(|((index, _), _)| changing.contains(index))
    {
        let (held, member) = (Held { lock, original: file.original, planned: fingerprints[index] }, members[index]);
        write(held, &plan.edits[index], &member.journals, run, |original| member.last_look(original))
            .map_err(holders.in_file(index))?;
        if index != changing[0] {
            watch.end_commit();
        }
    }
    Ok(by_file(holders, plan.report, &changing))
}

/// An inherited file has a report only if it has findings.
fn by_file(holders: &Holders, mut report: Report, changed: &[usize]) -> Vec<FileReport> {
    let mut reports = Vec::new();
    for (index, (path, _)) in holders.files.iter().enumerate().rev() {
        let findings =
            report.findings.split_off(report.findings.partition_point(|finding| (finding.file as usize) < index));
        let rest = if index == 0 { std::mem::take(&mut report) } else { Report::default() };
        if index == 0 || !findings.is_empty() {
            reports.push(FileReport {
                path: path.clone(),
                is_changed: changed.contains(&index),
                report: Ok(Report { findings, ..rest }),
            });
        }
    }
    reports.reverse();
    reports
}
