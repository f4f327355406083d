//! Lets one rewrite of a file run at a time, across processes.
//!
//! The lock is a separate file for two reasons: a rewrite replaces the transcript's inode, and on Windows a lock on the
//! transcript would make the client's appends fail. The lock file exists only while it is held, so an unlocked one
//! means that a rewrite was killed. The next process to take the lock removes that rewrite's temporary files.

use std::ffi::OsString;
use std::fs::{File, Metadata, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::debug;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{AtPath, Error, Result};
use crate::fs::{self, TemporaryFiles};
use crate::job::JobContext;

/// A longer file name is replaced by its hash. With a suffix added, it could exceed the file system's limit, which is
/// 255 bytes on most and 143 on eCryptfs.
const LONGEST_NAME: usize = 120;
const LOCK_SUFFIX: &str = ".threadmend.lock";
const SCRATCH_SUFFIX: &str = ".tmp-threadmend";
/// The name of the new file in the scratch folder.
pub(super) const NEW_FILE: &str = "new";
/// How long the lock's holder may go without writing and still count as working. It does not write while it waits for a
/// client to close the file, or while it flushes its new file.
const HOLDER_IDLE_LIMIT: Duration = Duration::from_secs(3);

/// The right to rewrite one file. Dropping the lock removes the job's temporary files and the lock file.
pub struct Lock<'a> {
    /// The open lock file. The system releases the lock when this file is closed, even if the process is killed.
    file: File,
    path: PathBuf,
    /// The metadata of the target, or of its folder if the target is gone. New files get the same owner.
    owner: Metadata,
    /// False if the file system does not support locks. Two rewrites can then run at once, and one of them fails when
    /// it verifies the file's bytes before the rename.
    is_exclusive: bool,
    /// The file that this lock guards, with links resolved.
    pub target: PathBuf,
    pub job: &'a JobContext,
}

/// Returns the path of a hidden file next to `target`, named after it and ending in `suffix`.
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
    /// Takes the lock for `target`, and waits if another rewrite holds it.
    ///
    /// Waiting counts as progress until the holder's new file has not grown for `HOLDER_IDLE_LIMIT`. Only then does
    /// this job's timeout start to run.
    pub fn acquire(target: &Path, job: &'a JobContext) -> Result<Self> {
        let mut last_seen = None;
        let mut since = Instant::now();
        loop {
            if let Some(lock) = Self::try_acquire(target, job)? {
                return Ok(lock);
            }
            let written = Some(beside(target, SCRATCH_SUFFIX).join(NEW_FILE).metadata().map_or(0, |file| file.len()));
            if written != last_seen {
                debug!(file = %target.display(), "waiting for another rewrite's lock");
                last_seen = written;
                since = Instant::now();
            }
            if since.elapsed() < HOLDER_IDLE_LIMIT {
                job.step()?;
            }
            job.wait(Duration::from_millis(2))?;
        }
    }

    /// Takes the lock only if a killed rewrite left its lock file behind, and removes that rewrite's temporary files.
    pub fn abandoned(target: &Path, job: &'a JobContext) -> Result<Option<Self>> {
        if !fs::exists(&beside(target, LOCK_SUFFIX))? {
            return Ok(None);
        }
        Self::try_acquire(target, job)
    }

    /// Removes the lock files and temporary files that killed rewrites left in `folder` for targets that no longer
    /// exist.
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

    /// Opens and locks the lock file. Returns `None` if another rewrite holds the lock or has just removed the file.
    pub fn try_acquire(target: &Path, job: &'a JobContext) -> Result<Option<Self>> {
        let path = beside(target, LOCK_SUFFIX);
        let file = fs::open_lock(&path).at(&path)?;
        let Some(is_exclusive) = lock_outcome(file.try_lock(), &path)? else { return Ok(None) };
        // The previous holder may have removed the lock file after we opened it and before we locked it.
        if fs::if_present(fs::is_at(&file, &path)).at(&path)? != Some(true) {
            return Ok(None);
        }
        let owner = target.metadata().or_else(|_| fs::parent(target).metadata())?;
        let lock = Self { file, path, owner, is_exclusive, target: target.to_owned(), job };
        // If we run as root and are killed, the transcript's owner must still be able to take the lock.
        fs::chown_if_root(&lock.owner, &lock.path).at(&lock.path)?;
        fs::remove_all(&lock.scratch_folder())?;
        Ok(Some(lock))
    }

    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    pub fn temporary_files(&self) -> TemporaryFiles<'_> {
        TemporaryFiles { owner: &self.owner, job: self.job, is_exclusive: self.is_exclusive }
    }

    /// Returns the folder in which the holder writes the new file. We use a folder so that it can have a `.gitignore`.
    /// Its name is fixed so that the next holder can find the files that a killed rewrite left.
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
        // If the lock file cannot be removed, the next call treats it as abandoned and removes it.
        let _ = std::fs::remove_file(&self.path);
        // We unlock explicitly, because a child process that the host is forking also holds the descriptor open.
        let _ = self.file.unlock();
    }
}

/// Interprets an attempt to lock a file without waiting. Returns `None` if another process holds the lock, and false if
/// the file system has no locks.
pub fn lock_outcome(attempt: Result<(), TryLockError>, path: &Path) -> Result<Option<bool>> {
    match attempt {
        Ok(()) => Ok(Some(true)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) if fs::is_unsupported(&error) => Ok(Some(false)),
        Err(TryLockError::Error(error)) => Err(Error::at(path, error)),
    }
}
