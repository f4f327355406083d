//! The threads that file work runs on.
//!
//! They are not libuv's, where a stuck mount would hold up the host's own file calls and its exit. Nor are they
//! tokio's, which panics when a thread cannot be had, and so would abort a host that runs under a cap on threads.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const KEEP_IDLE_FOR: Duration = Duration::from_secs(2);

/// Bounds the threads, and so the buffers, of work that is making progress.
static SLOTS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, std::num::NonZero::get).clamp(4, 8));

static POOL: Mutex<Pool> = Mutex::new(Pool { queue: VecDeque::new(), threads: 0, idle: Vec::new() });

type Work = Box<dyn FnOnce() + Send>;

struct Pool {
    queue: VecDeque<(Arc<Ticket>, Work)>,
    /// Without those that are stuck.
    threads: usize,
    /// The last to fall idle is woken first, because its buffers are still in the processor's cache.
    idle: Vec<Thread>,
}

/// One piece of work's standing in the pool. It changes only under the pool's lock.
#[derive(Default)]
pub struct Ticket {
    has_started: AtomicBool,
    /// Its thread counts among the pool's.
    has_slot: AtomicBool,
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Errors
/// If there is no thread and none can be started. Then `work` is never run.
pub fn submit(ticket: &Arc<Ticket>, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut pool = pool();
    pool.queue.push_back((Arc::clone(ticket), Box::new(work)));
    let staffed = pool.staff();
    let refused = staffed.is_err().then(|| pool.queue.pop_back());
    // One idle thread has already been woken for each earlier piece of work in the queue.
    let sleeper = pool.idle.iter().rev().nth(pool.queue.len().saturating_sub(1)).cloned();
    drop((pool, refused));
    sleeper.iter().for_each(Thread::unpark);
    staffed
}

impl Pool {
    fn staff(&mut self) -> io::Result<()> {
        if self.queue.len() > self.idle.len() && self.threads < *SLOTS {
            match thread::Builder::new().name("threadmend".to_owned()).spawn(serve) {
                Ok(_) => self.threads += 1,
                Err(error) if self.threads == 0 => return Err(error),
                // Those that there are will get to it.
                Err(_) => {}
            }
        }
        Ok(())
    }
}

impl Ticket {
    pub fn has_started(&self) -> bool {
        self.has_started.load(SeqCst)
    }

    /// Work that is stuck must not hold up the rest, so another thread may take its thread's place.
    pub fn give_up_slot(&self) {
        let mut pool = pool();
        pool.threads -= usize::from(self.has_slot.swap(false, SeqCst));
    }

    /// For work that is waiting.
    ///
    /// # Errors
    /// If all threads are stuck, and no other can be started.
    pub fn find_thread() -> io::Result<()> {
        pool().staff()
    }
}

fn serve() {
    let mut pool = self::pool();
    loop {
        pool = wait_for_work(pool);
        let Some((ticket, work)) = pool.queue.pop_front() else {
            pool.threads -= 1;
            return;
        };
        ticket.has_started.store(true, SeqCst);
        ticket.has_slot.store(true, SeqCst);
        drop(pool);
        work();
        pool = self::pool();
        if !ticket.has_slot.swap(false, SeqCst) {
            return;
        }
    }
}

/// Returns with an empty queue if no work has come in time.
fn wait_for_work(mut pool: MutexGuard<'static, Pool>) -> MutexGuard<'static, Pool> {
    let (this, since) = (thread::current(), Instant::now());
    while pool.queue.is_empty()
        && let Some(patience) = KEEP_IDLE_FOR.checked_sub(since.elapsed())
    {
        pool.idle.push(this.clone());
        drop(pool);
        thread::park_timeout(patience);
        pool = self::pool();
        pool.idle.retain(|other| other.id() != this.id());
    }
    pool
}
