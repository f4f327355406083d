//! Detects whether Codex has a thread open, and locks the thread during a repair. If a repair replaced an open rollout,
//! Codex would keep writing to the deleted file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::{self, Config};
use super::files;
use crate::error::{AtPath, Error, Result};
use crate::fs;
use crate::import::lenient;
use crate::job::JobContext;
use crate::jsonl::Parser;

const LOCKS: &str = "thread-writer-locks";
/// Codex takes a shared lock on this file while it opens a thread's lock file. It takes an exclusive lock while it
/// removes a lock file, or replaces a rollout with its compressed copy. Older releases have no such file.
const COORDINATION: &str = ".coordination.lock";

/// Returns the error to report for a locked thread, if the daemon behind Codex's terminal UI is running in this home.
/// The daemon keeps a thread open for a while after the user has left it. The daemon must not be stopped, because it
/// may be working on other threads.
pub fn daemon_error(home: &Path, job: &JobContext) -> Option<Error> {
    let pid_file = lenient::read_side_file(&home.join("app-server-daemon/daemon.pid"), job).ok()?;
    let pid = Parser::default().parse(pid_file.as_bytes())?.get("pid").number()?;
    let seconds = Config::read(home, job).map_or(config::DEFAULT_UNLOAD_SECONDS, |config| config.unload_seconds());
    if fs::is_running(pid, None) { Some(Error::CodexDaemon { pid, seconds }) } else { None }
}

/// Holds Codex's own lock on a thread, which stops Codex from opening that thread.
pub struct WriterLock {
    file: File,
    /// The lock file's path, if we created the file and so must remove it.
    created: Option<PathBuf>,
}

impl WriterLock {
    /// Returns the path of the lock file for `rollout`, which must be an absolute path.
    pub fn path_for(rollout: &Path) -> Option<PathBuf> {
        Some(files::home_of(rollout)?.join(LOCKS).join(format!("{}.lock", files::thread_id(rollout)?)))
    }

    /// Takes the lock, or fails if Codex holds it. Returns `None` if the home has no folder for locks.
    pub fn take(path: &Path, job: &JobContext) -> Result<Option<Self>> {
        let _coordination = CoordinationLock::wait_shared(path, job)?;
        loop {
            let was_there = fs::exists(path)?;
            let Some(file) = fs::if_present(fs::open_lock(path)).at(path)? else { return Ok(None) };
            let created = (!was_there).then(|| path.to_owned());
            let is_locked = fs::lock_outcome(file.try_lock(), path)?.ok_or(Error::CodexLive)?;
            // An older Codex that has just exited may have removed the file that we locked. The loop then tries again.
            if !is_locked || fs::if_present(fs::is_at(&file, path)).at(path)? == Some(true) {
                return Ok(Some(Self { file, created }));
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // If the lock file cannot be removed now, it stays behind unlocked. That is harmless, and also happens when
        // Codex is killed.
        if let Some(path) = &self.created
            && let Some(_coordination) = CoordinationLock::try_exclusive(path)
        {
            let _ = std::fs::remove_file(path);
        }
        let _ = self.file.unlock();
    }
}

/// Holds the lock on the `COORDINATION` file until dropped. Holds nothing if that file does not exist.
struct CoordinationLock(Option<File>);

impl CoordinationLock {
    fn open(thread_lock: &Path) -> Result<Self> {
        let path = thread_lock.with_file_name(COORDINATION);
        Ok(Self(fs::if_present(fs::private().open(&path)).at(&path)?))
    }

    /// Waits for the shared lock that is needed to open `thread_lock`. Waiting does not count as progress, so the job
    /// times out if Codex is stuck.
    fn wait_shared(thread_lock: &Path, job: &JobContext) -> Result<Self> {
        let lock = Self::open(thread_lock)?;
        while let Some(file) = &lock.0
            && fs::lock_outcome(file.try_lock_shared(), thread_lock)?.is_none()
        {
            job.wait(Duration::from_millis(2))?;
        }
        Ok(lock)
    }

    /// Takes the exclusive lock that is needed to remove `thread_lock`, or returns `None` without waiting.
    fn try_exclusive(thread_lock: &Path) -> Option<Self> {
        let lock = Self::open(thread_lock).ok()?;
        if let Some(file) = &lock.0 {
            file.try_lock().ok()?;
        }
        Some(lock)
    }
}

impl Drop for CoordinationLock {
    fn drop(&mut self) {
        // Unlock explicitly: a child process that the host is forking shares the descriptor, so closing it may not
        // release the lock.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}
