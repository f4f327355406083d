//! What is still wrong with a conversation when no rule finds anything more.

use super::{Options, QuotedError, Report, State, Unresolved};
use crate::error::Result;
use crate::refusal::{Refusal, Standing};
use crate::rules::{Case, Harm, RuleName, cause_gone, too_long};

impl From<Harm> for State {
    fn from(harm: Harm) -> Self {
        match harm {
            Harm::Refusal => Self::Stuck,
            Harm::MissingHistory => Self::HistoryMissing,
            Harm::None => Self::Untidy,
        }
    }
}

/// Writes it into `report`, and returns whether there is a refusal that no rule has answered.
pub fn give(case: &Case, options: &Options, has_changed_request: bool, report: &mut Report) -> Result<bool> {
    let conversation = case.conversation;
    let line = |refusal: &Refusal| refusal.saved.map(|(_, line)| line);
    let refusal = unanswered(case)?;
    report.unresolved = match refusal {
        Some(refusal) => {
            Some(Unresolved { line: line(refusal), message: refusal.text.clone(), may_be_cured: has_changed_request })
        }
        None if options.skip.contains(&RuleName::TooLong) => None,
        None => too_long::shortfall(case)?.map(|message| Unresolved { line: None, message, may_be_cured: false }),
    };
    if report.unresolved.is_some() {
        report.state = State::Stuck;
    } else if conversation.parts.is_empty() {
        report.state = report.state.min(State::Empty);
    }
    Ok(refusal.is_some())
}

/// The newest error that no reply follows.
pub fn last_error(case: &Case) -> Option<QuotedError> {
    let last = case.conversation.current_errors().next_back()?;
    let is_answered = last.standing == Standing::Spent;
    Some(QuotedError { line: last.saved.map(|(_, line)| line), message: last.text.clone(), is_answered })
}

fn unanswered<'a>(case: &Case<'a>) -> Result<Option<&'a Refusal>> {
    let mut tried = Vec::new();
    for refusal in case.conversation.refusals.iter().rev() {
        // Each cause is tried once: a stuck session repeats its error, and each try reads the conversation.
        if !refusal.is_open() || !refusal.cause.blames_conversation() || tried.contains(&refusal.cause) {
            continue;
        }
        tried.push(refusal.cause);
        if !cause_gone::is_cause_gone(case, refusal)? {
            tracing::debug!(cause = ?refusal.cause, "no rule answers the error");
            return Ok(Some(refusal));
        }
    }
    Ok(None)
}
