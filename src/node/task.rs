//! Defines `Task`, one piece of work on the runtime, and its supervisor, which settles the JavaScript promise even if
//! the work never ends.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::Span;

use crate::error::Error;
use crate::job::{JobContext, lock};

pub const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// After this long without progress, a task releases its slot.
const STUCK: Duration = Duration::from_millis(500);
/// Stopped work gets this long to remove its own temporary files. Another thread then gets the same time to remove
/// them.
const GRACE: Duration = Duration::from_millis(200);

/// This counter increases whenever any task starts, or its supervisor sees it make progress.
static ALL_PROGRESS: AtomicU64 = AtomicU64::new(0);

/// The work of a task. The function must settle the task's promise and must not panic.
pub type Work = Box<dyn FnOnce(&Task) + Send>;
type Reject = Box<dyn FnOnce(Error) + Send>;

pub struct Task {
    pub context: Arc<JobContext>,
    pub span: Span,
    /// How long the work may go without progress.
    stall_limit: Duration,
    has_started: AtomicBool,
    slot: Mutex<Option<SemaphorePermit<'static>>>,
    /// The thread that takes this callback out is the one that resolves or rejects the promise.
    reject: Mutex<Option<Reject>>,
}

pub fn no_thread() -> Error {
    io::Error::new(ErrorKind::WouldBlock, "no thread can be started for it; try again later").into()
}

impl Task {
    pub fn new(context: Arc<JobContext>, span: Span, stall_limit: Duration, reject: Reject) -> Self {
        Self {
            context,
            span,
            stall_limit,
            has_started: AtomicBool::new(false),
            slot: Mutex::new(None),
            reject: Mutex::new(Some(reject)),
        }
    }

    pub fn hold_slot(&self, slot: SemaphorePermit<'static>) {
        *lock(&self.slot) = Some(slot);
    }

    pub fn release_slot(&self) {
        *lock(&self.slot) = None;
    }

    /// Runs `work` on the current thread, and then releases the slot.
    pub fn run(&self, work: Work) {
        self.has_started.store(true, SeqCst);
        ALL_PROGRESS.fetch_add(1, SeqCst);
        self.span.in_scope(|| work(self));
        self.release_slot();
    }

    pub fn is_settled(&self) -> bool {
        lock(&self.reject).is_none()
    }

    /// Claims the right to resolve the promise. Returns false if the promise has already been rejected.
    pub fn claim_success(&self) -> bool {
        let is_claimed = lock(&self.reject).take().is_some();
        if is_claimed {
            tracing::debug!("succeeded");
        }
        is_claimed
    }

    /// Rejects the promise, unless it has been settled.
    pub fn fail(&self, error: Error) {
        // If the work was aborted or timed out, report that instead of the error that stopping it caused.
        self.reject_with(self.context.check().err().unwrap_or(error));
    }

    fn reject_with(&self, error: Error) {
        let Some(reject) = lock(&self.reject).take() else { return };
        tracing::debug!(parent: &self.span, code = error.code(), "failed");
        reject(error);
    }

    /// Aborts the task. Work that has started rejects its own promise, after it has cleaned up.
    pub fn abort(&self) {
        self.context.cancel();
        if !self.has_started.load(SeqCst) {
            self.fail(Error::Aborted);
        }
    }

    /// Watches the task until its promise is settled. A stall is measured in polls and not by the clock, so a laptop
    /// that goes to sleep does not cause a timeout.
    pub async fn supervise(self: Arc<Self>) {
        let mut seen = LastProgress::default();
        let mut stalled = Duration::ZERO;
        while !self.context.is_stopped() {
            sleep(POLL_INTERVAL).await;
            if self.is_settled() {
                return;
            }
            stalled = if self.has_progressed(&mut seen) { Duration::ZERO } else { stalled + POLL_INTERVAL };
            if (stalled >= STUCK || self.context.has_waited()) && lock(&self.slot).take().is_some() {
                tracing::debug!("is waiting or stuck, and releases its slot");
            }
            if stalled >= self.stall_limit {
                self.time_out();
            }
        }
        self.wind_down().await;
    }

    fn has_progressed(&self, seen: &mut LastProgress) -> bool {
        if !self.has_started.load(SeqCst) {
            // tokio could not start a thread, so this task is queued behind others. Their progress counts as its own.
            let all_progress = ALL_PROGRESS.load(SeqCst);
            return std::mem::replace(&mut seen.all_progress, all_progress) != all_progress;
        }
        let has_progressed = self.context.has_progressed(&mut seen.steps);
        if has_progressed {
            ALL_PROGRESS.fetch_add(1, SeqCst);
        }
        has_progressed
    }

    fn time_out(&self) {
        self.context.time_out(self.stall_limit);
        if !self.has_started.load(SeqCst) {
            self.reject_with(no_thread());
        }
    }

    /// Gives stopped work a moment to end. If it does not, removes its temporary files and rejects the promise without
    /// it.
    async fn wind_down(&self) {
        self.release_slot();
        sleep(GRACE).await;
        if self.is_settled() {
            return;
        }
        tracing::debug!("does not stop, and is left behind");
        // Removing the files may hang too, so it runs on another thread. If tokio panics because it cannot start one,
        // only the `clear_up` task ends.
        let context = Arc::clone(&self.context);
        let clear_up = tokio::spawn(async { spawn_blocking(move || context.remove_temporary_files()).await });
        let _ = timeout(GRACE, clear_up).await;
        self.fail(Error::Aborted);
    }
}

/// The progress counters at the supervisor's last poll.
#[derive(Default)]
struct LastProgress {
    steps: u64,
    all_progress: u64,
}
