//! Decides for each side file whether the store lacks it, has it, or has another, and copies those that it lacks.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;

use foldhash::HashSet;

use super::staged::{Staged, clear_leftovers};
use super::tree::{FolderTree, open_regular};
use super::walk::{Artifact, FileKind, Sighting, walk};
use crate::error::{Error, Result};
use crate::fs::{self, Directory, EntryKind};
use crate::job::JobContext;
use crate::jsonl::Source;
use crate::memory;
use crate::parallel::WorkerSet;

/// A thread holds up to this many copies open, to flush them together.
const LARGEST_BATCH: u64 = 256;
/// A batch takes about one in this many of the process's descriptors at most. The host needs the others.
const DESCRIPTOR_SHARE: u64 = 32;
/// Fewer files than this do not pay for starting a thread.
const FILES_PER_THREAD: usize = 32;
/// About the memory that a file's outcome and its row of the report take.
const BYTES_PER_FILE: usize = 1024;

#[derive(Debug, Default)]
pub struct CarryReport {
    pub copied: Vec<Artifact>,
    pub identical: Vec<Artifact>,
    pub conflicts: Vec<Artifact>,
    pub skipped: Vec<Artifact>,
}

enum Outcome {
    Copied,
    Identical,
    Conflict(&'static str),
    /// What went wrong, and its cause.
    Failed(&'static str, io::Error),
}

const COPY_FAILED: &str = "the copy failed";

impl Outcome {
    /// A batch can use up the last descriptors, and another run can take a name while its copy waits in one.
    fn deserves_a_retry(&self) -> bool {
        matches!(self, Self::Failed(_, error)
            if fs::is_out_of_descriptors(error) || error.kind() == ErrorKind::AlreadyExists)
    }
}

/// # Errors
/// Only when the call is given up: one file's trouble goes into the report.
pub fn carry_back(root: &Path, store_home: &Path, job: &JobContext) -> Result<CarryReport> {
    let (mut report, listed) = (CarryReport::default(), walk(root, job)?);
    memory::claim(listed.len() * BYTES_PER_FILE);
    let mut side_files = Vec::new();
    for file in &listed {
        match &file.kind {
            FileKind::SideFile => side_files.push(file),
            FileKind::Refused(reason) => report.skipped.push(file.artifact().because(*reason)),
            FileKind::Unreadable(reason) => report.skipped.push(file.artifact().because(reason)),
            FileKind::Metadata(_) => {}
        }
    }

    let batch_size = (fs::descriptor_limit() / DESCRIPTOR_SHARE).clamp(1, LARGEST_BATCH) as usize;
    let parts = WorkerSet::for_parts(side_files.len() / FILES_PER_THREAD).map_split(&side_files, |part| {
        let mut carrier = Carrier::new(root, store_home, job);
        part.chunks(batch_size).map(|batch| carrier.carry(batch)).collect::<Result<Vec<_>>>()
    });

    let mut carrier = Carrier::new(root, store_home, job);
    for part in parts {
        for (file, outcome) in part?.into_iter().flatten() {
            if outcome.deserves_a_retry() {
                tracing::debug!(name = ?file.name, "trying again, with no other copy open");
                report.extend(carrier.carry(&[file])?);
            } else {
                report.extend([(file, outcome)]);
            }
        }
    }
    Ok(report)
}

impl CarryReport {
    fn extend<'a>(&mut self, outcomes: impl IntoIterator<Item = (&'a Sighting, Outcome)>) {
        for (file, outcome) in outcomes {
            let artifact = file.artifact();
            match outcome {
                Outcome::Copied => self.copied.push(artifact),
                Outcome::Identical => self.identical.push(artifact),
                Outcome::Conflict(reason) => self.conflicts.push(artifact.because(reason)),
                Outcome::Failed(what, cause) => self.conflicts.push(artifact.because(format!("{what}: {cause}"))),
            }
        }
    }
}

/// One thread's place in the two trees.
struct Carrier<'a> {
    working_copy: FolderTree<'a>,
    store: FolderTree<'a>,
    /// The store's folders that have been cleared of leftovers.
    cleared: HashSet<&'a [OsString]>,
    job: &'a JobContext,
}

impl<'a> Carrier<'a> {
    fn new(root: &'a Path, store_home: &'a Path, job: &'a JobContext) -> Self {
        Self {
            working_copy: FolderTree::reading(root),
            store: FolderTree::creating(store_home),
            cleared: HashSet::default(),
            job,
        }
    }

    /// Stages every copy, flushes them together, and then names them.
    fn carry(&mut self, batch: &[&'a Sighting]) -> Result<Vec<(&'a Sighting, Outcome)>> {
        let (mut outcomes, mut copies, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (place, &file) in batch.iter().enumerate() {
            self.job.step()?;
            match self.stage(file) {
                Ok(copy) => {
                    copies.push(copy);
                    places.push(place);
                    outcomes.push((file, Outcome::Copied));
                }
                Err(outcome) => outcomes.push((file, outcome)),
            }
        }
        for (place, synced) in places.into_iter().zip(Staged::sync_all(copies, self.job)) {
            self.job.step()?;
            if let Err(error) = synced.and_then(|copy| copy.name(&batch[place].name)) {
                outcomes[place].1 = Outcome::Failed(COPY_FAILED, error);
            }
        }
        self.job.check()?;
        Ok(outcomes)
    }

    /// A copy under a temporary name, or why there is none.
    fn stage(&mut self, Sighting { folder, name, .. }: &'a Sighting) -> Result<Staged, Outcome> {
        let failed = |what| move |error| Outcome::Failed(what, error);
        let target = self.store.folder(&folder.names).map_err(failed("the store's folder cannot be used"))?;
        self.clear_once(&folder.names, &target).map_err(failed(COPY_FAILED))?;
        let opened = self.working_copy.folder(&folder.names).and_then(|dir| open_regular(&dir, name));
        let (source, metadata) = opened.map_err(failed(COPY_FAILED))?;
        match compare(Source::file(&source, metadata.len(), self.job), &target, name) {
            Some(outcome) => Err(outcome),
            None => Staged::copy(&source, &metadata, target, self.job).map_err(failed(COPY_FAILED)),
        }
    }

    /// Fails only for want of a descriptor, so that it is tried again. Leftovers that stay do no harm.
    fn clear_once(&mut self, names: &'a [OsString], target: &Directory) -> io::Result<()> {
        if self.cleared.contains(names) {
            return Ok(());
        }
        match clear_leftovers(target) {
            Ok(()) => {}
            Err(error) if fs::is_out_of_descriptors(&error) => return Err(error),
            Err(error) => {
                let error = Error::from(error);
                self.job.warn(error.code(), format!("an earlier run's temporary files stay in the store: {error}"));
            }
        }
        self.cleared.insert(names);
        Ok(())
    }
}

/// Nothing if the store has no such file.
fn compare(ours: Source, target: &Directory, name: &OsStr) -> Option<Outcome> {
    let (file, metadata) = match open_regular(target, name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(_) if target.kind_of(name).is_ok_and(|kind| kind != EntryKind::File) => {
            return Some(Outcome::Conflict("the store has a link, a folder or a special file of this name"));
        }
        Err(error) => return Some(Outcome::Failed("the store's file cannot be read", error)),
        Ok(opened) => opened,
    };
    Some(match have_same_bytes(ours, Source::file(&file, metadata.len(), ours.job)) {
        Ok(true) => Outcome::Identical,
        Ok(false) => Outcome::Conflict("the store has a different file of this name, which is never overwritten"),
        Err(error) => Outcome::Failed("the files cannot be compared", io::Error::other(error)),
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
