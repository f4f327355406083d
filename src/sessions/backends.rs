//! Holds the backends for one call, and decides which of them a file belongs to.

use std::path::{Path, PathBuf};

use crate::agents::backend::{Description, Links, RecordClass, SessionBackend, SessionFile};
use crate::agents::{self, Agent, Homes, Undetected};
use crate::error::{AtPath, Error, Result};
use crate::fit;
use crate::fs::Original;
use crate::import::Input;
use crate::job::JobContext;
use crate::jsonl::Value;
use crate::undo::Store;

/// A title is cut to this many characters, because it may be a whole prompt.
const LONGEST_TITLE: usize = 200;

#[derive(Clone, Debug)]
pub struct Session {
    pub agent: Agent,
    pub id: String,
    /// The session's own transcript, under the path by which its agent knows it.
    pub path: PathBuf,
}

/// A transcript, with the backend of the agent that wrote it.
#[derive(Clone)]
pub struct Located<'a> {
    pub agent: Agent,
    pub backend: &'a dyn SessionBackend,
    pub file: SessionFile,
}

impl Located<'_> {
    /// Returns whether the transcript has a reply after its first `len` bytes.
    pub fn has_reply_after(&self, len: u64, job: &JobContext) -> Result<bool> {
        let original = Original::open(&self.file.path)?;
        let as_reply = |record: Value| (self.backend.classify(record) == RecordClass::Reply).then_some(());
        Ok(original.source(job).find_record(len.min(original.metadata.len()), as_reply)?.is_some())
    }

    pub fn session(&self) -> Session {
        Session { agent: self.agent, id: self.file.id.clone(), path: self.file.path.clone() }
    }

    /// Locates another file of the same agent, such as a subagent's transcript.
    pub fn relative(&self, path: &Path) -> Result<Self> {
        let file = self.backend.locate(path, Links::Ignore).at(path)?;
        Ok(Self { file, ..*self })
    }

    pub fn describe(&self, input: &Input) -> Result<Description> {
        let mut description = self.backend.describe(&self.file, input)?;
        description.title = description.title.map(|title| fit::abbreviate(&title, LONGEST_TITLE));
        Ok(description)
    }
}

pub struct Backends {
    pub homes: Homes,
    /// A search looks only at the sessions of these agents. A file that is named by its path may be any agent's.
    pub searched: Vec<Agent>,
    all: Vec<(Agent, Box<dyn SessionBackend>)>,
}

impl Backends {
    pub fn new(homes: Homes) -> Self {
        Self::searching(Agent::ALL.into(), homes)
    }

    pub fn searching(searched: Vec<Agent>, homes: Homes) -> Self {
        let all = Agent::ALL.into_iter().filter_map(|agent| Some((agent, agent.profile().backend?(&homes))));
        Self { all: all.collect(), homes, searched }
    }

    /// Returns the agents whose sessions can be repaired. The agent that claims files most readily comes last.
    pub fn agents(&self) -> impl DoubleEndedIterator<Item = Agent> {
        self.all.iter().map(|(agent, _)| *agent)
    }

    /// Returns the searched agents whose sessions can be repaired.
    pub fn repairable(&self) -> Vec<Agent> {
        self.searched.iter().copied().filter(|&agent| self.get(agent).is_ok()).collect()
    }

    pub fn places(&self, agents: &[Agent]) -> Vec<PathBuf> {
        agents.iter().rev().flat_map(|&agent| self.homes.places(agent)).collect()
    }

    /// Returns the agent's backend.
    ///
    /// # Errors
    /// Fails if the agent's sessions can be read but not repaired.
    pub fn get(&self, agent: Agent) -> Result<&dyn SessionBackend> {
        let found = self.all.iter().find(|(own, _)| *own == agent);
        found.map(|(_, backend)| &**backend).ok_or(Error::OnlyRead { agent: agent.title() })
    }

    /// Returns the journal store in the agent's own home.
    pub fn store(&self, agent: Agent) -> Store {
        agent.store(self.homes.home(agent))
    }

    pub fn locate(&self, agent: Agent, path: &Path, links: Links) -> Result<Located<'_>> {
        let backend = self.get(agent)?;
        Ok(Located { agent, backend, file: backend.locate(path, links)? })
    }

    /// Returns the agent that wrote the file. If the records are too few or too damaged to tell, the file's location
    /// decides.
    pub fn agent_of(&self, path: &Path, input: &Input) -> Result<Agent> {
        let cause = match agents::detect(input)? {
            Ok(agent) => return Ok(agent),
            Err(cause) => cause,
        };
        if cause == Undetected::Qwen {
            return Err(cause.into());
        }
        for agent in self.agents() {
            if self.locate(agent, path, Links::Search)?.file.is_claimed {
                tracing::debug!(?path, ?agent, "the file is known only by its place");
                return Ok(agent);
            }
        }
        Err(cause.into())
    }

    /// Locates a transcript that is going to be rewritten. Detection alone is not enough for a file outside the agent's
    /// home: the file must also contain a record that only this agent writes.
    pub fn identify(&self, path: &Path, links: Links, job: &JobContext) -> Result<Located<'_>> {
        let input = Input::open(path, job)?;
        let located = self.locate(self.agent_of(path, &input)?, path, links)?;
        let mut is_sure = located.file.is_in_home || located.file.is_claimed;
        if !is_sure {
            input.records(|record| {
                is_sure = located.backend.classify(record) != RecordClass::Unknown;
                !is_sure
            })?;
        }
        match links {
            _ if is_sure => Ok(located),
            Links::Ignore => self.identify(path, Links::Search, job),
            Links::Search => Err(Error::UnknownFormat("it only resembles a session, and lies in no agent's folder")),
        }
    }

    /// Works like `identify`, but also accepts any file that has journals. A repair may have left too few records to
    /// identify the agent, and earlier releases repaired files that they did not recognise.
    pub fn identify_repaired(&self, path: &Path, job: &JobContext) -> Result<Located<'_>> {
        let unknown = match self.identify(path, Links::Search, job) {
            Err(error @ (Error::UnknownFormat(_) | Error::OnlyRead { .. })) => error,
            known => return known,
        };
        for agent in self.agents().rev() {
            let located = self.locate(agent, path, Links::Search)?;
            if !located.file.journals.operations(job)?.is_empty() {
                return Ok(located);
            }
        }
        Err(unknown)
    }
}
