//! Defines Codex's `Profile`: its name, its home folder, its resume command, and the code that reads, writes and
//! repairs its threads.

use std::path::PathBuf;

use super::{read, write};
use crate::agents::Environment;
use crate::agents::profile::{Profile, Resume};

const HOME_VARIABLE: &str = "CODEX_HOME";

pub static PROFILE: Profile = Profile {
    name: "codex",
    title: "Codex",
    variables: &[HOME_VARIABLE],
    places,
    reader: &read::Rollouts,
    target: Some(&write::TARGET),
    backend: Some(super::backend::new),
    resume: Some(Resume { command: &["codex", "resume"], home_variable: HOME_VARIABLE, needs_cwd: false }),
};

fn places(environment: &Environment) -> Vec<PathBuf> {
    vec![environment.path(HOME_VARIABLE).unwrap_or_else(|| environment.user_home.join(".codex"))]
}
