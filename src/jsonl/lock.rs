//! Lets one rewrite of a file run at a time, across processes.
//!
//! The lock is a file of its own because the transcript's inode is replaced, and because on Windows a lock on the
//! transcript would make the client's appends fail. It exists only while held, so finding one that nobody holds
//! means that a rewrite was killed.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::os;
use crate::watch::Watch;

pub struct Lock<'a> {
    /// Closing it releases the lock, however the process ends.
    file: File,
    path: PathBuf,
    /// The file that this lock guards, with links resolved.
    pub target: PathBuf,
    pub watch: &'a Watch,
}

/// A hidden name beside `target`. Session stores pass over names that end in `.lock` or contain `.tmp-`.
fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name: OsString = [".".as_ref(), target.file_name().unwrap_or_default(), suffix.as_ref()].into_iter().collect();
    target.with_file_name(name)
}

fn lock_path(target: &Path) -> PathBuf {
    beside(target, ".threadmend.lock")
}

impl<'a> Lock<'a> {
    /// Waiting is not progress, so a holder that is stuck makes this call time out.
    pub fn acquire(target: &Path, watch: &'a Watch) -> Result<Self> {
        loop {
            if let Some(lock) = Self::try_acquire(target, watch)? {
                return Ok(lock);
            }
            watch.check()?;
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// The lock, if a killed rewrite left it behind.
    pub fn abandoned(target: &Path, watch: &'a Watch) -> Option<Self> {
        lock_path(target).symlink_metadata().ok()?;
        Self::try_acquire(target, watch).ok()?
    }

    fn try_acquire(target: &Path, watch: &'a Watch) -> Result<Option<Self>> {
        let path = lock_path(target);
        let file = os::private().create(true).open(&path).map_err(Error::at(&path))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(Error::at(&path)(error)),
            Ok(()) => {}
        }
        // The last holder may have removed the file between our opening and our locking it.
        if !os::is_at(&file, &path).unwrap_or(false) {
            return Ok(None);
        }
        let lock = Self { file, path, target: target.to_owned(), watch };
        if let Ok(owner) = target.metadata() {
            // Should root be killed here, the owner must still be able to take the lock.
            os::hand_over(&owner, &lock.path)?;
        }
        let _ = fs::remove_file(lock.temporary());
        Ok(Some(lock))
    }

    /// Where the holder writes the new file. The name is fixed, so the next holder finds what a killed one left.
    pub fn temporary(&self) -> PathBuf {
        beside(&self.target, ".tmp-threadmend")
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.watch.remove_litter();
        let _ = fs::remove_file(&self.path);
        // A child that the host is forking shares the descriptor, so closing it may not be enough.
        let _ = self.file.unlock();
    }
}
