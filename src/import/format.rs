//! What a transcript format provides.

use std::path::{Path, PathBuf};

use super::item::Item;
use super::{Dropped, Input, Omitted, Options};
use crate::error::Result;
use crate::jsonl::Value;
use crate::watch::Watch;

pub struct Format {
    pub name: &'static str,
    /// Whether a record can only be of this format.
    pub recognises: fn(Value) -> bool,
    pub read: fn(&Input, &Options) -> Result<Draft>,
    /// Reads no further than it must. It is also given the agent's other files, where they have been listed.
    pub head: fn(&Input, &[Found]) -> Result<Head>,
    /// The sessions in the agent's home folder, none of them opened.
    pub find: fn(&Path, &Watch) -> Result<Vec<Found>>,
    /// Whether a session that records no working directory belongs to this one.
    pub is_filed_under: fn(session: &Path, cwd: &Path) -> bool,
}

/// A conversation as its reader found it, before it is made resumable.
#[derive(Default)]
pub struct Draft {
    pub items: Vec<Item>,
    pub started_at: Option<i64>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// What a picker shows of a session.
#[derive(Default)]
pub struct Head {
    pub cwd: Option<String>,
    /// The first text that a person typed.
    pub preview: Option<String>,
    /// It holds a conversation, and not a subagent's.
    pub is_session: bool,
}

impl Head {
    pub fn is_incomplete(&self) -> bool {
        self.cwd.is_none() || self.preview.is_none()
    }
}

pub struct Found {
    pub id: String,
    pub path: PathBuf,
    pub is_superseded: bool,
}
