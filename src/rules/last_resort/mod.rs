//! The way out of a rejection that no rule fixes. It reads nothing of the error: each run gives up the next kind of
//! content, and the endpoint has the last word. What was typed and said always stays.

mod as_text;
mod losses;
mod plain;
mod untried;

use super::{Finding, Findings, Rule, RuleContext, RuleName, too_long};
use crate::conversation::Conversation;
use crate::error::Result;

const FAULT: &str = "the conversation is refused, and no rule knows why";

type Step = fn(&RuleContext) -> Result<Option<Finding>>;

/// From the least loss to the most. Each finds nothing to do a second time, except the last.
const STEPS: [Step; 5] = [as_text::unusual_items, untried::step, plain::step, as_text::calls_and_results, halve];

/// No agent lists it. The engine runs it once, on request, when the listed rules have found nothing.
pub const RULE: Rule = Rule::new(RuleName::LastResort, &[], first_step_that_changes_something);

fn first_step_that_changes_something(context: &RuleContext) -> Findings {
    for (step, number) in STEPS.iter().zip(0..) {
        if let Some(finding) = step(context)? {
            tracing::debug!(step = number, "the last resort");
            return Ok(vec![finding]);
        }
    }
    Ok(Vec::new())
}

/// The text of a message that can take the place of the output in `part`.
pub fn output_as_message(context: &RuleContext, part: usize) -> Result<String> {
    let blocks = context.conversation.blocks_of(part);
    Ok(as_text::output_as_text(context, blocks, &mut losses::Losses::new(context))?.to_string())
}

/// What was added after the first error did not cause it, and a client adds something on every resume.
fn parts_first_refused(conversation: &Conversation) -> usize {
    let first_error = conversation.recent_errors().find(|error| error.cause.may_be_in_history());
    first_error.map_or(conversation.parts.len(), |error| error.parts)
}

fn halve(context: &RuleContext) -> Result<Option<Finding>> {
    too_long::halve(context, &format!("{FAULT}, so its size is the last suspect"))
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
    fn each_run_takes_one_step_and_the_words_stay() {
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
    fn a_conversation_of_words_alone_is_left_as_it_is() {
        let given = [user([text(&"q ".repeat(9000))]), reply([text(&"a ".repeat(9000))]), user([text("more")])];
        assert_eq!(step(&given), given);
    }
}
