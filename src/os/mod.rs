//! What differs between operating systems. With `node`, the only place that may hold `unsafe`.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use crate::error::{Error, Result};

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub use platform::*;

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

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let handle = same_file::Handle::from_file;
    Ok(handle(file.try_clone()?)? == handle(reading().open(path)?)?)
}

/// The entries of a folder in name order; none if it cannot be listed.
pub fn children(folder: &Path) -> Vec<std::fs::DirEntry> {
    let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
    entries.sort_by_cached_key(std::fs::DirEntry::file_name);
    entries
}

/// Everything below `folder` that is not a folder. Links to folders are not followed, so the walk ends.
pub fn descendants(folder: &Path) -> Vec<std::path::PathBuf> {
    let expand = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => descendants(&entry.path()),
        _ => vec![entry.path()],
    };
    children(folder).into_iter().flat_map(expand).collect()
}
