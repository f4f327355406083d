//! Reads optional things, such as one project folder among many or a small file that holds a title. A missing file is
//! ignored. Any other failure becomes a warning, and the call continues.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::fs::{self, Walk};
use crate::job::JobContext;

/// Real settings files and project indexes are far smaller than this limit.
const LARGEST_SIDE_FILE: u64 = 16 << 20;

/// Returns the value in `outcome`, or `None` after warning that `path` was skipped. A missing file, an abort and a
/// timeout cause no warning.
pub fn attempt<T>(path: &Path, job: &JobContext, outcome: Result<T>) -> Option<T> {
    let error = match outcome {
        Ok(value) => return Some(value),
        Err(Error::Aborted | Error::Timeout(_)) => return None,
        Err(Error::Io { source, other }) => {
            let source = fs::if_present::<()>(Err(source)).err()?;
            Error::Io { source, other: other.filter(|other| other != path) }
        }
        Err(error) => error,
    };
    job.warn(error.code(), format!("skipped {}: {error}", path.display()));
    None
}

pub fn children(folder: &Path, job: &JobContext) -> Vec<DirEntry> {
    attempt(folder, job, job.step().and_then(|()| fs::children(folder))).unwrap_or_default()
}

/// Returns the entries of `folder` whose names end in `suffix`, each as its name without the suffix and its path.
pub fn ending_in(suffix: &str, folder: &Path, job: &JobContext) -> Vec<(String, PathBuf)> {
    let named = |entry: DirEntry| Some((entry.file_name().to_str()?.strip_suffix(suffix)?.to_owned(), entry.path()));
    children(folder, job).into_iter().filter_map(named).collect()
}

/// Returns the paths that are exactly `depth` levels below `root`.
pub fn folders_below(root: &Path, depth: usize, job: &JobContext) -> Vec<PathBuf> {
    let mut folders = vec![root.to_owned()];
    for _ in 0..depth {
        folders = folders.iter().flat_map(|folder| children(folder, job)).map(|entry| entry.path()).collect();
    }
    folders
}

/// Adds a warning for each folder that a walk of `home` could not list.
pub fn warn_of_failures(walk: Walk, home: &Path, job: &JobContext) {
    for failure in walk.failures {
        let folder = if let Error::Io { other: Some(folder), .. } = &failure { folder } else { home }.to_owned();
        attempt::<()>(&folder, job, Err(failure));
    }
}

pub fn side_file(path: &Path, job: &JobContext) -> Option<String> {
    attempt(path, job, read_side_file(path, job))
}

/// Reads a small text file, and removes its byte-order mark.
pub fn read_side_file(path: &Path, job: &JobContext) -> Result<String> {
    let file = fs::Original::open(path)?;
    if file.metadata.len() > LARGEST_SIDE_FILE {
        return Err(std::io::Error::from(std::io::ErrorKind::FileTooLarge).into());
    }
    file.source(job).read_text()
}
