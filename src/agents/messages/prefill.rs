//! Rules for a prefill, which is an assistant message at the end of a request. A prefill asks the model to continue
//! that message.

use super::request::{MessageRole, Request};
use crate::api_error::Cause;
use crate::conversation::Field;
use crate::rules::{BlockChange, Finding, OwnRule, RecordChange, RuleName};

/// Finds the assistant messages at a request's end, after a model has answered that it "does not support assistant
/// message prefill". They are usually a reply that was interrupted. The fix removes them.
pub const REJECTED: OwnRule<Request> = OwnRule::new(RuleName::Prefill, &[Cause::Prefill], |request, context| {
    if !context.has_active_error(Cause::Prefill) {
        return Ok(Vec::new());
    }
    let Some(last_prompt) = request.messages.iter().rposition(|message| message.role == MessageRole::User) else {
        return Ok(Vec::new());
    };
    let replies =
        (last_prompt..request.messages.len()).filter(|&index| request.messages[index].role == MessageRole::Assistant);
    let fault = "the request ends in an assistant message, which this model does not accept";
    Ok(replies.map(|index| Finding::for_record(index, fault, "removes it", RecordChange::Remove)).collect())
});

/// Finds whitespace at the end of a final assistant message, which every model rejects. The fix trims it.
pub const WHITESPACE: OwnRule<Request> = OwnRule::new(RuleName::Prefill, &[Cause::TrailingWhitespace], |_, context| {
    let mut findings = Vec::new();
    let prefill = context.blocks.iter().rev().take_while(|&&block| context.part_of(block).is_prefill);
    for &block in prefill.take_while(|block| block.shape().is_text()) {
        let text = context.read_field(block, Field::Text, |text| text.to_display_text())?;
        let trimmed = text.trim_end();
        if trimmed.len() < text.len() && context.is_strict_about(Cause::TrailingWhitespace) {
            let fault = "the final assistant message ends in whitespace";
            let change = BlockChange::ToText(trimmed.to_owned());
            findings.push(Finding::for_block(context, block, fault, "trims it", change));
        }
        if !trimmed.is_empty() {
            break;
        }
    }
    Ok(findings)
});
