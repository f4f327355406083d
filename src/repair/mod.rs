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
use crate::jsonl::Replacements;
use crate::undo::SideFile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The rules that need no context, on every record, and no picture is decoded.
    Scrub,
    /// Every rule, on what would be sent.
    #[default]
    Full,
    /// The same for a store that is never written, so that it must be healed alike at every load.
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
}

/// What a plan is made for, besides its options.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    pub options: &'a Options,
    /// Where the model can read back what is taken out.
    pub side_folder: Option<&'a Path>,
}

/// A finding as it is reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reported {
    pub rule: &'static str,
    /// Among the files that were planned on.
    pub file: u32,
    /// In the file as it was.
    pub line: u32,
    pub uuid: Option<String>,
    pub detail: String,
}

/// A current refusal of the conversation that nothing answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unresolved {
    pub line: Option<u32>,
    pub message: String,
}

/// The scrub's contract counts three kinds of repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub corrected: u32,
    pub stubbed: u32,
    pub cache_stripped: u32,
}

#[derive(Debug, Default)]
pub struct Report {
    /// By file and line.
    pub findings: Vec<Reported>,
    pub counts: Counts,
    pub unresolved: Option<Unresolved>,
}

#[derive(Default)]
pub struct FileEdits {
    pub replacements: Replacements,
    pub side_files: Vec<SideFile>,
}

pub struct Plan {
    pub report: Report,
    /// For each of the files that were planned on.
    pub edits: Vec<FileEdits>,
}
