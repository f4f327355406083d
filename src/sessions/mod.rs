//! A session is its files: the transcript, its subagents', and those that it inherits from. They are found, repaired
//! and undone as one.

pub mod convert;
mod file;
mod find;
mod holders;
pub mod list;
mod repair;
mod undo;
mod write;

use std::path::PathBuf;

use crate::agents::{claude, codex};
use crate::error::{Error, Result};

pub use find::{Session, all, archived, identify};
pub use repair::{FileReport, Settings, repair_file, repair_session, scrub};
pub use undo::{Undone, discard, discard_by_id, undo_file, undo_session};

/// The folders of the agents whose sessions can be repaired.
#[derive(Clone)]
pub struct Homes {
    pub claude: PathBuf,
    pub codex: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
}

/// # Errors
/// If one of `names` is not a rule of any agent.
pub fn check_rule_names(names: &[String]) -> Result<()> {
    let known = || {
        claude::repair::rules::ALL
            .iter()
            .map(|rule| rule.name)
            .chain(codex::repair::rules::ALL.iter().map(|rule| rule.name))
    };
    names
        .iter()
        .find(|name| known().all(|known| known != *name))
        .map_or(Ok(()), |name| Err(Error::UnknownRule(name.clone())))
}
