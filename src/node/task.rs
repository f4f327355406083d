//! A piece of work on the runtime, and the supervision that answers JavaScript even if the work never ends.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::Span;

use crate::error::Error;
use crate::job::JobContext;

pub const LOOK_INTERVAL: Duration = Duration::from_millis(25);
/// After this long without progress, work gives up its slot.
const STUCK: Duration = Duration::from_millis(500);
/// How long work that was given up gets to remove its temporary files itself, and then another thread to do so.
const GRACE: Duration = Duration::from_millis(200);

/// Goes up whenever any task starts, or is seen to have progressed.
static ALL_PROGRESS: AtomicU64 = AtomicU64::new(0);

/// It settles the task's promise, and does not panic.
pub type Work = Box<dyn FnOnce(&Task) + Send>;
type Reject = Box<dyn FnOnce(Error) + Send>;

pub struct Task {
    pub context: Arc<JobContext>,
    pub span: Span,
    /// How long the work may go without progress.
    patience: Duration,
    has_started: AtomicBool,
    slot: Mutex<Option<SemaphorePermit<'static>>>,
    /// Whoever takes this settles the promise, one way or the other.
    reject: Mutex<Option<Reject>>,
}

pub fn no_thread() -> Error {
    io::Error::new(ErrorKind::WouldBlock, "no thread can be started for it; try again later").into()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Task {
    pub fn new(context: Arc<JobContext>, span: Span, patience: Duration, reject: Reject) -> Self {
        Self {
            context,
            span,
            patience,
            has_started: AtomicBool::new(false),
            slot: Mutex::new(None),
            reject: Mutex::new(Some(reject)),
        }
    }

    pub fn hold_slot(&self, slot: SemaphorePermit<'static>) {
        *locked(&self.slot) = Some(slot);
    }

    pub fn give_up_slot(&self) {
        *locked(&self.slot) = None;
    }

    /// Called on the thread that is to do `work`.
    pub fn run(&self, work: Work) {
        self.has_started.store(true, SeqCst);
        ALL_PROGRESS.fetch_add(1, SeqCst);
        self.span.in_scope(|| work(self));
        self.give_up_slot();
    }

    pub fn is_settled(&self) -> bool {
        locked(&self.reject).is_none()
    }

    /// Whether the caller is to resolve the promise. It is not if that has been rejected.
    pub fn claim_success(&self) -> bool {
        let is_claimed = locked(&self.reject).take().is_some();
        if is_claimed {
            tracing::debug!("succeeded");
        }
        is_claimed
    }

    /// Rejects the promise, unless it has been settled.
    pub fn fail(&self, error: Error) {
        // Whatever error stopped work ends with, the reason is that it was stopped.
        self.reject_with(self.context.check().err().unwrap_or(error));
    }

    fn reject_with(&self, error: Error) {
        let Some(reject) = locked(&self.reject).take() else { return };
        tracing::debug!(parent: &self.span, code = error.code(), "failed");
        reject(error);
    }

    /// Work that has started fails by itself, once it has cleared up.
    pub fn abort(&self) {
        self.context.give_up();
        if !self.has_started.load(SeqCst) {
            self.fail(Error::Aborted);
        }
    }

    /// Ends when the promise is settled. It counts looks and not time, so a laptop's sleep is no time-out.
    pub async fn supervise(self: Arc<Self>) {
        let mut seen = Seen::default();
        let mut stalled = Duration::ZERO;
        while !self.context.is_stopped() {
            sleep(LOOK_INTERVAL).await;
            if self.is_settled() {
                return;
            }
            stalled = if self.has_progressed(&mut seen) { Duration::ZERO } else { stalled + LOOK_INTERVAL };
            if (stalled >= STUCK || self.context.has_waited()) && locked(&self.slot).take().is_some() {
                tracing::debug!("is waiting or stuck, and gives up its slot");
            }
            if stalled >= self.patience {
                self.time_out();
            }
        }
        self.wind_down().await;
    }

    fn has_progressed(&self, seen: &mut Seen) -> bool {
        if !self.has_started.load(SeqCst) {
            // tokio was refused a thread, so this task waits for another's, and goes by the others' progress.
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
        self.context.time_out(self.patience);
        if !self.has_started.load(SeqCst) {
            self.reject_with(no_thread());
        }
    }

    /// Stops waiting for work that was given up and does not end, once its temporary files have been seen to.
    async fn wind_down(&self) {
        self.give_up_slot();
        sleep(GRACE).await;
        if self.is_settled() {
            return;
        }
        tracing::debug!("does not stop, and is left behind");
        // Removing the files may hang as the work does. If tokio panics for want of a thread, only `clear_up` ends.
        let context = Arc::clone(&self.context);
        let clear_up = tokio::spawn(async { spawn_blocking(move || context.remove_temporary_files()).await });
        let _ = timeout(GRACE, clear_up).await;
        self.fail(Error::Aborted);
    }
}

/// The counts at the last look.
#[derive(Default)]
struct Seen {
    steps: u64,
    all_progress: u64,
}
