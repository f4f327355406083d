//! What each agent's folder tells the list.

use std::path::PathBuf;

use super::Environment;
use super::backend::NewBackend;
use crate::import::reader::Reader;
use crate::import::writer::Target;

pub struct Profile {
    /// Its name in the API.
    pub name: &'static str,
    /// Its name for people.
    pub title: &'static str,
    /// Every environment variable that `places` reads.
    pub variables: &'static [&'static str],
    /// The folders that hold its sessions, its home first.
    pub places: fn(&Environment) -> Vec<PathBuf>,
    pub reader: &'static dyn Reader,
    /// If sessions can be written for it.
    pub target: Option<&'static Target>,
    /// If its sessions can be repaired.
    pub backend: Option<NewBackend>,
    /// If we ever tell a person to resume one of its sessions.
    pub resume: Option<Resume>,
}

/// How a person resumes a session.
pub struct Resume {
    /// The words before the session's id.
    pub command: &'static [&'static str],
    /// Points the client at another home than its usual one.
    pub home_variable: &'static str,
    /// The client finds a session only from the folder that it ran in.
    pub needs_cwd: bool,
}
