//! Runs blocking work off the event loop and off libuv's pool, and stops waiting when it hangs or is aborted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::log::Log;
use crate::error::{Error, Result};
use crate::watch::Watch;

/// How often progress is looked for, at most. Counting looks, not time, means that a laptop's sleep is no time-out.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// How long work that was given up gets to remove its temporary files itself.
const GRACE: Duration = Duration::from_millis(200);

/// Bounds the threads and buffers of calls that are making progress.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, std::num::NonZero::get).clamp(4, 8))
});

/// One call's link to its work.
#[derive(Default)]
pub struct Control {
    pub watch: Watch,
    pub log: Log,
    aborted: Notify,
}

impl Control {
    pub fn abort(&self) {
        if self.watch.give_up() {
            self.aborted.notify_one();
        }
    }

    /// Runs `work` on this thread. A panic becomes an error.
    pub fn run<T>(&self, work: impl FnOnce(&Watch) -> Result<T>) -> Result<T> {
        self.watch.step()?;
        self.log.collect(|| catch_unwind(AssertUnwindSafe(|| work(&self.watch)))).unwrap_or_else(|panic| {
            let message =
                panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
            Err(Error::Internal(message.unwrap_or("panic").to_owned()))
        })
    }

    /// Runs `work` on the blocking pool, and gives up once it has made no progress for `patience`.
    pub async fn supervise<T: Send + 'static>(
        self: Arc<Self>,
        patience: Duration,
        work: impl FnOnce(&Watch) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut slot = tokio::select! {
            slot = SLOTS.acquire() => slot.ok(),
            () = self.aborted.notified() => return Err(Error::Aborted),
        };
        let control = Arc::clone(&self);
        let mut task = spawn_blocking(move || control.run(work));
        let interval = LOOK_INTERVAL.min(patience / 4).max(Duration::from_millis(1));
        let (mut steps, mut stalled) = (0, Duration::ZERO);
        let failure = loop {
            tokio::select! {
                biased;
                result = timeout(interval, &mut task) => if let Ok(result) = result {
                    return result.unwrap_or(Err(Error::Aborted));
                },
                () = self.aborted.notified() => break Error::Aborted,
            }
            stalled = if self.watch.has_progressed(&mut steps) { Duration::ZERO } else { stalled + interval };
            if stalled >= LOOK_INTERVAL * 2 {
                // A stuck file must not hold up the others.
                drop(slot.take());
            }
            if stalled >= patience && self.watch.give_up() {
                break Error::Timeout(patience.as_millis() as u64);
            }
        };
        self.wind_down(task).await;
        Err(failure)
    }

    async fn wind_down<T>(self: Arc<Self>, task: JoinHandle<T>) {
        if timeout(GRACE, task).await.is_err() {
            let _ = timeout(GRACE, spawn_blocking(move || self.watch.remove_litter())).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn block_on<T>(future: impl Future<Output = T>) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let result = runtime.block_on(future);
        runtime.shutdown_background();
        result
    }

    #[test]
    fn a_panic_is_an_error() {
        let result = block_on(
            Arc::new(Control::default()).supervise(Duration::from_mins(1), |_| -> Result<()> { panic!("bug") }),
        );
        assert!(matches!(result, Err(Error::Internal(message)) if message == "bug"));
    }

    #[test]
    fn hung_work_times_out_leaves_no_file_and_never_commits() {
        let folder = tempfile::tempdir().unwrap();
        let temporary = folder.path().join("temporary");
        std::fs::write(&temporary, "").unwrap();
        let control = Arc::new(Control::default());
        control.watch.add_litter(temporary.clone());
        let ((wake, hang), (tell, told)) = (mpsc::channel::<()>(), mpsc::channel());
        let result = block_on(control.supervise(Duration::from_millis(300), move |watch| {
            let _ = hang.recv();
            tell.send(watch.commit().is_ok()).map_err(|_| Error::Aborted)
        }));
        assert!(matches!(result, Err(Error::Timeout(300))));
        assert!(!temporary.exists());
        drop(wake);
        assert_eq!(told.recv(), Ok(false));
    }
}
