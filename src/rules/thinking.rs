//! Rules for thinking blocks that the API rejects. Only the API can sign thinking, so the only fix is to remove it.

use super::{Finding, Findings, Rule, RuleContext, RuleName};
use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Shape};
use crate::placeholder::{Placeholder, Subject};

/// Returns a finding that removes each of the thinking `blocks`.
pub fn remove<'a>(context: &RuleContext, blocks: impl Iterator<Item = Block<'a>>, fault: &str) -> Findings {
    Ok(blocks.map(|block| Finding::removal(context, block, fault, Placeholder::removed(Subject::Thinking))).collect())
}

/// Returns whether the block is signed thinking that any earlier edit in the conversation would invalidate.
pub fn is_bound(conversation: &Conversation, block: Block) -> bool {
    let is_signed = matches!(block.shape(), Shape::Thinking { is_signed: true, .. });
    is_signed && conversation.api.binds_thinking && !conversation.part_of(block).is_foreign
}

/// Finds thinking that has no signature or has damaged text, which causes "signature: Field required". The fix removes
/// it. `EmptyContent` is a cause too, because a gateway may drop such thinking and then reject the empty reply.
pub const UNSIGNED: Rule = Rule::new(
    RuleName::ThinkingSignature,
    &[Cause::InvalidSignature, Cause::MissingSignature, Cause::EmptyContent],
    unsigned,
);

/// Empty thinking with a signature is normal. Other providers sign nothing and need their thinking sent back, so their
/// thinking is removed only after an error.
fn unsigned(context: &RuleContext) -> Findings {
    let is_rejected =
        context.has_active_error(Cause::InvalidSignature) || context.has_active_error(Cause::MissingSignature);

    let is_at_fault = |block: &Block| is_rejected || !(context.is_foreign || context.part_of(*block).is_foreign);
    remove(
        context,
        context.blocks_where(Shape::is_invalid_thinking).filter(is_at_fault),
        "a thinking block has no valid signature",
    )
}

/// Removes all thinking that was sent before an "Invalid `signature`" error. The bad block cannot be singled out: the
/// API names only the first one, by its index in the request, and the transcript does not show that index.
pub const REFUSED: Rule = Rule::new(RuleName::ThinkingRefused, &[Cause::InvalidSignature], |context| {
    let Some(error) = context.active_errors(Cause::InvalidSignature).next() else { return Ok(Vec::new()) };
    let sent = context.blocks_before(error.parts).iter().copied();
    let thinking = sent.filter(|block| block.shape().is_thinking());
    remove(context, thinking, "the API rejected a thinking signature, which may be this block's")
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn unsigned_thinking_is_removed_once_its_turn_is_over() {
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
    fn signed_thinking_is_removed_only_after_an_error() {
        let given = [user([text("q")]), reply([thinking("sig"), text("a")]), user([text("more")])];
        assert_eq!(request(RuleName::ThinkingRefused, &given, None), given);
        let error = Some("Invalid `signature` in `thinking` block");
        assert_eq!(request(RuleName::ThinkingRefused, &given, error)[1], reply([text("a")]));
    }
}
