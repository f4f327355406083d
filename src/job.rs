//! Connects blocking work (a job) with the caller that waits for it. The job reports progress and warnings, and the
//! caller can cancel it or time it out.

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::error::{Error, ErrorReport, Result};
use crate::memory;

/// A job uses more memory as it reads more, so free memory is checked each time this many bytes have been read.
const BYTES_PER_MEMORY_CHECK: u64 = 4 << 20;

/// This flag is set when the caller has asked the job to stop.
const CANCELLED: u8 = 1;
/// This flag is set while the job is replacing a file. The job cannot be stopped until it has finished that.
const COMMITTED: u8 = 2;

/// The state that a job shares with the caller that waits for it.
#[derive(Debug, Default)]
pub struct JobContext {
    /// The `CANCELLED` and `COMMITTED` flags. They share one atomic, so a commit cannot start after a cancellation.
    state: AtomicU8,
    timed_out_after: OnceLock<Duration>,
    steps: AtomicU64,
    /// The number of threads that are inside `compute`. Such work does no I/O, so it cannot hang.
    computing: AtomicU32,
    has_waited: AtomicBool,
    bytes_read: AtomicU64,
    /// Temporary files and the folders created for them. They are listed here so that the caller can remove them if the
    /// job is stuck.
    temporary_files: Mutex<Vec<PathBuf>>,
    /// The errors that did not stop the job. They never quote a conversation. They are stored here so that the caller
    /// can report them even if the job never ends.
    warnings: Mutex<Vec<ErrorReport>>,
}

/// These methods are for the caller that waits for the job.
impl JobContext {
    /// Returns whether the job has made progress since the step count `seen`, and updates `seen`.
    pub fn has_progressed(&self, seen: &mut u64) -> bool {
        let steps = self.steps.load(SeqCst);
        std::mem::replace(seen, steps) != steps || self.computing.load(SeqCst) > 0
    }

    /// Returns whether the job has waited for another process since this method was last called.
    pub fn has_waited(&self) -> bool {
        self.has_waited.swap(false, SeqCst)
    }

    pub fn time_out(&self, after: Duration) {
        let _ = self.timed_out_after.set(after);
        self.cancel();
    }

    /// Asks the job to stop. A job that is replacing a file finishes that first.
    pub fn cancel(&self) {
        self.state.fetch_or(CANCELLED, SeqCst);
    }

    /// Returns whether the job has been cancelled and will replace no more files.
    pub fn is_stopped(&self) -> bool {
        self.state.load(SeqCst) == CANCELLED
    }

    pub fn take_warnings(&self) -> Vec<ErrorReport> {
        std::mem::take(&mut lock(&self.warnings))
    }

    pub fn remove_temporary_files(&self) {
        // The mutex is held for the whole loop, so the job cannot release the transcript's lock to another repair while
        // we are still removing files.
        for path in lock(&self.temporary_files).drain(..).rev() {
            // A file that cannot be removed is left for a later call to clear. A folder stays if it is not empty.
            if std::fs::remove_file(&path).is_err() {
                let _ = std::fs::remove_dir(&path);
            }
        }
    }
}

/// These methods are for the job itself.
impl JobContext {
    /// Fails if the job has been cancelled or has timed out.
    pub fn check(&self) -> Result<()> {
        if !self.is_stopped() {
            return Ok(());
        }
        Err(self.timed_out_after.get().map_or(Error::Aborted, |after| Error::Timeout(after.as_millis() as u64)))
    }

    /// Sleeps while the job waits for another process. A waiting job releases its slot in the runtime, so it does not
    /// delay other calls.
    pub fn wait(&self, duration: Duration) -> Result<()> {
        self.has_waited.store(true, SeqCst);
        std::thread::sleep(duration);
        self.check()
    }

    /// Reports progress, which restarts the timeout. Fails if the job has been cancelled.
    pub fn step(&self) -> Result<()> {
        self.steps.fetch_add(1, SeqCst);
        self.check()
    }

    /// Reports progress after reading `bytes` bytes, and checks the free memory every few megabytes.
    pub fn step_bytes(&self, bytes: usize) -> Result<()> {
        let before = self.bytes_read.fetch_add(bytes as u64, SeqCst);
        if before / BYTES_PER_MEMORY_CHECK != (before + bytes as u64) / BYTES_PER_MEMORY_CHECK {
            memory::check_headroom();
        }
        self.step()
    }

    /// Runs `work` with the timeout suspended.
    pub fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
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

    /// Marks the start of a file replacement, during which the job cannot be stopped. Fails if it was already
    /// cancelled.
    pub fn commit(&self) -> Result<()> {
        let _ = self.state.compare_exchange(0, COMMITTED, SeqCst, SeqCst);
        self.check()
    }

    /// Lets the job be stopped again, between two files of a session. If the caller cancelled during the commit, the
    /// job's next check fails.
    pub fn end_commit(&self) {
        self.state.fetch_and(!COMMITTED, SeqCst);
    }

    pub fn warn(&self, code: &'static str, message: impl Into<String>) {
        let message = message.into();
        tracing::warn!(code, warning = message);
        lock(&self.warnings).push(ErrorReport { code, message });
    }

    /// Warns that `error` has had the `consequence`, which did not stop the job.
    pub fn warn_that(&self, consequence: &str, error: &Error) {
        self.warn(error.code(), format!("{consequence}: {error}"));
    }

    pub fn add_temporary_file(&self, path: PathBuf) {
        lock(&self.temporary_files).push(path);
    }

    /// Clears the list of temporary files without removing them, because they are now part of the result.
    pub fn keep_temporary_files(&self) {
        lock(&self.temporary_files).clear();
    }
}

/// Locks `mutex`, even if a job panicked while holding it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_job_cannot_commit() {
        let job = JobContext::default();
        job.cancel();
        assert!(matches!(job.commit(), Err(Error::Aborted)));
    }

    #[test]
    fn a_job_cannot_be_cancelled_during_a_commit() {
        let job = JobContext::default();
        job.commit().unwrap();
        job.cancel();
        assert!(job.step().is_ok());
        job.end_commit();
        assert!(matches!(job.commit(), Err(Error::Aborted)));
    }
}
