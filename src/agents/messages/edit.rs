//! Applies edits to a message's content, as byte splices. Claude Code transcripts and in-memory requests share this
//! code.

use super::ContentBlock;
use crate::conversation::{Side, Slot};
use crate::jsonl::{Splices, Value, quote};
use crate::repair::Edit;
use crate::rules::{BlockChange, PartChange, RecordChange};

pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, quote(text))
}

/// Returns whether one of a record's `edits` removes the whole record.
pub fn is_removal(edits: &[Edit]) -> bool {
    edits
        .iter()
        .any(|edit| matches!(edit, Edit::Record(RecordChange::Remove) | Edit::Part { change: PartChange::Remove, .. }))
}

/// Applies the `edits` that fall inside `content`, and skips the others. `slots` is the outline of `content`.
pub fn edit_content(content: Value, slots: &[Slot], edits: &[Edit], splices: &mut Splices) {
    let mut removed = Vec::new();
    let mut added = String::new();
    for edit in edits {
        match edit {
            Edit::Block { change: BlockChange::Remove { .. }, .. } if content.is_string() => {
                splices.replace(content.span(), r#""""#);
            }
            Edit::Block { slot, change: BlockChange::Remove { .. } } => removed.push(slots[*slot].span.start),
            Edit::Block { slot, change } => {
                let block = content.at(slots[*slot].span.start);
                edit_block(block, block.span() == content.span(), change, splices);
            }
            Edit::Part { change: PartChange::Prepend(block), .. } => added.extend([block, ","]),
            Edit::Part { change: PartChange::ResultsFirst, .. } => put_results_first(content, splices),
            Edit::Part { change: PartChange::EscapeControls, .. } => splices.replace_controls(content),
            // The other edits change the record around the content, so the caller applies them.
            _ => {}
        }
    }
    splices.remove_within(content, removed);
    let span = content.span();
    if !added.is_empty() && content.is_string() {
        splices.insert(span.start, format!(r#"[{added}{{"type":"text","text":"#));
        splices.insert(span.end, "}]");
    } else if !added.is_empty() {
        splices.insert(span.start + 1, added);
    }
}

/// Applies one change to a block. `is_bare` means that the block is a plain string and is the message's whole content.
fn edit_block(block: Value, is_bare: bool, change: &BlockChange, splices: &mut Splices) {
    let source = block.get("source");
    match change {
        BlockChange::Remove { .. } => {}
        BlockChange::ToText(text) if is_bare => splices.replace(block.span(), quote(text)),
        // A text block keeps its other fields, such as the caller's `cache_control`. Only its citations are removed.
        BlockChange::ToText(text) if block.get("type").is("text") => {
            splices.set_text(block, "text", text);
            splices.remove_fields(block, &["citations"]);
        }
        BlockChange::ToText(text) => splices.replace(block.span(), text_block(text)),
        BlockChange::Relabel(format) => splices.set_text(source, "media_type", format.media_type()),
        BlockChange::Payload { base64, format } => {
            splices.set(source, "type", "\"base64\"");
            splices.set_text(source, "media_type", format.map_or("application/pdf", |format| format.media_type()));
            splices.set(source, "data", &format!("\"{base64}\""));
        }
        BlockChange::Uncache => splices.remove_fields(block, &["cache_control"]),
        BlockChange::Forget(keys) => {
            splices.remove_fields(block, &keys.iter().map(String::as_str).collect::<Vec<_>>());
        }
        BlockChange::CallId(id) => {
            splices.set_text(block, if block.get("type").is("tool_result") { "tool_use_id" } else { "id" }, id);
        }
        BlockChange::Name(name) => splices.set_text(block, "name", name),
        BlockChange::Input(json) => splices.set(block, "input", json),
        BlockChange::Output(text) => splices.set_text(block, "content", text),
    }
}

fn put_results_first(content: Value, splices: &mut Splices) {
    let is_result =
        |&block: &Value| matches!(ContentBlock::new(block), ContentBlock::Result { side: Side::Client, .. });
    let (results, others): (Vec<_>, _) = content.items().partition(is_result);
    for (place, block) in content.items().zip(results.into_iter().chain(others)) {
        splices.replace(place.span(), block.raw());
    }
}
