//! Defines `Rule`, and holds the rules that the Messages API and the Responses API share.
//!
//! A rule reads a `RuleContext` and returns a list of `Finding`s, each with the `Fix`es that would correct it. Rules
//! never edit anything; the `repair` module applies their fixes. Each agent lists the rules that apply to it, in order.
//! `context`, `fix`, `name` and `side_file_writer` support the rules, and each other module holds the rules for one
//! topic.
//!
//! A fix that loses nothing may always be made. A fix may remove content only if every endpoint rejects that content,
//! or if the session has an active API error.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod context;
mod fix;
pub mod ids;
pub mod image;
pub mod last_resort;
mod name;
pub mod request;
mod side_file_writer;
pub mod surrogate;
pub mod thinking;
pub mod too_long;
pub mod tool_call;
pub mod unknown_block;

pub use context::{Decoder, Progress, RuleContext};
pub use fix::{BlockChange, Finding, Fix, PartChange, RecordChange, Site};
pub use name::RuleName;
pub use side_file_writer::{SideFile, stub, stub_invalid};

use crate::api_error::Cause;
use crate::error::Result;
use crate::limits::Limit;

pub type Findings = Result<Vec<Finding>>;

/// A check for one kind of fault, with the facts about it that the repair engine needs.
pub struct Rule<Check = fn(&RuleContext) -> Findings> {
    pub name: RuleName,
    /// The causes of the API errors that this rule can fix.
    pub causes: &'static [Cause],
    pub harm: Harm,
    /// Every endpoint rejects what this rule finds, so the fix is also right for other threads that share the record.
    pub is_universal: bool,
    /// Set if the rule removes valid content to meet this limit of one model or endpoint.
    pub shortens_to: Option<Limit>,
    pub check: Check,
}

/// A rule that reads an agent's own transcript type `T` as well as the conversation.
pub type OwnRule<T> = Rule<fn(&T, &RuleContext) -> Findings>;

/// The effect that a fault has on a session, from the most serious to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Rejection,
    MissingHistory,
    /// Fixing the fault does not change what the client sends.
    None,
}

impl<Check: Copy> Rule<Check> {
    pub const fn new(name: RuleName, causes: &'static [Cause], check: Check) -> Self {
        Self { name, causes, harm: Harm::Rejection, is_universal: false, shortens_to: None, check }
    }

    pub const fn with_harm(self, harm: Harm) -> Self {
        Self { harm, ..self }
    }

    pub const fn universal(self) -> Self {
        Self { is_universal: true, ..self }
    }

    pub const fn shortening_to(self, limit: Limit) -> Self {
        Self { shortens_to: Some(limit), ..self }
    }

    fn with_check<Other>(&self, check: Other) -> Rule<Other> {
        let Self { name, causes, harm, is_universal, shortens_to, .. } = *self;
        Rule { name, causes, harm, is_universal, shortens_to, check }
    }
}

/// An entry in an agent's list of rules: a shared `Rule` or an `OwnRule`. `T` is the agent's transcript type.
pub type ListedRule<T> = Rule<AnyCheck<T>>;

pub enum AnyCheck<T> {
    Shared(fn(&RuleContext) -> Findings),
    Own(fn(&T, &RuleContext) -> Findings),
}

/// Formats a count with its noun, such as "1 block" or "3 blocks".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl<T> From<&Rule> for ListedRule<T> {
    fn from(rule: &Rule) -> Self {
        rule.with_check(AnyCheck::Shared(rule.check))
    }
}

impl<T> From<&OwnRule<T>> for ListedRule<T> {
    fn from(rule: &OwnRule<T>) -> Self {
        rule.with_check(AnyCheck::Own(rule.check))
    }
}

impl<T> ListedRule<T> {
    pub fn run(&self, transcript: &T, context: &RuleContext) -> Findings {
        match self.check {
            AnyCheck::Shared(check) => check(context),
            AnyCheck::Own(check) => check(transcript, context),
        }
    }
}
