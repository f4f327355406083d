//! Lets one rewrite of a file run at a time, across processes.
//!
//! The lock is a file of its own because the transcript's inode is replaced, and because on Windows a lock on the
//! transcript would make the client's appends fail. It exists only while held, so finding one that nobody holds
//! means that a rewrite was killed.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::os;
use crate::watch::Watch;

/// With a longer name, a suffix could pass what a file system allows: 255 bytes on most, 143 on eCryptfs.
const LONGEST_NAME: usize = 120;

pub struct Lock<'a> {
    /// Closing it releases the lock, however the process ends.
    file: File,
    path: PathBuf,
    /// Empty, unless the file system has no locks. Then it keeps this rewrite's temporary files apart from another's,
    /// and the check of the file's bytes before the rename is what stops the slower of two rewrites.
    pub distinction: String,
    /// The file that this lock guards, with links resolved.
    pub target: PathBuf,
    pub watch: &'a Watch,
}

/// A hidden name beside `target`. Session stores pass over names that end in `.lock` or contain `.tmp-`.
fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    let stem = if name.len() > LONGEST_NAME {
        format!("{:016x}", xxh3_64(name.as_encoded_bytes())).into()
    } else {
        name.to_owned()
    };
    target.with_file_name([".".into(), stem, suffix.into()].into_iter().collect::<OsString>())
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
    pub fn abandoned(target: &Path, watch: &'a Watch) -> Result<Option<Self>> {
        if os::exists(&lock_path(target))? { Self::try_acquire(target, watch) } else { Ok(None) }
    }

    fn try_acquire(target: &Path, watch: &'a Watch) -> Result<Option<Self>> {
        let path = lock_path(target);
        let file = os::open_lock(&path).map_err(Error::at(&path))?;
        let distinction = match file.try_lock() {
            Ok(()) => String::new(),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) if os::is_unsupported(&error) => format!("-{}", os::unique_word()),
            Err(TryLockError::Error(error)) => return Err(Error::at(&path)(error)),
        };
        // The last holder may have removed the file between our opening and our locking it.
        if os::if_present(os::is_at(&file, &path)).map_err(Error::at(&path))? != Some(true) {
            return Ok(None);
        }
        let lock = Self { file, path, distinction, target: target.to_owned(), watch };
        // Should root be killed here, the owner must still be able to take the lock.
        os::hand_over(&target.metadata()?, &lock.path).map_err(Error::at(&lock.path))?;
        os::remove_if_present(&lock.temporary())?;
        Ok(Some(lock))
    }

    pub fn is_exclusive(&self) -> bool {
        self.distinction.is_empty()
    }

    /// Where the holder writes the new file. The name is fixed, so the next holder finds what a killed one left.
    pub fn temporary(&self) -> PathBuf {
        beside(&self.target, &format!(".tmp-threadmend{}", self.distinction))
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.watch.remove_litter();
        // If it stays, the next call takes it for a killed rewrite's and removes it.
        let _ = fs::remove_file(&self.path);
        // A child that the host is forking shares the descriptor, so closing it may not be enough.
        let _ = self.file.unlock();
    }
}
