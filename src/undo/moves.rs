//! Moves a session's files, with a record from which that can be taken back.
//!
//! A record is `<home>/threadmend/moves/<run>.<session id>.moved`, in JSON. It is on disk before the first file moves.
//! Its name ends in `.pending` while files are moving, in either direction, and so after a kill. Each step can be taken
//! back whether or not it was made, so a pending record needs no note of how far it got.

use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Run;
use crate::error::{Error, Result};
use crate::jsonl::Lock;
use crate::os;
use crate::watch::Watch;

const DONE: &str = "moved";
const PENDING: &str = "pending";
/// A record that is being written. The folder's lock lets there be only one.
const UNFINISHED: &str = "unfinished";

#[derive(Clone, Serialize, Deserialize)]
pub struct Move {
    /// It need not exist. Taking the move back then still fetches what has appeared at `to` since.
    pub from: PathBuf,
    pub to: PathBuf,
    /// Where the thing that is at `to` goes first.
    pub aside: Option<PathBuf>,
    /// A link takes the folder's place, since a conversation names files in it.
    pub leaves_link: bool,
}

impl Move {
    pub fn new(from: PathBuf, to: PathBuf) -> Self {
        Self { from, to, aside: None, leaves_link: false }
    }

    /// A move to a name that is taken by something of no worth there. That is kept, under a hidden name.
    pub fn displacing(from: PathBuf, to: PathBuf) -> Self {
        let aside = to.with_file_name(format!(".threadmend-aside-{}", os::unique_word()));
        Self { aside: Some(aside), ..Self::new(from, to) }
    }

    fn make(&self, owner: &Metadata, watch: &Watch) -> Result<()> {
        if !os::exists(&self.from)? {
            return Ok(());
        }
        if let Some(aside) = &self.aside {
            rename(&self.to, aside, owner)?;
        }
        rename(&self.from, &self.to, owner)?;
        if self.leaves_link
            && let Err(error) = os::link_to_folder(&self.to, &self.from).map_err(Error::at(&self.from))
        {
            watch.warn(error.code(), format!("no link leads to the saved outputs from their old folder: {error}"));
        }
        Ok(())
    }

    fn has_left_link(&self) -> bool {
        self.leaves_link && self.from.is_symlink()
    }

    fn take_back(&self, owner: &Metadata) -> Result<()> {
        if self.has_left_link() {
            os::remove_link_to_folder(&self.from).map_err(Error::at(&self.from))?;
        }
        if os::exists(&self.to)? && !os::exists(&self.from)? {
            rename(&self.to, &self.from, owner)?;
        }
        if let Some(aside) = &self.aside
            && os::exists(aside)?
            && !os::exists(&self.to)?
        {
            rename(aside, &self.to, owner)?;
        }
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn rename(from: &Path, to: &Path, owner: &Metadata) -> Result<()> {
    tracing::debug!(?from, ?to, "moving");
    os::create_folders_for(owner, folder_of(to))?;
    os::move_to_free_name(from, to).map_err(Error::at(to))?;
    for folder in [folder_of(to), folder_of(from)] {
        os::sync_folder(folder).map_err(Error::at(folder))?;
    }
    Ok(())
}

/// Removes the folders between `project` and `moved` that are empty now.
fn remove_emptied(moved: &Path, project: &Path) {
    for folder in moved.ancestors().skip(1) {
        if folder == project || !folder.starts_with(project) || fs::remove_dir(folder).is_err() {
            return;
        }
    }
}

/// Whether two paths name one entry of one folder. A link at their end is not followed.
pub fn is_same_place(first: &Path, second: &Path) -> bool {
    if first.file_name() != second.file_name() {
        return false;
    }
    match (os::real_path(folder_of(first)), os::real_path(folder_of(second))) {
        (Ok(first), Ok(second)) => first == second,
        _ => first == second,
    }
}

/// A session's journey. On disk, a path within the home is relative to it, so that the home can be moved too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    /// The transcript's path before and after.
    pub origin: PathBuf,
    pub destination: PathBuf,
    /// Where the file itself was before. It differs from `origin` if that is a link.
    pub transcript: PathBuf,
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

    /// Each path that the transcript has on its way. The file is at the first of them that exists.
    fn stops(&self) -> [&PathBuf; 3] {
        [&self.transcript, &self.destination, &self.origin]
    }

    fn leads_through(&self, path: &Path) -> bool {
        self.stops().iter().any(|stop| is_same_place(stop, path))
    }
}

pub struct MoveRecord {
    path: PathBuf,
    /// The number of its run.
    pub number: u64,
    pub session_id: String,
    pub is_pending: bool,
    pub route: Route,
}

/// The records of one home.
pub struct MoveRecords {
    home: PathBuf,
    folder: PathBuf,
}

impl MoveRecords {
    pub fn in_home(home: &Path) -> Self {
        Self { home: home.to_owned(), folder: home.join("threadmend").join("moves") }
    }

