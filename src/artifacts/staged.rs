//! Copies that appear in the store whole or not at all, and never replace anything.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read};
use std::rc::Rc;
use std::time::Duration;

use super::tree::open_regular;
use crate::fs::{self, Directory};
use crate::job::JobContext;

/// With `.tmp-` in it, a store passes over it. The file's own name is left out, as it may be at the length limit.
const TEMPORARY: &str = ".tmp-threadmend-";
/// Progress is reported after each such part of a copy.
const COPY_STEP: u64 = 32 << 20;
/// On a disk without locks, only its age shows that a copy has been abandoned.
const ABANDONED_AFTER: Duration = Duration::from_hours(24);

/// A copy under a temporary name, locked to show that its run is alive. Dropping it removes it.
pub struct Staged {
    dir: Rc<Directory>,
    name: OsString,
    file: File,
    is_named: bool,
}

/// A copy whose data is on disk. Only this can be given its name: were a power cut to leave the name without the
/// data, no later run could mend it.
pub struct Synced(Staged);

impl Staged {
    pub fn copy(source: &File, metadata: &Metadata, dir: Rc<Directory>, job: &JobContext) -> io::Result<Self> {
        let staged = Self::create(dir)?;
        fs::copy_access(metadata, &staged.file)?;
        while io::copy(&mut source.take(COPY_STEP), &mut &staged.file)? == COPY_STEP {
            fs::sync_file(&staged.file)?;
            job.step().map_err(io::Error::other)?;
        }
        Ok(staged)
    }

    fn create(mut dir: Rc<Directory>) -> io::Result<Self> {
        loop {
            let name = OsString::from(format!("{TEMPORARY}{}", fs::unique_word()));
            let staged = Self { file: dir.create_private_file(&name)?, dir, name, is_named: false };
            // Where locks do not work, `clear_leftovers` goes by age.
            let _ = staged.file.lock();
            // Another run may have taken it for a leftover before it was locked.
            if fs::if_present(staged.dir.kind_of(&staged.name))?.is_some() {
                return Ok(staged);
            }
            dir = Rc::clone(&staged.dir);
        }
    }

    /// The copies share the wait for the disk.
    pub fn sync_all(copies: Vec<Self>, job: &JobContext) -> impl Iterator<Item = io::Result<Synced>> {
        let files: Vec<_> = copies.iter().map(|copy| &copy.file).collect();
        let results = fs::sync_files(&files, || job.step().map_err(io::Error::other));
        results.into_iter().zip(copies).map(|(result, copy)| result.map(|()| Synced(copy)))
    }
}

impl Synced {
    /// Fails with `AlreadyExists` if `name` has been taken meanwhile.
    pub fn name(mut self, name: &OsStr) -> io::Result<()> {
        self.0.dir.rename_new(&self.0.name, name)?;
        self.0.is_named = true;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_named {
            // If this fails, the next run clears it as a leftover.
            let _ = self.dir.remove_file(&self.name);
        }
    }
}

/// Removes the copies that killed runs left unfinished. It goes on past one that it cannot remove.
pub fn clear_leftovers(dir: &Directory) -> io::Result<()> {
    let mut names = Vec::new();
    for entry in dir.entries()? {
        let (name, _) = entry?;
        if name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()) {
            names.push(name);
        }
    }
    // The listing is closed by now, so that clearing needs no more descriptors than copying does.
    let mut outcome = Ok(());
    for name in &names {
        if let Err(error) = fs::if_present(remove_if_abandoned(dir, name)) {
            outcome = Err(error);
        }
    }
    outcome
}

fn remove_if_abandoned(dir: &Directory, name: &OsStr) -> io::Result<()> {
    let (file, metadata) = open_regular(dir, name)?;
    // NFS gives a file that is open for reading only a shared lock.
    let is_abandoned = match file.try_lock_shared() {
        Ok(()) => true,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(_)) => metadata.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER),
    };
    if is_abandoned {
        tracing::debug!(?name, "removing a copy that a killed run left");
        dir.remove_file(name)?;
    }
    Ok(())
}
