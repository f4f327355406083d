//! Lists and classifies the files below a working copy's `projects/`, depth first and in name order.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classify::{self, METADATA_SUFFIX, SessionKey, TRANSCRIPT_SUFFIX};
use super::tree::{FolderTree, PROJECTS};
use crate::error::Result;
use crate::fs::{self, Directory, EntryKind};
use crate::job::JobContext;
use crate::{memory, undo};

/// The deepest folder level that the walk enters. This limits its recursion.
const DEEPEST: usize = 100;

/// A file's entry in a report.
#[derive(Clone, Debug)]
#[cfg_attr(not(test), napi_derive::napi(object))]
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
    /// The names of the folders from `projects/` down to this one. `texts` holds the same names as Unicode text.
    pub names: Vec<OsString>,
    texts: Vec<String>,
    path: PathBuf,
}

/// An entry that the walk found. Folders that it entered, and files that we neither copy nor report, are not listed.
pub struct ListedFile {
    pub folder: Arc<Folder>,
    pub name: OsString,
    pub kind: FileKind,
}

pub enum FileKind {
    SideFile,
    Metadata(SessionKey),
    /// The file is never copied, for the given reason.
    Skipped(&'static str),
    /// The file or folder could not be examined, for the given reason.
    Unreadable(String),
}

impl ListedFile {
    pub fn artifact(&self) -> Artifact {
        let Folder { texts, path, .. } = &*self.folder;
        let text = self.name.to_string_lossy();
        Artifact {
            path: texts.iter().flat_map(|folder| [folder, "/"]).chain([&*text]).collect(),
            source: path.join(&self.name).to_string_lossy().into_owned(),
            project_key: texts.first().map_or(&*text, String::as_str).to_owned(),
            session_id: texts.get(1).cloned(),
            reason: None,
        }
    }
}

/// The names of a folder's entries in order, each with its kind.
type Children = Vec<(OsString, io::Result<EntryKind>)>;

/// Lists the files below `root/projects`. The list is empty if `projects` is missing or is not a folder. If `projects`
/// cannot be read, the list holds one unreadable entry named `.`.
///
/// # Errors
/// Fails only if the job is cancelled.
pub fn walk(root: &Path, job: &JobContext) -> Result<Vec<ListedFile>> {
    let mut walk = ProjectsWalk { tree: FolderTree::reading(root), listed: Vec::new(), job };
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
        Err(error) => walk.listed.push(ListedFile { folder: projects, name: ".".into(), kind: unreadable(&error) }),
    }
    Ok(walk.listed)
}

struct ProjectsWalk<'a> {
    tree: FolderTree<'a>,
    listed: Vec<ListedFile>,
    job: &'a JobContext,
}

impl ProjectsWalk<'_> {
    fn descend(&mut self, folder: &Arc<Folder>, children: &Children) -> Result<()> {
        self.job.step()?;
        for (name, entry) in children {
            let kind = match entry {
                Ok(EntryKind::File) => kind_of_file(&folder.texts, &name.to_string_lossy(), children),
                Ok(EntryKind::Folder) if undo::is_private_folder(&name.to_string_lossy()) => None,
                Ok(EntryKind::Folder) => self.enter(folder, name)?,
                Ok(_) => Some(FileKind::Skipped("a link or a special file, which is never followed")),
                Err(error) => Some(FileKind::Unreadable(format!("it cannot be examined: {error}"))),
            };
            if let Some(kind) = kind {
                memory::reserve(&mut self.listed, 1);
                self.listed.push(ListedFile { folder: Arc::clone(folder), name: name.clone(), kind });
            }
        }
        Ok(())
    }

    /// Walks the subfolder `name`. Returns `Unreadable` if the folder cannot be entered, and otherwise `None`.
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
        // Some file systems do not include the kind in a listing, so we have to ask for it separately.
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

/// Classifies a regular file. Returns `None` if the file is neither copied nor reported.
fn kind_of_file(folders: &[String], name: &str, siblings: &Children) -> Option<FileKind> {
    if classify::is_store_bookkeeping(name) {
        return None;
    }
    if let Some(stem) = name.strip_suffix(TRANSCRIPT_SUFFIX) {
        if classify::reconciled_key(folders, stem).is_some() {
            return None;
        }
        return Some(FileKind::Skipped("a transcript that the store does not reconcile"));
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
    Some(FileKind::Skipped("metadata that is beside no reconciled transcript"))
}

fn has_file(children: &Children, wanted: &str) -> bool {
    let found = children.binary_search_by(|(name, _)| name.as_os_str().cmp(wanted.as_ref()));
    found.is_ok_and(|index| matches!(children[index].1, Ok(EntryKind::File)))
}
