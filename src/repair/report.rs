//! The report that a repair returns to its caller: the findings, the session's state and any error that remains.

use crate::rules::RuleName;

/// A finding with its location, as the caller sees it.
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

/// The location of a finding in terms that a user recognises.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The number of the prompt that the finding belongs to, counted from the last compaction.
    pub turn: Option<u32>,
    /// The name of the tool, if the finding is in a tool call or result.
    pub tool: Option<String>,
    /// The file path in that tool call's input.
    pub file: Option<String>,
}

/// The state of a conversation before its repair, from the most serious to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
pub enum State {
    /// A rule found a fault in the history, which the API has rejected or would reject.
    Stuck,
    /// The last request failed, and no rule found a fault.
    Failing,
    HistoryMissing,
    Empty,
    /// A rule found a fault, but fixing it does not change what the client sends.
    Untidy,
    #[default]
    Healthy,
}

/// The newest error, of any cause, that no reply, compaction or change of model has followed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct QuotedError {
    pub line: Option<u32>,
    pub message: String,
    /// The error is an outage, a rate limit or a problem with the account.
    pub is_outage: bool,
    /// The API rejected the request, and the cause may be in the history.
    pub is_rejection: bool,
    /// An earlier repair has handled the error.
    pub is_handled: bool,
    /// The model that the session is pinned to, if that model may be the cause of the error.
    pub blamed_model: Option<String>,
}

/// An error that may still block the session after the repair.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Remaining {
    pub line: Option<u32>,
    pub message: String,
    pub reason: Reason,
    /// The name of the rule that would have to shorten the conversation.
    pub rule: Option<String>,
}

/// The reason why an error remains after a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
pub enum Reason {
    /// The API rejected the request, and no rule found the cause.
    NoRule,
    /// No rule found the cause, but the repair changes the request in other ways, which may fix that too.
    Untested,
    /// The conversation cannot be shortened enough to meet the caller's limit.
    CannotFit,
    /// A rule could fix the error, but a scrub does not shorten a conversation unless it is asked to.
    NeedsShortening,
    /// The error has come back, perhaps from a client that has not loaded the repair.
    Repeated,
    /// The error is about a setting, the model or billing, not about the history.
    Elsewhere,
    /// Nothing shows that the API rejected the request.
    Unconfirmed,
}

/// The three counts that the scrub returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Counts {
    /// The number of fixes to an image's media type or data.
    pub corrected: u32,
    /// The number of images that were replaced with a placeholder.
    pub stubbed: u32,
    /// The number of `cache_control` fields that were removed.
    pub cache_stripped: u32,
}

#[derive(Debug, Default)]
pub struct Report {
    /// The findings, sorted by file and line.
    pub findings: Vec<Reported>,
    pub counts: Counts,
    pub remaining: Option<Remaining>,
    pub state: State,
    pub last_error: Option<QuotedError>,
}
