//! Reads the `.meta.json` beside each reconciled transcript, for the caller to hold against its store.

use std::path::Path;

use super::classify::SessionKey;
use super::tree::{FolderTree, open_regular};
use super::walk::{Artifact, FileKind, Sighting, walk};
use crate::error::Result;
use crate::job::JobContext;
use crate::jsonl::Source;

/// Real ones have a few hundred bytes.
const LARGEST: u64 = 16 << 20;

/// A metadata file, or a folder that cannot be read and so may hide some.
#[derive(Debug)]
pub struct MetadataFile {
    /// It has a reason exactly when there is no text.
    pub artifact: Artifact,
    /// A folder has none.
    pub key: Option<SessionKey>,
    pub text: Option<String>,
}

/// # Errors
/// Only when the call is given up.
pub fn metadata_files(root: &Path, job: &JobContext) -> Result<Vec<MetadataFile>> {
    let (mut files, mut tree) = (Vec::new(), FolderTree::reading(root));
    for file in walk(root, job)? {
        job.step()?;
        let (key, text) = match &file.kind {
            FileKind::Metadata(key) => {
                let text = read(&mut tree, &file, job).map_err(|error| format!("it cannot be read: {error}"));
                (Some(key.clone()), text)
            }
            FileKind::Unreadable(reason) => (None, Err(reason.clone())),
            FileKind::SideFile | FileKind::Refused(_) => continue,
        };
        files.push(match text {
            Ok(text) => MetadataFile { artifact: file.artifact(), key, text: Some(text) },
            Err(reason) => MetadataFile { artifact: file.artifact().because(reason), key, text: None },
        });
    }
    Ok(files)
}

fn read(tree: &mut FolderTree, Sighting { folder, name, .. }: &Sighting, job: &JobContext) -> Result<String> {
    let (file, metadata) = open_regular(&*tree.folder(&folder.names)?, name)?;
    if metadata.len() > LARGEST {
        return Err(std::io::Error::other("it is over the limit of 16 MiB").into());
    }
    let bytes = Source::file(&file, metadata.len(), job).read(0..metadata.len())?;
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.into_owned())
}
