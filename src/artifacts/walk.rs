//! Lists a working copy's `projects/` depth first, in name order.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{DirEntry, FileType};

use super::classify::{self, METADATA_SUFFIX, SessionKey, TRANSCRIPT_SUFFIX};
use super::tree::{FolderTree, PROJECTS};
use crate::error::{Error, Result};
use crate::watch::Watch;
use crate::{memory, os};

/// Bounds the walk's recursion.
const DEEPEST: usize = 100;

/// A file as reports name it.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub path: String,
    pub source: String,
    pub project_key: String,
    pub session_id: Option<String>,
    pub reason: Option<String>,
}

impl Artifact {
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

pub struct Folder {
    /// From `projects/` down, exactly and as text.
    pub names: Vec<OsString>,
    texts: Vec<String>,
    path: PathBuf,
}

/// A name that the walk met, other than a folder that it entered or a file that is none of our business.
pub struct Sighting {
    pub folder: Arc<Folder>,
    pub name: OsString,
    pub kind: FileKind,
}

pub enum FileKind {
    SideFile,
    Metadata(SessionKey),
    /// Never carried, for this reason.
    Refused(&'static str),
    /// What it is or holds could not be found out, for this reason.
    Unreadable(String),
}

impl Sighting {
    pub fn artifact(&self) -> Artifact {
        let (Folder { texts, path, .. }, text) = (&*self.folder, self.name.to_string_lossy());
        Artifact {
            path: texts.iter().flat_map(|folder| [folder, "/"]).chain([&*text]).collect(),
            source: path.join(&self.name).to_string_lossy().into_owned(),
            project_key: texts.first().map_or(&*text, String::as_str).to_owned(),
            session_id: texts.get(1).cloned(),
            reason: None,
        }
    }
}

/// A folder's names in order, each with its type.
type Children = Vec<(OsString, io::Result<FileType>)>;

/// # Errors
/// Only when the call is given up. A `projects/` that cannot be listed is nothing to carry, with a warning.
pub fn walk(root: &Path, watch: &Watch) -> Result<Vec<Sighting>> {
    let mut walk = Walk { tree: FolderTree::reading(root), listed: Vec::new(), watch };
    let projects = Folder { names: Vec::new(), texts: Vec::new(), path: root.join(PROJECTS) };
    match os::if_present(walk.children(&projects)).map_err(Error::at(&projects.path)) {
        Ok(children) => walk.descend(&Arc::new(projects), &children.unwrap_or_default())?,
        Err(error) => watch.warn(error.code(), format!("nothing was carried back: {error}")),
    }
    Ok(walk.listed)
}

struct Walk<'a> {
    tree: FolderTree<'a>,
    listed: Vec<Sighting>,
    watch: &'a Watch,
}

impl Walk<'_> {
    fn children(&mut self, folder: &Folder) -> io::Result<Children> {
        let mut children = Vec::new();
        for entry in self.tree.folder(&folder.names)?.entries()? {
            let entry = entry?;
            memory::reserve(&mut children, 1);
            children
                .extend(os::if_present(type_of(&entry)).transpose().map(|file_type| (entry.file_name(), file_type)));
        }
        children.sort_by(|(first, _), (second, _)| first.cmp(second));
        Ok(children)
    }

    fn descend(&mut self, folder: &Arc<Folder>, children: &Children) -> Result<()> {
        self.watch.step()?;
        for (name, file_type) in children {
            let kind = match file_type {
                Ok(file_type) if file_type.is_file() => kind_of_file(&folder.texts, &name.to_string_lossy(), children),
                Ok(file_type) if file_type.is_dir() && crate::undo::is_private_folder(&name.to_string_lossy()) => None,
                Ok(file_type) if file_type.is_dir() => self.enter(folder, name)?,
                Ok(_) => Some(FileKind::Refused("a link or a special file, which is never followed")),
                Err(error) => Some(FileKind::Unreadable(format!("it cannot be examined: {error}"))),
            };
            memory::reserve(&mut self.listed, 1);
            self.listed.extend(kind.map(|kind| Sighting { folder: Arc::clone(folder), name: name.clone(), kind }));
        }
        Ok(())
    }

    /// Returns a kind only for a folder that it could not enter.
    fn enter(&mut self, parent: &Folder, name: &OsString) -> Result<Option<FileKind>> {
        if parent.names.len() >= DEEPEST {
            return Ok(Some(FileKind::Unreadable(format!("a folder more than {DEEPEST} levels deep"))));
        }
        let folder = Folder {
            names: [&parent.names[..], std::slice::from_ref(name)].concat(),
            texts: [&parent.texts[..], &[name.to_string_lossy().into_owned()]].concat(),
            path: parent.path.join(name),
        };
        match self.children(&folder) {
            Ok(children) => self.descend(&Arc::new(folder), &children).map(|()| None),
            Err(error) => Ok(Some(FileKind::Unreadable(format!("the folder cannot be read: {error}")))),
        }
    }
}

fn type_of(entry: &DirEntry) -> io::Result<FileType> {
    match entry.file_type() {
        Ok(file_type) if file_type.is_file() || file_type.is_dir() => Ok(file_type),
        // Some file systems do not give the type with the name.
        _ => Ok(entry.metadata()?.file_type()),
    }
}

/// Nothing for a regular file that is neither carried nor reported.
fn kind_of_file(folders: &[String], name: &str, siblings: &Children) -> Option<FileKind> {
    if classify::is_stores_own(name) {
        None
    } else if let Some(stem) = name.strip_suffix(TRANSCRIPT_SUFFIX) {
        let is_reconciled = classify::reconciled_key(folders, stem).is_some();
        (!is_reconciled).then_some(FileKind::Refused("a transcript that the store does not reconcile"))
    } else if folders.is_empty() {
        None
    } else if let Some(stem) = name.strip_suffix(METADATA_SUFFIX) {
        let transcript = OsString::from(format!("{stem}{TRANSCRIPT_SUFFIX}"));
        let is_beside_it = siblings
            .binary_search_by(|(name, _)| name.cmp(&transcript))
            .is_ok_and(|index| siblings[index].1.as_ref().is_ok_and(FileType::is_file));
        let key = classify::reconciled_key(folders, stem).filter(|key| is_beside_it && key.subpath.is_some());
        Some(key.map_or(FileKind::Refused("metadata that is beside no reconciled transcript"), FileKind::Metadata))
    } else {
        Some(FileKind::SideFile)
    }
}
