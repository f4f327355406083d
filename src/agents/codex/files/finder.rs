//! Finds a rollout by its id, if possible without listing a whole Codex home.
//!
//! A rollout's file name includes its creation time, which cannot be derived exactly from the id. But the name never
//! changes, and its date says which folder holds the file. So this module caches the names that it sees in listings.
//! Without the cache, checking each of many forks would list the same folders again. A cached name is only a hint: it
//! is checked on disk, and folders are listed if the file is not there.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::{ARCHIVED, RolloutName, SESSIONS, home_of};
use crate::error::{Error, Result};
use crate::fs;
use crate::job::lock;

/// The name cache is cleared when it reaches this many entries, which take about 20 MB.
const MAX_CACHED_NAMES: usize = 100_000;
/// No time zone is further from UTC.
const MAX_UTC_OFFSET: SignedDuration = SignedDuration::from_hours(14);

/// Locks the process-wide cache that maps a rollout's id to its file name, without any `.zst`.
fn names() -> MutexGuard<'static, HashMap<String, String>> {
    static NAMES: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);
    lock(&NAMES)
}

fn remember(rollout: &str, file_name: &str) {
    let mut names = names();
    if names.len() >= MAX_CACHED_NAMES {
        names.clear();
    }
    names.insert(rollout.to_owned(), file_name.strip_suffix(".zst").unwrap_or(file_name).to_owned());
}

/// Searches for rollouts. Each folder is listed at most once, and only if the likelier folders lack the rollout.
#[derive(Default)]
pub struct RolloutFinder {
    /// The folder of the fork whose ancestors are wanted. This folder is searched before the home.
    fork_folder: Option<PathBuf>,
    home: Option<PathBuf>,
    /// A stack of the home's folders that have not been listed yet.
    unlisted: Vec<PathBuf>,
    listed: HashSet<PathBuf>,
    known: HashMap<String, PathBuf>,
    /// The most recent error from listing a folder.
    failure: Option<Error>,
}

impl RolloutFinder {
    fn new(fork_folder: Option<&Path>, home: Option<&Path>) -> Self {
        Self {
            fork_folder: fork_folder.map(Path::to_owned),
            home: home.map(Path::to_owned),
            unlisted: home.map(|home| vec![home.join(ARCHIVED), home.join(SESSIONS)]).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn in_home(home: &Path) -> Self {
        Self::new(None, Some(home))
    }

    /// Creates a finder that searches the folder of `rollout`, which may be a copy, and then its Codex home.
    pub(super) fn around(rollout: &Path) -> Result<Self> {
        let rollout = std::path::absolute(rollout)?;
        Ok(Self::new(rollout.parent(), home_of(&rollout)))
    }

    /// Returns the path of the rollout with this id. Fails if it was not found and some folder could not be listed.
    pub fn find(&mut self, rollout: &str) -> Result<Option<PathBuf>> {
        if !self.known.contains_key(rollout)
            && let Some(path) = self.by_remembered_name(rollout)
        {
            return Ok(Some(path));
        }
        let mut likely = self.date_folders(rollout);
        likely.extend(self.fork_folder.clone());
        while !self.known.contains_key(rollout) {
            let Some(folder) = likely.pop().or_else(|| self.unlisted.pop()) else {
                tracing::debug!(rollout, "no file has this rollout");
                return self.failure.take().map_or(Ok(None), Err);
            };
            if let Err(error) = self.list(&folder) {
                self.failure = Some(error);
            }
        }
        Ok(self.known.get(rollout).cloned())
    }

    fn by_remembered_name(&self, rollout: &str) -> Option<PathBuf> {
        let name = names().get(rollout)?.clone();
        let mut folders = Vec::from_iter(self.fork_folder.clone());
        if let Some(home) = &self.home {
            let day: PathBuf = name.strip_prefix("rollout-")?.split(['-', 'T']).take(3).collect();
            folders.extend([home.join(SESSIONS).join(day), home.join(ARCHIVED)]);
        }
        let mut paths = folders.iter().flat_map(|folder| [folder.join(&name), folder.join(format!("{name}.zst"))]);
        paths.find(|path| path.is_file())
    }

    /// Returns the folders for the dates on which the rollout may have been created, in any time zone. This works only
    /// for newer ids, which start with a timestamp.
    fn date_folders(&self, rollout: &str) -> Vec<PathBuf> {
        let (Some(home), Some(created)) = (&self.home, time_in(rollout)) else { return Vec::new() };
        let times = [created.checked_sub(MAX_UTC_OFFSET), created.checked_add(MAX_UTC_OFFSET), Ok(created)];
        times
            .into_iter()
            .flatten()
            .map(|time| home.join(SESSIONS).join(time.strftime("%Y/%m/%d").to_string()))
            .collect()
    }

    fn list(&mut self, folder: &Path) -> Result<()> {
        if !self.listed.insert(folder.to_owned()) {
            return Ok(());
        }
        // In name order, a plain file comes before its compressed copy.
        for entry in fs::children(folder)? {
            let path = entry.path();
            if let Some(name) = RolloutName::parse(&path) {
                remember(name.rollout, &entry.file_name().to_string_lossy());
                self.known.entry(name.rollout.to_owned()).or_insert(path);
            } else if self.home.is_some() && fs::if_present(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                self.unlisted.push(path);
            }
        }
        Ok(())
    }
}

fn time_in(id: &str) -> Option<Timestamp> {
    let (seconds, _) = Uuid::try_parse(id).ok()?.get_timestamp()?.to_unix();
    Timestamp::from_second(seconds.try_into().ok()?).ok()
}
