//! Gives the next task to the thread that finished last, whose buffers are still in the processor's cache.
//!
//! tokio wakes the thread that has been idle longest. Calls that come one after another would then take turns on all
//! of its threads, which keeps them all alive and finds each one's buffers cold.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// After this the thread goes back to tokio, which may have a task for it that no new thread could be had for.
const STAND_BY_FOR: Duration = Duration::from_millis(50);

pub type Errand = Box<dyn FnOnce() + Send>;

/// The way to the one thread that stands by. Dropping the sender dismisses it.
static STANDING_BY: Mutex<Option<Sender<Errand>>> = Mutex::new(None);

fn standing_by() -> MutexGuard<'static, Option<Sender<Errand>>> {
    STANDING_BY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives `errand` back if no thread stands by.
pub fn offer(errand: Errand) -> Result<(), Errand> {
    let Some(sender) = standing_by().take() else { return Err(errand) };
    sender.send(errand).map_err(|unsent| unsent.0)
}

/// Runs `first` on this thread, and then whatever is offered soon after.
pub fn serve(first: Errand) {
    first();
    while let Some(errand) = stand_by() {
        errand();
    }
}

fn stand_by() -> Option<Errand> {
    let (sender, receiver) = mpsc::channel();
    *standing_by() = Some(sender);
    match receiver.recv_timeout(STAND_BY_FOR) {
        Ok(errand) => Some(errand),
        Err(RecvTimeoutError::Disconnected) => None,
        Err(RecvTimeoutError::Timeout) => {
            *standing_by() = None;
            // An offer may have taken the sender just before.
            receiver.recv().ok()
        }
    }
}
