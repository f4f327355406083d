//! Shows those who wait for a lock, in any process, that its holder is getting on with its work.

use std::fs::{File, Metadata};
use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use crate::watch::Watch;

const INTERVAL: Duration = Duration::from_millis(20);
const STACK_BYTES: usize = 128 << 10;

/// Adds a byte to the lock file after each interval with progress. It takes a thread, because the holder's own can be
/// inside a picture's decoder for seconds.
pub struct Pulse {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Pulse {
    /// `None` if no thread can be had. The holder then looks stuck to others, and works on.
    pub fn start(lock_file: Arc<File>, watch: &Watch) -> Option<Self> {
        let (stop, stopped) = mpsc::channel();
        let progress = watch.progress();
        let beat = move || {
            let mut seen = 0;
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if progress.has_advanced(&mut seen) {
                    let _ = lock_file.as_ref().write(b".");
                }
            }
        };
        let thread = thread::Builder::new().name("threadmend".to_owned()).stack_size(STACK_BYTES).spawn(beat).ok()?;
        Some(Self { stop, thread })
    }

    pub fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

/// What a waiter sees of a lock file. It changes with each beat, and with each new holder.
#[derive(PartialEq, Eq)]
pub struct Reading {
    len: u64,
    modified: Option<SystemTime>,
}

impl Reading {
    pub fn of(lock_file: &Metadata) -> Self {
        Self { len: lock_file.len(), modified: lock_file.modified().ok() }
    }
}
