//! What a rule is, and the rules that the Messages API and the Responses API share. A rule changes nothing: it returns
//! findings, each with its fixes. Each agent lists the rules that apply to it, in order.
//!
//! A fix that loses nothing needs no error. A fix that removes content needs either content that every endpoint
//! rejects, or an active error.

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
pub use side_file_writer::{SideFile, stub, stub_unfit};

use crate::api_error::Cause;
use crate::error::Result;
use crate::limits::Limit;

pub type Findings = Result<Vec<Finding>>;

pub struct Rule<Check = fn(&RuleContext) -> Findings> {
    pub name: RuleName,
    /// The causes of the errors that a finding of this rule fixes.
    pub causes: &'static [Cause],
    pub harm: Harm,
    /// Every endpoint refuses what it finds, so its cure is right for other threads that share the record.
    pub is_universal: bool,
    /// Set if the rule removes valid content to meet this limit of one model or endpoint.
    pub shortens_to: Option<Limit>,
    pub check: Check,
}

/// A rule that needs more of an agent's transcript than the conversation.
pub type OwnRule<T> = Rule<fn(&T, &RuleContext) -> Findings>;

/// What a fault does to a session. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Rejection,
    MissingHistory,
    /// Its cure changes nothing that is sent.
    None,
}

impl<Check: Copy> Rule<Check> {
    pub const fn new(name: RuleName, causes: &'static [Cause], check: Check) -> Self {
        Self { name, causes, harm: Harm::Rejection, is_universal: false, shortens_to: None, check }
    }

    #[must_use]
    pub const fn with_harm(self, harm: Harm) -> Self {
        Self { harm, ..self }
    }

    #[must_use]
    pub const fn universal(self) -> Self {
        Self { is_universal: true, ..self }
    }

    #[must_use]
    pub const fn shortening_to(self, limit: Limit) -> Self {
        Self { shortens_to: Some(limit), ..self }
    }

    fn with_check<Other>(&self, check: Other) -> Rule<Other> {
        let Self { name, causes, harm, is_universal, shortens_to, .. } = *self;
        Rule { name, causes, harm, is_universal, shortens_to, check }
    }
}

/// A rule of either kind, as an agent lists it. `T` is that agent's transcript.
pub type Listed<T> = Rule<AnyCheck<T>>;

pub enum AnyCheck<T> {
    Shared(fn(&RuleContext) -> Findings),
    Own(fn(&T, &RuleContext) -> Findings),
}

impl<T> From<&Rule> for Listed<T> {
    fn from(rule: &Rule) -> Self {
        rule.with_check(AnyCheck::Shared(rule.check))
    }
}

impl<T> From<&OwnRule<T>> for Listed<T> {
    fn from(rule: &OwnRule<T>) -> Self {
        rule.with_check(AnyCheck::Own(rule.check))
    }
}

impl<T> Listed<T> {
    pub fn run(&self, transcript: &T, context: &RuleContext) -> Findings {
        match self.check {
            AnyCheck::Shared(check) => check(context),
            AnyCheck::Own(check) => check(transcript, context),
        }
    }
}
