//! One file of a session: its journals, and the client that may have it open.

use std::path::{Path, PathBuf};

use super::{Agent, Homes};
use crate::agents::claude::Places;
use crate::agents::codex::files;
use crate::agents::codex::process::{self, WriterLock};
use crate::error::Result;
use crate::jsonl::Original;
use crate::undo::{Journals, Shelf};
use crate::watch::Watch;

pub struct SessionFile<'a> {
    /// As the caller named it.
    pub path: PathBuf,
    pub journals: Journals,
    location: Location<'a>,
}

enum Location<'a> {
    Claude(Places<'a>),
    /// The rollout's absolute path in a Codex home, or else its real path.
    Codex(PathBuf),
}

impl<'a> SessionFile<'a> {
    pub fn of(path: &Path, agent: Agent, homes: &'a Homes) -> Result<Self> {
        Self::at(path, &path.canonicalize()?, agent, homes)
    }

    /// `real` is `path` with its links resolved.
    pub fn at(path: &Path, real: &Path, agent: Agent, homes: &'a Homes) -> Result<Self> {
        if agent == Agent::Claude {
            let places = Places::of(path, real, &homes.claude)?;
            return Ok(Self { path: path.to_owned(), journals: places.journals(), location: Location::Claude(places) });
        }
        let names = [std::path::absolute(path)?, real.to_owned()];
        let at_home = || {
            names
                .iter()
                .filter(|name| files::thread_id(name).is_some())
                .filter_map(|name| Some((name, files::home_of(name)?)))
        };
        // A rollout's journals are filed by its name alone, since archiving a thread moves its file.
        let shelves = at_home().filter_map(|(name, home)| Some(Shelf::named(home, &files::FOLDERS, name.file_name()?)));
        let known = at_home().next().map_or(real, |(name, _)| name).to_owned();
        Ok(Self {
            path: path.to_owned(),
            journals: Journals::new(real.to_owned(), shelves.collect(), None),
            location: Location::Codex(known),
        })
    }

    pub fn agent(&self) -> Agent {
        if let Location::Claude(_) = self.location { Agent::Claude } else { Agent::Codex }
    }

    /// The path by which its agent knows it.
    pub fn known_path(&self) -> PathBuf {
        match &self.location {
            Location::Claude(places) => places.known_path().unwrap_or_else(|| self.path.clone()),
            Location::Codex(known) => known.clone(),
        }
    }

    pub fn session_name(&self) -> String {
        let path = self.known_path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let thread = files::thread_id(&path).filter(|_| self.agent() == Agent::Codex);
        thread.or(name.strip_suffix(".jsonl")).unwrap_or(&name).to_owned()
    }

    /// Fails if Codex has the file open. To be called just before the file is replaced.
    pub fn last_look(&self, original: &Original) -> Result<()> {
        if self.agent() == Agent::Codex { process::refuse_if_open(&self.journals.target, original) } else { Ok(()) }
    }
}

/// Holds Codex's locks on threads, so that Codex cannot open them until this is dropped.
#[derive(Default)]
pub struct Claim(Vec<(PathBuf, Option<WriterLock>)>);

impl Claim {
    /// `is_forced` does not apply to Codex, which would lose every later turn if its open file were replaced.
    ///
    /// # Errors
    /// If a client has the file open.
    pub fn add(&mut self, member: &SessionFile, is_forced: bool, watch: &Watch) -> Result<()> {
        match &member.location {
            Location::Claude(_) if is_forced => Ok(()),
            Location::Claude(places) => places.refuse_if_live(watch),
            Location::Codex(known) => {
                // A thread that has been rewound has several files, and one lock.
                if let Some(path) =
                    WriterLock::path_for(known).filter(|path| self.0.iter().all(|(held, _)| held != path))
                {
                    let lock = WriterLock::take(&path)?;
                    self.0.push((path, lock));
                }
                member.last_look(&Original::open(&member.journals.target)?)
            }
        }
    }
}
