//! Repairs one conversation: its own file, and those that it inherits from.

use std::any::Any;
use std::path::{Path, PathBuf};

use super::chain::{Chain, sources};
use super::write::{Held, write};
use crate::agents::keeper::{Keeper, KeptFile};
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Lock, Original};
use crate::repair::{Mode, Options, Purpose, Report};
use crate::undo::Run;
use crate::watch::Watch;

#[derive(Clone)]
pub struct Settings {
    pub rules: Options,
    pub is_dry_run: bool,
    /// Goes ahead although a client that would only miss the change has the session open.
    pub is_forced: bool,
    pub keeps_journal: bool,
}

pub struct FileReport {
    pub path: PathBuf,
    pub is_changed: bool,
    pub is_subagent: bool,
    pub report: Result<Report>,
}

impl FileReport {
    pub fn unchanged(path: &Path, report: Result<Report>) -> Self {
        Self { path: path.to_owned(), is_changed: false, is_subagent: false, report }
    }
}

/// The run that all the files of one repair share. It starts when the first of them is to be written.
pub struct SharedRun<'a> {
    run: Option<Run>,
    /// The session's own transcript, and its subagents'.
    transcripts: &'a [PathBuf],
}

impl<'a> SharedRun<'a> {
    pub fn of(transcripts: &'a [PathBuf]) -> Self {
        Self { run: None, transcripts }
    }

