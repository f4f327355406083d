//! Copies files to the store under temporary names, so that each appears complete or not at all, and never replaces
//! another file.
//!
//! Copies are flushed in batches of up to 256: with one `syncfs` on Linux 5.8 or later on ext4, XFS, Btrfs or F2FS,
//! with one `F_FULLFSYNC` on macOS, and file by file elsewhere. The next run deletes the temporary files of a run that
//! was killed. On a disk without locks, it deletes those that are a day old.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read};
use std::rc::Rc;
use std::time::Duration;

use super::tree::open_regular;
use crate::fs::{self, Directory};
use crate::job::JobContext;

/// The prefix of a temporary name. A store skips any name that contains `.tmp-`. The file's own name is not included,
/// because it may already be as long as the file system allows.
const TEMPORARY: &str = ".tmp-threadmend-";
/// A copy reports progress each time it has written this many bytes.
const COPY_STEP: u64 = 32 << 20;
/// On a file system without locks, a temporary copy counts as abandoned when it is older than this.
const ABANDONED_AFTER: Duration = Duration::from_hours(24);

/// A copy under a temporary name. It is locked to show other runs that it is in use, and removed when it is dropped.
pub struct Staged {
    dir: Rc<Directory>,
    name: OsString,
    file: File,
    is_named: bool,
}

/// A copy whose data has been flushed to disk. Only such a copy can get its final name. Otherwise a power cut could
/// leave a named file without its data, and later runs would never overwrite that file.
pub struct Synced(Staged);

impl Staged {
    pub fn copy(source: &File, metadata: &Metadata, dir: Rc<Directory>, job: &JobContext) -> io::Result<Self> {
        let staged = Self::create(dir)?;
        fs::copy_access(metadata, &staged.file)?;
        while io::copy(&mut source.take(COPY_STEP), &mut &staged.file)? == COPY_STEP {
            fs::sync_file(&staged.file)?;
            job.step()?;
        }
        Ok(staged)
    }

    fn create(mut dir: Rc<Directory>) -> io::Result<Self> {
        loop {
            let name = OsString::from(format!("{TEMPORARY}{}", fs::random_suffix()));
            let staged = Self { file: dir.create_private_file(&name)?, dir, name, is_named: false };
            // If locking is unsupported, `clear_leftovers` uses the file's age instead.
            let _ = staged.file.lock();
            // Another run may have removed the file as abandoned before we locked it.
            if fs::if_present(staged.dir.kind_of(&staged.name))?.is_some() {
                return Ok(staged);
            }
            dir = Rc::clone(&staged.dir);
        }
    }

    /// Flushes all `copies` together, which is faster than flushing them one by one. Returns a result for each.
    pub fn sync_all(copies: Vec<Self>, job: &JobContext) -> impl Iterator<Item = io::Result<Synced>> {
        let files: Vec<_> = copies.iter().map(|copy| &copy.file).collect();
        let results = fs::sync_files(&files, || job.step().map_err(io::Error::other));
        results.into_iter().zip(copies).map(|(result, copy)| result.map(|()| Synced(copy)))
    }
}

impl Synced {
    /// Gives the copy its final name. Fails with `AlreadyExists` if another run has created that name in the meantime.
    pub fn name(mut self, name: &OsStr) -> io::Result<()> {
        self.0.dir.rename_new(&self.0.name, name)?;
        self.0.is_named = true;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_named {
            // If this fails, the next run removes the file.
            let _ = self.dir.remove_file(&self.name);
        }
    }
}

/// Removes the unfinished copies that killed runs left in `dir`. If one cannot be removed, the others are still tried.
pub fn clear_leftovers(dir: &Directory) -> io::Result<()> {
    let mut names = Vec::new();
    for entry in dir.entries()? {
        let (name, _) = entry?;
        if name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()) {
            names.push(name);
        }
    }
    // The listing is closed by now, so this loop needs no more descriptors than copying does.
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
    // We ask for a shared lock, because NFS grants no exclusive lock on a file that is open only for reading.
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
