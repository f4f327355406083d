//! Turns the edits of one record into byte splices, and checks that the result fits in the record's line.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::item::{ItemId, ItemOutline, ItemRole, data_url, split_data_url};
use super::outline::{OutlineKind, RecordOutline};
use super::room::{Attempt, LABELS};
use super::{CodexTranscript as Codex, append};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Parser, Splice, Splices, Value, quote};
use crate::repair::{Edit, Edits};
use crate::rules::{BlockChange, PartChange, RecordChange};

/// Says how long an edited record may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SizeLimit {
    OriginalLine,
    /// The record may grow, because it will be copied into an appended history.
    Unlimited,
}

/// Adds edits that remove the ids of the items that followed a removed reasoning item in the same reply. The API
/// rejects an item that has an id if its reasoning is missing.
pub fn remove_ids_after_removed_reasoning(codex: &Codex, edits: &mut Edits) {
    let mut lost_reasoning = false;
    let mut companions = Vec::new();
    for &position in codex.thread.live() {
        let item = codex.outline.item(position);
        match item.role {
            ItemRole::Reasoning => {
                lost_reasoning = edits.get(&position.record).is_some_and(|edits| removes(edits, item));
            }
            ItemRole::Assistant | ItemRole::Call if lost_reasoning && item.id != ItemId::None => {
                companions.push((position.record, item.span.start));
            }
            // Codex may write a quick call's output before the next call of the same reply.
            ItemRole::Assistant | ItemRole::Call | ItemRole::Output => {}
            _ => lost_reasoning = false,
        }
    }
    for (record, at) in companions {
        edits.entry(record).or_default().push(Edit::Part { at, change: PartChange::Forget(vec!["id".to_owned()]) });
    }
}

fn removes(edits: &[Edit], item: &ItemOutline) -> bool {
    edits.iter().any(|edit| matches!(*edit, Edit::Part { at, change: PartChange::Remove } if at == item.span.start))
}

pub fn has_room(record: &RecordOutline, draft: &Draft, edits: &[Edit]) -> Result<bool> {
    Ok(fitting_edit(record, draft, edits, SizeLimit::OriginalLine)?.is_some())
}

/// Applies `edits` to the draft, and updates `record` to match. Fails if the result does not fit.
pub fn apply(record: &mut RecordOutline, draft: &mut Draft, edits: &[Edit], limit: SizeLimit) -> Result<()> {
    let mut extent = record.extent;
    let (json, splices) = fitting_edit(record, draft, edits, limit)?.ok_or(Error::NoRoom { line: extent.line })?;
    draft.splice(extent, splices);
    extent.len = json.len() as u32;
    let mut parser = Parser::default();
    let value = if json.trim_ascii().is_empty() {
        Value::default()
    } else {
        parser.parse(&json).ok_or_else(Error::bad_edit)?
    };
    *record = RecordOutline::new(value, extent);
    Ok(())
}

/// Applies `edits` to a copy of the record, and shortens the result only if it is too long. Returns the new bytes
/// and their splices, or `None` if the result still does not fit.
fn fitting_edit(
    record: &RecordOutline,
    draft: &Draft,
    edits: &[Edit],
    limit: SizeLimit,
) -> Result<Option<(Vec<u8>, Vec<Splice>)>> {
    let json = draft.read_record(record.extent)?;
    let mut parser = Parser::default();
    let value = parser.parse(&json).ok_or(Error::FileChanged)?;
    let is_removed = edits.iter().any(|edit| match edit {
        Edit::Part { change: PartChange::Remove, .. } => record.kind == OutlineKind::Item,
        _ => matches!(edit, Edit::Record(RecordChange::Remove)),
    });
    for attempt in [Attempt::Full, Attempt::Shortened] {
        let mut splices = Splices::default();
        if is_removed {
            // Only items get a filler record. An event is removed only to free its ordinal, so it is blanked.
            let filler = if record.items.is_empty() { None } else { filler(value) };
            splices.replace(value.span(), filler.unwrap_or_default());
        } else {
            edit_record(value, record, edits, attempt, &mut splices)?;
        }
        let splices = splices.finish();
        let edited = jsonl::apply(&json, &splices);
        if limit == SizeLimit::Unlimited || edited.len() <= draft.old_len(record.extent) as usize {
            return Ok(Some((edited, splices)));
        }
    }
    Ok(None)
}

/// Returns an empty record with the same ordinal as `record`, if one fits in its place. If the file's last ordinal
/// disappeared, Codex would use that ordinal a second time.
fn filler(record: Value) -> Option<String> {
    let [time, ordinal] = record.pick(["timestamp", "ordinal"]);
    let filler = append::record(&time.text()?, Some(ordinal.number()?), "event_msg", append::EMPTY_EVENT);
    if filler.len() <= record.raw().len() { Some(filler) } else { None }
}