    /// It is later than any run in the journals of `files` and of the session's transcripts.
    fn get(&mut self, keeper: &dyn Keeper, files: &[Box<dyn KeptFile + '_>], watch: &Watch) -> Result<Run> {
        if let Some(run) = self.run {
            return Ok(run);
        }
        let mut latest = None;
        for file in files {
            latest = latest.max(file.journals().latest_run(watch)?);
        }
        if self.transcripts.len() > 1 {
            // A file that cannot be reached is skipped here. Its own repair reports the error.
            for file in self.transcripts.iter().filter_map(|path| keeper.file(path).ok()) {
                latest = latest.max(file.journals().latest_run(watch)?);
            }
        }
        let id = keeper.session_id(&keeper.known_path(&self.transcripts[0])?);
        Ok(*self.run.insert(Run::after(latest, &id)))
    }
}

/// Keeps clients out of the sessions whose files are about to be replaced, until it is dropped.
#[derive(Default)]
pub struct Lockout(Vec<(String, Option<Box<dyn Any>>)>);

impl Lockout {
    /// # Errors
    /// If a client has the file open, and would lose turns.
    pub fn add(&mut self, keeper: &dyn Keeper, path: &Path, file: &dyn KeptFile, watch: &Watch) -> Result<()> {
        // One session can have several files, as after a rewind, and has one lock.
        let id = keeper.session_id(path);
        if self.0.iter().all(|(held, _)| *held != id) {
            self.0.push((id, file.lock_out_client(watch)?));
        }
        file.last_look(&Original::open(&file.journals().target)?)
    }
}

/// Reads a healthy file once; otherwise rewrites it under its lock. Returns the file's own report, and then a report
/// for each inherited file that has findings.
///
/// # Errors
/// Whatever the error, the conversation's own file is as it was.
pub fn mend(chain: &Chain, settings: &Settings, run: &mut SharedRun, watch: &Watch) -> Result<Vec<FileReport>> {
    if settings.is_dry_run {
        return Ok(by_file(chain, foresee(chain, &settings.rules, watch)?, &[]));
    }
    // The scrub has had a first look of its own.
    if settings.rules.mode != Mode::Scrub
        && let Some(report) = first_look(chain, settings, watch)?
    {
        return Ok(by_file(chain, report, &[]));
    }
    rewrite(chain, settings, run, watch)
}

fn purpose<'a>(own: &'a dyn KeptFile, options: &'a Options, is_client_open: bool) -> Purpose<'a> {
    Purpose { options, side_folder: own.journals().side_folder.as_deref(), is_client_open }
}

/// The report, if there is nothing to repair. It takes no lock and no fingerprint, to keep healthy files fast.
fn first_look(chain: &Chain, settings: &Settings, watch: &Watch) -> Result<Option<Report>> {
    let (files, own) = (chain.open(watch)?, chain.keeper.file(chain.path(0))?);
    if !settings.is_forced {
        own.refuse_if_running(watch)?;
    }
    own.journals().tidy(watch)?;
    chain.keeper.report_if_healthy(chain.path(0), sources(&files, watch)?, Purpose::in_memory(&settings.rules))
}

/// The report that a real run would give.
fn foresee(chain: &Chain, options: &Options, watch: &Watch) -> Result<Report> {
    let (keeper, path, files) = (chain.keeper, chain.path(0), chain.open(watch)?);
    let sources = sources(&files, watch)?;
    if let Some(report) = keeper.report_if_healthy(path, sources.clone(), Purpose::in_memory(options))? {
        return Ok(report);
    }
    let own = keeper.file(&keeper.known_path(path)?)?;
    Ok(keeper.plan(path, sources, purpose(&*own, options, false))?.report)
}

fn rewrite(chain: &Chain, settings: &Settings, run: &mut SharedRun, watch: &Watch) -> Result<Vec<FileReport>> {
    let keeper = chain.keeper;
    let mut members = vec![keeper.file(&keeper.known_path(chain.path(0))?)?];
    for index in 1..chain.len() {
        members.push(keeper.file(chain.path(index)).map_err(chain.in_file(index))?);
    }
    let own = &*members[0];
    let is_client_open = match own.refuse_if_running(watch) {
        Err(error) if !settings.is_forced => return Err(error),
        result => result.is_err(),
    };
    // Locks are taken oldest file first, so that the repairs of two forks cannot deadlock.
    let mut locks = Vec::new();
    for member in members.iter().rev() {
        locks.push(Lock::acquire(&member.journals().target, watch)?);
    }
    locks.reverse();
    let mut lockout = Lockout::default();
    lockout.add(keeper, chain.path(0), own, watch)?;

    let files = chain.open(watch)?;
    let sources = sources(&files, watch)?;
    let fingerprints = sources.iter().map(|&source| Fingerprint::of(source)).collect::<Result<Vec<_>>>()?;
    let plan = keeper.plan(chain.path(0), sources, purpose(own, &settings.rules, is_client_open))?;

    let changing: Vec<_> = (0..files.len()).filter(|&index| !plan.edits[index].replacements.is_empty()).collect();
    for &index in &changing {
        if files[index].expanded.is_some() {
            return Err(chain.in_file(index)(Error::Compressed));
        }
        if index > 0 {
            lockout.add(keeper, chain.path(index), &*members[index], watch).map_err(chain.in_file(index))?;
        }
    }
    let run =
        if settings.keeps_journal && !changing.is_empty() { Some(run.get(keeper, &members, watch)?) } else { None };
    // The conversation's own file is written last, since it holds the mark that the error has been handled.
    for (index, file) in files.into_iter().enumerate().rev() {
        if !changing.contains(&index) {
            continue;
        }
        tracing::debug!(path = ?chain.path(index), is_inherited = index > 0, "rewriting");
        let (held, member) =
            (Held { lock: &locks[index], original: file.original, planned: fingerprints[index] }, &members[index]);
        write(held, &plan.edits[index], member.journals(), run, |original| member.last_look(original))
            .map_err(chain.in_file(index))?;
        if index != changing[0] {
            watch.end_commit();
        }
    }
    Ok(by_file(chain, plan.report, &changing))
}

/// An inherited file has a report only if it has findings.
fn by_file(chain: &Chain, mut report: Report, changed: &[usize]) -> Vec<FileReport> {
    let of_file = |index, report| FileReport {
        is_changed: changed.contains(&index),
        ..FileReport::unchanged(chain.path(index), Ok(report))
    };
    let mut reports = Vec::new();
    for index in (1..chain.len()).rev() {
        let start = report.findings.partition_point(|finding| (finding.file as usize) < index);
        let findings = report.findings.split_off(start);
        if !findings.is_empty() {
            reports.push(of_file(index, Report { findings, ..Report::default() }));
        }
    }
    reports.push(of_file(0, report));
    reports.reverse();
    reports
}
