//! Decides for each side file whether the store lacks it, has it, or has another.

use std::convert::identity;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;
use foldhash::HashSet;
use serde::Serialize;

use super::store::{Staged, Store, clear_leftovers};
use super::walk::{Artifact, Folder, Found, open_regular, walk};
use crate::error::Result;
use crate::jsonl::Source;
use crate::parallel::Crew;
use crate::watch::Watch;

/// Copies are flushed this many at a time, so that they share the wait for the disk.
const BATCH: usize = 64;
/// Fewer files than this do not pay for starting a thread.
const FILES_PER_THREAD: usize = 16;

#[derive(Debug, Default, Serialize)]
pub struct CarryReport {
    pub copied: Vec<Artifact>,
    pub identical: Vec<Artifact>,
    pub conflicts: Vec<Artifact>,
    pub skipped: Vec<Artifact>,
}

enum Outcome {
    Copied,
    Identical,
    Conflict(String),
    Skipped(String),
}

/// # Errors
/// Only when the call is given up: one file's trouble goes into the report.
pub fn carry_back(root: &Path, store_home: &Path, watch: &Watch) -> Result<CarryReport> {
    let (mut report, mut store, mut cleared) = (CarryReport::default(), Store::new(store_home), HashSet::default());
    walk(root, watch, |folder, run| {
        let has_side_files = run.iter().any(|(_, found)| matches!(found, Found::SideFile));
        let target = has_side_files.then(|| store.folder(folder.names));
        if let Some(Ok(target)) = target
            && cleared.insert(folder.names.to_vec())
        {
            clear_leftovers(target);
        }
        let crew = Crew::for_parts(run.len() / FILES_PER_THREAD);
        let carry_part = |part: Vec<_>| -> Vec<_> {
            part.chunks(BATCH / crew.size()).flat_map(|batch| carry(folder, target.as_ref(), batch, watch)).collect()
        };
        for (artifact, outcome) in crew.map_split(run, carry_part).into_iter().flatten() {
            report.add(artifact, outcome);
        }
        watch.step()
    })?;
    Ok(report)
}

/// Stages every copy of `batch` before it publishes any. `target` is there if the batch has a side file.
fn carry(
    folder: &Folder,
    target: Option<&io::Result<&Dir>>,
    batch: &[(&OsStr, Found)],
    watch: &Watch,
) -> Vec<(Artifact, Outcome)> {
    let begin = |(name, found): &(&OsStr, Found)| match (found, target) {
        (Found::SideFile, Some(Ok(target))) => Some(stage(folder, target, name, watch)),
        (Found::SideFile, Some(Err(error))) => {
            Some(Err(Outcome::Conflict(format!("the store's folder cannot be used: {error}"))))
        }
        (Found::Refused(reason), _) => Some(Err(Outcome::Skipped(reason.clone()))),
        _ => None,
    };
    let is_wanted = || watch.step().is_ok();
    let pending: Vec<_> =
        batch.iter().take_while(|_| is_wanted()).filter_map(|entry| Some((entry.0, begin(entry)?))).collect();
    let finish = |(name, staged): (_, Result<_, _>)| {
        let outcome = staged.map_or_else(identity, |(staged, target)| publish(staged, folder, target, name, watch));
        (folder.artifact(name), outcome)
    };
    pending.into_iter().take_while(|_| is_wanted()).map(finish).collect()
}

impl CarryReport {
    fn add(&mut self, artifact: Artifact, outcome: Outcome) {
        match outcome {
            Outcome::Copied => self.copied.push(artifact),
            Outcome::Identical => self.identical.push(artifact),
            Outcome::Conflict(reason) => self.conflicts.push(artifact.because(reason)),
            Outcome::Skipped(reason) => self.skipped.push(artifact.because(reason)),
        }
    }
}

fn failed(error: &io::Error) -> Outcome {
    Outcome::Conflict(format!("the copy failed: {error}"))
}

/// A copy ready to be published, or why there is none.
fn stage<'a>(folder: &Folder, target: &'a Dir, name: &OsStr, watch: &Watch) -> Result<(Staged<'a>, &'a Dir), Outcome> {
    let (source, metadata) = open_regular(folder.dir, name).map_err(|error| failed(&error))?;
    if let Some(outcome) = compare(Source::file(&source, metadata.len(), watch), target, name) {
        return Err(outcome);
    }
    Ok((Staged::copy(&source, &metadata, target, watch).map_err(|error| failed(&error))?, target))
}

fn publish(staged: Staged, folder: &Folder, target: &Dir, name: &OsStr, watch: &Watch) -> Outcome {
    match staged.publish(name) {
        Ok(()) => Outcome::Copied,
        // Another run got there first.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            stage(folder, target, name, watch).err().unwrap_or_else(|| failed(&error))
        }
        Err(error) => failed(&error),
    }
}

/// Nothing if the store has no such file.
fn compare(ours: Source, target: &Dir, name: &OsStr) -> Option<Outcome> {
    let (file, metadata) = match open_regular(target, name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(_) if target.symlink_metadata(name).is_ok_and(|metadata| !metadata.is_file()) => {
            return Some(Outcome::Conflict("the store has a link, a folder or a special file of this name".to_owned()));
        }
        Err(error) => return Some(Outcome::Conflict(format!("the store's file cannot be read: {error}"))),
        Ok(opened) => opened,
    };
    Some(match have_same_bytes(ours, Source::file(&file, metadata.len(), ours.watch)) {
        Ok(true) => Outcome::Identical,
        Ok(false) => {
            Outcome::Conflict("the store has a different file of this name, which is never overwritten".to_owned())
        }
        Err(error) => Outcome::Conflict(format!("the files cannot be compared: {error}")),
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
