//! Cures a transcript: outline -> rules -> a plan of edits and findings -> splices -> a journalled rewrite.

mod edit;
mod entries;
mod file;
mod journal;
mod journals;
mod limits;
mod plan;
mod removal;
mod rules;
mod saved_error;
mod survey;
mod turns;
mod undo;

use serde::{Deserialize, Serialize};

pub use entries::heal;
#[cfg(any(test, feature = "fuzzing"))]
pub use entries::repair_in_memory;
pub use file::repair;
pub use limits::Limits;
pub use undo::{last_run, undo};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    /// The rules that need no context, on every record, and no image is decoded.
    Scrub,
    /// Every rule, on the live thread.
    #[default]
    Full,
    /// The same for a store that is never written, so that it must be healed alike at every load.
    Store,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent options")]
pub struct Options {
    pub mode: Mode,
    pub limits: Limits,
    /// The names of rules not to run.
    pub skip: Vec<String>,
    pub dry_run: bool,
    pub allow_live: bool,
    /// Replaces an image that is too large to decode, instead of refusing the repair.
    pub stub_huge_images: bool,
    pub without_journal: bool,
    pub run: journal::Run,
    /// Where the caller knows it.
    pub config_dir: Option<std::path::PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    /// In the file as it was.
    pub line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// Never holds text of the conversation.
    pub detail: String,
}

/// The scrub's contract counts three kinds of repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub corrected: u32,
    pub stubbed: u32,
    pub cache_stripped: u32,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub changed: bool,
    pub counts: Counts,
    /// A scrub has none: it only counts.
    pub findings: Vec<Finding>,
}
