//! Defines Codex's `Profile`: its name, its home folder, and the code that reads, writes and repairs its threads.

use super::{read, write};
use crate::agents::profile::Profile;

const HOME_VARIABLE: &str = "CODEX_HOME";

pub static PROFILE: Profile = Profile {
    name: "codex",
    title: "Codex",
    variables: &[HOME_VARIABLE],
    places: |homes| vec![homes.variable_or(HOME_VARIABLE, ".codex")],
    reader: &read::CodexReader,
    target: Some(&write::TARGET),
    backend: Some(super::backend::new),
};
