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
