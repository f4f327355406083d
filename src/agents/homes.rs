//! Where agents keep their sessions.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::Agent;

/// The caller's own environment. A worker thread or a test runner gives JavaScript another than the process's.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub user_home: PathBuf,
    pub variables: HashMap<String, String>,
}

impl Environment {
    /// An empty variable counts as unset.
    pub fn path(&self, variable: &str) -> Option<PathBuf> {
        self.variables.get(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// `path`, with the user's home in place of a leading `~`.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.user_home.join(rest),
            Err(_) => path.to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Homes {
    /// The folders that the caller named, as absolute paths.
    pub named: HashMap<Agent, PathBuf>,
    pub environment: Environment,
}

impl Homes {
    /// Everywhere that the agent's sessions may be. A folder that was named is the only place.
    pub fn places(&self, agent: Agent) -> Vec<PathBuf> {
        if let Some(named) = self.named.get(&agent) {
            return vec![named.clone()];
        }
        let places = (agent.profile().places)(&self.environment);
        places.into_iter().map(|place| std::path::absolute(&place).unwrap_or(place)).collect()
    }

    pub fn home(&self, agent: Agent) -> PathBuf {
        self.places(agent).swap_remove(0)
    }
}
