//! Plans a repair: runs an agent's rules until none finds anything, and applies their fixes to a draft. Nothing is
//! written here.

mod apply;
mod engine;
mod lines;
mod removal;
mod staleness;
mod transcript;

use std::path::Path;

pub use engine::{plan, report_if_healthy};
pub use lines::changed_lines;
pub use transcript::{Edit, Edits, Transcript, rewrite};

use crate::conversation::GivenLimits;
use crate::error::Result;
use crate::jsonl::Replacements;
use crate::undo::SideFile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Only the rules that judge one block alone, on every record, sent or not. No picture is decoded.
    Scrub,
    /// Every rule, on what would be sent.
    #[default]
    Full,
    /// Like `Full`, for a store's entries. The store is never written, so every load must heal them the same way.
    Store,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    pub limits: GivenLimits,
    /// The names of rules not to run.
    pub skip: Vec<String>,
    /// A refusal that the host has caught.
    pub error: Option<String>,
    /// Replaces a picture that is too large to decode, instead of refusing the repair.
    pub stubs_huge_images: bool,
    /// Takes one step of the last resort, if the conversation has been refused and no rule answers that.
    pub is_last_resort: bool,
    /// After a full repair, also scrubs the records that are not sent.
    pub also_scrubs: bool,
}

/// A plan's options, and what it needs to know of the session's surroundings.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    pub options: &'a Options,
    /// The folder for side files, from which the model can read removed content back.
    pub side_folder: Option<&'a Path>,
    /// When the oldest client that has the session open was started, in milliseconds since the epoch: 0 if that is
    /// not known, and `None` if no client has it open. It is asked only if something is wrong with the session.
    pub open_since: &'a dyn Fn() -> Result<Option<u64>>,
}

impl<'a> Purpose<'a> {
    /// For a conversation that has no folder and no client.
    pub fn in_memory(options: &'a Options) -> Self {
        Self { options, side_folder: None, open_since: &|| Ok(None) }
    }
}

/// A finding as it is reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reported {
    pub rule: &'static str,
    /// An index into the draft's sources.
    pub file: u32,
    /// The line's number before the repair.
    pub line: u32,
    pub uuid: Option<String>,
    pub detail: String,
    pub context: Context,
}

/// Where a finding is, in a person's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Context {
    /// The number of the prompt that it belongs to, counted from the last compaction.
    pub turn: Option<u32>,
    /// The tool in whose call or result it is, and the file that the call names.
    pub tool: Option<String>,
    pub file: Option<String>,
}

/// How a conversation is before its repair. The gravest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Its history has been refused, or would be.
    Stuck,
    HistoryMissing,
    Empty,
    /// A repair would change nothing that is sent.
    Untidy,
    #[default]
    Healthy,
}

/// The newest error that no reply follows, whatever it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotedError {
    pub line: Option<u32>,
    pub message: String,
    /// An earlier repair has changed what is sent, and no client that has surely loaded that has been refused.
    pub is_answered: bool,
}

/// A current refusal that blames the conversation, and that no rule answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unresolved {
    pub line: Option<u32>,
    pub message: String,
}

/// The three counts that the scrub returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub corrected: u32,
    pub stubbed: u32,
    pub cache_stripped: u32,
}

#[derive(Debug, Default)]
pub struct Report {
    /// Sorted by file and line.
    pub findings: Vec<Reported>,
    pub counts: Counts,
    pub unresolved: Option<Unresolved>,
    pub state: State,
    pub last_error: Option<QuotedError>,
}

#[derive(Default)]
pub struct FileEdits {
    pub replacements: Replacements,
    pub side_files: Vec<SideFile>,
}

pub struct Plan {
    pub report: Report,
    /// One for each of the draft's sources.
    pub edits: Vec<FileEdits>,
}
