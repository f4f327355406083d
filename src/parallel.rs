//! Lends idle cores to a job, and keeps the job going when there are none.
//!
//! The helpers are rayon's threads, which sleep between jobs. A thread started for each job is too late for a session
//! of 1 MB: Linux often leaves it on its parent's core until the job is over. What rayon lacks is the count of idle
//! helpers. With it, no job waits behind one that is stuck on a dead mount.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// Past this many threads a scan is bound by memory, not by the processor.
const MOST_THREADS: usize = 4;

static HELPERS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS) - 1);
static IDLE_HELPERS: LazyLock<AtomicUsize> = LazyLock::new(|| AtomicUsize::new(*HELPERS));

/// `None` while the threads cannot be had. The next job tries again.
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
    /// There is one exactly when there are helpers.
    pool: Option<&'static ThreadPool>,
}

impl WorkerSet {
    const ALONE: Self = Self { helpers: 0, pool: None };

    /// Reserves what is idle, up to one thread for each of `parts`.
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
        let (parts, done) = (Mutex::new(parts.enumerate()), Mutex::new(Vec::new()));
        // A panic poisons the lock. The scope passes that panic on, so the other threads only have to stop.
        let next = || parts.lock().ok()?.next();
        let serve = || {
            while let Some((index, part)) = next() {
                let result = work(part);
                done.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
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

    /// Runs `work` on `size()` consecutive parts of `items`.
    pub fn map_split<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&[I]) -> T + Sync) -> Vec<T> {
        self.map(items.chunks(items.len().div_ceil(self.size()).max(1)), work)
    }

    /// Starts `work` on a helper and returns. With no helper, it does the work first. `work` must not panic.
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
