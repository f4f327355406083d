//! Reads and replaces files that other programs are using, and hides what differs between operating systems.
//!
//! An `Original` is an open transcript, and a `Source` reads its bytes. Under a `Lock`, a `Rewrite` replaces the file
//! atomically. The other modules wrap system calls. Only they and `node` may hold `unsafe`.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use crate::error::{Error, Result};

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
pub use lock::Lock;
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

/// Opens a file for reading, and refuses whatever could block for ever or has no end: pipes, devices, folders.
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

/// Turns "there is no such file" into `None`. Every other error stays one: it says nothing about what is there.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        #[cfg(windows)]
        Err(error) if is_unreachable(&error) => Err(error),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

/// Whether there is something at `path`, be it a link that leads nowhere.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(if_present(path.symlink_metadata()).map_err(Error::at(path))?.is_some())
}

pub fn remove_if_present(path: &Path) -> Result<()> {
    if_present(std::fs::remove_file(path)).map(drop).map_err(Error::at(path))
}

/// Removes `folder` and the folders above it while they are empty. `top` is the last one that may be removed.
pub fn remove_empty_folders(folder: &Path, top: &Path) {
    for empty in folder.ancestors().take_while(|ancestor| ancestor.starts_with(top)) {
        if if_present(std::fs::remove_dir(empty)).is_err() {
            return;
        }
    }
}

/// Flushes `folder`, and as many folders above it as were `created` on the way to it.
pub fn sync_folders(folder: &Path, created: usize) -> Result<()> {
    folder.ancestors().take(created + 1).try_for_each(|changed| sync_folder(changed).map_err(Error::at(changed)))
}

/// Removes a file, or a folder with all that is in it.
pub fn remove_all(path: &Path) -> Result<()> {
    match if_present(path.symlink_metadata()).map_err(Error::at(path))? {
        Some(found) if found.is_dir() => if_present(std::fs::remove_dir_all(path)).map(drop).map_err(Error::at(path)),
        Some(_) => remove_if_present(path),
        None => Ok(()),
    }
}

fn kind_of(error: &Error) -> Option<io::ErrorKind> {
    match error {
        Error::Io { source, .. } => Some(source.kind()),
        Error::About { error, .. } => kind_of(error),
        _ => None,
    }
}

/// Whether the cause is that there is no such file.
pub fn is_missing(error: &Error) -> bool {
    kind_of(error) == Some(io::ErrorKind::NotFound)
}

/// Whether the cause is that this user may not do it there.
pub fn is_forbidden(error: &Error) -> bool {
    matches!(kind_of(error), Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
}

/// Like `working_folder`, for a folder that a session is to go on in.
pub fn existing_working_folder(folder: &Path) -> Result<String> {
    let real = if_present(working_folder(folder)).map_err(Error::at(folder))?;
    let real = real.filter(|real| real.is_dir()).and_then(|real| real.into_os_string().into_string().ok());
    real.ok_or_else(|| Error::NoWorkingFolder(folder.to_owned()))
}

/// A word for a temporary name, unlike any that another call or process has.
pub fn unique_word() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
