//! Numbers operations, so that their journals can be grouped and put in order.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

/// Identifies the operation that wrote a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The start of the operation in milliseconds since 1970. All journals of one operation have the same number.
    pub number: u64,
    /// A hash of the id of the session that was changed, or 0 in format 1. Repairing a Codex fork can also write a
    /// journal for its parent, and this field distinguishes that journal from those of the parent's own repairs.
    pub(super) session: u64,
}

impl Operation {
    pub fn new(number: u64, session_id: &str) -> Self {
        Self { number, session: xxh3_64(session_id.as_bytes()) }
    }

    /// Returns a number above `latest`, and above every number that this process has used. The clock alone is not
    /// enough, because two operations can start in the same millisecond, and the clock can be set back.
    pub fn number_after(latest: u64) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_max(millis(SystemTime::now()), SeqCst);
        NEXT.fetch_add(1, SeqCst).max(latest.saturating_add(1))
    }

    /// Returns whether this operation was run on the session `session_id`.
    pub fn is_of(self, session_id: &str) -> bool {
        self == Self::new(self.number, session_id)
    }
}

pub(super) fn millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64)
}
