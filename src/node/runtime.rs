//! Runs file work on a private tokio runtime.
//!
//! On libuv's threads, a hung mount would block the host's own file calls and its exit. napi's built-in tokio runtime
//! is created while the addon loads, and aborts a host that cannot start a thread. Our runtime starts with the first
//! job. It is never dropped, so a hung thread does not block the exit either.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::sleep;
use tracing::Instrument;

use super::task::{POLL_INTERVAL, Task, Work, no_thread};

const THREAD_NAME: &str = "threadmend";
const KEEP_IDLE_FOR: Duration = Duration::from_secs(2);
/// Hung work keeps its thread even after a timeout, so tokio's thread limit is set too high to be reached.
const MAX_THREADS: usize = 1 << 16;

/// Limits how many tasks make progress at once, which bounds the number of threads and their buffers.
static SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get).clamp(4, 8)));

struct Runtime {
    handle: Handle,
    /// Sends each task that has been given a slot to `supervise_slow_tasks`.
    launched: mpsc::UnboundedSender<Arc<Task>>,
}

/// Runs `work` as soon as a slot is free. The wait has no time limit, because hung work releases its slot.
pub fn submit(task: Arc<Task>, work: Work) {
    let runtime = match Runtime::get() {
        Ok(runtime) => runtime,
        Err(error) => return task.fail(error.into()),
    };
    // Launch directly if a slot is free, because going through the runtime's thread would cost a second wake-up.
    if let Ok(slot) = SLOTS.try_acquire() {
        return runtime.launch(task, slot, work);
    }
    tracing::debug!(parent: &task.span, "waits for a slot");
    runtime.handle.spawn(async move {
        let slot = SLOTS.acquire().await.expect("the semaphore is never closed");
        runtime.launch(task, slot, work);
    });
}

impl Runtime {
    /// Returns the runtime, starting it if necessary. Fails if no thread can be started, in which case the next job
    /// tries again.
    fn get() -> io::Result<&'static Self> {
        static RUNTIME: OnceLock<Runtime> = OnceLock::new();
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        // If two of Node's threads get here at once, the extra runtime stops when its sender is dropped.
        let started = Self::start()?;
        Ok(RUNTIME.get_or_init(|| started))
    }

    fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .thread_name(THREAD_NAME)
            .thread_keep_alive(KEEP_IDLE_FOR)
            .max_blocking_threads(MAX_THREADS)
            .build()?;
        let handle = runtime.handle().clone();
        let (launched, receiver) = mpsc::unbounded_channel();
        thread::Builder::new()
            .name(THREAD_NAME.to_owned())
            .spawn(move || runtime.block_on(supervise_slow_tasks(receiver)))?;
        Ok(Self { handle, launched })
    }

    fn launch(&self, task: Arc<Task>, slot: SemaphorePermit<'static>, work: Work) {
        task.hold_slot(slot);
        let running = Arc::clone(&task);
        // tokio panics if it has no thread yet and the system will not start one.
        if catch_unwind(AssertUnwindSafe(|| self.handle.spawn_blocking(move || running.run(work)))).is_err() {
            task.release_slot();
            return task.fail(no_thread());
        }
        // The receiver lives as long as the process.
        let _ = self.launched.send(task);
    }
}

/// Starts a supervisor for each task that is still running after `POLL_INTERVAL`. Most tasks finish sooner and so never
/// need a timer. Receiving tasks in batches also saves JavaScript's thread a system call to wake this thread for each
/// one.
async fn supervise_slow_tasks(mut launched: mpsc::UnboundedReceiver<Arc<Task>>) {
    while let Some(first) = launched.recv().await {
        sleep(POLL_INTERVAL).await;
        let mut batch = vec![first];
        while let Ok(next) = launched.try_recv() {
            batch.push(next);
        }
        for task in batch {
            if !task.is_settled() {
                let span = task.span.clone();
                tokio::spawn(task.supervise().instrument(span));
            }
        }
    }
}
