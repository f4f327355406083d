//! The private tokio runtime that file work runs on.
//!
//! On libuv's threads, a stuck mount would hold up the host's own file calls and its exit. napi's own tokio runtime is
//! built while the addon loads, and aborts a host that cannot spare a thread. This one starts with the first job. It is
//! never dropped, so a stuck thread does not hold up the exit either.

use std::io;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::sleep;
use tracing::Instrument;

use super::task::{LOOK_INTERVAL, Task, Work, no_thread};

const THREAD_NAME: &str = "threadmend";
const KEEP_IDLE_FOR: Duration = Duration::from_secs(2);
/// Stuck work keeps its thread even after a time-out, so tokio's own cap is put out of reach.
const MOST_THREADS: usize = 1 << 16;

/// Bounds the threads, and so the buffers, of work that is making progress.
static SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get).clamp(4, 8)));

struct Runtime {
    handle: Handle,
    /// Takes each task that has got a slot to `supervise_the_slow`.
    launched: mpsc::UnboundedSender<Arc<Task>>,
}

/// Runs `work` as soon as a slot is free. The wait for one has no time limit, since stuck work gives its slot up.
pub fn submit(task: Arc<Task>, work: Work) {
    let runtime = match Runtime::get() {
        Ok(runtime) => runtime,
        Err(error) => return task.fail(error.into()),
    };
    // Going through the runtime's thread would cost a short call a second wake-up.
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
    /// Fails while no thread can be had. The next job tries again.
    fn get() -> io::Result<&'static Self> {
        static RUNTIME: OnceLock<Runtime> = OnceLock::new();
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        // Where two of Node's threads get here at once, the loser's runtime ends as its sender is dropped.
        let started = Self::start()?;
        Ok(RUNTIME.get_or_init(|| started))
    }

    fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .thread_name(THREAD_NAME)
            .thread_keep_alive(KEEP_IDLE_FOR)
            .max_blocking_threads(MOST_THREADS)
            .build()?;
        let handle = runtime.handle().clone();
        let (launched, receiver) = mpsc::unbounded_channel();
        thread::Builder::new()
            .name(THREAD_NAME.to_owned())
            .spawn(move || runtime.block_on(supervise_the_slow(receiver)))?;
        Ok(Self { handle, launched })
    }

    fn launch(&self, task: Arc<Task>, slot: SemaphorePermit<'static>, work: Work) {
        task.hold_slot(slot);
        let running = Arc::clone(&task);
        // tokio panics if it has no thread and is refused one.
        if catch_unwind(AssertUnwindSafe(|| self.handle.spawn_blocking(move || running.run(work)))).is_err() {
            task.give_up_slot();
            return task.fail(no_thread());
        }
        // The receiver lives as long as the process.
        let _ = self.launched.send(task);
    }
}

/// Most tasks are over before the first look at them is due. Taking them in batches spares those a timer, and spares
/// JavaScript's thread the system call that would wake this one for each.
async fn supervise_the_slow(mut launched: mpsc::UnboundedReceiver<Arc<Task>>) {
    while let Some(first) = launched.recv().await {
        sleep(LOOK_INTERVAL).await;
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
