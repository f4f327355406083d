//! Finds a rollout by its id, without listing a whole home where that can be helped.
//!
//! A rollout's name starts with the time that it was made, which its id does not give exactly. But the name never
//! changes, and it says in which folder the file lies. So the names that a listing has shown are remembered. They are
//! only hints: each is tried on the disk, and a miss leads to a listing.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::{ARCHIVED, Name, SESSIONS, home_of};
use crate::error::{Error, Result};
use crate::fs;

/// Past this many, the remembered names are forgotten. They take some 20 MB by then.
const MOST_NAMES: usize = 100_000;
/// No time zone is further from UTC.
const WIDEST_OFFSET: SignedDuration = SignedDuration::from_hours(14);

/// The name of each rollout's plain file, by its id.
fn names() -> MutexGuard<'static, HashMap<String, String>> {
    static NAMES: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);
    NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remember(rollout: &str, file_name: &str) {
    let mut names = names();
    if names.len() >= MOST_NAMES {
        names.clear();
    }
    names.insert(rollout.to_owned(), file_name.strip_suffix(".zst").unwrap_or(file_name).to_owned());
}

/// Each folder is listed at most once, and only if the earlier folders lack the rollout.
pub struct Finder {
    /// The folder of the rollout that asks, which comes before the home.
    beside: Option<PathBuf>,
    home: Option<PathBuf>,
    /// The folders of the home that are still to be listed, the next one last.
    unlisted: Vec<PathBuf>,
    listed: foldhash::HashSet<PathBuf>,
    known: HashMap<String, PathBuf>,
    /// Why a folder could not be listed.
    failure: Option<Error>,
}

impl Finder {
    fn new(beside: Option<&Path>, home: Option<&Path>) -> Self {
        Self {
            beside: beside.map(Path::to_owned),
            home: home.map(Path::to_owned),
            unlisted: home.map(|home| vec![home.join(ARCHIVED), home.join(SESSIONS)]).unwrap_or_default(),
            listed: foldhash::HashSet::default(),
            known: HashMap::default(),
            failure: None,
        }
    }

    pub fn in_home(home: &Path) -> Self {
        Self::new(None, Some(home))
    }

    /// Looks beside `rollout`, which may be a copy, and then in its Codex home.
    pub(super) fn around(rollout: &Path) -> Result<Self> {
        let rollout = std::path::absolute(rollout)?;
        Ok(Self::new(rollout.parent(), home_of(&rollout)))
    }

    /// Fails if the rollout was not found and a folder could not be listed.
    pub fn find(&mut self, rollout: &str) -> Result<Option<PathBuf>> {
        if !self.known.contains_key(rollout)
            && let Some(path) = self.by_remembered_name(rollout)
        {
            return Ok(Some(path));
        }
        let mut likely = self.days_of(rollout);
        likely.extend(self.beside.clone());
        while !self.known.contains_key(rollout) {
            let Some(folder) = likely.pop().or_else(|| self.unlisted.pop()) else {
                tracing::debug!(rollout, "no file has this rollout");
                return match self.failure.take() {
                    Some(failure) => Err(failure),
                    None => Ok(None),
                };
            };
            if let Err(error) = self.list(folder) {
                self.failure = Some(error);
            }
        }
        Ok(self.known.get(rollout).cloned())
    }

    fn by_remembered_name(&self, rollout: &str) -> Option<PathBuf> {
        let name = names().get(rollout)?.clone();
        let mut folders = Vec::from_iter(self.beside.clone());
        if let Some(home) = &self.home {
            let day: PathBuf = name.strip_prefix("rollout-")?.split(['-', 'T']).take(3).collect();
            folders.extend([home.join(SESSIONS).join(day), home.join(ARCHIVED)]);
        }
        let mut paths = folders.iter().flat_map(|folder| [folder.join(&name), folder.join(format!("{name}.zst"))]);
        paths.find(|path| path.is_file())
    }

    /// The folders of the days on which the rollout can have been made. Newer ids start with the time.
    fn days_of(&self, rollout: &str) -> Vec<PathBuf> {
        let (Some(home), Some(made)) = (&self.home, time_in(rollout)) else { return Vec::new() };
        let times = [made.checked_sub(WIDEST_OFFSET), made.checked_add(WIDEST_OFFSET), Ok(made)];
        times
            .into_iter()
            .flatten()
            .map(|time| home.join(SESSIONS).join(time.strftime("%Y/%m/%d").to_string()))
            .collect()
    }

    fn list(&mut self, folder: PathBuf) -> Result<()> {
        if self.listed.contains(&folder) {
            return Ok(());
        }
        let entries = fs::children(&folder);
        self.listed.insert(folder);
        // In name order, a plain file comes before its compressed copy.
        for entry in entries? {
            let path = entry.path();
            if let Some(name) = Name::parse(&path) {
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
