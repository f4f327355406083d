//! Whether Codex has a thread open. If a repair replaced the file then, Codex would write on to the deleted file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::{self, Config};
use super::files;
use crate::error::{Error, Result};
use crate::fs;
use crate::import::lenient;
use crate::job::JobContext;
use crate::jsonl::Parser;

const LOCKS: &str = "thread-writer-locks";
/// Codex holds this lock shared while it opens a thread's lock, and exclusively while it removes one or swaps a
/// rollout for its compressed copy. An older Codex has no such file.
const COORDINATION: &str = ".coordination.lock";

/// The error for a locked thread, if the daemon behind Codex's terminal UI is running in this home. The daemon keeps a
/// thread for a while after the user has left it. It must not be stopped, since it may be working on other threads.
pub fn daemon_error(home: &Path, job: &JobContext) -> Option<Error> {
    let announcement = lenient::read_side_file(&home.join("app-server-daemon/daemon.pid"), job).ok()?;
    let pid = Parser::default().parse(announcement.as_bytes())?.get("pid").number()?;
    let seconds = Config::read(home, job).map_or(config::DEFAULT_UNLOAD_SECONDS, |config| config.unload_seconds());
    fs::is_running(pid, None).then_some(Error::CodexDaemon { pid, seconds })
}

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
    pub fn take(path: &Path, job: &JobContext) -> Result<Option<Self>> {
        let _turn = Turn::wait_to_open(path, job)?;
        loop {
            let was_there = fs::exists(path)?;
            let Some(file) = fs::if_present(fs::open_lock(path)).map_err(Error::at(path))? else { return Ok(None) };
            let made = if was_there { None } else { Some(path.to_owned()) };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Error::CodexLive),
                Err(TryLockError::Error(error)) if fs::is_unsupported(&error) => return Ok(Some(Self { file, made })),
                Err(TryLockError::Error(error)) => return Err(Error::at(path)(error)),
                // An older Codex that has just exited may have removed the file that we locked, so try again.
                Ok(()) if fs::if_present(fs::is_at(&file, path)).map_err(Error::at(path))? != Some(true) => {}
                Ok(()) => return Ok(Some(Self { file, made })),
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // If the file cannot be removed now, it stays unlocked and harmless, as after a Codex has been killed.
        if let Some(path) = &self.made
            && let Some(_turn) = Turn::try_to_remove(path)
        {
            let _ = std::fs::remove_file(path);
        }
        let _ = self.file.unlock();
    }
}

/// A hold on the coordination lock, if there is one.
struct Turn(Option<File>);

impl Turn {
    fn beside(thread_lock: &Path) -> Result<Self> {
        let path = thread_lock.with_file_name(COORDINATION);
        Ok(Self(fs::if_present(fs::private().open(&path)).map_err(Error::at(&path))?))
    }

    /// Waiting is not progress, so a Codex that is stuck makes the call time out.
    fn wait_to_open(thread_lock: &Path, job: &JobContext) -> Result<Self> {
        let turn = Self::beside(thread_lock)?;
        while let Some(file) = &turn.0 {
            match file.try_lock_shared() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) if fs::is_unsupported(&error) => break,
                Err(TryLockError::Error(error)) => return Err(Error::at(thread_lock)(error)),
                Err(TryLockError::WouldBlock) => {}
            }
            job.wait(Duration::from_millis(2))?;
        }
        Ok(turn)
    }

    fn try_to_remove(thread_lock: &Path) -> Option<Self> {
        let turn = Self::beside(thread_lock).ok()?;
        if let Some(file) = &turn.0 {
            file.try_lock().ok()?;
        }
        Some(turn)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // A child that the host is forking shares the descriptor, so closing it may not be enough.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}
