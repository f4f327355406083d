//! Step 2 of the last resort, which removes the tool results, attachments and long inputs that were added after the
//! last accepted request. The API has never accepted that content, so it is the most likely cause of the error.

use super::changes::StepChanges;
use super::parts_in_first_rejected_request;
use crate::conversation::{Block, Conversation, Field, Shape, Side};
use crate::error::Result;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, Fix, RuleContext};
use crate::{fit, jsonl};

/// A tool input or injected text of up to this many bytes is kept, since it is usually a path, a command or a reminder.
const LONGEST_KEPT: usize = 1024;

pub fn step(context: &RuleContext) -> Result<Option<Finding>> {
    let start = context.last_reply().map_or(0, |reply| context.messages[reply].parts.start);
    let end = parts_in_first_rejected_request(context);
    let accepted = context.blocks_before(start);
    let mut changes = StepChanges::new(context);
    for index in accepted.len()..context.blocks_before(end).len() {
        let block = context.blocks[index];
        // Other providers reject a tool call that has lost its thinking.
        let is_needed = context.is_foreign && block.shape().is_thinking();
        if block.slot.is_nested || is_needed {
            continue;
        }
        // Images, thinking and the like are removed whole. Text, calls and results keep their place, and are cut below.
        if changes.remove_unless_basic(block)? {
            continue;
        }
        match block.shape() {
            Shape::Result { .. } => remove_result(context, index, &mut changes)?,
            Shape::Call { .. } => remove_input(context, block, &mut changes)?,
            Shape::Text { .. } if context.part_of(block).is_injected && block.slot.span.len() > LONGEST_KEPT => {
                if context.placeholder_in(block)?.is_some() {
                    continue;
                }
                let text = context.read_as_text(block, Field::Text)?;
                let placeholder = changes.placeholder(Subject::Block, &text);
                changes.add("injected text", Fix::for_block(block, BlockChange::ToText(placeholder)));
            }
            _ => {}
        }
    }
    // A server tool's call cannot be sent without its result, even if the API has accepted that call before.
    for &block in accepted {
        if matches!(block.shape(), Shape::Call { side: Side::Server, id, .. } if changes.server_results.contains(id)) {
            changes.remove_unless_basic(block)?;
        }
    }
    Ok(changes.into_finding(|what| format!("removes what was added after the last accepted request ({what})")))
}

/// Replaces the content of the tool result at `index` with a placeholder, unless it holds an answer from the user.
fn remove_result(conversation: &Conversation, index: usize, changes: &mut StepChanges) -> Result<()> {
    let block = conversation.blocks[index];
    for &block in conversation.block_with_nested(index) {
        if conversation.is_user_answer(block)? {
            return Ok(());
        }
    }
    let mut text = conversation.read_field(block, Field::Output, |output| output.text())?.unwrap_or_default();
    for &inner in conversation.blocks_inside(index) {
        text += &match inner.shape() {
            Shape::Text { .. } => conversation.read_as_text(inner, Field::Text)?,
            Shape::Media(media) => changes.media_placeholder(inner, media)?.to_string(),
            _ => conversation.read(inner, |value| value.to_json())?,
        };
        text.push('\n');
    }
    // The placeholders for a call or an output that was turned into text are followed by real content.
    let is_already_removed = Placeholder::parse(&text)
        .is_some_and(|placeholder| !matches!(placeholder, Placeholder::Call { .. } | Placeholder::Output { .. }));
    if !is_already_removed && !text.is_empty() {
        let placeholder = changes.placeholder(Subject::Result, &text);
        changes.add("tool result", Fix::for_block(block, BlockChange::Output(placeholder)));
    }
    Ok(())
}

/// Shortens a long tool input, and replaces one that contains control characters.
fn remove_input(conversation: &Conversation, call: Block, changes: &mut StepChanges) -> Result<()> {
    let (input, has_controls) = conversation.read_field(call, Field::Input, |input| {
        (input.to_display_text(), jsonl::control_escapes(input.raw()).next().is_some())
    })?;
    if has_controls {
        let placeholder = jsonl::quote(&changes.placeholder(Subject::Input, &input));
        changes.add("tool input", Fix::for_block(call, BlockChange::Input(format!(r#"{{"note":{placeholder}}}"#))));
    } else if input.len() > fit::shortened_input(&input, "").len() + LONGEST_KEPT {
        let placeholder = changes.placeholder(Subject::Input, &input);
        changes.add("tool input", Fix::for_block(call, BlockChange::Input(fit::shortened_input(&input, &placeholder))));
    }
    Ok(())
}
