//! Reads the `.meta.json` file next to each transcript that the store reconciles, so that the caller can compare it
//! with the store's version.

use std::path::Path;

use super::classify::SessionKey;
use super::tree::{FolderTree, open_regular};
use super::walk::{Artifact, FileKind, ListedFile, walk};
use crate::error::Result;
use crate::job::JobContext;
use crate::jsonl::Source;

/// The size limit for a metadata file. Real ones have a few hundred bytes.
const LARGEST: u64 = 16 << 20;

/// A metadata file, or an unreadable folder that may contain metadata files.
#[derive(Debug)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct MetadataFile {
    /// The file's entry in the report. Its `reason` is set exactly when `text` is `None`.
    pub artifact: Artifact,
    /// The key of the file's transcript, or `None` for a folder.
    pub key: Option<SessionKey>,
    pub text: Option<String>,
}

/// Finds and reads the metadata files below `root`.
///
/// # Errors
/// Fails only if the job is cancelled.
pub fn metadata_files(root: &Path, job: &JobContext) -> Result<Vec<MetadataFile>> {
    let mut files = Vec::new();
    let mut tree = FolderTree::reading(root);
    for file in walk(root, job)? {
        job.step()?;
        let (key, text) = match &file.kind {
            FileKind::Metadata(key) => {
                let text = read(&mut tree, &file, job).map_err(|error| format!("it cannot be read: {error}"));
                (Some(key.clone()), text)
            }
            FileKind::Unreadable(reason) => (None, Err(reason.clone())),
            FileKind::SideFile | FileKind::Skipped(_) => continue,
        };
        files.push(match text {
            Ok(text) => MetadataFile { artifact: file.artifact(), key, text: Some(text) },
            Err(reason) => MetadataFile { artifact: file.artifact().because(reason), key, text: None },
        });
    }
    Ok(files)
}

fn read(tree: &mut FolderTree, ListedFile { folder, name, .. }: &ListedFile, job: &JobContext) -> Result<String> {
    let (file, metadata) = open_regular(&*tree.folder(&folder.names)?, name)?;
    if metadata.len() > LARGEST {
        return Err(std::io::Error::other("it is over the limit of 16 MiB").into());
    }
    Source::file(&file, metadata.len(), job).read_text()
}
