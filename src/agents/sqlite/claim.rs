//! Keeps us out of a database that the host has open through a SQLite of its own.
//!
//! On Unix a lock belongs to the process, and closing any descriptor of a file ends all its locks on that file. Two
//! copies of SQLite do not know of each other, so ours would unlock the host's. The next program to close the database
//! would then delete the write-ahead log, and with it whatever the host commits.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::import::write_ahead_log;

/// One entry for each connection of ours. SQLite keeps those from harming each other.
static CLAIMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Held for as long as a connection of ours is open.
pub struct Claim(PathBuf);

impl Claim {
    /// `database` is a real path.
    pub fn take(database: &Path) -> Result<Self> {
        // The files are looked at first, so that a stuck mount does not hold the lock.
        let files: Vec<_> = [database, &write_ahead_log(database)].iter().flat_map(std::fs::metadata).collect();
        let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        if !claimed.iter().any(|ours| ours == database) && is_any_open(&files) {
            tracing::debug!(?database, "the host has the database open");
            return Err(Error::DatabaseOpenHere);
        }
        claimed.push(database.to_owned());
        Ok(Self(database.to_owned()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = claimed.iter().position(|ours| *ours == self.0) {
            claimed.swap_remove(place);
        }
    }
}

/// Whether this process has a descriptor of one of `files`.
#[cfg(unix)]
fn is_any_open(files: &[std::fs::Metadata]) -> bool {
    use std::os::unix::fs::MetadataExt;

    let is_linux = cfg!(target_os = "linux");
    let descriptors = std::fs::read_dir(if is_linux { "/proc/self/fd" } else { "/dev/fd" }).into_iter().flatten();
    let mut open = descriptors.flatten().flat_map(|descriptor| descriptor.path().metadata());
    // Elsewhere the device may be that of /dev/fd itself.
    open.any(|open| {
        files.iter().any(|file| open.is_file() && open.ino() == file.ino() && (open.dev() == file.dev() || !is_linux))
    })
}

/// There a lock belongs to its handle.
#[cfg(windows)]
fn is_any_open(_: &[std::fs::Metadata]) -> bool {
    false
}
