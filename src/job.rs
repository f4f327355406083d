//! The link between blocking work and whoever waits for it. The work reports progress, and the waiter can give up.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::memory;

/// Work uses more memory as it reads more, so free memory is checked each time this many bytes have been read.
const BYTES_PER_MEMORY_CHECK: u64 = 4 << 20;

/// The waiter has asked the work to stop.
const GIVEN_UP: u8 = 1;
/// The work is replacing a file, and stops only after that.
const COMMITTED: u8 = 2;

#[derive(Debug, Default)]
pub struct JobContext {
    /// `GIVEN_UP` and `COMMITTED` in one word, so that whichever comes first excludes the other.
    state: AtomicU8,
    timed_out_after: OnceLock<Duration>,
    steps: AtomicU64,
    /// How many threads are in work that has no I/O and so cannot hang.
    computing: AtomicU32,
    has_waited: AtomicBool,
    bytes_read: AtomicU64,
    /// Temporary files and the folders made for them, listed so that the waiter can remove them if the work is stuck.
    temporary_files: Mutex<Vec<PathBuf>>,
    /// Kept here so that the waiter can report them even if the work never ends.
    warnings: Mutex<Vec<Warning>>,
}

/// Trouble that did not stop the work. It never holds text of a conversation.
#[derive(Debug)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

/// The waiter's side.
impl JobContext {
    /// Whether anything happened since `seen`, which is brought up to date.
    pub fn has_progressed(&self, seen: &mut u64) -> bool {
        let steps = self.steps.load(SeqCst);
        std::mem::replace(seen, steps) != steps || self.computing.load(SeqCst) > 0
    }

    /// Whether the work has waited for someone else since the last call.
    pub fn has_waited(&self) -> bool {
        self.has_waited.swap(false, SeqCst)
    }

    pub fn time_out(&self, after: Duration) {
        let _ = self.timed_out_after.set(after);
        self.give_up();
    }

    pub fn give_up(&self) {
        self.state.fetch_or(GIVEN_UP, SeqCst);
    }

    /// Whether the work has been given up and will replace no file from now on.
    pub fn is_stopped(&self) -> bool {
        self.state.load(SeqCst) == GIVEN_UP
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn remove_temporary_files(&self) {
        // The mutex is held throughout, so the work cannot unlock the transcript for another repair meanwhile.
        for path in self.temporary_files.lock().unwrap_or_else(PoisonError::into_inner).drain(..).rev() {
            // A file that cannot be removed is left for a later call to clear. A folder stays if it is not empty.
            if std::fs::remove_file(&path).is_err() {
                let _ = std::fs::remove_dir(&path);
            }
        }
    }
}

/// The work's side.
impl JobContext {
    /// Fails if the waiter has given up.
    pub(crate) fn check(&self) -> Result<()> {
        if !self.is_stopped() {
            return Ok(());
        }
        Err(self.timed_out_after.get().map_or(Error::Aborted, |after| Error::Timeout(after.as_millis() as u64)))
    }

    /// Sleeps while another process has the turn. Work that waits gives up its slot, so it holds up no other call.
    pub(crate) fn wait(&self, duration: Duration) -> Result<()> {
        self.has_waited.store(true, SeqCst);
        std::thread::sleep(duration);
        self.check()
    }

    pub(crate) fn step(&self) -> Result<()> {
        self.steps.fetch_add(1, SeqCst);
        self.check()
    }

    /// A step that has read `bytes`.
    pub(crate) fn step_over(&self, bytes: usize) -> Result<()> {
        let before = self.bytes_read.fetch_add(bytes as u64, SeqCst);
        if before / BYTES_PER_MEMORY_CHECK != (before + bytes as u64) / BYTES_PER_MEMORY_CHECK {
            memory::check_headroom();
        }
        self.step()
    }

    /// Runs `work` with the time-out suspended.
    pub(crate) fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Computing<'a>(&'a JobContext);
        impl Drop for Computing<'_> {
            fn drop(&mut self) {
                self.0.steps.fetch_add(1, SeqCst);
                self.0.computing.fetch_sub(1, SeqCst);
            }
        }
        self.computing.fetch_add(1, SeqCst);
        let _until_done = Computing(self);
        work()
    }

    /// Passes the point of no return, unless the waiter has given up.
    pub(crate) fn commit(&self) -> Result<()> {
        let _ = self.state.compare_exchange(0, COMMITTED, SeqCst, SeqCst);
        self.check()
    }

    /// Called between a session's files, so that the work can be stopped again. It stops at once if the waiter gave up
    /// during the commit.
    pub(crate) fn end_commit(&self) {
        self.state.fetch_and(!COMMITTED, SeqCst);
    }

    pub(crate) fn warn(&self, code: &'static str, message: impl Into<String>) {
        let message = message.into();
        tracing::warn!(code, warning = message);
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(Warning { code, message });
    }

    pub(crate) fn add_temporary_file(&self, path: PathBuf) {
        self.temporary_files.lock().unwrap_or_else(PoisonError::into_inner).push(path);
    }

    /// The temporary files have become the result, so they must no longer be removed.
    pub(crate) fn keep_temporary_files(&self) {
        self.temporary_files.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_was_given_up_cannot_commit() {
        let job = JobContext::default();
        job.give_up();
        assert!(matches!(job.commit(), Err(Error::Aborted)));
    }

    #[test]
    fn work_that_has_committed_cannot_be_given_up() {
        let job = JobContext::default();
        job.commit().unwrap();
        job.give_up();
        assert!(job.step().is_ok());
        job.end_commit();
        assert!(matches!(job.commit(), Err(Error::Aborted)));
    }
}
