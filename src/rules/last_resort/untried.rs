//! The first step: what came after the last accepted request is the first suspect.

use super::losses::Losses;
use super::parts_first_refused;
use crate::conversation::{Block, Conversation, Member, Shape, Side};
use crate::error::Result;
use crate::fit;
use crate::jsonl;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, Fix, RuleContext};

/// A shorter input or injected text is a path, a command or a reminder, and stays.
const LONGEST_KEPT: usize = 1024;

pub fn step(context: &RuleContext) -> Result<Option<Finding>> {
    let conversation = context.conversation;
    let start = conversation.last_reply().map_or(0, |reply| conversation.messages[reply].parts.start);
    let end = parts_first_refused(conversation);
    let (accepted, mut losses) = (conversation.blocks_before(start), Losses::new(context));
    for index in accepted.len()..conversation.blocks_before(end).len() {
        let block = conversation.blocks[index];
        // Another provider refuses a call without its thinking.
        let is_needed = conversation.is_foreign && matches!(block.shape(), Shape::Thinking { .. });
        if block.slot.is_nested || is_needed || losses.take_if_unusual(block)? {
            continue;
        }
        match block.shape() {
            Shape::Result { .. } => take_result(conversation, index, &mut losses)?,
            Shape::Call { .. } => take_input(conversation, block, &mut losses)?,
            Shape::Text { .. } if conversation.part_of(block).is_injected && block.slot.span.len() > LONGEST_KEPT => {
                if conversation.note_in(block)?.is_some() {
                    continue;
                }
                let text = conversation.read_member(block, Member::Text, |text| text.to_words())?;
                let placeholder = losses.placeholder(Subject::Block, &text);
                losses.add("injected text", Fix::for_block(block, BlockChange::ToText(placeholder)));
            }
            _ => {}
        }
    }
    for &block in accepted {
        if matches!(block.shape(), Shape::Call { side: Side::Server, id, .. } if losses.server_results.contains(id)) {
            losses.take_if_unusual(block)?;
        }
    }
    Ok(losses.into_finding(|what| format!("gives up what came after the last accepted request ({what})")))
}

fn take_result(conversation: &Conversation, index: usize, losses: &mut Losses) -> Result<()> {
    let block = conversation.blocks[index];
    for &block in &conversation.blocks[index..=index + conversation.blocks_inside(index).len()] {
        if conversation.is_typed_answer(block)? {
            return Ok(());
        }
    }
    let mut text = conversation.read_member(block, Member::Output, |output| output.text())?.unwrap_or_default();
    for &inner in conversation.blocks_inside(index) {
        text += &match inner.shape() {
            Shape::Text { .. } => conversation.read_member(inner, Member::Text, |text| text.to_words())?,
            Shape::Media(media) => losses.media_note(inner, media)?.to_string(),
            _ => conversation.read(inner, |value| value.to_json())?,
        };
        text.push('\n');
    }
    let is_taken = Placeholder::parse(&text)
        .is_some_and(|placeholder| !matches!(placeholder, Placeholder::Call { .. } | Placeholder::Output { .. }));
    if !is_taken && !text.is_empty() {
        let placeholder = losses.placeholder(Subject::Result, &text);
        losses.add("tool result", Fix::for_block(block, BlockChange::Output(placeholder)));
    }
    Ok(())
}

fn take_input(conversation: &Conversation, call: Block, losses: &mut Losses) -> Result<()> {
    let (input, has_controls) = conversation.read_member(call, Member::Input, |input| {
        (input.to_words(), jsonl::control_escapes(input.raw()).next().is_some())
    })?;
    if has_controls {
        let placeholder = jsonl::quote(&losses.placeholder(Subject::Input, &input));
        losses.add("tool input", Fix::for_block(call, BlockChange::Input(format!(r#"{{"note":{placeholder}}}"#))));
    } else if input.len() > fit::shortened_input(&input, "").len() + LONGEST_KEPT {
        let placeholder = losses.placeholder(Subject::Input, &input);
        losses.add("tool input", Fix::for_block(call, BlockChange::Input(fit::shortened_input(&input, &placeholder))));
    }
    Ok(())
}
