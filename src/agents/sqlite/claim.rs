//! Stops us from opening a database that the host process already has open through its own copy of SQLite.
//!
//! On Unix, file locks belong to the process, and closing any descriptor of a file releases all of the process's locks
//! on that file. Two copies of SQLite do not coordinate, so closing our connection would release the host's locks. The
//! next program to close the database would then delete the write-ahead log, and the host's commits would be lost.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::import::write_ahead_log;

/// The database path of each connection that we have open. Connections within one copy of SQLite are safe together.
static CLAIMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Registers one of our connections in `CLAIMED`. A claim must be kept until its connection has closed.
pub struct Claim(PathBuf);

impl Claim {
    /// Claims `database`, whose symlinks must already be resolved. Fails if the host has the database open.
    pub fn take(database: &Path) -> Result<Self> {
        // Read the metadata before locking the mutex, so that a stuck mount does not block other threads.
        let files: Vec<_> = [database, &write_ahead_log(database)].iter().flat_map(std::fs::metadata).collect();
        let mut claimed = crate::job::lock(&CLAIMED);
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
        let mut claimed = crate::job::lock(&CLAIMED);
        if let Some(index) = claimed.iter().position(|ours| *ours == self.0) {
            claimed.swap_remove(index);
        }
    }
}

/// Returns whether this process has any of `files` open.
#[cfg(unix)]
fn is_any_open(files: &[std::fs::Metadata]) -> bool {
    use std::os::unix::fs::MetadataExt;

    let is_linux = cfg!(target_os = "linux");
    let descriptors = std::fs::read_dir(if is_linux { "/proc/self/fd" } else { "/dev/fd" }).into_iter().flatten();
    let mut open = descriptors.flatten().flat_map(|descriptor| descriptor.path().metadata());
    // Compare devices only on Linux. Other systems may report the device of /dev/fd itself.
    open.any(|open| {
        files.iter().any(|file| open.is_file() && open.ino() == file.ino() && (open.dev() == file.dev() || !is_linux))
    })
}

/// Returns false, because on Windows a lock belongs to one handle, so we cannot release the host's locks.
#[cfg(windows)]
fn is_any_open(_: &[std::fs::Metadata]) -> bool {
    false
}
