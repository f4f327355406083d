//! Plans a repair: runs an agent's rules until none finds anything, and applies their fixes to a draft in memory. This
//! module writes no files.
//!
//! `engine` runs the loop over an agent's `transcript`. `apply` turns each rule's fixes into edits, using `removal` to
//! avoid empty messages and `staleness` to track invalidated thinking. `reporter` locates each finding, and `verdict`
//! decides which error remains; both fill in the `report`. `lines` applies a finished plan to text in memory.

mod apply;

mod engine;
mod lines;
mod removal;
mod report;
mod reporter;
mod staleness;
#[cfg(test)]
mod tests;
mod transcript;
mod verdict;

use std::path::Path;

pub use engine::plan;
pub use lines::changed_lines;
pub use report::{Counts, Location, QuotedError, Reason, Remaining, Report, Reported, State};
pub use transcript::{Edit, EditBatch, Edits, HandledErrors, Transcript, rewrite};

use crate::api_error::{ApiError, Cause, ErrorKind, Event};
use crate::jsonl::Replacements;
use crate::limits::{GivenLimits, Limit};
use crate::rules::{RuleName, SideFile};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Runs only the rules that check a single block, on every record, even one that is not sent. No image is decoded.
    Scrub,
    /// Runs every rule on the records that the client would send.
    #[default]
    Full,
    /// Runs like `Full` on a store's entries. The store is never written, so every load must repair them the same way.
    Store,
}

/// Says who passed an error, which decides whether it counts as a rejection by the API.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
pub enum ErrorOrigin {
    /// The caller blames the request, so the error counts as a rejection unless it shows otherwise.
    #[default]
    Caller,
    /// A recovery passes on whatever error it gets, so the error must itself show that the request was rejected.
    Recovery,
    /// The error is judged as for `Recovery`, but its request was sent after the last repair, even if the transcript
    /// does not show that.
    Retry,
}

#[derive(Clone, Debug, Default)]
pub struct RuleSettings {
    pub mode: Mode,
    pub limits: GivenLimits,
    pub skip: Vec<RuleName>,
    /// An API error that the caller has caught.
    pub error: Option<String>,
    pub error_origin: ErrorOrigin,
    /// Replaces an image that is too large to decode with a placeholder, instead of failing the repair.
    pub stubs_huge_images: bool,
    /// Takes one step of the last resort, if the conversation has been rejected and no rule fixes that.
    pub is_last_resort: bool,
    /// This full repair runs on behalf of a scrub. It also scrubs the records that are not sent, and it shortens the
    /// conversation only if `error` or `limits` asks for that.
    pub is_for_scrub: bool,
}

impl RuleSettings {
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

    /// Returns whether a rule may need the conversation's size even if the transcript has no saved error.
    pub fn may_need_sizes(&self) -> bool {
        self.error.is_some() || self.has_limit(Limit::Tokens) || self.has_limit(Limit::RequestBytes)
    }

    pub fn has_limit(&self, limit: Limit) -> bool {
        self.limits.iter().any(|&(given, _)| given == limit)
    }

    /// Returns whether the caller has set the limit that a saved error is about. The caller's value wins, because the
    /// error may be about a model that is no longer in use.
    fn overrides_limit_of(&self, error: &ApiError) -> bool {
        error.saved.is_some() && matches!(error.cause, Cause::Over(limit) if self.has_limit(limit))
    }
}

/// The options of a repair, and the facts about the session that are not in its transcript.
#[derive(Clone, Copy)]
pub struct RepairContext<'a> {
    pub options: &'a RuleSettings,
    /// The folder for side files, from which the model can read removed content back.
    pub side_folder: Option<&'a Path>,
    /// A client has the session open, and will send the old history until it reloads the session.
    pub is_client_open: bool,
}

impl<'a> RepairContext<'a> {
    /// Creates the context for a conversation that has no side folder and no open client.
    pub fn in_memory(options: &'a RuleSettings) -> Self {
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
    /// The edits for each of the draft's source files, in the same order.
    pub edits: Vec<FileEdits>,
}
