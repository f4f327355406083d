//! Compares each side file with the shared store, and copies those that the store lacks. If the store has a different
//! file of the same name, that is reported as a conflict and nothing is overwritten.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;

use foldhash::HashSet;

use super::staged::{Staged, clear_leftovers};
use super::tree::{FolderTree, open_regular};
use super::walk::{Artifact, FileKind, ListedFile, walk};
use crate::error::{Error, Result};
use crate::fs::{self, Directory, EntryKind};
use crate::job::JobContext;
use crate::jsonl::Source;
use crate::memory;
use crate::parallel::WorkerSet;

/// A thread holds up to this many copies open, to flush them together.
const LARGEST_BATCH: u64 = 256;
/// One batch uses at most the process's descriptor limit divided by this number. The host needs the other descriptors.
const DESCRIPTOR_SHARE: u64 = 32;
/// With fewer files than this, using another thread costs more time than it saves.
const FILES_PER_THREAD: usize = 32;
/// An estimate of the memory for one file's outcome and its row in the report.
const BYTES_PER_FILE: usize = 1024;

#[derive(Debug, Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct CarryReport {
    pub copied: Vec<Artifact>,
    pub identical: Vec<Artifact>,
    pub conflicts: Vec<Artifact>,
    pub skipped: Vec<Artifact>,
}

enum CopyOutcome {
    Copied,
    Identical,
    Conflict(&'static str),
    /// Holds a description of the step that failed, and the error.
    Failed(&'static str, io::Error),
}

const COPY_FAILED: &str = "the copy failed";

impl CopyOutcome {
    /// Returns whether the copy may succeed when it is tried alone. A batch can use up the last descriptors, and
    /// another run can create the same file while our copy waits in a batch.
    fn should_retry(&self) -> bool {
        matches!(self, Self::Failed(_, error)
            if fs::is_out_of_descriptors(error) || error.kind() == ErrorKind::AlreadyExists)
    }
}

/// Copies the side files below `root` that the store at `store_home` lacks, and reports the outcome for each file.
///
/// # Errors
/// Fails only if the job is cancelled. An error with a single file goes into the report.
pub fn carry_back(root: &Path, store_home: &Path, job: &JobContext) -> Result<CarryReport> {
    let mut report = CarryReport::default();
    let listed = walk(root, job)?;
    memory::claim(listed.len() * BYTES_PER_FILE);
    let mut side_files = Vec::new();
    for file in &listed {
        match &file.kind {
            FileKind::SideFile => side_files.push(file),
            FileKind::Skipped(reason) => report.skipped.push(file.artifact().because(*reason)),
            FileKind::Unreadable(reason) => report.skipped.push(file.artifact().because(reason)),
            FileKind::Metadata(_) => {}
        }
    }

    let batch_size = (fs::descriptor_limit() / DESCRIPTOR_SHARE).clamp(1, LARGEST_BATCH) as usize;
    let parts = WorkerSet::for_parts(side_files.len() / FILES_PER_THREAD).map_split(&side_files, |part| {
        let mut copier = Copier::new(root, store_home, job);
        part.chunks(batch_size).map(|batch| copier.carry(batch)).collect::<Result<Vec<_>>>()
    });

    let mut copier = Copier::new(root, store_home, job);
    for part in parts {
        for (file, outcome) in part?.into_iter().flatten() {
            if outcome.should_retry() {
                tracing::debug!(name = ?file.name, "trying again, with no other copy open");
                report.extend(copier.carry(&[file])?);
            } else {
                report.extend([(file, outcome)]);
            }
        }
    }
    Ok(report)
}

impl CarryReport {
    fn extend<'a>(&mut self, outcomes: impl IntoIterator<Item = (&'a ListedFile, CopyOutcome)>) {
        for (file, outcome) in outcomes {
            let artifact = file.artifact();
            match outcome {
                CopyOutcome::Copied => self.copied.push(artifact),
                CopyOutcome::Identical => self.identical.push(artifact),
                CopyOutcome::Conflict(reason) => self.conflicts.push(artifact.because(reason)),
                CopyOutcome::Failed(what, cause) => self.conflicts.push(artifact.because(format!("{what}: {cause}"))),
            }
        }
    }
}

/// Copies files on one thread, and keeps that thread's current folder open in the working copy and in the store.
struct Copier<'a> {
    working_copy: FolderTree<'a>,
    store: FolderTree<'a>,
    /// The store's folders from which the temporary files of earlier runs have already been removed.
    cleared: HashSet<&'a [OsString]>,
    job: &'a JobContext,
}