    /// Whoever holds this lock knows that a pending record is a killed run's.
    pub fn lock<'a>(&self, owner: &Metadata, watch: &'a Watch) -> Result<Lock<'a>> {
        os::create_folders_for(owner, &self.folder)?;
        let lock = Lock::acquire(&self.folder, watch)?;
        os::remove_if_present(&self.folder.join(UNFINISHED))?;
        Ok(lock)
    }

    pub fn all(&self) -> Result<Vec<MoveRecord>> {
        self.select(|_, _| true)
    }

    pub fn pending(&self) -> Result<Vec<MoveRecord>> {
        self.select(|_, is_pending| is_pending)
    }

    /// The last move of the transcript that is now at `path`.
    pub fn last_of(&self, session_id: &str, path: &Path) -> Result<Option<MoveRecord>> {
        let mut records = self.select(|id, is_pending| is_pending || id == session_id)?;
        records.retain(|record| record.route.leads_through(path));
        Ok(records.pop())
    }

    /// Removes a session's records, and what they put aside. With `path`, another project's session of that id keeps
    /// its own. Returns how many there were.
    pub fn discard(&self, session_id: &str, path: Option<&Path>) -> Result<usize> {
        let mut records = self.select(|id, is_pending| id == session_id && !is_pending)?;
        if let Some(path) = path
            && !records.iter().any(|record| record.route.leads_through(path))
        {
            records.clear();
        }
        for record in &records {
            for aside in record.route.moves.iter().filter_map(|one| one.aside.as_ref()) {
                os::remove_if_present(aside)?;
            }
            os::remove_if_present(&record.path)?;
        }
        Ok(records.len())
    }

    /// Oldest first. Only the wanted ones are opened.
    fn select(&self, is_wanted: impl Fn(&str, bool) -> bool) -> Result<Vec<MoveRecord>> {
        let mut records = Vec::new();
        for entry in os::children(&self.folder)? {
            let (name, path) = (entry.file_name(), entry.path());
            let Some((number, id, is_pending)) = name.to_str().and_then(parse_name) else { continue };
            if !is_wanted(id, is_pending) {
                continue;
            }
            let Some(json) = os::if_present(fs::read(&path)).map_err(Error::at(&path))? else { continue };
            let Ok(route) = serde_json::from_slice::<Route>(&json) else { return Err(Error::BadJournal(path)) };
            let route = route.with_paths(|stored| self.home.join(stored));
            records.push(MoveRecord { path, number, session_id: id.to_owned(), is_pending, route });
        }
        records.sort_by_key(|record| record.number);
        Ok(records)
    }

    /// Puts a pending record on disk. The caller holds the lock.
    pub fn begin(&self, run: Run, session_id: &str, route: Route, owner: &Metadata) -> Result<MoveRecord> {
        let stored = route.clone().with_paths(|path| path.strip_prefix(&self.home).unwrap_or(path).to_owned());
        let (unfinished, number) = (self.folder.join(UNFINISHED), run.number());
        let path = self.folder.join(format!("{number}.{session_id}.{PENDING}"));
        let write = || -> io::Result<()> {
            let mut file = os::private().create_new(true).open(&unfinished)?;
            file.write_all(&serde_json::to_vec(&stored)?)?;
            os::hand_over(owner, &unfinished)?;
            os::sync_file(&file)?;
            fs::rename(&unfinished, &path)?;
            os::sync_folder(&self.folder)
        };
        write().map_err(Error::at(&path))?;
        Ok(MoveRecord { path, number, session_id: session_id.to_owned(), is_pending: true, route })
    }
}

/// A record's run, its session, and whether it is pending.
fn parse_name(name: &str) -> Option<(u64, &str, bool)> {
    let (number, rest) = name.split_once('.')?;
    let (id, state) = rest.rsplit_once('.')?;
    if state != DONE && state != PENDING {
        return None;
    }
    Some((number.parse().ok()?, id, state == PENDING))
}

impl MoveRecord {
    /// Where the transcript is now, if it is anywhere on its route.
    pub fn transcript(&self) -> Option<&PathBuf> {
        self.route.stops().into_iter().find(|stop| stop.is_file())
    }

    pub fn make_moves(&self, owner: &Metadata, watch: &Watch) -> Result<()> {
        for one in &self.route.moves {
            one.make(owner, watch)?;
            remove_emptied(&one.from, folder_of(&self.route.origin));
            watch.step()?;
        }
        Ok(())
    }

    pub fn set_pending(&mut self, is_pending: bool) -> Result<()> {
        let path = self.path.with_extension(if is_pending { PENDING } else { DONE });
        fs::rename(&self.path, &path).map_err(Error::at(&self.path))?;
        (self.path, self.is_pending) = (path, is_pending);
        os::sync_folder(folder_of(&self.path)).map_err(Error::at(&self.path))
    }

    /// # Errors
    /// If something new lies where a file must go back to.
    pub fn refuse_if_blocked(&self) -> Result<()> {
        // In a pending record, both names are taken wherever a move has not been made yet.
        if self.is_pending {
            return Ok(());
        }
        for one in &self.route.moves {
            if os::exists(&one.to)? && os::exists(&one.from)? && !one.has_left_link() {
                return Err(Error::InTheWay(one.from.clone()));
            }
        }
        Ok(())
    }

    /// Moves everything back, and removes the record.
    pub fn take_back(self, watch: &Watch) -> Result<()> {
        let (owner, lock) = match self.transcript() {
            Some(transcript) => (transcript.metadata()?, Some(Lock::acquire(&transcript.canonicalize()?, watch)?)),
            None => (self.path.metadata()?, None),
        };
        for one in self.route.moves.iter().rev() {
            one.take_back(&owner)?;
            remove_emptied(&one.to, folder_of(&self.route.destination));
        }
        drop(lock);
        for stop in self.route.stops() {
            // This clears the lock that a killed run left there. If it fails, an empty file stays.
            let _ = Lock::abandoned(stop, watch);
        }
        // The move may have made the folder. If anything else is in it, this fails, as it should.
        let _ = fs::remove_dir(folder_of(&self.route.destination));
        os::remove_if_present(&self.path)
    }
}
