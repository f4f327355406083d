//! Moves a session's files, and keeps a record from which the moves can be finished or undone.
//!
//! A record is the JSON file `<home>/threadmend/moves/<operation>.<session id>.moved`. It is flushed before the first
//! file moves. Each move is safe to repeat and safe to undo, whether or not it was made, so the record does not have to
//! say how far a killed run got.

use std::fs::Metadata;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::error::{AtPath, Error, Result};
use crate::fs::{self, Lock, parent};
use crate::job::JobContext;

/// This is used as the session id in the record for files that all sessions of a project share.
pub const SHARED: &str = "shared";

/// One rename of a file or folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Move {
    /// The old path, which need not exist. Even then, an undo moves anything that has since appeared at `to` here.
    pub from: PathBuf,
    pub to: PathBuf,
    /// If set, the file that is already at `to` is first renamed to this path.
    pub aside: Option<PathBuf>,
    /// If true, a link to the new path is left at `from`, because a conversation may refer to the old path.
    pub leaves_link: bool,
}

impl Move {
    pub fn new(from: &Path, to: &Path) -> Self {
        Self { from: from.to_owned(), to: to.to_owned(), aside: None, leaves_link: false }
    }

    /// Creates a move to a path that already exists. The file at that path is kept under a hidden name.
    pub fn displacing(from: &Path, to: &Path) -> Self {
        let aside = to.with_file_name(format!(".threadmend-aside-{}", fs::random_suffix()));
        Self { aside: Some(aside), ..Self::new(from, to) }
    }

    /// Performs the move, or whatever part of it an earlier run did not finish.
    pub fn make(&self, owner: &Metadata, job: &JobContext) -> Result<()> {
        if self.has_left_link() {
            return Ok(());
        }
        if fs::exists(&self.from)? {
            if let Some(aside) = &self.aside {
                rename_if_free(&self.to, aside, owner)?;
            }
            rename(&self.from, &self.to, owner)?;
        }
        if self.leaves_link
            && fs::exists(&self.to)?
            && let Err(error) = fs::symlink(&self.to, &self.from).at(&self.from)
        {
            job.warn_that("the saved outputs were moved, but no link could be left in their old folder", &error);
        }
        job.step()
    }

    fn has_left_link(&self) -> bool {
        self.leaves_link && self.from.is_symlink() && self.is_made()
    }

    /// Returns whether this move has been made, so that the file at `to` is the one that came from `from`.
    fn is_made(&self) -> bool {
        let is_there = |path: &PathBuf| path.symlink_metadata().is_ok();
        let leads_back = self.to.read_link().is_ok_and(|target| target == self.from);
        is_there(&self.to) && !leads_back && self.aside.as_ref().is_none_or(is_there)
    }

    fn revert(&self, owner: &Metadata) -> Result<()> {
        if self.has_left_link() {
            fs::remove_symlink(&self.from).at(&self.from)?;
        }
        rename_if_free(&self.to, &self.from, owner)?;
        match &self.aside {
            Some(aside) => rename_if_free(aside, &self.to, owner),
            None => Ok(()),
        }
    }
}

fn rename(from: &Path, to: &Path, owner: &Metadata) -> Result<()> {
    tracing::debug!(?from, ?to, "moving");
    let created = fs::create_folders_for(owner, parent(to))?;
    fs::move_to_free_name(from, to).at(to)?;
    fs::sync_folders(parent(to), created.len())?;
    fs::sync_folders(parent(from), 0)
}

fn rename_if_free(from: &Path, to: &Path, owner: &Metadata) -> Result<()> {
    if fs::exists(from)? && !fs::exists(to)? { rename(from, to, owner) } else { Ok(()) }
}

/// Returns whether two paths name the same entry of the same folder. A link in the last component is not followed.
pub fn is_same_place(first: &Path, second: &Path) -> bool {
    if first.file_name() != second.file_name() {
        return false;
    }
    match (fs::real_path(parent(first)), fs::real_path(parent(second))) {
        (Ok(first), Ok(second)) => first == second,
        _ => first == second,
    }
}

/// The moves of one session. In the stored record, paths inside the home are relative, so the home itself can be moved.
#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    /// The transcript's path before the moves.
    pub origin: PathBuf,
    pub destination: PathBuf,
    /// The path of the transcript file itself before the moves. It differs from `origin` if `origin` is a link.
    pub transcript: PathBuf,
    /// The moves in order. The transcript is moved last.
    pub moves: Vec<Move>,
}

impl Route {
    fn with_paths(mut self, change: impl Fn(&Path) -> PathBuf) -> Self {
        let mut paths = vec![&mut self.origin, &mut self.destination, &mut self.transcript];
        for Move { from, to, aside, .. } in &mut self.moves {
            paths.extend([from, to]);
            paths.extend(aside);
        }
        for path in paths {
            *path = change(path);
        }
        self
    }

    /// Returns whether `path` is the transcript's location before or after the moves.
    pub fn involves_path(&self, path: &Path) -> bool {
        [&self.transcript, &self.destination, &self.origin].iter().any(|stop| is_same_place(stop, path))
    }

    /// Returns whether the transcript has reached its destination. If it has, any file at the origin is a different
    /// one.
    pub fn is_complete(&self) -> bool {
        self.moves.last().is_none_or(Move::is_made)
    }

