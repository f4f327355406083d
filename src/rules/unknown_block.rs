//! Rules for blocks of a type that the endpoint does not support. The APIs often gain new types, so a type counts as
//! unsupported only after an API error says so.

use foldhash::HashSet;

use super::{BlockChange, Finding, Findings, Rule, RuleContext, RuleName, stub};
use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Field, Shape};
use crate::error::Result;
use crate::jsonl;
use crate::limits::Limit;
use crate::placeholder::Placeholder;

/// Finds blocks of the type named in an "Input tag 'X' found" or "unknown variant" error, except images and documents.
/// The fix converts a block that has text to a text block, and removes any other.
pub const RULE: Rule = Rule::new(RuleName::UnknownBlock, &[Cause::UnknownBlock], |context| {
    let mut findings = Vec::new();
    for block in rejected_blocks(context)?.into_iter().filter(|block| block.shape().media().is_none()) {
        let key = if let Shape::Summary = block.shape() { "content" } else { "text" };
        let text = context.read(block, |value| value.get(key).text())?;
        findings.push(convert_to_text_or_remove(context, block, text, "a block has a type that the API rejects"));
    }
    Ok(findings)
});

/// Finds images and documents that the model does not support, after an error such as "does not support image input".
/// The fix replaces them with placeholders. Another model would accept them, so this counts as shortening.
pub const MEDIA: Rule = <Rule>::new(RuleName::UnknownBlock, &[Cause::UnknownBlock, Cause::NoImages], unsupported_media)
    .shortening_to(Limit::Images);

fn unsupported_media(context: &RuleContext) -> Findings {
    let mut blocks = rejected_blocks(context)?;
    if context.has_active_error(Cause::NoImages) {
        blocks.retain(|block| !block.shape().is_image());
        blocks.extend(context.blocks_where(Shape::is_image));
    }
    let remove = |block: Block| Some(stub(context, block, block.shape().media()?, "this endpoint takes none"));
    blocks.into_iter().filter_map(remove).collect()
}

/// Returns the blocks whose type is named in an active error.
fn rejected_blocks<'a>(conversation: &Conversation<'a>) -> Result<Vec<Block<'a>>> {
    // Only the first quoted name is the rejected type. The error goes on to list the types that are allowed.
    let types: HashSet<_> = conversation
        .active_errors(Cause::UnknownBlock)
        .filter_map(|error| error.name_after(&["input tag ", "unknown variant "]))
        .collect();
    let mut blocks = Vec::new();
    if types.is_empty() {
        return Ok(blocks);
    }

    for block in conversation.blocks_where(|shape| !shape.is_basic()) {
        let type_ = conversation.read_field(block, Field::Type, |type_| type_.text())?;
        if type_.is_some_and(|type_| types.contains(type_.as_str())) {
            blocks.push(block);
        }
    }
    Ok(blocks)
}

/// Returns a finding that converts the block to `text`, or removes the block if `text` is missing or blank.
pub fn convert_to_text_or_remove(context: &RuleContext, block: Block, text: Option<String>, fault: &str) -> Finding {
    match text {
        Some(text) if !jsonl::is_blank(&text) => {
            Finding::for_block(context, block, fault, "converts it to a text block", BlockChange::ToText(text))
        }
        _ => Finding::removal(context, block, fault, Placeholder::NoContent),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn only_the_type_that_the_error_names_is_changed() {
        let given = [user([json!({"type": "novel", "text": "words"}), png_block(8)])];
        let error = Some("Input tag 'novel' found using 'type' does not match any of the expected tags: 'image'");
        assert_eq!(request(RuleName::UnknownBlock, &given, error), [user([text("words"), png_block(8)])]);
    }

    #[test]
    fn only_images_are_removed_for_a_model_without_image_support() {
        let given = [user([json!({"type": "novel"}), png_block(8)])];
        let repaired = request(RuleName::UnknownBlock, &given, Some("this model does not support image input"));
        assert_eq!(repaired, [user([json!({"type": "novel"}), text("[image removed: this endpoint takes none]")])]);
    }
}
