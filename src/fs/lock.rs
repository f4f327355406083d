//! Lets one rewrite of a file run at a time, across processes.
//!
//! The lock is a file of its own because the transcript's inode is replaced, and because on Windows a lock on the
//! transcript would make the client's appends fail. It exists only while held, so finding one that nobody holds
//! means that a rewrite was killed. Whoever takes it next clears what that one left.

use std::ffi::OsString;
use std::fs::{File, Metadata, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::debug;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::fs::{self, Provisional};
use crate::job::JobContext;

/// With a longer name, a suffix could pass what a file system allows: 255 bytes on most, 143 on eCryptfs.
const LONGEST_NAME: usize = 120;
const LOCK_SUFFIX: &str = ".threadmend.lock";
const SCRATCH_SUFFIX: &str = ".tmp-threadmend";
/// The name of the new file in the scratch folder.
pub(super) const NEW_FILE: &str = "new";
/// How long a holder may go without writing, as when it waits for a writer or flushes its file.
const HOLDER_PATIENCE: Duration = Duration::from_secs(3);

pub struct Lock<'a> {
    /// Closing it releases the lock, however the process ends.
    file: File,
    path: PathBuf,
    /// Of the target, or of its folder if it is gone.
    owner: Metadata,
    /// False if the file system has no locks. The check of the file's bytes before the rename is then what stops one
    /// of two rewrites.
    is_exclusive: bool,
    /// The file that this lock guards, with links resolved.
    pub target: PathBuf,
    pub job: &'a JobContext,
}

fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    let mut hidden = OsString::from(".");
    if name.len() > LONGEST_NAME {
        hidden.push(format!("{:016x}", xxh3_64(name.as_encoded_bytes())));
    } else {
        hidden.push(name);
    }
    hidden.push(suffix);
    target.with_file_name(hidden)
}

impl<'a> Lock<'a> {
    /// Waiting counts as progress for `HOLDER_PATIENCE` after the holder's new file last grew. Then the call's own
    /// time-out starts to run.
    pub fn acquire(target: &Path, job: &'a JobContext) -> Result<Self> {
        let path = beside(target, LOCK_SUFFIX);
        let mut last_seen = None;
        let mut since = Instant::now();
        loop {
            if let Some(lock) = Self::take(fs::open_lock(&path).map_err(Error::at(&path))?, target, job)? {
                return Ok(lock);
            }
            let written = Some(beside(target, SCRATCH_SUFFIX).join(NEW_FILE).metadata().map_or(0, |file| file.len()));
            if written != last_seen {
                debug!(file = %target.display(), "waiting for another rewrite's lock");
                (last_seen, since) = (written, Instant::now());
            }
            if since.elapsed() < HOLDER_PATIENCE {
                job.step()?;
            }
            job.wait(Duration::from_millis(2))?;
        }
    }

    /// The lock, if a killed rewrite left it behind.
    pub fn abandoned(target: &Path, job: &'a JobContext) -> Result<Option<Self>> {
        let path = beside(target, LOCK_SUFFIX);
        if !fs::exists(&path)? {
            return Ok(None);
        }
        Self::take(fs::open_lock(&path).map_err(Error::at(&path))?, target, job)
    }

    /// Clears what killed rewrites have left in `folder` of files that have since been deleted.
    pub fn clear_orphans(folder: &Path, job: &'a JobContext) -> Result<()> {
        for entry in fs::children(folder)? {
            let name = entry.file_name();
            let target = name.to_str().and_then(|name| name.strip_prefix('.')?.strip_suffix(LOCK_SUFFIX));
            if let Some(target) = target.map(|name| folder.join(name))
                && !fs::exists(&target)?
            {
                Self::abandoned(&target, job)?;
            }
        }
        Ok(())
    }

    /// `None` if another holds it.
    fn take(file: File, target: &Path, job: &'a JobContext) -> Result<Option<Self>> {
        let path = beside(target, LOCK_SUFFIX);
        let is_exclusive = match file.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) if fs::is_unsupported(&error) => false,
            Err(TryLockError::Error(error)) => return Err(Error::at(&path)(error)),
        };
        // The last holder may have removed the file between our opening and our locking it.
        if fs::if_present(fs::is_at(&file, &path)).map_err(Error::at(&path))? != Some(true) {
            return Ok(None);
        }
        let owner = target.metadata().or_else(|_| fs::parent(target).metadata())?;
        let lock = Self { file, path, owner, is_exclusive, target: target.to_owned(), job };
        // Should root be killed here, the owner must still be able to take the lock.
        fs::hand_over(&lock.owner, &lock.path).map_err(Error::at(&lock.path))?;
        fs::remove_all(&lock.scratch_folder())?;
        Ok(Some(lock))
    }

    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    pub fn provisional(&self) -> Provisional<'_> {
        Provisional { owner: &self.owner, job: self.job, is_alone: self.is_exclusive }
    }

    /// Where the holder writes the new file. It is a folder so that it can have a `.gitignore`, and its name is fixed
    /// so that the next holder finds what a killed one left.
    pub(super) fn scratch_folder(&self) -> PathBuf {
        beside(&self.target, SCRATCH_SUFFIX)
    }

    pub fn is_scratch_folder(name: &str) -> bool {
        name.starts_with('.') && name.ends_with(SCRATCH_SUFFIX)
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.job.remove_temporary_files();
        // If it stays, the next call takes it for a killed rewrite's and removes it.
        let _ = std::fs::remove_file(&self.path);
        // A child that the host is forking shares the descriptor, so closing it may not be enough.
        let _ = self.file.unlock();
    }
}
