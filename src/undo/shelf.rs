//! Where journals are kept: below a root, in a folder for each transcript.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::os;

/// The rewrite has taken place.
pub const DONE: &str = "undo";
/// The transcript was about to be replaced, by the rewrite or by its undo. Only its bytes tell whether it was.
pub const PENDING: &str = "pending";
/// How the name of a journal that is still being written starts.
pub const UNFINISHED: &str = "unfinished";

/// Journals with their numbers, oldest first.
pub type Numbered = Vec<(u64, PathBuf)>;

/// One transcript's folder of journals.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shelf {
    pub(super) root: PathBuf,
    /// The folder's path below `root`.
    pub(super) relative: PathBuf,
    pub(super) layout: Layout,
}

/// How a shelf's folder below the root maps to its transcript.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// By name, for the files in this folder.
    Beside(PathBuf),
    /// By path, for the files below this folder of projects. A transcript can move to another project.
    Projects(PathBuf),
    /// By name, for files anywhere below these folders.
    Named(Vec<PathBuf>),
}

fn root_in(home: &Path) -> PathBuf {
    home.join("threadmend").join("undo")
}

fn number_of(journal: &Path) -> Option<u64> {
    let (number, ending) = journal.file_name()?.to_str()?.split_once('.')?;
    number.parse().ok().filter(|_| [DONE, PENDING].contains(&ending))
}

impl Shelf {
    /// Where a transcript of this name would be, in each project that has journals.
    pub fn transcripts_in_projects(home: &Path, name: &str) -> Result<Vec<PathBuf>> {
        let projects = os::children(&root_in(home))?.into_iter();
        Ok(projects.map(|project| home.join("projects").join(project.file_name()).join(name)).collect())
    }

    /// The names of the folders directly below the root in `home`. In a Codex home, those are rollouts' names.
    pub fn names(home: &Path) -> Result<Vec<OsString>> {
        Ok(os::children(&root_in(home))?.iter().map(fs::DirEntry::file_name).collect())
    }

    /// For a file that is in no agent's folder.
    pub fn beside(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        let relative = file.file_name().unwrap_or_default().into();
        Self { root: folder.join(".threadmend-undo"), relative, layout: Layout::Beside(folder.to_owned()) }
    }

    /// For `<home>/projects/<relative>`.
    pub fn in_projects(home: &Path, relative: &Path) -> Self {
        Self { root: root_in(home), relative: relative.to_owned(), layout: Layout::Projects(home.join("projects")) }
    }

    /// For a file that keeps its name wherever it moves within `folders` of `home`.
    pub fn named(home: &Path, folders: &[&str], name: &OsStr) -> Self {
        let layout = Layout::Named(folders.iter().map(|folder| home.join(folder)).collect());
        Self { root: root_in(home), relative: name.into(), layout }
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    pub(super) fn with(&self, relative: PathBuf) -> Self {
        Self { relative, ..self.clone() }
    }

    /// Where the transcript was when it was repaired, if the shelf says.
    pub(super) fn transcript(&self) -> Option<PathBuf> {
        match &self.layout {
            Layout::Beside(folder) | Layout::Projects(folder) => Some(folder.join(&self.relative)),
            Layout::Named(_) => None,
        }
    }

    /// The shelves that this transcript's journals would be on, had it been moved or copied here.
    pub(super) fn former(&self) -> Result<Vec<Self>> {
        let within: PathBuf = match self.layout {
            Layout::Named(_) => return Ok(Vec::new()),
            Layout::Beside(_) => PathBuf::new(),
            Layout::Projects(_) => self.relative.iter().skip(1).collect(),
        };
        let shelves = os::children(&self.root)?
            .into_iter()
            .map(|entry| self.with(Path::new(&entry.file_name()).iter().chain(&within).collect()));
        Ok(shelves.filter(|shelf| shelf != self).collect())
    }

    pub(super) fn journals(&self) -> Result<Numbered> {
        let paths = os::children(&self.folder())?.into_iter().map(|entry| entry.path());
        let mut journals: Vec<_> = paths.filter_map(|path| Some((number_of(&path)?, path))).collect();
        journals.sort();
        Ok(journals)
    }

    /// Removes every journal. Returns how many there were.
    pub(super) fn clear(&self) -> Result<usize> {
        let folder = self.folder();
        let count = os::descendants(&folder)?.iter().filter(|path| number_of(path).is_some()).count();
        os::if_present(fs::remove_dir_all(&folder)).map_err(Error::at(&folder))?;
        self.remove_if_empty();
        Ok(count)
    }

    pub(super) fn remove_if_empty(&self) {
        // In an agent's folder the root stays, since `threadmend/undo` is one sign by which a config folder is known.
        let keeps_root = !matches!(self.layout, Layout::Beside(_));
        let is_ours = |folder: &&Path| folder.starts_with(&self.root) && !(keeps_root && *folder == self.root);
        // This stops at the first folder that is not empty.
        let _ = self
            .folder()
            .ancestors()
            .take_while(is_ours)
            .try_for_each(|empty| os::if_present(fs::remove_dir(empty)).map(drop));
    }
}
