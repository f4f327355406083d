//! Tells whether a file still starts with the bytes that it had.

use xxhash_rust::xxh3::Xxh3Default;

use super::Source;
use crate::error::Result;

/// Identifies the first `len` bytes of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub len: u64,
    /// XXH3-128 with the default secret.
    pub hash: u128,
}

impl Fingerprint {
    pub fn read(source: Source) -> Result<Self> {
        let mut running = Running::default();
        source.stream(0..source.len, |bytes| {
            running.add(bytes);
            Ok(())
        })?;
        Ok(running.fingerprint())
    }

    pub fn is_start_of(self, source: Source) -> Result<bool> {
        Ok(self.len <= source.len && Self::read(source.prefix(self.len))? == self)
    }
}

/// The fingerprint of the bytes added so far.
#[derive(Default)]
pub struct Running {
    pub len: u64,
    hasher: Xxh3Default,
}

impl Running {
    pub fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { len: self.len, hash: self.hasher.digest128() }
    }
}
