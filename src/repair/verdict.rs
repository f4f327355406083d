//! What is still wrong with a conversation when no rule finds anything more.

use super::{Options, QuotedError, Reason, Remaining, State};
use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::conversation::Conversation;
use crate::error::Result;
use crate::rules::{Case, Harm, RuleName, too_long};

impl From<Harm> for State {
    fn from(harm: Harm) -> Self {
        match harm {
            Harm::Rejection => Self::Stuck,
            Harm::MissingHistory => Self::HistoryMissing,
            Harm::None => Self::Untidy,
        }
    }
}

impl From<Reason> for State {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::CannotFit | Reason::NeedsShortening(_) | Reason::Repeated => Self::Stuck,
            Reason::NoRule | Reason::Untested | Reason::Elsewhere | Reason::Unconfirmed => Self::Failing,
        }
    }
}

/// The error that stands most in the way, if any does. `withheld_rule` gives the rule that could fix a cause but was
/// not allowed to run.
pub fn remaining(
    case: &Case,
    options: &Options,
    has_changed_request: bool,
    withheld_rule: impl Fn(Cause) -> Option<RuleName>,
) -> Result<Option<Remaining>> {
    let newest = |is_wanted: fn(&ApiError) -> bool| case.conversation.errors.iter().rfind(|error| is_wanted(error));
    let quote = |error: &ApiError, reason| Remaining { line: line_of(error), message: error.text.clone(), reason };

    if let Some(error) = newest(|error| error.needs_fix() && error.cause.may_be_in_history()) {
        let reason = match withheld_rule(error.cause) {
            Some(rule) if error.cause.is_known() => Reason::NeedsShortening(rule),
            _ if has_changed_request => Reason::Untested,
            _ => Reason::NoRule,
        };
        return Ok(Some(quote(error, reason)));
    }
    if !options.skip.contains(&RuleName::TooLong)
        && let Some(message) = too_long::shortfall(case)?
    {
        return Ok(Some(Remaining { line: None, message, reason: Reason::CannotFit }));
    }
    if let Some(error) = newest(|error| error.status == ErrorStatus::Repeated && !error.is_fixed) {
        return Ok(Some(quote(error, Reason::Repeated)));
    }
    let reason =
        |error: &ApiError| if error.cause == Cause::Elsewhere { Reason::Elsewhere } else { Reason::Unconfirmed };
    Ok(newest(ApiError::needs_fix).map(|error| quote(error, reason(error))))
}

pub fn last_error(conversation: &Conversation) -> Option<QuotedError> {
    let last = conversation.recent_errors().next_back()?;
    let is_handled = last.status == ErrorStatus::Handled;
    Some(QuotedError { line: line_of(last), message: last.text.clone(), is_handled })
}

fn line_of(error: &ApiError) -> Option<u32> {
    error.saved.map(|(_, line)| line)
}
