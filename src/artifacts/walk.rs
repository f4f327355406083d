//! Walks a working copy's `projects/` depth first, in name order.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, FileType, OpenOptions};
use serde::Serialize;

use super::classify::{self, METADATA_SUFFIX, SessionKey, TRANSCRIPT_SUFFIX};
use crate::error::Result;
use crate::watch::Watch;

pub const PROJECTS: &str = "projects";
/// Each level holds a descriptor on either side.
const DEEPEST: usize = 100;

/// A file as reports name it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub path: String,
    pub source: String,
    pub project_key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Artifact {
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

/// A folder being walked.
pub struct Folder<'a> {
    pub dir: &'a Dir,
    /// From `projects/` down, exactly and as text.
    pub names: &'a [OsString],
    texts: &'a [String],
    path: &'a Path,
    /// In name order.
    entries: &'a [(OsString, FileType)],
}

/// What the walk found at a name, other than a folder that it could enter.
pub enum Found {
    SideFile,
    Metadata(SessionKey),
    Refused(String),
}

impl Folder<'_> {
    pub fn artifact(&self, name: &OsStr) -> Artifact {
        let text = name.to_string_lossy();
        Artifact {
            path: self.texts.iter().flat_map(|folder| [folder, "/"]).chain([&*text]).collect(),
            source: self.path.join(name).to_string_lossy().into_owned(),
            project_key: self.texts.first().map_or(&*text, String::as_str).to_owned(),
            session_id: self.texts.get(1).cloned(),
            reason: None,
        }
    }

    /// Nothing for a file that is neither carried nor reported.
    fn classify(&self, name: &str) -> Option<Found> {
        if self.texts.is_empty() {
            None
        } else if let Some(stem) = name.strip_suffix(TRANSCRIPT_SUFFIX) {
            let refusal = || Found::Refused("a transcript that the store does not reconcile".to_owned());
            classify::reconciled_key(self.texts, stem).is_none().then(refusal)
        } else if let Some(stem) = name.strip_suffix(METADATA_SUFFIX) {
            let transcript = OsString::from(format!("{stem}{TRANSCRIPT_SUFFIX}"));
            let beside = self.entries.binary_search_by(|(name, _)| name.cmp(&transcript));
            let key = classify::reconciled_key(self.texts, stem).filter(|key| key.subpath.is_some());
            Some(match key.filter(|_| beside.is_ok_and(|index| self.entries[index].1.is_file())) {
                Some(key) => Found::Metadata(key),
                None => Found::Refused("metadata that is beside no reconciled transcript".to_owned()),
            })
        } else {
            Some(Found::SideFile)
        }
    }
}

/// Opens a regular file of `dir`. Whatever else has taken the name is refused, without following or waiting for it.
pub fn open_regular(dir: &Dir, name: &OsStr) -> io::Result<(File, Metadata)> {
    let file = dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std();
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Shows `visit` each run of a folder's entries that no subfolder interrupts.
pub fn walk(
    root: &Path,
    watch: &Watch,
    mut visit: impl FnMut(&Folder, Vec<(&OsStr, Found)>) -> Result<()>,
) -> Result<()> {
    let open = || {
        let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority())?.open_dir_nofollow(PROJECTS)?;
        Ok::<_, io::Error>((list(&dir)?, dir))
    };
    let Ok((entries, dir)) = open() else { return Ok(()) };
    descend(
        &Folder { dir: &dir, names: &[], texts: &[], path: &root.join(PROJECTS), entries: &entries },
        watch,
        &mut visit,
    )
}

fn list(dir: &Dir) -> io::Result<Vec<(OsString, FileType)>> {
    let mut entries = Vec::new();
    for entry in dir.entries()? {
        let entry = entry?;
        // Some file systems do not give the type with the name.
        let kind = entry.file_type().ok().filter(|kind| kind.is_file() || kind.is_dir());
        if let Some(kind) = kind.or_else(|| Some(entry.metadata().ok()?.file_type())) {
            entries.push((entry.file_name(), kind));
        }
    }
    entries.sort_by(|(first, _), (second, _)| first.cmp(second));
    Ok(entries)
}

fn descend(
    folder: &Folder,
    watch: &Watch,
    visit: &mut impl FnMut(&Folder, Vec<(&OsStr, Found)>) -> Result<()>,
) -> Result<()> {
    watch.step()?;
    let mut run = Vec::new();
    for (name, kind) in folder.entries {
        let text = name.to_string_lossy();
        let found = if classify::is_stores_own(&text) {
            None
        } else if kind.is_file() {
            folder.classify(&text)
        } else if !kind.is_dir() {
            Some(Found::Refused("a link or a special file, which is never followed".to_owned()))
        } else if folder.names.len() >= DEEPEST {
            Some(Found::Refused(format!("a folder more than {DEEPEST} levels deep")))
        } else {
            match folder.dir.open_dir_nofollow(name).and_then(|dir| Ok((list(&dir)?, dir))) {
                Err(error) => Some(Found::Refused(format!("the folder cannot be read: {error}"))),
                Ok((entries, dir)) => {
                    visit(folder, std::mem::take(&mut run))?;
                    let names = [folder.names, std::slice::from_ref(name)].concat();
                    let texts = [folder.texts, &[text.into_owned()]].concat();
                    descend(
                        &Folder {
                            dir: &dir,
                            names: &names,
                            texts: &texts,
                            path: &folder.path.join(name),
                            entries: &entries,
                        },
                        watch,
                        visit,
                    )?;
                    None
                }
            }
        };
        run.extend(found.map(|found| (name.as_os_str(), found)));
    }
    visit(folder, run)
}
