//! The last resort, for an API error that no rule can fix.
//!
//! The last resort ignores the error message. Each run takes the first of `STEPS` that changes something, and the user
//! then resumes the session to see whether the API accepts it. The text of prompts and replies is never removed.
//!
//! `as_text`, `untried` and `plain` hold the first four steps, and `changes` collects the fixes of a step.

mod as_text;
mod changes;
mod plain;
mod untried;

use super::{Finding, Rule, RuleContext, RuleName, too_long};
use crate::conversation::Conversation;
use crate::error::Result;

const FAULT: &str = "the API rejects the conversation for an unknown reason";

type StepFn = fn(&RuleContext) -> Result<Option<Finding>>;

/// The steps, ordered by how much they remove. Only the last one can change something again on a second run.
const STEPS: [StepFn; 5] = [as_text::nonstandard_items, untried::step, plain::step, as_text::calls_and_results, halve];

/// Handles any API error that no other rule explains, by taking the next of `STEPS`. This rule is in no agent's list:
/// the engine runs it once, if the caller asks for it and the listed rules have found nothing.
pub const RULE: Rule = Rule::new(RuleName::LastResort, &[], |context| {
    context.claim_memory_for_fixes();
    for (step, number) in STEPS.iter().zip(0..) {
        if let Some(finding) = step(context)? {
            tracing::debug!(step = number, "the last resort");
            return Ok(vec![finding]);
        }
    }
    Ok(Vec::new())
});

/// Returns the text of a plain message that can replace the tool output in `part`.
pub fn output_as_message(context: &RuleContext, part: usize) -> Result<String> {
    let blocks = context.blocks_of(part);
    Ok(as_text::output_as_text(context, blocks, &mut changes::StepChanges::new(context))?.to_string())
}

/// Returns the number of parts in the first rejected request. Later parts cannot have caused the error, and a client
/// adds some on every resume.
fn parts_in_first_rejected_request(conversation: &Conversation) -> usize {
    let first_error = conversation.recent_errors().find(|error| error.cause.may_be_in_history());
    first_error.map_or(conversation.parts.len(), |error| error.parts)
}

fn halve(context: &RuleContext) -> Result<Option<Finding>> {
    too_long::halve(context, &format!("{FAULT}, and it may be too large"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::invariants::examples::*;

    fn step(messages: &[Value]) -> Vec<Value> {
        request(RuleName::LastResort, messages, Some("400 Rejected (code 7)"))
    }

    #[test]
    fn each_run_takes_one_step_and_keeps_prompts_and_replies() {
        let long = "line ".repeat(2000);
        let given = [
            user([text("q"), png_block(8)]),
            reply([text("a"), with(call("a"), "extra", 1)]),
            user([result("a", format!("\0{long}"))]),
            reply([call("b")]),
            user([result("b", json!([png_block(9)])), text("more")]),
        ];
        let first = step(&given);
        assert_eq!(first[..4], given[..4]);
        assert_eq!(first[4], user([result("b", "[tool result removed: the request was refused]"), text("more")]));

        let second = step(&first);
        let placeholder = text("[image removed: the request was refused]");
        assert_eq!(second[..2], [user([text("q"), placeholder]), reply([text("a"), call("a")])]);
        assert_eq!(second[2], user([result("a", format!("\u{fffd}{long}"))]));

        let third = step(&second);
        assert_eq!(third[1], reply([text("a"), text("[earlier tool call: Read] {}")]));
        assert_eq!(third[2], user([text(&format!("[earlier tool result]\n\u{fffd}{long}"))]));

        let fourth = step(&third);
        assert!(fourth[2].to_string().len() < long.len() / 2 && fourth[..2] == third[..2] && fourth[3..] == third[3..]);
    }

    #[test]
    fn a_conversation_of_only_prompts_and_replies_is_unchanged() {
        let given = [user([text(&"q ".repeat(9000))]), reply([text(&"a ".repeat(9000))]), user([text("more")])];
        assert_eq!(step(&given), given);
    }
}
