//! Hashes the start of a file, so that we can tell later whether the file still starts with the same bytes.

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
        let mut running = FingerprintHasher::default();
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

/// Computes a `Fingerprint` from bytes that arrive in pieces.
#[derive(Default)]
pub struct FingerprintHasher {
    pub len: u64,
    hasher: Xxh3Default,
}

impl FingerprintHasher {
    pub fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { len: self.len, hash: self.hasher.digest128() }
    }
}
