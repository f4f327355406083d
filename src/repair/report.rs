//! What a repair tells its caller.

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
    /// The repair changes what is sent for other reasons, which may cure this too.
    pub may_be_cured: bool,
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