impl<'a> Copier<'a> {
    fn new(root: &'a Path, store_home: &'a Path, job: &'a JobContext) -> Self {
        Self {
            working_copy: FolderTree::reading(root),
            store: FolderTree::creating(store_home),
            cleared: HashSet::default(),
            job,
        }
    }

    /// Copies each file of `batch` under a temporary name, flushes the copies together, and then renames them.
    fn carry(&mut self, batch: &[&'a ListedFile]) -> Result<Vec<(&'a ListedFile, CopyOutcome)>> {
        let mut outcomes = Vec::new();
        let mut copies = Vec::new();
        let mut places = Vec::new();
        for (place, &file) in batch.iter().enumerate() {
            self.job.step()?;
            match self.stage(file) {
                Ok(copy) => {
                    copies.push(copy);
                    places.push(place);
                    outcomes.push((file, CopyOutcome::Copied));
                }
                Err(outcome) => outcomes.push((file, outcome)),
            }
        }
        for (place, synced) in places.into_iter().zip(Staged::sync_all(copies, self.job)) {
            self.job.step()?;
            if let Err(error) = synced.and_then(|copy| copy.name(&batch[place].name)) {
                outcomes[place].1 = CopyOutcome::Failed(COPY_FAILED, error);
            }
        }
        self.job.check()?;
        Ok(outcomes)
    }

    /// Copies a file to the store under a temporary name. If no copy is needed or possible, returns the outcome as the
    /// error.
    fn stage(&mut self, ListedFile { folder, name, .. }: &'a ListedFile) -> Result<Staged, CopyOutcome> {
        let failed = |what| move |error| CopyOutcome::Failed(what, error);
        let target = self.store.folder(&folder.names).map_err(failed("the store's folder cannot be used"))?;
        self.clear_once(&folder.names, &target).map_err(failed(COPY_FAILED))?;
        let opened = self.working_copy.folder(&folder.names).and_then(|dir| open_regular(&dir, name));
        let (source, metadata) = opened.map_err(failed(COPY_FAILED))?;
        match compare(Source::file(&source, metadata.len(), self.job), &target, name) {
            Some(outcome) => Err(outcome),
            None => Staged::copy(&source, &metadata, target, self.job).map_err(failed(COPY_FAILED)),
        }
    }

    /// Removes the temporary files of earlier runs from `target`, once for each folder. Fails only if there is no free
    /// descriptor, so that the caller tries again. Any other error is a warning, because such files do no harm.
    fn clear_once(&mut self, names: &'a [OsString], target: &Directory) -> io::Result<()> {
        if self.cleared.contains(names) {
            return Ok(());
        }
        match clear_leftovers(target) {
            Ok(()) => {}
            Err(error) if fs::is_out_of_descriptors(&error) => return Err(error),
            Err(error) => {
                let error = Error::from(error);
                self.job.warn_that("an earlier run's temporary files stay in the store", &error);
            }
        }
        self.cleared.insert(names);
        Ok(())
    }
}

/// Compares our file with the store's file of the same name. Returns `None` if the store has no such file.
fn compare(ours: Source, target: &Directory, name: &OsStr) -> Option<CopyOutcome> {
    let (file, metadata) = match open_regular(target, name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(_) if target.kind_of(name).is_ok_and(|kind| kind != EntryKind::File) => {
            return Some(CopyOutcome::Conflict("the store has a link, a folder or a special file of this name"));
        }
        Err(error) => return Some(CopyOutcome::Failed("the store's file cannot be read", error)),
        Ok(opened) => opened,
    };
    Some(match have_same_bytes(ours, Source::file(&file, metadata.len(), ours.job)) {
        Ok(true) => CopyOutcome::Identical,
        Ok(false) => CopyOutcome::Conflict("the store has a different file of this name, which is never overwritten"),
        Err(error) => CopyOutcome::Failed("the files cannot be compared", io::Error::other(error)),
    })
}

fn have_same_bytes(first: Source, second: Source) -> Result<bool> {
    const CHUNK: u64 = 64 << 10;
    if first.len != second.len {
        return Ok(false);
    }
    for start in (0..first.len).step_by(CHUNK as usize) {
        let chunk = start..first.len.min(start + CHUNK);
        if first.read(chunk.clone())? != second.read(chunk)? {
            return Ok(false);
        }
    }
    Ok(true)
}
