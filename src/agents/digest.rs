//! Computes the SHA-256 digests that some agents use as names for folders and texts.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// Returns the SHA-256 digest of `text` in lowercase hex.
pub fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
