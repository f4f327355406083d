//! Lets a job use idle cores. If none is idle, the job runs on its own thread instead of waiting.
//!
//! The helpers are rayon's threads, which sleep between jobs. Starting a thread for each job would be too slow for a
//! session of 1 MB, because Linux often leaves a new thread on its parent's core until the job is over.
//!
//! This module adds a count of idle helpers, which rayon lacks. A job reserves only idle helpers, so it never waits
//! behind a job that is stuck on an unresponsive mount.

use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// With more threads than this, a scan is limited by memory speed and not by the processor.
const MOST_THREADS: usize = 4;

static HELPERS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS) - 1);
static IDLE_HELPERS: LazyLock<AtomicUsize> = LazyLock::new(|| AtomicUsize::new(*HELPERS));

/// Returns the thread pool, or `None` if its threads cannot be started. In that case the next job tries again.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    if let Some(pool) = POOL.get() {
        return Some(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(*HELPERS).thread_name(|_| "threadmend".to_owned());
    let pool = builder.build().ok()?;
    Some(POOL.get_or_init(|| pool))
}

/// The calling thread and the helpers that it has reserved.
pub struct WorkerSet {
    helpers: usize,
    /// The thread pool, which is `Some` exactly when `helpers` is above zero.
    pool: Option<&'static ThreadPool>,
}

impl WorkerSet {
    const ALONE: Self = Self { helpers: 0, pool: None };

    /// Reserves idle helpers, so that there is at most one thread for each of `parts`, including the calling thread.
    pub fn for_parts(parts: usize) -> Self {
        let wanted = parts.saturating_sub(1).min(*HELPERS);
        if wanted == 0 {
            return Self::ALONE;
        }
        let Some(pool) = pool() else { return Self::ALONE };
        let idle = IDLE_HELPERS.fetch_update(SeqCst, SeqCst, |idle| Some(idle.saturating_sub(wanted))).unwrap_or(0);
        if idle == 0 {
            return Self::ALONE;
        }
        Self { helpers: idle.min(wanted), pool: Some(pool) }
    }

    pub fn size(&self) -> usize {
        self.helpers + 1
    }

    /// Runs `work` on each of `parts`, and returns the results in order. A thread that is free takes the next part.
    pub fn map<P, T: Send>(&self, parts: impl Iterator<Item = P> + Send, work: impl Fn(P) -> T + Sync) -> Vec<T> {
        let work = |part| crate::memory::scope(|| work(part));
        let Some(pool) = self.pool else { return parts.map(work).collect() };
        let parts = Mutex::new(parts.enumerate());
        let done = Mutex::new(Vec::new());
        // A panic poisons the lock. The scope propagates that panic, so the other threads only have to stop.
        let next = || parts.lock().ok()?.next();
        let serve = || {
            while let Some((index, part)) = next() {
                let result = work(part);
                crate::job::lock(&done).push((index, result));
            }
        };
        let call = tracing::Span::current();
        pool.in_place_scope(|scope| {
            for _ in 0..self.helpers {
                scope.spawn(|_| call.in_scope(serve));
            }
            serve();
        });
        let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
        done.sort_unstable_by_key(|&(index, _)| index);
        done.into_iter().map(|(_, result)| result).collect()
    }

    /// Splits `items` into one consecutive slice for each thread, and runs `work` on each slice.
    pub fn map_split<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&[I]) -> T + Sync) -> Vec<T> {
        self.map(items.chunks(items.len().div_ceil(self.size()).max(1)), work)
    }

    /// Starts `work` on a helper and returns at once. Without a helper, it runs `work` on this thread. `work` must not
    /// panic.
    pub fn hand_off(self, work: impl FnOnce() + Send + 'static) {
        let Some(pool) = self.pool else { return work() };
        pool.spawn(move || {
            let _reserved = self;
            work();
        });
    }
}

impl Drop for WorkerSet {
    fn drop(&mut self) {
        if self.helpers > 0 {
            IDLE_HELPERS.fetch_add(self.helpers, SeqCst);
        }
    }
}
