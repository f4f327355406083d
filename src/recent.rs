//! Remembers the listing of a large folder for a moment, so that going through all its sessions stays linear.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::error::Result;

/// A listing is reused for this many times as long as it took to make. Listing then takes a twentieth of the time at
/// most, and a small folder is as good as never remembered.
const REUSE: u32 = 20;
const LONGEST_REUSE: Duration = Duration::from_secs(10);
/// Below this, listing again is cheap, and always right.
const WORTH_KEEPING: Duration = Duration::from_micros(250);

pub struct Recent<T>(Mutex<BTreeMap<PathBuf, (Instant, Arc<T>)>>);

impl<T> Recent<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn get(&self, folder: &Path, list: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let remembered = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = Instant::now();
        if let Some((_, listing)) = remembered().get(folder).filter(|(expiry, _)| start < *expiry) {
            return Ok(Arc::clone(listing));
        }
        let listing = Arc::new(list()?);
        let (now, cost) = (Instant::now(), start.elapsed());
        if cost >= WORTH_KEEPING {
            let mut remembered = remembered();
            remembered.retain(|_, (expiry, _)| now < *expiry);
            remembered.insert(folder.to_owned(), (now + LONGEST_REUSE.min(cost * REUSE), Arc::clone(&listing)));
        }
        Ok(listing)
    }
}
