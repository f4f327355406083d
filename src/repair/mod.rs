//! Plans a repair: runs an agent's rules until none finds anything, and applies their fixes to a draft. Nothing is
//! written here.

mod apply;
mod context;
mod engine;
mod lines;
mod removal;
mod report;
mod staleness;
#[cfg(test)]
mod tests;
mod transcript;
mod verdict;

use std::path::Path;

pub use engine::plan;
pub use lines::changed_lines;
pub use report::{Counts, Location, QuotedError, Reason, Remaining, Report, Reported, State};
pub use transcript::{Batch, Edit, Edits, HandledErrors, Transcript, rewrite};

use crate::api_error::{ApiError, Cause, ErrorKind, Event};
use crate::jsonl::Replacements;
use crate::limits::{GivenLimits, Limit};
use crate::rules::RuleName;
use crate::rules::SideFile;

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

/// Why an error was passed, which decides how much it proves.
#[derive(Clone, Copy, Debug, Default)]
pub enum ErrorOrigin {
    /// The caller blames the request, so the error counts as a rejection unless it shows otherwise.
    #[default]
    Caller,
    /// A recovery passes on whatever error it gets, so the error must itself show that the request was rejected.
    Recovery,
    /// Like `Recovery`, for a request that was sent after the last repair, even if the transcript does not show that.
    Retry,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    pub limits: GivenLimits,
    pub skip: Vec<RuleName>,
    /// An API error that the caller has caught.
    pub error: Option<String>,
    pub error_origin: ErrorOrigin,
    /// Replaces a picture that is too large to decode, instead of refusing the repair.
    pub stubs_huge_images: bool,
    /// Takes one step of the last resort, if the conversation has been rejected and no rule fixes that.
    pub is_last_resort: bool,
    /// This full repair runs on behalf of a scrub. It also scrubs the records that are not sent, and it shortens the
    /// conversation only if `error` or `limits` asks for that.
    pub is_for_scrub: bool,
}

impl Options {
    /// Returns the events that follow those of the transcript, if the caller has passed an error.
    pub fn passed_events(&self) -> Vec<Event> {
        let Some(text) = &self.error else { return Vec::new() };
        let event = |kind| Event::Error(Box::new(ApiError::new(text.clone(), kind, None)));
        match self.error_origin {
            ErrorOrigin::Caller => vec![event(ErrorKind::Rejected)],
            ErrorOrigin::Recovery => vec![event(ErrorKind::Unstated)],
            ErrorOrigin::Retry => vec![Event::UserTurn, event(ErrorKind::Unstated)],
        }
    }

    /// Whether a rule may need the conversation's size although no error is saved.
    pub fn may_need_sizes(&self) -> bool {
        self.error.is_some() || self.has_limit(Limit::Tokens) || self.has_limit(Limit::RequestBytes)
    }

    pub fn has_limit(&self, limit: Limit) -> bool {
        self.limits.iter().any(|&(given, _)| given == limit)
    }

    /// The caller knows which model comes next, and a saved error may be about another model's limit.
    fn overrides_limit_of(&self, error: &ApiError) -> bool {
        error.saved.is_some() && matches!(error.cause, Cause::Over(limit) if self.has_limit(limit))
    }
}

/// A plan's options, and what it needs to know of the session's surroundings.
#[derive(Clone, Copy)]
pub struct RepairContext<'a> {
    pub options: &'a Options,
    /// The folder for side files, from which the model can read removed content back.
    pub side_folder: Option<&'a Path>,
    /// A client has the session open, and will send the old history until it reloads the session.
    pub is_client_open: bool,
}

impl<'a> RepairContext<'a> {
    /// For a conversation that has no folder and no client.
    pub fn in_memory(options: &'a Options) -> Self {
        Self { options, side_folder: None, is_client_open: false }
    }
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
