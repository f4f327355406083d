//! Works out which folders hold each agent's sessions, from the caller's options and environment.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::Agent;

/// The folders and the environment as the JavaScript caller sees them. In a worker thread or a test runner, that
/// environment can differ from the environment of the process.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Homes {
    /// The folders that the caller named, as absolute paths, by the agent's name.
    pub named: HashMap<String, PathBuf>,
    pub user_home: PathBuf,
    /// The agents' environment variables. Empty ones are left out.
    pub variables: HashMap<String, String>,
}

impl Homes {
    /// Returns the path in an environment variable, or else the path `default` below the user's home folder.
    pub fn variable_or(&self, variable: &str, default: &str) -> PathBuf {
        self.variables.get(variable).map_or_else(|| self.user_home.join(default), PathBuf::from)
    }

    /// Replaces a leading `~` in `path` with the user's home folder.
    pub fn expand(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.user_home.join(rest))
    }

    /// Returns every folder that may hold the agent's sessions. If the caller named a folder, only that one is
    /// returned.
    pub fn places(&self, agent: Agent) -> Vec<PathBuf> {
        if let Some(named) = self.named.get(agent.name()) {
            return vec![named.clone()];
        }
        let places = (agent.profile().places)(self);
        places.into_iter().map(|place| std::path::absolute(&place).unwrap_or(place)).collect()
    }

    pub fn home(&self, agent: Agent) -> PathBuf {
        self.places(agent).swap_remove(0)
    }
}
