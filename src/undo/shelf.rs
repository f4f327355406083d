//! Where journals are kept: below a root, in a folder for each transcript.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use super::side_files;
use crate::error::{Error, Result};
use crate::jsonl::Lock;
use crate::os;

/// The name of a root that is in the transcripts' own folder.
pub const BESIDE: &str = ".threadmend-undo";
/// How the name of a journal that is still being written starts.
pub const UNFINISHED: &str = "unfinished";
/// An empty file, made when a sweep first misses the transcript.
const MISSED: &str = "missed";

/// What the ending of a whole journal's name says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// The transcript was about to be replaced, by the rewrite or by its undo. Only its bytes tell whether it was.
    Pending,
    /// The rewrite has taken place.
    Done,
}

impl State {
    fn ending(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Done => "undo",
        }
    }

    pub fn of(journal: &Path) -> Option<Self> {
        let ending = journal.extension()?;
        [Self::Pending, Self::Done].into_iter().find(|state| ending == state.ending())
    }

    pub fn name_for(self, journal: &Path) -> PathBuf {
        journal.with_extension(self.ending())
    }

    /// Returns the journal's new path.
    pub fn give_to(self, journal: &Path) -> Result<PathBuf> {
        let renamed = self.name_for(journal);
        fs::rename(journal, &renamed).map_err(Error::at(journal))?;
        Ok(renamed)
    }
}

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
    State::of(journal)?;
    journal.file_stem()?.to_str()?.parse().ok()
}

fn is_unfinished(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).is_some_and(|name| name.starts_with(UNFINISHED))
}

/// Whether the file is one of those on a shelf that hold no text.
fn is_mark(path: &Path) -> bool {
    path.ends_with(MISSED) || path.ends_with(os::GIT_IGNORE)
}

impl Shelf {
    /// Where a transcript of this name would be, in each project in which we may have left something of it.
    pub fn transcripts_in_projects(home: &Path, name: &str) -> Result<Vec<PathBuf>> {
        let projects = home.join("projects");
        let mut transcripts = BTreeSet::new();
        for project in os::children(&root_in(home))? {
            transcripts.insert(projects.join(project.file_name()).join(name));
        }
        for project in os::children(&projects)? {
            let transcript = project.path().join(name);
            if Self::beside(&transcript).folder().exists()
                || side_files::folder_of(&transcript).exists()
                || Lock::exists_for(&transcript).unwrap_or(false)
            {
                transcripts.insert(transcript);
            }
        }
        Ok(transcripts.into_iter().collect())
    }

    /// The names of the folders directly below the root in `home`, which for `named` shelves are transcripts' names.
    pub fn names(home: &Path) -> Result<Vec<OsString>> {
        Ok(os::children(&root_in(home))?.iter().map(fs::DirEntry::file_name).collect())
    }

    /// Every journal in `home`, of any transcript.
    pub(super) fn journals_in(home: &Path) -> Result<Vec<PathBuf>> {
        Ok(os::descendants(&root_in(home))?.into_iter().filter(|path| number_of(path).is_some()).collect())
    }

    /// For a file that is in no agent's folder, or in one that may not be written.
    pub fn beside(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        Self::root_beside(folder).with(file.file_name().unwrap_or_default().into())
    }

    /// The root of the shelves that are beside the files in `folder`.
    pub(super) fn root_beside(folder: &Path) -> Self {
        Self { root: folder.join(BESIDE), relative: PathBuf::new(), layout: Layout::Beside(folder.to_owned()) }
    }

