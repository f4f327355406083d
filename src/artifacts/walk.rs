//! Lists a working copy's `projects/` depth first, in name order.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classify::{self, METADATA_SUFFIX, SessionKey, TRANSCRIPT_SUFFIX};
use super::tree::{FolderTree, PROJECTS};
use crate::error::Result;
use crate::fs::{self, Directory, EntryKind};
use crate::job::JobContext;
use crate::memory;
use crate::undo;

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

/// A folder's names in order, each with its kind.
type Children = Vec<(OsString, io::Result<EntryKind>)>;

/// A `projects/` that is missing, or is no folder, holds nothing. One that cannot be read is listed itself, as `.`.
///
/// # Errors
/// Only when the call is given up.
pub fn walk(root: &Path, job: &JobContext) -> Result<Vec<Sighting>> {
    let mut walk = Walk { tree: FolderTree::reading(root), listed: Vec::new(), job };
    let projects = Arc::new(Folder { names: Vec::new(), texts: Vec::new(), path: root.join(PROJECTS) });
    let children = match fs::if_present(walk.tree.folder(&[])) {
        Ok(Some(dir)) => children_of(&dir),
        Ok(None) => {
            tracing::debug!(projects = ?projects.path, "there is no such folder, so nothing to carry");
            return Ok(Vec::new());
        }
        Err(error) => Err(error),
    };
    match children {
        Ok(children) => walk.descend(&projects, &children)?,
        Err(error) => walk.listed.push(Sighting { folder: projects, name: ".".into(), kind: unreadable(&error) }),
    }
    Ok(walk.listed)
}

struct Walk<'a> {
    tree: FolderTree<'a>,
    listed: Vec<Sighting>,
    job: &'a JobContext,
}

impl Walk<'_> {
    fn descend(&mut self, folder: &Arc<Folder>, children: &Children) -> Result<()> {
        self.job.step()?;
        for (name, entry) in children {
            let kind = match entry {
                Ok(EntryKind::File) => kind_of_file(&folder.texts, &name.to_string_lossy(), children),
                Ok(EntryKind::Folder) if undo::is_private_folder(&name.to_string_lossy()) => None,
                Ok(EntryKind::Folder) => self.enter(folder, name)?,
                Ok(_) => Some(FileKind::Refused("a link or a special file, which is never followed")),
                Err(error) => Some(FileKind::Unreadable(format!("it cannot be examined: {error}"))),
            };
            if let Some(kind) = kind {
                memory::reserve(&mut self.listed, 1);
                self.listed.push(Sighting { folder: Arc::clone(folder), name: name.clone(), kind });
            }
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
        match self.tree.folder(&folder.names).and_then(|dir| children_of(&dir)) {
            Ok(children) => {
                self.descend(&Arc::new(folder), &children)?;
                Ok(None)
            }
            Err(error) => Ok(Some(unreadable(&error))),
        }
    }
}

fn unreadable(error: &io::Error) -> FileKind {
    FileKind::Unreadable(format!("the folder cannot be read: {error}"))
}

fn children_of(dir: &Directory) -> io::Result<Children> {
    let mut children = Vec::new();
    for entry in dir.entries()? {
        let (name, listed_kind) = entry?;
        // Some file systems do not give the kind with the name.
        let kind = if listed_kind == EntryKind::Special { dir.kind_of(&name) } else { Ok(listed_kind) };
        let is_gone = matches!(&kind, Err(error) if error.kind() == io::ErrorKind::NotFound);
        if !is_gone {
            memory::reserve(&mut children, 1);
            children.push((name, kind));
        }
    }
    children.sort_by(|(first, _), (second, _)| first.cmp(second));
    Ok(children)
}

/// Nothing for a regular file that is neither carried nor reported.
fn kind_of_file(folders: &[String], name: &str, siblings: &Children) -> Option<FileKind> {
    if classify::is_stores_own(name) {
        return None;
    }
    if let Some(stem) = name.strip_suffix(TRANSCRIPT_SUFFIX) {
        if classify::reconciled_key(folders, stem).is_some() {
            return None;
        }
        return Some(FileKind::Refused("a transcript that the store does not reconcile"));
    }
    if folders.is_empty() {
        return None;
    }
    let Some(stem) = name.strip_suffix(METADATA_SUFFIX) else { return Some(FileKind::SideFile) };
    if let Some(key) = classify::reconciled_key(folders, stem)
        && key.subpath.is_some()
        && has_file(siblings, &format!("{stem}{TRANSCRIPT_SUFFIX}"))
    {
        return Some(FileKind::Metadata(key));
    }
    Some(FileKind::Refused("metadata that is beside no reconciled transcript"))
}

fn has_file(children: &Children, wanted: &str) -> bool {
    let found = children.binary_search_by(|(name, _)| name.as_os_str().cmp(wanted.as_ref()));
    found.is_ok_and(|index| matches!(children[index].1, Ok(EntryKind::File)))
}
