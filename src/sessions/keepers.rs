//! The keepers of one call, and which of them a file belongs to.

use std::path::{Path, PathBuf};

use crate::agents::keeper::Keeper;
use crate::agents::{self, Agent, Homes, Undetected};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::watch::Watch;

#[derive(Clone, Debug)]
pub struct Session {
    pub agent: Agent,
    pub id: String,
    /// Its own transcript, under the path by which its agent knows it.
    pub path: PathBuf,
}

pub struct Keepers {
    pub homes: Homes,
    all: Vec<(Agent, Box<dyn Keeper>)>,
}

impl Keepers {
    pub fn new(homes: Homes) -> Self {
        let mut all = Vec::new();
        for agent in Agent::ALL {
            if let Some(new_keeper) = agent.profile().keeper {
                all.push((agent, new_keeper(homes.of(agent))));
            }
        }
        Self { homes, all }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Agent, &(dyn Keeper + 'static))> {
        self.all.iter().map(|(agent, keeper)| (*agent, &**keeper))
    }

    pub fn get(&self, agent: Agent) -> Option<&(dyn Keeper + 'static)> {
        self.iter().find(|(own, _)| *own == agent).map(|(_, keeper)| keeper)
    }

    /// # Errors
    /// If the agent's sessions can only be read.
    pub fn of(&self, agent: Agent) -> Result<&(dyn Keeper + 'static)> {
        self.get(agent).ok_or(Error::OnlyRead { agent: agent.title() })
    }

    /// The agent that wrote the file. Where its records are too few or too broken to tell, its place may.
    pub fn agent_of(&self, path: &Path, input: &Input) -> Result<Agent> {
        let cause = match agents::detect(input)? {
            Ok(agent) => return Ok(agent),
            Err(cause) => cause,
        };
        if cause != Undetected::Qwen {
            for (agent, keeper) in self.iter() {
                if keeper.claims(path)? {
                    tracing::debug!(?path, ?agent, "the file is known only by its place");
                    return Ok(agent);
                }
            }
        }
        Err(cause.into())
    }

    /// Like `agent_of`, for a file that may be rewritten.
    pub fn owner_of(&self, path: &Path, watch: &Watch) -> Result<Agent> {
        let input = Input::open(path, watch)?;
        let agent = self.agent_of(path, &input)?;
        let keeper = self.of(agent)?;
        if keeper.home_around(path).is_some() || keeper.recognises_surely(&input)? || keeper.claims(path)? {
            return Ok(agent);
        }
        Err(Error::UnknownFormat("it only resembles a session, and lies in no agent's folder"))
    }

    /// The session whose transcript is at `path`, if it is one that can be repaired.
    pub fn identify(&self, path: &Path, watch: &Watch) -> Result<Session> {
        self.session_at(self.owner_of(path, watch)?, path)
    }

    /// Like `identify`, but any file that has journals will do. A repair may have left too little to tell whose it is,
    /// and earlier releases repaired files that they did not know.
    pub fn identify_repaired(&self, path: &Path, watch: &Watch) -> Result<Session> {
        let unknown = match self.identify(path, watch) {
            Err(error @ (Error::UnknownFormat(_) | Error::OnlyRead { .. })) => error,
            known => return known,
        };
        // The last in the list has the loosest test of what is its own.
        for (agent, keeper) in self.iter().rev() {
            if !keeper.file(path)?.journals().runs(watch)?.is_empty() {
                return self.session_at(agent, path);
            }
        }
        Err(unknown)
    }

    pub(super) fn session_at(&self, agent: Agent, path: &Path) -> Result<Session> {
        let keeper = self.of(agent)?;
        let path = keeper.known_path(path)?;
        Ok(Session { agent, id: keeper.session_id(&path), path })
    }

    /// The home that holds the session, or else the agent's own.
    pub fn home_of(&self, session: &Session) -> Result<PathBuf> {
        let around = self.of(session.agent)?.home_around(&std::path::absolute(&session.path)?);
        Ok(around.unwrap_or_else(|| self.homes.of(session.agent)))
    }
}