    /// The shelf that `file` is on, if that is one beside its transcript.
    pub(super) fn beside_holding(file: &Path) -> Option<Self> {
        let folder = file.parent()?;
        let root = folder.parent()?;
        if !root.ends_with(BESIDE) {
            return None;
        }
        Some(Self::beside(&root.with_file_name(folder.file_name()?)))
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

    pub(super) fn missed_mark(&self) -> PathBuf {
        self.folder().join(MISSED)
    }

    /// Where the transcript was when it was repaired, if the shelf says.
    pub(super) fn transcript(&self) -> Option<PathBuf> {
        match &self.layout {
            Layout::Beside(folder) | Layout::Projects(folder) => Some(folder.join(&self.relative)),
            Layout::Named(_) => None,
        }
    }

    /// Where the side files of the transcript's session are.
    pub(super) fn side_folder(&self) -> Option<PathBuf> {
        let (Layout::Beside(folder) | Layout::Projects(folder)) = &self.layout else { return None };
        let mut session = folder.join(self.relative.iter().take(2).collect::<PathBuf>());
        if self.relative.iter().count() > 2 {
            // A subagent's transcript is in the folder that is named after its session.
            session.add_extension("jsonl");
        }
        Some(side_files::folder_of(&session))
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

    /// The shelves in folders below this one. Two agents can share a root, so those of another layout are left out.
    pub(super) fn all_below(&self) -> Result<Vec<Self>> {
        let mut folders = BTreeSet::new();
        for path in os::descendants(&self.folder())? {
            if (number_of(&path).is_some() || is_unfinished(&path) || is_mark(&path))
                && let Some(relative) = path.parent().and_then(|folder| folder.strip_prefix(&self.root).ok())
                && relative != self.relative
                && (relative.iter().count() > 1) == matches!(self.layout, Layout::Projects(_))
            {
                folders.insert(relative.to_owned());
            }
        }
        Ok(folders.into_iter().map(|relative| self.with(relative)).collect())
    }

    /// Without the folders of other shelves, which are below this one if its name is also that of a session's folder.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let mut entries = os::children(&self.folder())?;
        entries.retain(|entry| !entry.file_type().is_ok_and(|kind| kind.is_dir()));
        Ok(entries.iter().map(fs::DirEntry::path).collect())
    }

    pub(super) fn journals(&self) -> Result<Numbered> {
        let mut journals: Numbered =
            self.files()?.into_iter().filter_map(|path| Some((number_of(&path)?, path))).collect();
        journals.sort();
        Ok(journals)
    }

    pub(super) fn next_journal(&self, state: State) -> Result<PathBuf> {
        let number = self.journals()?.last().map_or(1, |(number, _)| number.saturating_add(1));
        Ok(state.name_for(&self.folder().join(format!("{number:06}"))))
    }

    /// Whether a rewrite is under way, or was killed.
    pub(super) fn was_interrupted(&self) -> Result<bool> {
        Ok(self.files()?.iter().any(|path| is_unfinished(path) || State::of(path) == Some(State::Pending)))
    }

    pub(super) fn remove_unfinished(&self) -> Result<()> {
        for path in self.files()? {
            if is_unfinished(&path) {
                os::remove_if_present(&path)?;
            }
        }
        Ok(())
    }

    /// Removes every journal. Returns how many there were.
    pub(super) fn clear(&self) -> Result<usize> {
        let mut count = 0;
        for path in self.files()? {
            if !is_mark(&path) {
                os::remove_if_present(&path)?;
                count += usize::from(number_of(&path).is_some());
            }
        }
        self.remove_if_empty();
        Ok(count)
    }

    /// Removes the shelf if only marks are left on it, and the folders above it that are then empty.
    pub(super) fn remove_if_empty(&self) {
        let Ok(files) = self.files() else { return };
        if !files.iter().all(|path| is_mark(path)) {
            return;
        }
        for mark in files {
            let _ = fs::remove_file(mark);
        }
        // In an agent's folder the root stays, since `threadmend/undo` is one sign by which a config folder is known.
        let removes_root = matches!(self.layout, Layout::Beside(_));
        let count = self.relative.iter().count() + usize::from(removes_root);
        for folder in self.folder().ancestors().take(count) {
            if os::if_present(fs::remove_dir(folder)).is_err() {
                break;
            }
        }
    }
}
