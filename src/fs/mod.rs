//! Reads and replaces files that other programs are using, and hides what differs between operating systems.
//!
//! An `Original` is an open transcript, and a `Source` reads its bytes. To change the file, a caller takes its `Lock`
//! and writes a `Rewrite`, which replaces the file atomically. A `Fingerprint` detects whether another program has
//! changed the file in the meantime.
//!
//! The other modules wrap system calls. They hold all of the crate's `unsafe` code.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use crate::error::{AtPath, Error, Result};

#[cfg(unix)]
mod attributes;
mod create;
mod directory;
mod fingerprint;
mod free_memory;
mod lock;
mod original;
mod path;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod process_start;
mod publish;
mod rename;
mod rewrite;
mod source;
mod walk;
mod writers;

pub use create::*;
pub use directory::{Directory, EntryKind};
pub use fingerprint::Fingerprint;
pub use free_memory::can_allocate;
pub use lock::{Lock, lock_outcome};
pub use original::Original;
pub use path::*;
pub use platform::*;
pub use process_start::has_started_since;
pub use publish::*;
pub use rename::*;
pub use rewrite::Rewrite;
pub use source::{RangeReader, Source};
pub use walk::{Walk, children, descendants};
pub use writers::is_open_for_writing;

/// Opens a regular file for reading. Fails for folders, and for pipes and devices, which could block forever or never
/// end.
pub fn open_regular(path: &Path) -> Result<(File, Metadata)> {
    let file = reading().open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok((file, metadata))
    } else if metadata.is_dir() {
        Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory; pass the transcript's .jsonl file").into())
    } else {
        Err(Error::NotAFile)
    }
}

/// Turns a "file not found" error into `None`. Every other error is kept, because it does not prove that the file is
/// absent.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        #[cfg(windows)]
        Err(error) if is_unreachable(&error) => Err(error),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns whether anything exists at `path`. A broken symbolic link counts as existing.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(if_present(path.symlink_metadata()).at(path)?.is_some())
}

pub fn remove_if_present(path: &Path) -> Result<()> {
    if_present(std::fs::remove_file(path)).map(drop).at(path)
}

/// Removes `folder` and then its parents, for as long as they are empty. `top` is the last folder that may be removed.
pub fn remove_empty_folders(folder: &Path, top: &Path) {
    for empty in folder.ancestors().take_while(|ancestor| ancestor.starts_with(top)) {
        if if_present(std::fs::remove_dir(empty)).is_err() {
            return;
        }
    }
}

/// Flushes `folder` and its nearest `created` parents. Creating a folder changes its parent, so that needs a flush too.
pub fn sync_folders(folder: &Path, created: usize) -> Result<()> {
    folder.ancestors().take(created + 1).try_for_each(|changed| sync_folder(changed).at(changed))
}

/// Removes a file, or a folder and everything in it. A missing path is not an error.
pub fn remove_all(path: &Path) -> Result<()> {
    match if_present(path.symlink_metadata()).at(path)? {
        Some(found) if found.is_dir() => if_present(std::fs::remove_dir_all(path)).map(drop).at(path),
        Some(_) => remove_if_present(path),
        None => Ok(()),
    }
}

/// Returns whether `error` means that permission was denied or that the file system is read-only.
pub fn is_forbidden(error: &Error) -> bool {
    matches!(error.io_kind(), Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
}

/// Returns the `working_folder` in which a session is to be resumed. Fails unless it is an existing folder with a valid
/// Unicode path.
pub fn existing_working_folder(folder: &Path) -> Result<String> {
    let real = if_present(working_folder(folder)).at(folder)?;
    let real = real.filter(|real| real.is_dir()).and_then(|real| real.into_os_string().into_string().ok());
    real.ok_or_else(|| Error::NoWorkingFolder(folder.to_owned()))
}

/// Returns 12 random hex digits, to make a temporary name unique across calls and processes.
pub fn random_suffix() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
