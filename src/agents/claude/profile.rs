//! Claude Code's entry in the list of agents: its name, its config folder, and the code that reads, writes and repairs
//! its sessions.

use super::{read, write};
use crate::agents::Homes;
use crate::agents::profile::Profile;

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
pub const PROJECT_VARIABLE: &str = "CLAUDE_CODE_PROJECT_DIR_NAME";

pub static PROFILE: Profile = Profile {
    name: "claude",
    title: "Claude Code",
    variables: &[HOME_VARIABLE, PROJECT_VARIABLE],
    places: |homes| vec![homes.variable_or(HOME_VARIABLE, ".claude")],
    reader: &read::ClaudeReader,
    target: Some(&write::TARGET),
    backend: Some(super::backend::new),
};

/// Returns the project in which the client saves every session, whatever its working folder. The client honours this
/// setting only if its config folder is set explicitly, and only if the name is short and plain.
pub fn pinned_project(homes: &Homes) -> Option<String> {
    let has_own_home = homes.named.contains_key(PROFILE.name) || homes.variables.contains_key(HOME_VARIABLE);
    let name = homes.variables.get(PROJECT_VARIABLE)?;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (has_own_home && is_plain && (1..=64).contains(&name.len())).then(|| name.clone())
}
