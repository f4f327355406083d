//! Defines `Profile`, through which the rest of the crate learns what it needs about an agent.

use std::path::PathBuf;

use super::Homes;
use super::backend::NewBackend;
use crate::import::reader::Reader;
use crate::import::writer::Target;

pub struct Profile {
    /// The agent's name in the API, such as `gemini`.
    pub name: &'static str,
    /// The name that messages use, such as "Gemini CLI".
    pub title: &'static str,
    /// Every environment variable that `places` reads.
    pub variables: &'static [&'static str],
    /// Returns the folders that hold the agent's sessions. The first one is the agent's home.
    pub places: fn(&Homes) -> Vec<PathBuf>,
    pub reader: &'static dyn Reader,
    /// This is set if conversations can be converted into the agent's sessions.
    pub target: Option<&'static Target>,
    /// This is set if the agent's sessions can be repaired.
    pub backend: Option<NewBackend>,
}
