//! Step 3 of the last resort, which reduces the whole conversation to text, tool calls and tool results. It removes all
//! other blocks, optional fields and control characters.

use super::changes::StepChanges;
use super::{FAULT, parts_in_first_rejected_request};
use crate::conversation::{Api, Block, Conversation};
use crate::error::Result;
use crate::jsonl::{self, Value};
use crate::rules::{BlockChange, Finding, Fix, PartChange, RecordChange, RuleContext, Site};

const OPTIONAL_FIELD: &str = "non-standard field";

pub fn step(context: &RuleContext) -> Result<Option<Finding>> {
    let mut changes = StepChanges::new(context);
    let rejected = parts_in_first_rejected_request(context);
    for part in 0..rejected {
        make_plain(context, part, &mut changes)?;
    }
    // Later parts keep their fields. Each new prompt has optional fields too, so this step would otherwise always find
    // something, and the next step would never run.
    keep_basic_blocks(&context.blocks[context.blocks_before(rejected).len()..], &mut changes)?;
    let finding = changes.into_finding(|what| format!("removes {what}"));
    Ok(finding.or_else(|| remove_encrypted_summaries(context)))
}

/// Removes Codex's encrypted summaries. This happens in a separate run, because it brings back earlier turns that the
/// rest of the step has not checked.
fn remove_encrypted_summaries(conversation: &Conversation) -> Option<Finding> {
    let records = &conversation.encrypted_summaries;
    let fixes = records.iter().map(|&record| Fix::Record { record, change: RecordChange::Remove }).collect();
    let action = "removes the encrypted summary, so the earlier turns are sent again; an undo restores the summary";
    Some(Finding::new(Site::Record(*records.last()?), FAULT, action, fixes))
}

/// Removes all but the basic blocks, and returns those that remain. A nested block is removed with its outer block.
fn keep_basic_blocks<'a>(blocks: &[Block<'a>], changes: &mut StepChanges) -> Result<Vec<Block<'a>>> {
    let mut left = Vec::new();
    let mut is_outer_removed = false;
    for &block in blocks {
        let is_removed = (block.slot.is_nested && is_outer_removed) || changes.remove_unless_basic(block)?;
        if !block.slot.is_nested {
            is_outer_removed = is_removed;
        }
        if !is_removed {
            left.push(block);
        }
    }
    Ok(left)
}

fn make_plain(conversation: &Conversation, part: usize, changes: &mut StepChanges) -> Result<()> {
    let blocks = conversation.blocks_of(part);
    let mut controls = 0;
    for block in keep_basic_blocks(blocks, changes)? {
        let optional = conversation.read(block, |value| {
            if !block.slot.is_nested {
                controls += jsonl::control_escapes(value.raw()).count();
            }
            optional_fields(conversation.api, value)
        })?;
        if !optional.is_empty() {
            changes.add_many(optional.len(), OPTIONAL_FIELD, Fix::for_block(block, BlockChange::Forget(optional)));
        }
    }
    if controls > 0 {
        changes.add_many(controls, "control character", Fix::Part { part, change: PartChange::EscapeControls });
    }
    if let Some(item) = conversation.parts[part].item.map(|(start, end)| start..end)
        && !blocks.iter().any(|block| block.slot.span == item)
    {
        let optional =
            conversation.read_span(&conversation.parts[part], item, |item| optional_fields(conversation.api, item))?;
        if !optional.is_empty() {
            changes.add_many(optional.len(), OPTIONAL_FIELD, Fix::Part { part, change: PartChange::Forget(optional) });
        }
    }
    Ok(())
}

/// Returns the names of the fields of `object` that the API does not require.
fn optional_fields(api: &Api, object: Value) -> Vec<String> {
    let Some(needed) = object.get("type").bytes().and_then(|type_| (api.required_fields)(&type_)) else {
        return Vec::new();
    };
    let keys = object.fields().filter_map(|(key, _)| key.text());
    keys.filter(|key| key != "type" && !needed.contains(&key.as_str())).collect()
}
