//! Blocks of a type that the endpoint does not take. New types appear all the time, so only an error shows that.

use foldhash::HashSet;

use super::{BlockChange, Case, Finding, Findings, Rule, RuleName, stub};
use crate::conversation::{Block, Member, Shape, Side};
use crate::jsonl;
use crate::note::Note;
use crate::refusal::Cause;

pub const RULE: Rule = Rule::new(RuleName::UnknownBlock, &[Cause::UnknownBlock, Cause::NoImages], unknown_block);

fn unknown_block(case: &Case) -> Findings {
    let conversation = case.conversation;
    // Only the first quoted name is the refused type. The error goes on to list the types that are allowed.
    let refused: HashSet<_> = conversation
        .proofs(Cause::UnknownBlock)
        .filter_map(|refusal| refusal.name_after(&["input tag ", "unknown variant "]))
        .collect();
    let takes_no_pictures = conversation.has_proof(Cause::NoImages);
    let mut findings = Vec::new();
    if refused.is_empty() && !takes_no_pictures {
        return Ok(findings);
    }
    let is_basic = |shape: &Shape| {
        matches!(
            shape,
            Shape::Text { .. } | Shape::Call { side: Side::Client, .. } | Shape::Result { side: Side::Client, .. }
        )
    };
    for block in conversation.blocks_where(|shape| !is_basic(shape)) {
        let (type_, words) = conversation.read(block, |value| {
            let words = if let Shape::Summary = block.shape() { value.get("content") } else { value.get("text") };
            ((conversation.api.member)(value, Member::Type).text(), words.text())
        })?;
        let is_refused = type_.is_some_and(|type_| refused.contains(type_.as_str()));
        match block.shape().media() {
            Some(media) if is_refused || (takes_no_pictures && media.is_image) => {
                findings.push(stub(case, block, media, "this endpoint takes none")?);
            }
            None if is_refused => {
                findings.push(as_text_or_nothing(case, block, words, "a block is of a type that the API refuses"));
            }
            _ => {}
        }
    }
    Ok(findings)
}

pub fn as_text_or_nothing(case: &Case, block: Block, words: Option<String>, fault: &str) -> Finding {
    match words {
        Some(words) if !jsonl::is_blank(&words) => {
            Finding::of_block(case.conversation, block, fault, "makes it a text", BlockChange::ToText(words))
        }
        _ => Finding::removal(case.conversation, block, fault, Note::NoContent),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn only_the_type_that_the_error_refuses_goes() {
        let given = [user([json!({"type": "novel", "text": "words"}), picture(8)])];
        let error = Some("Input tag 'novel' found using 'type' does not match any of the expected tags: 'image'");
        assert_eq!(request(RuleName::UnknownBlock, &given, error), [user([text("words"), picture(8)])]);
    }

    #[test]
    fn a_model_that_takes_no_pictures_costs_nothing_else() {
        let given = [user([json!({"type": "novel"}), picture(8)])];
        let repaired = request(RuleName::UnknownBlock, &given, Some("this model does not support image input"));
        assert_eq!(repaired, [user([json!({"type": "novel"}), text("[image removed: this endpoint takes none]")])]);
    }
}
