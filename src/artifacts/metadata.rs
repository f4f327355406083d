//! Reads the `.meta.json` beside each reconciled transcript, for the caller to hold against its store.

use std::ffi::OsStr;
use std::path::Path;

use serde::Serialize;

use super::classify::SessionKey;
use super::walk::{Artifact, Folder, Found, open_regular, walk};
use crate::error::Result;
use crate::jsonl::Source;
use crate::watch::Watch;

/// Real ones have a few hundred bytes.
const LARGEST: u64 = 16 << 20;

#[derive(Debug, Serialize)]
pub struct MetadataFile {
    /// It has a reason exactly when there is no text.
    pub artifact: Artifact,
    pub key: SessionKey,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// # Errors
/// Only when the call is given up.
pub fn metadata_files(root: &Path, watch: &Watch) -> Result<Vec<MetadataFile>> {
    let mut files = Vec::new();
    walk(root, watch, |folder, run| {
        for (name, found) in run {
            let Found::Metadata(key) = found else { continue };
            let artifact = folder.artifact(name);
            files.push(match read(folder, name, watch) {
                Ok(text) => MetadataFile { artifact, key, text: Some(text) },
                Err(error) => {
                    MetadataFile { artifact: artifact.because(format!("it cannot be read: {error}")), key, text: None }
                }
            });
        }
        Ok(())
    })?;
    Ok(files)
}

fn read(folder: &Folder, name: &OsStr, watch: &Watch) -> Result<String> {
    let (file, metadata) = open_regular(folder.dir, name)?;
    if metadata.len() > LARGEST {
        return Err(std::io::Error::other("it is over the limit of 16 MiB").into());
    }
    let bytes = Source::file(&file, metadata.len(), watch).read(0..metadata.len())?;
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.into_owned())
}
