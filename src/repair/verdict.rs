//! Decides which error remains, and why, after all the rules have finished.

use super::{QuotedError, Reason, Remaining, RuleSettings, State};
use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::conversation::Conversation;
use crate::error::Result;
use crate::limits::Limit;
use crate::rules::{Harm, RuleContext, RuleName, too_long};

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
            Reason::CannotFit | Reason::NeedsShortening | Reason::Repeated => Self::Stuck,
            Reason::NoRule | Reason::Untested | Reason::Elsewhere | Reason::Unconfirmed => Self::Failing,
        }
    }
}

/// Returns the most serious error that the repair has not fixed, if there is one. `withheld_rule` returns the rule that
/// would fix a cause but was not allowed to run.
pub fn remaining(
    context: &RuleContext,
    options: &RuleSettings,
    has_changed_request: bool,
    withheld_rule: impl Fn(Cause) -> Result<Option<RuleName>>,
) -> Result<Option<Remaining>> {
    if options.has_limit(Limit::Tokens)
        && !options.skip.contains(&RuleName::TooLong)
        && let Some(message) = too_long::shortfall(context)?
    {
        return Ok(Some(Remaining { line: None, message, reason: Reason::CannotFit, rule: None }));
    }
    let unfixed = || context.errors.iter().rev().filter(|error| error.is_unhandled() && !error.is_fixed);
    let is_elsewhere = |error: &ApiError| error.cause == Cause::Elsewhere || options.overrides_limit_of(error);
    let is_rejection = |error: &&ApiError| error.is_active() && error.cause.may_be_in_history() && !is_elsewhere(error);

    let mut rule = None;
    let (error, reason) = if let Some(error) = unfixed().find(is_rejection) {
        rule = withheld_rule(error.cause)?.map(|rule| rule.to_string());
        let otherwise = if has_changed_request { Reason::Untested } else { Reason::NoRule };
        (error, if rule.is_some() { Reason::NeedsShortening } else { otherwise })
    } else if let Some(error) = unfixed().find(|error| error.status == ErrorStatus::Repeated) {
        (error, Reason::Repeated)
    } else if let Some(error) = unfixed().next() {
        (error, if is_elsewhere(error) { Reason::Elsewhere } else { Reason::Unconfirmed })
    } else {
        return Ok(None);
    };
    Ok(Some(Remaining { line: line_of(error), message: error.text.clone(), reason, rule }))
}

/// Returns the newest error that no reply, compaction or change of model has followed.
pub fn last_error(conversation: &Conversation) -> Option<QuotedError> {
    let last = conversation.recent_errors().next_back()?;
    let is_handled = last.status == ErrorStatus::Handled;
    let is_blamed = |model: &String| {
        !last.cause.is_known() && (last.says(model) || (last.cause == Cause::Elsewhere && last.says("model")))
    };
    let blamed_model = conversation.pinned_model.clone().filter(is_blamed);
    Some(QuotedError {
        line: line_of(last),
        message: last.text.clone(),
        is_outage: last.cause == Cause::Outage,
        is_rejection: last.cause.may_be_in_history(),
        is_handled,
        blamed_model,
    })
}

fn line_of(error: &ApiError) -> Option<u32> {
    error.saved.map(|(_, line)| line)
}
