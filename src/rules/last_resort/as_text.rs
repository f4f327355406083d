//! Steps 1 and 4 of the last resort, which convert items, tool calls and tool results to plain text and keep their
//! text.

use foldhash::HashSet;

use super::changes::StepChanges;
use crate::conversation::{Block, Field, Shape};
use crate::error::Result;
use crate::fit;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, Fix, PartChange, RuleContext};

/// Converts each Codex item of a type that few endpoints support into a plain message.
pub fn nonstandard_items(context: &RuleContext) -> Result<Option<Finding>> {
    let mut changes = StepChanges::new(context);
    let mut unusual_calls = HashSet::default();
    for (index, part) in context.parts.iter().enumerate() {
        // A local shell call has an ordinary output, which the client would drop once its call is a message.
        let is_nonstandard = match part.slots.first().map(|slot| &slot.shape) {
            Some(Shape::Call { id, .. }) if part.is_nonstandard => {
                unusual_calls.insert(*id);
                true
            }
            Some(Shape::Result { id, .. }) => unusual_calls.remove(id) || part.is_nonstandard,
            _ => part.is_nonstandard,
        };
        if !is_nonstandard {
            continue;
        }
        let blocks = context.blocks_of(index);
        let placeholder = match blocks {
            [call] if part.is_real_reply => call_as_text(context, *call)?,
            _ => output_as_text(context, blocks, &mut changes)?,
        };
        changes.add(
            "non-standard item",
            Fix::Part { part: index, change: PartChange::ToMessage(placeholder.to_string()) },
        );
    }
    Ok(changes.into_finding(|what| format!("converts {what} to plain text")))
}

/// Converts every tool call and tool result to a text block.
pub fn calls_and_results(context: &RuleContext) -> Result<Option<Finding>> {
    let mut changes = StepChanges::new(context);
    for (index, &block) in context.blocks.iter().enumerate() {
        let (noun, placeholder) = match block.shape() {
            Shape::Call { .. } => ("tool call", call_as_text(context, block)?),
            Shape::Result { .. } => {
                ("tool result", output_as_text(context, context.block_with_nested(index), &mut changes)?)
            }
            _ => continue,
        };
        changes.add(noun, Fix::for_block(block, BlockChange::ToText(placeholder.to_string())));
    }
    Ok(changes.into_finding(|what| format!("converts {what} to text")))
}

fn call_as_text(context: &RuleContext, call: Block) -> Result<Placeholder> {
    context.read(call, |call| {
        let [type_, name, input] =
            [Field::Type, Field::Name, Field::Input].map(|field| (context.api.member)(call, field));
        Placeholder::Call { name: name.or(type_).to_display_text().replace(']', ")"), input: input.to_display_text() }
    })
}

/// Joins the text of `blocks`, which are a tool result with its nested blocks, or a message from another agent. The
/// text gets a label so that the model does not mistake it for a prompt from the user.
pub fn output_as_text(context: &RuleContext, blocks: &[Block], changes: &mut StepChanges) -> Result<Placeholder> {
    let mut texts = Vec::new();
    let mut is_answer = false;
    if let Some(part) = blocks.first().map(|&block| context.part_of(block))
        && let Some((start, end)) = part.item
    {
        let author = context.read_span(part, start..end, |item| item.get("author").text())?;
        texts.extend(author.map(|author| format!("From {author}:")));
    }
    for &block in blocks {
        is_answer |= context.is_user_answer(block)?;
        texts.extend(match block.shape() {
            Shape::Result { is_empty: false, .. } if blocks.len() == 1 => {
                Some(context.read_as_text(block, Field::Output)?)
            }
            Shape::Result { .. } => None,
            Shape::Media(media) => Some(changes.media_placeholder(block, media)?.to_string()),
            _ => context.read_field(block, Field::Text, |text| text.text())?,
        });
    }
    let mut text = texts.join("\n");
    // The client truncates a long tool output but not a message, so the text must be truncated here.
    let limit = blocks.first().map_or(usize::MAX, |&block| context.part_of(block).output_limit as usize);
    if text.len() > limit {
        text = fit::clip(&text, limit, &Placeholder::removed(Subject::MostOfOutput).to_string());
    }
    Ok(if is_answer { Placeholder::Answer { text } } else { Placeholder::Output { text } })
}
