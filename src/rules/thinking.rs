//! Thinking that the API refuses. Only the API can make a signature, so such thinking can only be removed.

use super::{Finding, Findings, Rule, RuleContext, RuleName};
use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Shape};
use crate::placeholder::{Placeholder, Subject};

pub fn remove<'a>(context: &RuleContext, blocks: impl Iterator<Item = Block<'a>>, fault: &str) -> Findings {
    Ok(blocks
        .map(|block| Finding::removal(context.conversation, block, fault, Placeholder::removed(Subject::Thinking)))
        .collect())
}

/// Whether the block is thinking whose signature an edit to anything before it would invalidate.
pub fn is_bound(conversation: &Conversation, block: Block) -> bool {
    let is_signed = matches!(block.shape(), Shape::Thinking { is_signed: true, .. });
    is_signed && conversation.api.binds_thinking && !conversation.part_of(block).is_foreign
}

/// A gateway drops unsigned thinking, and so can refuse the reply that it has emptied.
pub const UNSIGNED: Rule = Rule::new(
    RuleName::ThinkingSignature,
    &[Cause::InvalidSignature, Cause::MissingSignature, Cause::EmptyContent],
    unsigned,
);

/// Empty thinking with a signature is normal. Other providers sign nothing and need their thinking sent back, so their
/// thinking is removed only after an error.
fn unsigned(context: &RuleContext) -> Findings {
    let conversation = context.conversation;
    let is_refused = conversation.has_active_error(Cause::InvalidSignature)
        || conversation.has_active_error(Cause::MissingSignature);
    let is_unsound = |shape: &Shape| {
        matches!(shape, Shape::Thinking { is_signed: false, .. } | Shape::Thinking { is_garbled: true, .. })
    };
    let is_at_fault =
        |block: &Block| is_refused || !(conversation.is_foreign || conversation.part_of(*block).is_foreign);
    remove(
        context,
        conversation.blocks_where(is_unsound).filter(is_at_fault),
        "thinking has no signature that could hold",
    )
}

pub const REFUSED: Rule = Rule::new(RuleName::ThinkingRefused, &[Cause::InvalidSignature], refused);

/// Removes all thinking before the error. The API names only the first bad block, and by its index in the client's
/// request, which the transcript does not show.
fn refused(context: &RuleContext) -> Findings {
    let Some(error) = context.conversation.active_errors(Cause::InvalidSignature).next() else { return Ok(Vec::new()) };
    let sent = context.conversation.blocks_before(error.parts).iter().copied();
    let thinking = sent.filter(|block| matches!(block.shape(), Shape::Thinking { .. }));
    remove(context, thinking, "thinking has a signature that the API has refused")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn unsigned_thinking_goes_once_its_turn_is_over() {
        let given = [user([text("q")]), reply([thinking(""), text("a")]), user([text("more")])];
        assert_eq!(request(RuleName::ThinkingSignature, &given, None)[1], reply([text("a")]));
    }

    #[test]
    fn unsigned_thinking_stays_in_a_turn_that_is_under_way() {
        let given = [
            user([text("q")]),
            reply([thinking(""), call("a")]),
            user([result("a", "ok"), text("a reminder")]),
            reply([call("b")]),
            user([result("b", "ok")]),
        ];
        assert_eq!(request(RuleName::ThinkingSignature, &given, None), given);
    }

    #[test]
    fn signed_thinking_goes_only_after_an_error() {
        let given = [user([text("q")]), reply([thinking("sig"), text("a")]), user([text("more")])];
        assert_eq!(request(RuleName::ThinkingRefused, &given, None), given);
        let error = Some("Invalid `signature` in `thinking` block");
        assert_eq!(request(RuleName::ThinkingRefused, &given, error)[1], reply([text("a")]));
    }
}
