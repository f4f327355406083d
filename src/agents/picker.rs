//! What `sessions/` asks of an agent whose picker shows only one folder's sessions. It plans, and writes nothing.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::import::Input;
use crate::jsonl::Replacements;
use crate::undo::Move;
use crate::watch::Watch;

pub trait Picker {
    /// Where the picker of `cwd` looks for the session whose transcript is at `path`.
    fn place(&self, home: &Path, path: &Path, cwd: &str) -> PathBuf;

    /// The moves that bring all of a session's files to `place`. The transcript's comes last.
    ///
    /// # Errors
    /// If something else is in the way.
    fn moves(&self, path: &Path, place: &Path, watch: &Watch) -> Result<Vec<Move>>;

    /// The edits after which the picker of `cwd` shows the transcript. Marks that hide it on purpose stay, unless it
    /// `is_named`.
    fn edits(&self, transcript: &Input, cwd: &str, is_named: bool) -> Result<Replacements>;

    /// # Errors
    /// If a client of `home` has the session open, or may have.
    fn refuse_if_running(&self, home: &Path, id: &str) -> Result<()>;

    /// The folder in `home` that holds what belongs to the working folder `cwd`.
    fn project_folder(&self, home: &Path, cwd: &str) -> PathBuf;

    /// What must come along when the working folder `from` has become `cwd`.
    fn project(&self, home: &Path, from: &str, cwd: &str, watch: &Watch) -> Result<Project>;
}

#[derive(Default)]
pub struct Project {
    pub sessions: Vec<PathBuf>,
    /// The moves of what belongs to no single session.
    pub shared: Vec<Move>,
    pub left: Vec<Left>,
}

/// Something that stays behind when a project moves.
pub struct Left {
    pub path: PathBuf,
    pub reason: String,
}
