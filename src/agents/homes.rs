//! Works out which folders hold each agent's sessions, from the caller's options and environment.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::Agent;

/// The environment as the JavaScript caller sees it. In a worker thread or a test runner, it can differ from the
/// environment of the process.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub user_home: PathBuf,
    pub variables: HashMap<String, String>,
}

impl Environment {
    /// Returns the variable's value as a path. An empty variable counts as unset.
    pub fn path(&self, variable: &str) -> Option<PathBuf> {
        self.variables.get(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// Replaces a leading `~` in `path` with the user's home folder.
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
    /// Returns every folder that may hold the agent's sessions. If the caller named a folder, only that one is
    /// returned.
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
