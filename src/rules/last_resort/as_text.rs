//! The two steps that turn content into plain text, which loses none of its words.

use foldhash::HashSet;

use super::losses::Losses;
use crate::conversation::{Block, Member, Shape};
use crate::error::Result;
use crate::fit;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, Fix, PartChange, RuleContext};

/// Turns each item of a type that few endpoints know into a message.
pub fn unusual_items(context: &RuleContext) -> Result<Option<Finding>> {
    let conversation = context.conversation;
    let mut losses = Losses::new(context);
    let mut unusual_calls = HashSet::default();
    for (index, part) in conversation.parts.iter().enumerate() {
        // A local shell call has an ordinary output, which the client would drop once its call is a message.
        let is_unusual = match part.slots.first().map(|slot| &slot.shape) {
            Some(Shape::Call { id, .. }) if part.is_unusual => {
                unusual_calls.insert(*id);
                true
            }
            Some(Shape::Result { id, .. }) => unusual_calls.remove(id) || part.is_unusual,
            _ => part.is_unusual,
        };
        if !is_unusual {
            continue;
        }
        let blocks = conversation.blocks_of(index);
        let placeholder = match blocks {
            [call] if part.is_real_reply => call_as_text(context, *call)?,
            _ => output_as_text(context, blocks, &mut losses)?,
        };
        losses.add("unusual item", Fix::Part { part: index, change: PartChange::ToMessage(placeholder.to_string()) });
    }
    Ok(losses.into_finding(|what| format!("turns {what} into plain text")))
}

pub fn calls_and_results(context: &RuleContext) -> Result<Option<Finding>> {
    let conversation = context.conversation;
    let mut losses = Losses::new(context);
    for (index, &block) in conversation.blocks.iter().enumerate() {
        let (noun, placeholder) = match block.shape() {
            Shape::Call { .. } => ("tool call", call_as_text(context, block)?),
            Shape::Result { .. } => {
                let blocks = &conversation.blocks[index..=index + conversation.blocks_inside(index).len()];
                ("tool result", output_as_text(context, blocks, &mut losses)?)
            }
            _ => continue,
        };
        losses.add(noun, Fix::for_block(block, BlockChange::ToText(placeholder.to_string())));
    }
    Ok(losses.into_finding(|what| format!("turns calls and results into text ({what})")))
}

fn call_as_text(context: &RuleContext, call: Block) -> Result<Placeholder> {
    context.conversation.read(call, |call| {
        let [type_, name, input] =
            [Member::Type, Member::Name, Member::Input].map(|member| (context.conversation.api.member)(call, member));
        Placeholder::Call { name: name.or(type_).to_words().replace(']', ")"), input: input.to_words() }
    })
}

/// `blocks` are a result and those inside it, or the blocks of a message from another agent. Their text is labelled,
/// since bare text would pass for something that the user typed.
pub fn output_as_text(context: &RuleContext, blocks: &[Block], losses: &mut Losses) -> Result<Placeholder> {
    let conversation = context.conversation;
    let mut texts = Vec::new();
    let mut is_answer = false;
    if let Some(part) = blocks.first().map(|&block| conversation.part_of(block))
        && let Some((start, end)) = part.item
    {
        let author = conversation.read_span(part, start..end, |item| item.get("author").text())?;
        texts.extend(author.map(|author| format!("From {author}:")));
    }
    for &block in blocks {
        is_answer |= conversation.is_typed_answer(block)?;
        texts.extend(match block.shape() {
            Shape::Result { is_empty: false, .. } if blocks.len() == 1 => {
                Some(conversation.read_member(block, Member::Output, |output| output.to_words())?)
            }
            Shape::Result { .. } => None,
            Shape::Media(media) => Some(losses.media_note(block, media)?.to_string()),
            _ => conversation.read_member(block, Member::Text, |text| text.text())?,
        });
    }
    let mut text = texts.join("\n");
    // A client that shortens an output does not shorten a message.
    let limit = blocks.first().map_or(usize::MAX, |&block| conversation.part_of(block).output_limit as usize);
    if text.len() > limit {
        text = fit::clip(&text, limit, &Placeholder::removed(Subject::MostOfOutput).to_string());
    }
    Ok(if is_answer { Placeholder::Answer { text } } else { Placeholder::Output { text } })
}
