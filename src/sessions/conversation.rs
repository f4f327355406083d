//! Repairs one conversation. It has one file, unless it is a Codex fork that inherits from other files.
//!
//! The repair is planned without a lock, so a repair reads a file only once, just as a check does. The plan is made
//! again under the lock only if a file has changed in the meantime or a client has the session open.

use std::path::{Path, PathBuf};

use super::backends::Located;
use super::cleanup;
use crate::agents::backend::{ClientGuard, Links, Relatives};
use crate::error::{Error, Result};
use crate::fs::{Fingerprint, Lock, Original};
use crate::import::zstd;
use crate::job::JobContext;
use crate::jsonl::Source;
use crate::repair::{Plan, RepairContext, Report, RuleSettings, State};
use crate::undo::{Operation, Planned};

#[derive(Clone, Default)]
pub struct RepairSettings {
    pub rules: RuleSettings,
    pub is_dry_run: bool,
    /// Repairs the session even if a client has it open, provided that the client would only miss the change.
    pub is_forced: bool,
    pub keeps_journal: bool,
    /// The number of a larger operation that this repair is part of.
    pub operation: Option<u64>,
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

/// Returns the operation for a repair's journals. It is given the files that are about to be written.
pub type StartOperation<'a> = &'a mut dyn FnMut(&[Located]) -> Result<Operation>;

struct OpenFile {
    original: Original,
    /// The decompressed contents, if the file is compressed.
    expanded: Option<Vec<u8>>,
    /// How many bytes of the file, after any decompression, belong to the conversation.
    len: u64,
}

impl OpenFile {
    fn open(path: &Path, inherited_end: Option<u64>, job: &JobContext) -> Result<Self> {
        let original = Original::open(path)?;
        let expanded = zstd::expand(original.source(job))?;
        let whole = match &expanded {
            Some(text) => Source::memory(text, job),
            None => original.stable_source(job)?,
        };
        let len = match inherited_end {
            // The saved offset may have shifted into the middle of a line. Cut at the line's start, so that a valid
            // record does not look truncated.
            Some(end) => whole.prefix(end.min(whole.len)).last_line_start()?,
            None => whole.len,
        };
        Ok(Self { original, expanded, len })
    }

    fn source<'a>(&'a self, job: &'a JobContext) -> Source<'a> {
        let whole = self.expanded.as_ref().map_or(self.original.source(job), |text| Source::memory(text, job));
        whole.prefix(self.len)
    }
}

pub struct ConversationRepair<'a> {
    /// The conversation's own file, and then those that it inherits from, newest first.
    members: Vec<Located<'a>>,
    /// For each entry of `members`, the offset where its inherited part ends. The conversation's own file has `None`.
    ends: Vec<Option<u64>>,
    is_incomplete: bool,
    settings: &'a RepairSettings,
    job: &'a JobContext,
}

impl<'a> ConversationRepair<'a> {
    pub fn new(
        own: &Located<'a>,
        relatives: &Relatives,
        settings: &'a RepairSettings,
        job: &'a JobContext,
    ) -> Result<Self> {
        let mut members = vec![own.clone()];
        let mut ends = vec![None];
        for (path, end) in &relatives.ancestors {
            members.push(own.relative(path)?);
            ends.push(Some(*end));
        }
        Ok(Self { members, ends, is_incomplete: relatives.is_incomplete, settings, job })
    }

    /// Repairs the conversation. Returns the report for its own file, then one for each inherited file that has
    /// findings.
    ///
    /// # Errors
    /// After any error, the conversation's own file is unchanged.
    pub fn repair(mut self, start_operation: StartOperation) -> Result<Vec<FileReport>> {
        if !self.settings.is_dry_run {
            cleanup::run_if_due(&self.members[0], self.job)?;
        }
        let mut files = self.open()?;
        let mut plan = self.plan(&files, false)?;
        if self.settings.is_dry_run || changed_files(&plan).is_empty() {
            return Ok(self.reports(plan.report, &[]));
        }

        // Searching for a symlink to the file is too slow to do for healthy files. It is needed now, because the link
        // decides where the journal and the side files go.
        let own = &mut self.members[0];
        let linked = own.backend.locate(&own.file.path, Links::Search)?;
        let mut is_stale = std::mem::replace(&mut own.file, linked).path != own.file.path;
        // Locks are taken oldest file first, so that the repairs of two forks cannot deadlock.
        let mut locks = Vec::new();
        for member in self.members.iter().rev() {
            let target = &member.file.journals.target;
            if let Some(lock) = Lock::try_acquire(target, self.job)? {
                locks.insert(0, lock);
                continue;
            }
            // On a network share, the lock's holder could not replace a file that we keep open.
            files.clear();
            is_stale = true;
            locks.insert(0, Lock::acquire(target, self.job)?);
        }
        let guard = self.guard(0)?;
        let mut fingerprints = self.fingerprints(&files)?;
        for (file, lock) in files.iter().zip(&locks) {
            is_stale |= !file.original.is_unchanged(&lock.target)?;
        }
        if is_stale || guard.is_client_open {
            drop(plan);
            files = self.open()?;
            fingerprints = self.fingerprints(&files)?;
            plan = self.plan(&files, guard.is_client_open)?;
        }

        let changed = changed_files(&plan);
        let _guards = self.guard_ancestors(&changed, &files)?;
        let operation = if self.settings.keeps_journal { Some(start_operation(&self.members)?) } else { None };
        // The conversation's own file is written last, because it holds the mark that says the error has been handled.
        for (index, OpenFile { original, .. }) in files.into_iter().enumerate().rev() {
            if changed.contains(&index) {
                let file = &self.members[index].file;
                tracing::debug!(path = ?file.path, is_inherited = index > 0, "rewriting");
                self.job.end_commit();
                let side_folder = file.side_folder.as_deref();
                let planned =
                    Planned { original, fingerprint: fingerprints[index], edits: &plan.edits[index], side_folder };
                let written = file.journals.write(&locks[index], planned, operation);
                if let Err(error) = written {
                    self.warn_of_rewritten(changed.iter().filter(|&&other| other > index), &error);
                    return Err(self.in_file(index)(error));
                }
            }
        }
        Ok(self.reports(plan.report, &changed))
    }

