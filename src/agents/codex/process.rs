//! Whether Codex has a thread open. If a repair replaced the file then, Codex would write on to the deleted file.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::files;
use crate::error::{Error, Result};
use crate::jsonl::Original;
use crate::os;

const LOCKS: &str = "thread-writer-locks";

/// Codex's own lock on a thread. While it is held, Codex refuses to open the thread.
pub struct WriterLock {
    file: File,
    /// The lock file's path, if we created the file and so must remove it.
    made: Option<PathBuf>,
}

impl WriterLock {
    /// Where the lock of the rollout at the absolute `path` is.
    pub fn path_for(rollout: &Path) -> Option<PathBuf> {
        Some(files::home_of(rollout)?.join(LOCKS).join(format!("{}.lock", files::thread_id(rollout)?)))
    }

    /// `None` if this Codex keeps no folder of locks.
    pub fn take(path: &Path) -> Result<Option<Self>> {
        loop {
            let was_there = os::exists(path)?;
            let Some(file) = os::if_present(os::open_lock(path)).map_err(Error::at(path))? else { return Ok(None) };
            let made = (!was_there).then(|| path.to_owned());
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Error::CodexLive),
                Err(TryLockError::Error(error)) if os::is_unsupported(&error) => return Ok(Some(Self { file, made })),
                Err(TryLockError::Error(error)) => return Err(Error::at(path)(error)),
                // A Codex that has just exited may have removed the file that we locked, so try again.
                Ok(()) if os::if_present(os::is_at(&file, path)).map_err(Error::at(path))? != Some(true) => {}
                Ok(()) => return Ok(Some(Self { file, made })),
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // If the removal fails, the file stays unlocked and harmless, as after a Codex has been killed.
        let _ = self.made.as_ref().map(fs::remove_file);
        let _ = self.file.unlock();
    }
}

/// Older clients take no lock, and the open file is the only sign of them.
pub fn refuse_if_open(path: &Path, rollout: &Original) -> Result<()> {
    let is_open = rollout.has_writers().map_or_else(|| os::is_open_for_writing(path), Ok)?;
    if is_open { Err(Error::CodexLive) } else { Ok(()) }
}
