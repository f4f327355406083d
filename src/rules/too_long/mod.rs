//! The rule for a conversation that exceeds the model's context window.
//!
//! `measure` estimates the tokens of each block, and `window` works out the limit. The `fit` module then decides what
//! to cut. `cuts` turns that decision into fixes, and `replacements` writes the text that replaces each cut block.

mod cuts;
mod measure;
mod replacements;
mod window;

use cuts::Cuts;
use measure::Measured;
use window::Window;

use super::{Finding, Findings, Rule, RuleContext, RuleName};
use crate::api_error::Cause;
use crate::error::Result;
use crate::fit::{self, CutPriority};
use crate::limits::Limit;

/// The most times that one repair shortens a conversation. Sizes are estimates, so one pass may not remove enough, but
/// more passes than this do not help.
const MAX_PASSES: u32 = 4;

/// Finds a conversation that exceeds the context window, after a "Prompt is too long" error or when the caller sets a
/// token limit. The fix cuts the least valuable content, starting with old tool results, until the rest fits.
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
    let fault = format!("the conversation has about {} tokens, and {window}", measured.size());
    Ok(cuts.into_finding(&fault)?.into_iter().collect())
}

fn has_tried_enough(context: &RuleContext, rule: RuleName) -> bool {
    context.progress.runs.get(&rule).is_some_and(|&runs| runs >= MAX_PASSES)
}

/// Returns the conversation's size and the window, if an error or the caller's limit shows that it does not fit.
fn overflow<'a>(context: &RuleContext<'a>) -> Result<Option<(Measured<'a>, Window)>> {
    let error = context.unfixed_error(Cause::Over(Limit::Tokens));
    let given = Some(context.limits[Limit::Tokens]).filter(|&limit| limit < u64::MAX);
    if error.is_none() && given.is_none() {
        return Ok(None);
    }
    let measured = Measured::new(context, error)?;
    Ok(Window::new(context, &measured, error, given).map(|window| (measured, window)))
}

/// Returns a message for the caller if the conversation still exceeds their token limit after all rules have run.
pub fn shortfall(context: &RuleContext) -> Result<Option<String>> {
    let Some((measured, window)) = overflow(context)? else { return Ok(None) };
    Ok(Some(format!(
        "The conversation has about {} tokens and cannot be shortened to fit {}. The system prompt and the tools \
         use about {} tokens.",
        measured.size(),
        window.tokens,
        measured.overhead
    )))
}

/// Shortens a conversation whose text alone exceeds the request limit of `limit` bytes.
pub fn shorten_to_bytes(context: &RuleContext, limit: u64) -> Findings {
    if has_tried_enough(context, RuleName::RequestSize) {
        return Ok(Vec::new());
    }
    let measured = Measured::by_bytes(context)?;
    let window = fit::tokens(limit, fit::TOKENS_PER_BYTE);
    let cuts = Cuts::new(context, &measured, fit::budget(window, 0));
    if cuts.tokens_left() >= window {
        return Ok(Vec::new());
    }
    Ok(cuts.into_finding(&format!("the conversation's text is over the limit of {limit} bytes"))?.into_iter().collect())
}

/// Cuts the conversation to half its size, or as close to that as possible without cutting prompts or replies.
pub fn halve(context: &RuleContext, fault: &str) -> Result<Option<Finding>> {
    let mut measured = Measured::by_bytes(context)?;
    for piece in &mut measured.pieces {
        if piece.priority.is_dialogue() {
            piece.priority = CutPriority::Kept;
        }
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
    fn the_older_result_is_cut_and_the_prompt_stays() {
        let given = [&[user([text("q")])][..], &round("a"), &round("b")].concat();
        let repaired = request(RuleName::TooLong, &given, OVERFLOW);
        assert!(repaired[2].to_string().contains("(58.6KB) was removed to fit the context window"));
        assert_eq!([&repaired[0], &repaired[4]], [&given[0], &given[4]]);
    }

    #[test]
    fn a_summary_and_the_turns_before_it_are_unchanged() {
        let summary = [reply([json!({"type": "compaction", "content": "so far"})]), user([text("on")])];
        let given = [&[user([text("q")])][..], &round("a"), &summary, &round("b"), &round("c")].concat();
        let repaired = request(RuleName::TooLong, &given, OVERFLOW);
        assert!(repaired[..6] == given[..6] && repaired[6] != given[6]);
    }
}
