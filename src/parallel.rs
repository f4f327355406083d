//! Spreads work over idle cores, without ever holding more helper threads than the process has cores.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, ScopedJoinHandle};

/// Past this many threads a scan is bound by memory, not by the processor.
const MOST_THREADS: usize = 4;

static IDLE_CORES: LazyLock<AtomicUsize> =
    LazyLock::new(|| AtomicUsize::new(thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS) - 1));

/// The calling thread and the helpers that it has reserved.
pub struct Crew {
    helpers: usize,
}

impl Crew {
    /// Reserves what is idle, up to one thread for each of `parts`.
    pub fn for_parts(parts: usize) -> Self {
        let wanted = parts.saturating_sub(1);
        if wanted == 0 {
            return Self { helpers: 0 };
        }
        let idle = IDLE_CORES.fetch_update(SeqCst, SeqCst, |idle| Some(idle.saturating_sub(wanted))).unwrap_or(0);
        Self { helpers: idle.min(wanted) }
    }

    pub fn size(&self) -> usize {
        self.helpers + 1
    }

    /// Runs `work` on each of `parts`, of which there should be `size()`, and returns the results in order.
    pub fn map<P: Send, T: Send>(&self, parts: Vec<P>, work: impl Fn(P) -> T + Sync) -> Vec<T> {
        debug_assert!(parts.len() <= self.size());
        // A part stays here until it is started, so that it is not lost with a thread that cannot be had.
        let parts: Vec<_> = parts.into_iter().map(|part| Mutex::new(Some(part))).collect();
        let run = |part: &Mutex<Option<P>>| part.lock().ok()?.take().map(&work);
        thread::scope(|scope| {
            let spawn = |part| thread::Builder::new().spawn_scoped(scope, move || run(part)).ok();
            let helpers: Vec<_> = std::iter::once(None).chain(parts.iter().skip(1).map(spawn)).collect();
            let finish = |(part, helper): (_, Option<ScopedJoinHandle<_>>)| match helper {
                Some(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                None => run(part),
            };
            parts.iter().zip(helpers).filter_map(finish).collect()
        })
    }

    /// Starts `work` on a helper and returns. With no helper to be had, it does the work first.
    pub fn hand_off(self, work: impl FnOnce() + Send + 'static) {
        let has_helper = self.helpers > 0;
        let waiting = Arc::new(Mutex::new(Some((self, work))));
        let run = move || {
            if let Some((_reserved, work)) = waiting.lock().ok().and_then(|mut waiting| waiting.take()) {
                work();
            }
        };
        if !has_helper || thread::Builder::new().spawn(run.clone()).is_err() {
            run();
        }
    }

    /// Runs `work` on `size()` consecutive parts of `items`.
    pub fn map_split<I: Send, T: Send>(&self, mut items: Vec<I>, work: impl Fn(Vec<I>) -> T + Sync) -> Vec<T> {
        let share = items.len() / self.size();
        let mut parts: Vec<_> = (1..self.size()).rev().map(|index| items.split_off(share * index)).collect();
        parts.push(items);
        parts.reverse();
        self.map(parts, work)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if self.helpers > 0 {
            IDLE_CORES.fetch_add(self.helpers, SeqCst);
        }
    }
}
