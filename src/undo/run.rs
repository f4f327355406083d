//! Tells the rewrites of one repair from those of another, and puts repairs in order.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

/// One repair. The journals of all the files that it rewrote share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    /// When it began, in milliseconds since 1970; or later, so that it follows every earlier run.
    pub(super) number: u64,
    /// A hash of the name of the session that was repaired; 0 in format 1.
    pub(super) session: u64,
}

impl Run {
    /// The clock alone would not do: two repairs can share a millisecond, and clocks are set back.
    pub fn after(latest: Option<Self>, session: &str) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64);
        LAST.fetch_max(now.max(latest.map_or(0, |run| run.number.saturating_add(1))), SeqCst);
        Self { number: LAST.fetch_add(1, SeqCst), session: xxh3_64(session.as_bytes()) }
    }

    pub fn number(self) -> u64 {
        self.number
    }

    pub fn is_of(self, session: &str) -> bool {
        self.session == xxh3_64(session.as_bytes())
    }
}