    /// Checks that the moves can be undone.
    ///
    /// # Errors
    /// Fails if a new file exists at a path to which a moved file must return.
    pub fn fail_if_blocked(&self) -> Result<()> {
        for one in &self.moves {
            if one.is_made() && fs::exists(&one.from)? && !one.has_left_link() {
                return Err(Error::InTheWay(one.from.clone()));
            }
        }
        Ok(())
    }
}

/// The file in which a `Route` is stored.
#[derive(Clone)]
pub struct MoveRecord {
    pub path: PathBuf,
    /// The number of the operation that made the moves.
    pub number: u64,
    pub session_id: String,
    home: PathBuf,
}

fn folder_in(store: &Store) -> PathBuf {
    store.root().with_file_name("moves")
}

impl MoveRecord {
    /// Lets one reveal, or one undo of a reveal, run at a time on the sessions that come from the folder `project`.
    pub fn lock<'a>(store: &Store, project: &Path, owner: &Metadata, job: &'a JobContext) -> Result<Lock<'a>> {
        fs::create_folders_for(owner, &folder_in(store))?;
        Lock::acquire(&folder_in(store).join(project.file_name().unwrap_or_default()), job)
    }

    /// Lists the records in a home, newest first, without opening them. Records that end in `.pending` are included,
    /// because an earlier release gave unfinished ones that extension.
    pub fn list(store: &Store) -> Result<Vec<Self>> {
        let from_name = |path: PathBuf| {
            if !fs::has_extension(&path, "moved") && !fs::has_extension(&path, "pending") {
                return None;
            }
            let (number, id) = path.file_stem()?.to_str()?.split_once('.')?;
            Some(Self { number: number.parse().ok()?, session_id: id.to_owned(), home: store.home.clone(), path })
        };
        let mut records: Vec<_> =
            fs::children(&folder_in(store))?.iter().filter_map(|one| from_name(one.path())).collect();
        records.sort_by_key(|record| std::cmp::Reverse(record.number));
        Ok(records)
    }

    /// Returns the newest of `records` that has moved the session whose transcript is at `path`.
    pub fn last_of(records: &[Self], session_id: &str, path: &Path) -> Result<Option<(Self, Route)>> {
        for record in records.iter().filter(|record| record.session_id == session_id) {
            let route = record.read()?;
            if route.involves_path(path) {
                return Ok(Some((record.clone(), route)));
            }
        }
        Ok(None)
    }

    /// Writes a record and flushes it. The caller must hold the lock from `MoveRecord::lock`.
    pub fn create(store: &Store, number: u64, session_id: &str, route: &Route, owner: &Metadata) -> Result<Self> {
        let stored = route.clone().with_paths(|path| path.strip_prefix(&store.home).unwrap_or(path).to_owned());
        let folder = folder_in(store);
        let path = folder.join(format!("{number}.{session_id}.moved"));
        // The temporary file is named after the project, whose lock we hold, so no other process is using the name.
        let unfinished = folder.join(parent(&route.origin).file_name().unwrap_or_default()).with_added_extension("new");
        fs::remove_if_present(&unfinished)?;
        let write = || -> io::Result<()> {
            let mut file = fs::open_for_owner(owner, &unfinished)?;
            file.write_all(&serde_json::to_vec(&stored)?)?;
            fs::sync_file(&file)?;
            std::fs::rename(&unfinished, &path)?;
            fs::sync_folder(&folder)
        };
        write().at(&path)?;
        Ok(Self { path, number, session_id: session_id.to_owned(), home: store.home.clone() })
    }

    pub fn read(&self) -> Result<Route> {
        let json = std::fs::read(&self.path).at(&self.path)?;
        let route: Route = serde_json::from_slice(&json).map_err(|_| Error::BadJournal(self.path.clone()))?;
        Ok(route.with_paths(|stored| self.home.join(stored)))
    }

    /// Undoes the moves of `route` in reverse order. The record is kept until the caller has finished the undo.
    pub fn revert(&self, route: &Route) -> Result<()> {
        let record = self.path.metadata().at(&self.path)?;
        let project = parent(&route.destination);
        let is_newer = |path: &PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.modified().ok() > record.modified().ok())
        };
        // Turns, forks and repairs made after the move may refer to files by their new path, so a link is left there.
        let mut needs_link = Vec::new();
        for one in route.moves.iter().filter(|one| one.to.is_dir()) {
            let neighbours = fs::children(project)?.into_iter().map(|entry| entry.path());
            if neighbours.chain(fs::descendants(&one.to)?).any(|path| is_newer(&path)) {
                needs_link.push(one);
            }
        }
        for one in route.moves.iter().rev() {
            one.revert(&record)?;
        }
        for one in needs_link {
            // Creating the link fails if the name is in use again, or on a Windows account without that right.
            let _ = fs::symlink(&one.from, &one.to);
        }
        for one in &route.moves {
            fs::remove_empty_folders(parent(&one.to), project);
        }
        Ok(())
    }

    /// Deletes the record, and the displaced files that its moves kept under hidden names.
    pub fn discard(&self) -> Result<()> {
        let moves = self.read().map(|route| route.moves).unwrap_or_default();
        for aside in moves.iter().filter_map(|one| one.aside.as_ref()) {
            fs::remove_if_present(aside)?;
        }
        fs::remove_if_present(&self.path)
    }
}