fn edit_record(
    value: Value,
    record: &RecordOutline,
    edits: &[Edit],
    attempt: Attempt,
    splices: &mut Splices,
) -> Result<()> {
    // `removals` maps the offset of each edited object to the fields to remove from it. They must be removed together,
    // because each removal also takes a comma.
    let mut removals = BTreeMap::<u32, Vec<&str>>::new();
    let mut removed = Vec::new();
    for edit in edits {
        match edit {
            Edit::Block { slot, change } => {
                let item = &record.items[record.items.partition_point(|item| item.slots.end as usize <= *slot)];
                let block = value.at(record.slots[*slot].span.start);
                let item_keys = removals.entry(item.span.start).or_default();
                match change {
                    BlockChange::Remove { .. } => {
                        removed.push(block.span().start);
                        item_keys.push(LABELS);
                    }
                    BlockChange::Forget(keys) => {
                        removals.entry(block.span().start).or_default().extend(keys.iter().map(String::as_str));
                    }
                    _ => edit_block(block, item, change, attempt, splices)?,
                }
            }
            Edit::Part { at, change } => {
                let item = value.at(*at);
                let keys = removals.entry(*at).or_default();
                match change {
                    PartChange::Remove => removed.push(*at),
                    PartChange::Fill(text) => {
                        let role = if item.get("role").is("assistant") { ItemRole::Assistant } else { ItemRole::User };
                        splices.set(item, "content", &format!("[{}]", text_part(role, &attempt.text(text))));
                        keys.push(LABELS);
                    }
                    PartChange::ToMessage(text) => {
                        let role = record.items[record.items.partition_point(|item| item.span.start < *at)].role;
                        splices.replace(item.span(), message(role, text));
                        if value.get("type").is("inter_agent_communication") {
                            splices.set(value, "type", r#""response_item""#);
                        }
                        removals.remove(at);
                    }
                    PartChange::FixSurrogates => splices.replace_lone_surrogates(item),
                    PartChange::EscapeControls => splices.replace_controls(item),
                    PartChange::Forget(fields) => keys.extend(fields.iter().map(String::as_str)),
                    // The order changes only when the history is appended.
                    PartChange::ResultsFirst => {}
                    PartChange::Prepend(_) => return Err(Error::unfit_edit("a rollout")),
                }
            }
            Edit::Record(RecordChange::Rewrite { span, with }) => {
                splices.replace(span.clone(), with.clone());
                if let Some(item) = record.items.first() {
                    removals.entry(item.span.start).or_default();
                }
            }
            Edit::Record(RecordChange::Usage(tokens)) => {
                lower_usage(value.get("payload").get("info").get("last_token_usage"), *tokens, splices);
            }
            Edit::Record(_) => return Err(Error::unfit_edit("a rollout")),
        }
    }
    removed.extend(metadata_of_removed(value, &removed));
    splices.remove_within(value, removed);
    for (at, mut keys) in removals {
        if attempt == Attempt::Shortened {
            keys.push(LABELS);
        }
        splices.remove_fields(value.at(at), &keys);
    }
    attempt.make_room(value, splices);
    Ok(())
}

/// Returns the offsets of the metadata entries that belong to a compaction's `removed` items. Codex skips the whole
/// compaction unless it has exactly one entry for each item.
fn metadata_of_removed(record: Value, removed: &[u32]) -> Vec<u32> {
    let removed: HashSet<_> = removed.iter().collect();
    let [items, metadata] = record.get("payload").pick(["replacement_history", "replacement_history_metadata"]);
    let pairs = items.items().zip(metadata.items());
    pairs.filter(|(item, _)| removed.contains(&item.span().start)).map(|(_, entry)| entry.span().start).collect()
}

/// Lowers the saved token counts to `tokens`. If the total stayed near the context window, Codex would compact the
/// thread as soon as it is resumed.
fn lower_usage(usage: Value, tokens: u64, splices: &mut Splices) {
    let counts = usage.pick(["input_tokens", "cached_input_tokens", "total_tokens"]);
    for count in counts.into_iter().filter(|count| count.number::<u64>().is_some_and(|count| count > tokens)) {
        splices.replace(count.span(), tokens.to_string());
    }
}

pub fn text_part(role: ItemRole, text: &str) -> String {
    format!(r#"{{"type":"{}_text","text":{}}}"#, if role.is_from_model() { "output" } else { "input" }, quote(text))
}

pub fn message(role: ItemRole, text: &str) -> String {
    let name = if role.is_from_model() { "assistant" } else { "user" };
    format!(r#"{{"type":"message","role":"{name}","content":[{}]}}"#, text_part(role, text))
}

fn edit_block(
    block: Value,
    item: &ItemOutline,
    change: &BlockChange,
    attempt: Attempt,
    splices: &mut Splices,
) -> Result<()> {
    match change {
        BlockChange::ToText(text) if block.span() == item.span => {
            splices.replace(block.span(), message(item.role, &attempt.text(text)));
        }
        BlockChange::ToText(text) if block.is_string() => splices.replace(block.span(), quote(text)),
        BlockChange::ToText(text) => splices.replace(block.span(), text_part(item.role, &attempt.text(text))),
        BlockChange::Relabel(format) => {
            let url = block.get("image_url").bytes_or_empty();
            let base64 = String::from_utf8_lossy(split_data_url(&url).map_or(&url[..], |(_, base64)| base64));
            splices.set_text(block, "image_url", &data_url(*format, &base64));
        }
        BlockChange::Payload { base64, format: Some(format) } => {
            splices.set_text(block, "image_url", &data_url(*format, base64));
        }
        BlockChange::CallId(id) => splices.set_text(block, "call_id", id),
        BlockChange::Name(name) => splices.set_text(block, "name", name),
        BlockChange::Input(json) => match block.get("type").bytes().as_deref() {
            Some(b"tool_search_call") => splices.set(block, "arguments", json),
            Some(b"custom_tool_call") => splices.set_text(block, "input", json),
            Some(b"local_shell_call") => {
                splices.set(block, "action", &format!(r#"{{"type":"exec","command":[{}]}}"#, quote(json)));
            }
            _ => splices.set_text(block, "arguments", json),
        },
        BlockChange::Output(_) if block.get("type").is("tool_search_output") => splices.set(block, "tools", "[]"),
        BlockChange::Output(text) => splices.set_text(block, "output", &attempt.text(text)),
        _ => return Err(Error::unfit_edit("a rollout's block")),
    }
    Ok(())
}
