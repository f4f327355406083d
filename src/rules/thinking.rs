//! Thinking that the API refuses. Only the API can make a signature, so such thinking can only be removed.

use super::{Case, Finding, Findings};
use crate::conversation::{Block, Cause, Conversation, Shape};

fn remove<'a>(case: &Case, blocks: impl Iterator<Item = Block<'a>>, fault: &str) -> Findings {
    Ok(blocks.map(|block| Finding::removal(case.conversation, block, fault, "[thinking removed]")).collect())
}

fn is_thinking(shape: &Shape) -> bool {
    matches!(shape, Shape::Thinking { .. })
}

/// Whether the block is thinking whose signature an edit to anything before it would invalidate.
pub fn is_bound(conversation: &Conversation, block: Block) -> bool {
    let is_signed = matches!(block.shape(), Shape::Thinking { is_signed: true, .. });
    is_signed && conversation.api.binds_thinking && !conversation.part_of(block).is_foreign
}

/// Empty thinking with a signature is normal. Other providers sign nothing and need their thinking sent back, so their
/// thinking is removed only after an error.
pub fn unsigned(case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_refused =
        conversation.current(Cause::Thinking).chain(conversation.current(Cause::UnsignedThinking)).next().is_some();
    let is_unsound = |shape: &Shape| {
        matches!(shape, Shape::Thinking { is_signed: false, .. } | Shape::Thinking { is_garbled: true, .. })
    };
    let is_at_fault =
        |block: &Block| is_refused || !(conversation.is_foreign || conversation.part_of(*block).is_foreign);
    remove(case, conversation.blocks_where(is_unsound).filter(is_at_fault), "thinking has no signature that could hold")
}

/// Removes all thinking before the error. The API names only the first bad block, and by its index in the client's
/// request, which the transcript does not show.
pub fn refused(case: &Case) -> Findings {
    let conversation = case.conversation;
    let Some(refusal) = conversation.current(Cause::Thinking).next() else { return Ok(Vec::new()) };
    let blocks = conversation.blocks_before(refusal.parts).iter().copied().filter(|block| is_thinking(block.shape()));
    remove(case, blocks, "thinking has a signature that the API has refused")
}

pub fn stale(case: &Case) -> Findings {
    let (conversation, stale) = (case.conversation, &case.progress.stale);
    let is_stale =
        |block: &Block| is_bound(conversation, *block) && stale.contains(&conversation.part_of(*block).record);
    let blocks = conversation.blocks.iter().copied().take_while(|_| !stale.is_empty()).filter(is_stale);
    remove(case, blocks, "an edit before this thinking invalidates its signature")
}