    fn warn_of_rewritten<'i>(&self, indexes: impl Iterator<Item = &'i usize>, error: &Error) {
        for &index in indexes {
            let path = self.members[index].file.path.display();
            self.job.warn(
                error.code(),
                format!("the repair stopped after it had rewritten {path}; run it again, or undo it"),
            );
        }
    }

    /// Returns a `map_err` function that adds the path of file `index` to an error, unless it is the conversation's own
    /// file.
    fn in_file(&self, index: usize) -> impl Fn(Error) -> Error {
        move |error| if index == 0 { error } else { error.about(&self.members[index].file.path) }
    }

    fn open(&self) -> Result<Vec<OpenFile>> {
        let open = |index: usize| OpenFile::open(&self.members[index].file.path, self.ends[index], self.job);
        (0..self.members.len()).map(|index| open(index).map_err(self.in_file(index))).collect()
    }

    fn fingerprints(&self, files: &[OpenFile]) -> Result<Vec<Fingerprint>> {
        files.iter().map(|file| Fingerprint::read(file.source(self.job))).collect()
    }

    fn plan(&self, files: &[OpenFile], is_client_open: bool) -> Result<Plan> {
        let Located { backend, file, .. } = &self.members[0];
        let repair_context =
            RepairContext { options: &self.settings.rules, side_folder: file.side_folder.as_deref(), is_client_open };
        backend.plan(&file.path, files.iter().map(|file| file.source(self.job)).collect(), repair_context)
    }

    fn guard(&self, index: usize) -> Result<ClientGuard> {
        let Located { backend, file, .. } = &self.members[index];
        backend.guard(file, self.settings.is_forced, self.job).map_err(self.in_file(index))
    }

    /// Checks that every file in `changed` can be written, before any is.
    fn guard_ancestors(&self, changed: &[usize], files: &[OpenFile]) -> Result<Vec<ClientGuard>> {
        let mut guards = Vec::new();
        // A thread that has been rewound has several files, but only one lock.
        let mut guarded = vec![&self.members[0].file.id];
        for &index in changed {
            if files[index].expanded.is_some() {
                return Err(self.in_file(index)(Error::Compressed));
            }
            if !guarded.contains(&&self.members[index].file.id) {
                guarded.push(&self.members[index].file.id);
                guards.push(self.guard(index)?);
            }
        }
        Ok(guards)
    }

    /// Splits the conversation's report into one report per file. The findings are sorted by file.
    fn reports(&self, mut report: Report, changed: &[usize]) -> Vec<FileReport> {
        if self.is_incomplete {
            report.state = report.state.min(State::HistoryMissing);
        }
        let file_report = |index: usize, report| FileReport {
            is_changed: changed.contains(&index),
            ..FileReport::unchanged(&self.members[index].file.path, Ok(report))
        };
        let mut reports = Vec::new();
        for index in (1..self.members.len()).rev() {
            let start = report.findings.partition_point(|finding| (finding.file as usize) < index);
            let findings = report.findings.split_off(start);
            if !findings.is_empty() {
                reports.push(file_report(index, Report { findings, ..Report::default() }));
            }
        }
        reports.push(file_report(0, report));
        reports.reverse();
        reports
    }
}

fn changed_files(plan: &Plan) -> Vec<usize> {
    (0..plan.edits.len()).filter(|&index| !plan.edits[index].replacements.is_empty()).collect()
}
