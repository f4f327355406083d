//! Claude Code's entry in the list of agents.

use std::path::PathBuf;

use super::{read, write};
use crate::agents::Environment;
use crate::agents::profile::{Profile, Resume};

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

pub static PROFILE: Profile = Profile {
    name: "claude",
    title: "Claude Code",
    variables: &[HOME_VARIABLE],
    places,
    reader: &read::Transcripts,
    target: Some(&write::TARGET),
    backend: Some(super::backend::new),
    resume: Some(Resume { command: &["claude", "--resume"], home_variable: HOME_VARIABLE, needs_cwd: true }),
};

fn places(environment: &Environment) -> Vec<PathBuf> {
    vec![environment.path(HOME_VARIABLE).unwrap_or_else(|| environment.user_home.join(".claude"))]
}
