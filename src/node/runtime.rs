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
use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::Instrument;

use super::task::{Task, Work, no_thread};

const THREAD_NAME: &str = "threadmend";
const KEEP_IDLE_FOR: Duration = Duration::from_secs(2);
/// Stuck work keeps its thread even after a time-out, so tokio's own cap is put out of reach.
const MOST_THREADS: usize = 1 << 16;

/// Bounds the threads, and so the buffers, of work that is making progress.
static SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get).clamp(4, 8)));

/// Runs `work` as soon as a slot is free. That wait has no time limit, since work that is stuck gives its slot up.
///
/// Call this only once a promise has been made: that is when napi keeps the addon from being unloaded.
pub fn submit(task: Arc<Task>, work: Work) {
    let runtime = match runtime() {
        Ok(runtime) => runtime,
        Err(error) => return task.fail(error.into()),
    };
    // Going through the runtime's thread would cost a short call a second wake-up.
    if let Ok(slot) = SLOTS.try_acquire() {
        return launch(runtime, task, slot, work);
    }
    tracing::debug!(parent: &task.span, "waits for a slot");
    runtime.spawn(async move {
        let slot = SLOTS.acquire().await.expect("the semaphore is never closed");
        launch(runtime, task, slot, work);
    });
}

/// Fails while no thread can be started. The next job tries again.
fn runtime() -> io::Result<&'static Handle> {
    static HANDLE: OnceLock<Handle> = OnceLock::new();
    if let Some(handle) = HANDLE.get() {
        return Ok(handle);
    }
    let runtime = Builder::new_current_thread()
        .enable_time()
        .thread_name(THREAD_NAME)
        .thread_keep_alive(KEEP_IDLE_FOR)
        .max_blocking_threads(MOST_THREADS)
        .build()?;
    let handle = runtime.handle().clone();
    // If two of Node's threads get here at once, the runtime that is not stored stays idle.
    thread::Builder::new()
        .name(THREAD_NAME.to_owned())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(HANDLE.get_or_init(|| handle))
}

fn launch(runtime: &Handle, task: Arc<Task>, slot: SemaphorePermit<'static>, work: Work) {
    task.hold_slot(slot);
    let running = Arc::clone(&task);
    // tokio panics if it has no thread and is refused one.
    if catch_unwind(AssertUnwindSafe(|| runtime.spawn_blocking(move || running.run(work)))).is_err() {
        task.give_up_slot();
        return task.fail(no_thread());
    }
    let span = task.span.clone();
    runtime.spawn(task.supervise().instrument(span));
}
