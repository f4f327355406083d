//! What a repair tells its caller.

use crate::api_error::Cause;
use crate::rules::RuleName;

/// A finding as it is reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reported {
    pub rule: RuleName,
    /// An index into the draft's sources.
    pub file: u32,
    /// The line's number before the repair.
    pub line: u32,
    pub uuid: Option<String>,
    pub detail: String,
    pub context: Location,
}

/// Where a finding is, in a person's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The number of the prompt that it belongs to, counted from the last compaction.
    pub turn: Option<u32>,
    /// The tool in whose call or result it is, and the file that the call names.
    pub tool: Option<String>,
    pub file: Option<String>,
}

/// How a conversation is before its repair. The gravest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// A rule found a fault in the history, which the API has rejected or would reject.
    Stuck,
    /// The last request failed, and no rule found a fault.
    Failing,
    HistoryMissing,
    Empty,
    /// A repair would change nothing that is sent.
    Untidy,
    #[default]
    Healthy,
}

/// The newest error that the session has not got past, whatever it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotedError {
    pub line: Option<u32>,
    pub message: String,
    pub cause: Cause,
    /// An earlier repair has dealt with the error.
    pub is_handled: bool,
    /// The model that the session is pinned to, if the error may be about that.
    pub blamed_model: Option<String>,
}

/// An error that may still stand in the way after the repair.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remaining {
    pub line: Option<u32>,
    pub message: String,
    pub reason: Reason,
}

/// Why an error remains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The API rejected the request, and no rule found the cause.
    NoRule,
    /// No rule found the cause, but the repair changes the request in other ways, which may fix that too.
    Untested,
    /// The conversation cannot be shortened enough to meet the caller's limit.
    CannotFit,
    /// This rule could fix the error, but a scrub does not shorten a conversation unless it is asked to.
    NeedsShortening(RuleName),
    /// The error has come back, perhaps from a client that has not loaded the repair.
    Repeated,
    /// The error points at a setting, the model or billing.
    Elsewhere,
    /// Nothing shows that the API rejected the request.
    Unconfirmed,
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
    pub remaining: Option<Remaining>,
    pub state: State,
    pub last_error: Option<QuotedError>,
}
