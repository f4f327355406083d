//! A session is its files: the transcript, its subagents', and those that it inherits from. They are found, repaired
//! and undone as one.

mod find;
mod member;
mod repair;
mod undo;
mod write;

use std::path::PathBuf;

pub use find::{Session, all, identify};
pub use repair::{FileReport, Settings, repair_file, repair_session};
pub use undo::{Undone, discard, discard_by_id, undo_file, undo_session};

/// The folders of the agents whose sessions can be repaired.
pub struct Homes {
    pub claude: PathBuf,
    pub codex: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
}
