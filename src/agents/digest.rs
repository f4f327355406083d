//! The digest by which agents name a text.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// In lower-case hex.
pub fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
