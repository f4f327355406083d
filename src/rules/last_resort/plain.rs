//! The second step: all that is unusual goes, wherever it stands. Text, calls and results are left, in their plainest form.

use super::losses::Losses;
use super::{FAULT, parts_first_refused};
use crate::conversation::{Api, Block, Conversation};
use crate::error::Result;
use crate::jsonl::{self, Value};
use crate::rules::{BlockChange, Finding, Fix, PartChange, RecordChange, RuleContext, Site};

const SPARE_MEMBERS: &str = "needless member";

pub fn step(context: &RuleContext) -> Result<Option<Finding>> {
    let (conversation, mut losses) = (context.conversation, Losses::new(context));
    let refused = parts_first_refused(conversation);
    for part in 0..refused {
        make_plain(conversation, part, &mut losses)?;
    }
    // Each new prompt brings needless members of its own, so taking those would keep this step from ever ending.
    take_unusual(&conversation.blocks[conversation.blocks_before(refused).len()..], &mut losses)?;
    let finding = losses.into_finding(|what| format!("gives up all that is unusual ({what})"));
    Ok(finding.or_else(|| without_sealed_summaries(conversation)))
}

/// This has a run to itself, since it brings back turns that the rest of the step has not seen.
fn without_sealed_summaries(conversation: &Conversation) -> Option<Finding> {
    let records = &conversation.sealed_summaries;
    let fixes = records.iter().map(|&record| Fix::Record { record, change: RecordChange::Remove }).collect();
    let cure = "gives up its encrypted summary, which brings back the turns before that; it is kept for an undo";
    Some(Finding::new(Site::Record(*records.last()?), FAULT, cure, fixes))
}

/// Returns the blocks that are left. What is inside a block goes with it.
fn take_unusual<'a>(blocks: &[Block<'a>], losses: &mut Losses) -> Result<Vec<Block<'a>>> {
    let (mut left, mut is_outer_taken) = (Vec::new(), false);
    for &block in blocks {
        let is_taken = (block.slot.is_nested && is_outer_taken) || losses.take_if_unusual(block)?;
        if !block.slot.is_nested {
            is_outer_taken = is_taken;
        }
        if !is_taken {
            left.push(block);
        }
    }
    Ok(left)
}

fn make_plain(conversation: &Conversation, part: usize, losses: &mut Losses) -> Result<()> {
    let (blocks, mut controls) = (conversation.blocks_of(part), 0);
    for block in take_unusual(blocks, losses)? {
        let spare = conversation.read(block, |value| {
            if !block.slot.is_nested {
                controls += jsonl::control_escapes(value.raw()).count();
            }
            spare_members(conversation.api, value)
        })?;
        if !spare.is_empty() {
            losses.add_many(spare.len(), SPARE_MEMBERS, Fix::for_block(block, BlockChange::Forget(spare)));
        }
    }
    if controls > 0 {
        losses.add_many(controls, "control character", Fix::Part { part, change: PartChange::EscapeControls });
    }
    if let Some(item) = conversation.parts[part].item.map(|(start, end)| start..end)
        && !blocks.iter().any(|block| block.slot.span == item)
    {
        let spare =
            conversation.read_span(&conversation.parts[part], item, |item| spare_members(conversation.api, item))?;
        if !spare.is_empty() {
            losses.add_many(spare.len(), SPARE_MEMBERS, Fix::Part { part, change: PartChange::Forget(spare) });
        }
    }
    Ok(())
}

fn spare_members(api: &Api, object: Value) -> Vec<String> {
    let Some(needed) = object.get("type").bytes().and_then(|type_| (api.needed_members)(&type_)) else {
        return Vec::new();
    };
    let keys = object.members().filter_map(|(key, _)| key.text());
    keys.filter(|key| key != "type" && !needed.contains(&key.as_str())).collect()
}
