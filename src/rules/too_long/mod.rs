//! A conversation that has outgrown the model. `fit` decides what goes; this measures the blocks and makes the cuts.

mod cuts;
mod measure;
mod notes;
mod window;

use super::{Finding, Findings, Rule, RuleContext, RuleName};
use crate::api_error::Cause;
use crate::error::Result;
use crate::fit::{self, CutPriority};
use crate::limits::Limit;
use cuts::Cuts;
use measure::Measured;
use window::Window;

/// Sizes are estimates, so a cut can fall short and be followed by another. More would not get any closer.
const MOST_FITTINGS: u32 = 4;

pub const RULE: Rule =
    <Rule>::new(RuleName::TooLong, &[Cause::Over(Limit::Tokens)], shorten).shortening_to(Limit::Tokens);

fn shorten(context: &RuleContext) -> Findings {
    if has_tried_enough(context, RuleName::TooLong) {
        return Ok(Vec::new());
    }
    let Some((measured, window)) = overflow(context)? else { return Ok(Vec::new()) };
    let cuts = Cuts::new(context, &measured, fit::budget(window.tokens, measured.overhead));
    if cuts.tokens_left() >= window.tokens {
        tracing::debug!(window = window.tokens, left = cuts.tokens_left(), "no cut gets below the window");
        return Ok(Vec::new());
    }
    let fault = format!("the conversation comes to about {} tokens, and {window}", measured.size());
    Ok(cuts.into_finding(&fault)?.into_iter().collect())
}

fn has_tried_enough(context: &RuleContext, rule: RuleName) -> bool {
    context.progress.runs.get(&rule).is_some_and(|&runs| runs >= MOST_FITTINGS)
}

/// The conversation's size and the window, if an error or the caller's limit shows that it does not fit.
fn overflow<'a>(context: &RuleContext<'a>) -> Result<Option<(Measured<'a>, Window)>> {
    let error = context.conversation.unfixed_error(Cause::Over(Limit::Tokens));
    let given = Some(context.limits[Limit::Tokens]).filter(|&limit| limit < u64::MAX);
    if error.is_none() && given.is_none() {
        return Ok(None);
    }
    let measured = Measured::new(context.conversation, error)?;
    Ok(Window::new(context.conversation, &measured, error, given).map(|window| (measured, window)))
}

/// What to tell a caller whose limit on tokens is still exceeded when no rule finds anything more.
pub fn shortfall(context: &RuleContext) -> Result<Option<String>> {
    let Some((measured, window)) = overflow(context)? else { return Ok(None) };
    Ok(Some(format!(
        "The conversation comes to about {} tokens, and cannot be fitted to {}: about {} of them are the system prompt \
         and the tools.",
        measured.size(),
        window.tokens,
        measured.overhead
    )))
}

/// For a request whose text alone is over the limit on its bytes.
pub fn shorten_to_bytes(context: &RuleContext, limit: u64) -> Findings {
    if has_tried_enough(context, RuleName::RequestSize) {
        return Ok(Vec::new());
    }
    let (measured, window) = (Measured::by_bytes(context.conversation)?, fit::tokens(limit, fit::TOKENS_PER_BYTE));
    let cuts = Cuts::new(context, &measured, fit::budget(window, 0));
    if cuts.tokens_left() >= window {
        return Ok(Vec::new());
    }
    Ok(cuts.into_finding(&format!("the conversation's text is over the limit of {limit} bytes"))?.into_iter().collect())
}

/// Cuts the conversation to half its size, as far as that can be done with all that was typed and said left whole.
pub fn halve(context: &RuleContext, fault: &str) -> Result<Option<Finding>> {
    let mut measured = Measured::by_bytes(context.conversation)?;
    for piece in measured
        .pieces
        .iter_mut()
        .filter(|piece| matches!(piece.priority, CutPriority::Typed | CutPriority::Answer | CutPriority::Prose))
    {
        piece.priority = CutPriority::Kept;
    }
    Cuts::new(context, &measured, measured.tokens() / 2).into_finding(fault)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::invariants::examples::*;

    const OVERFLOW: Option<&str> = Some("prompt is too long: 60000 tokens > 50000 maximum");

    fn round(id: &str) -> [Value; 2] {
        [reply([call(id)]), user([result(id, "word ".repeat(12_000))])]
    }

    #[test]
    fn the_older_result_goes_and_the_prompt_stays() {
        let given = [&[user([text("q")])][..], &round("a"), &round("b")].concat();
        let repaired = request(RuleName::TooLong, &given, OVERFLOW);
        assert!(repaired[2].to_string().contains("(58.6KB) was removed to fit the context window"));
        assert_eq!([&repaired[0], &repaired[4]], [&given[0], &given[4]]);
    }

    #[test]
    fn a_summary_and_what_it_stands_for_are_left_alone() {
        let summary = [reply([json!({"type": "compaction", "content": "so far"})]), user([text("on")])];
        let given = [&[user([text("q")])][..], &round("a"), &summary, &round("b"), &round("c")].concat();
        let repaired = request(RuleName::TooLong, &given, OVERFLOW);
        assert!(repaired[..6] == given[..6] && repaired[6] != given[6]);
    }
}
