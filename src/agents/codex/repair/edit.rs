//! How edits become bytes in a rollout, within the room that each record has.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::item::{Item, ItemId, Role, data_url, split_data_url};
use super::outline::{Event, Record};
use super::room::{Attempt, LABELS};
use super::{CodexTranscript as Codex, append};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Kind, Parser, Splice, Splices, Value, quote};
use crate::repair::{Edit, Edits};
use crate::rules::{BlockChange, PartChange, RecordChange};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    InItsLine,
    /// The record is going to be copied elsewhere, so it may grow.
    Anywhere,
}

/// The API refuses an item with an id if the reasoning that it came with is gone.
pub fn forget_ids_of_companions(codex: &Codex, edits: &mut Edits) {
    let (mut is_parted, mut companions) = (false, Vec::new());
    for &place in codex.thread.live() {
        let item = codex.outline.item(place);
        match item.role {
            Role::Reasoning => is_parted = edits.get(&place.record).is_some_and(|edits| removes(edits, item)),
            Role::Assistant | Role::Call if is_parted && item.id != ItemId::None => {
                companions.push((place.record, item.span.start));
            }
            // Codex may write a quick call's output before the next call of the same reply.
            Role::Assistant | Role::Call | Role::Output => {}
            _ => is_parted = false,
        }
    }
    for (record, at) in companions {
        edits.entry(record).or_default().push(Edit::Part { at, change: PartChange::Forget(vec!["id".to_owned()]) });
    }
}

fn removes(edits: &[Edit], item: &Item) -> bool {
    edits.iter().any(|edit| matches!(*edit, Edit::Part { at, change: PartChange::Remove } if at == item.span.start))
}

pub fn has_room(record: &Record, draft: &Draft, edits: &[Edit]) -> Result<bool> {
    Ok(fitting_edit(record, draft, edits, Fit::InItsLine)?.is_some())
}

pub fn make(record: &mut Record, draft: &mut Draft, edits: &[Edit], fit: Fit) -> Result<()> {
    let mut extent = record.extent;
    let Edited { json, splices } =
        fitting_edit(record, draft, edits, fit)?.ok_or(Error::NoRoom { line: extent.line })?;
    draft.splice(extent, splices);
    extent.len = json.len() as u32;
    let mut parser = Parser::default();
    let value = if json.trim_ascii().is_empty() {
        Value::default()
    } else {
        parser.parse(&json).ok_or_else(Error::bad_edit)?
    };
    *record = Record::new(value, extent);
    Ok(())
}

struct Edited {
    json: Vec<u8>,
    splices: Vec<Splice>,
}

/// The edit that gives up the least and still fits.
fn fitting_edit(record: &Record, draft: &Draft, edits: &[Edit], fit: Fit) -> Result<Option<Edited>> {
    let (json, mut parser) = (draft.read(record.extent, 0..record.extent.len)?, Parser::default());
    let value = parser.parse(&json).ok_or(Error::FileChanged)?;
    let is_removed = edits.iter().any(|edit| match edit {
        Edit::Part { change: PartChange::Remove, .. } => record.event == Event::Item,
        _ => matches!(edit, Edit::Record(RecordChange::Remove)),
    });
    for attempt in [Attempt::AsItIs, Attempt::Squeezed] {
        let mut splices = Splices::default();
        if is_removed {
            // An event is removed only to free its ordinal.
            let filler = if record.items.is_empty() { None } else { filler(value) };
            splices.replace(value.span(), filler.unwrap_or_default());
        } else {
            edit_record(value, record, edits, attempt, &mut splices)?;
        }
        let splices = splices.finish();
        let edited = jsonl::apply(&json, &splices);
        if fit == Fit::Anywhere || edited.len() <= draft.old_len(record.extent) as usize {
            return Ok(Some(Edited { json: edited, splices }));
        }
    }
    Ok(None)
}

/// An empty record that keeps a removed record's ordinal. If the last ordinal vanished, Codex would give it out again.
fn filler(record: Value) -> Option<String> {
    let [time, ordinal] = record.pick(["timestamp", "ordinal"]);
    let filler = append::record(&time.text()?, Some(ordinal.number()?), "event_msg", append::EMPTY_EVENT);
    if filler.len() <= record.raw().len() { Some(filler) } else { None }
}

fn edit_record(value: Value, record: &Record, edits: &[Edit], attempt: Attempt, splices: &mut Splices) -> Result<()> {
    // By where each edited object starts. Its members are removed in one go, since each removal also takes a comma.
    let (mut forgotten, mut removed) = (BTreeMap::<u32, Vec<&str>>::new(), Vec::new());
    for edit in edits {
        match edit {
            Edit::Block { slot, change } => {
                let item = &record.items[record.items.partition_point(|item| item.slots.end as usize <= *slot)];
                let block = value.at(record.slots[*slot].span.start);
                forgotten.entry(item.span.start).or_default();
                match change {
                    BlockChange::Remove { .. } => {
                        removed.push(block.span().start);
                        forgotten.entry(item.span.start).or_default().push(LABELS);
                    }
                    BlockChange::Forget(keys) => {
                        forgotten.entry(block.span().start).or_default().extend(keys.iter().map(String::as_str));
                    }
                    _ => edit_block(block, item, change, attempt, splices)?,
                }
            }
            Edit::Part { at, change } => {
                let (item, keys) = (value.at(*at), forgotten.entry(*at).or_default());
                match change {
                    PartChange::Remove => removed.push(*at),
                    PartChange::Fill(text) => {
                        let role = if item.get("role").is("assistant") { Role::Assistant } else { Role::User };
                        splices.set(item, "content", &format!("[{}]", text_part(role, &attempt.word(text))));
                        keys.push(LABELS);
                    }
                    PartChange::ToMessage(text) => {
                        let role = record.items[record.items.partition_point(|item| item.span.start < *at)].role;
                        splices.replace(item.span(), message(role, text));
                        if value.get("type").is("inter_agent_communication") {
                            splices.set(value, "type", r#""response_item""#);
                        }
                        forgotten.remove(at);
                    }
                    PartChange::FixSurrogates => splices.replace_lone_surrogates(item),
                    PartChange::EscapeControls => splices.replace_controls(item),
                    PartChange::Forget(spare) => keys.extend(spare.iter().map(String::as_str)),
                    // The order changes only when the history is appended.
                    PartChange::ResultsFirst => {}
                    PartChange::Prepend(_) => return Err(Error::unfit_edit("a rollout")),
                }
            }
            Edit::Record(RecordChange::Rewrite { span, with }) => {
                splices.replace(span.clone(), with.clone());
                if let Some(item) = record.items.first() {
                    forgotten.entry(item.span.start).or_default();
                }
            }
            Edit::Record(RecordChange::Usage(tokens)) => {
                report_usage(value.get("payload").get("info").get("last_token_usage"), *tokens, splices);
            }
            Edit::Record(
                RecordChange::Remove
                | RecordChange::Relink { .. }
                | RecordChange::Dismiss
                | RecordChange::MessageId(_)
                | RecordChange::Mark(_),
            ) => {
                return Err(Error::unfit_edit("a rollout"));
            }
        }
    }
    removed.extend(metadata_of_removed(value, &removed));
    splices.remove_within(value, removed);
    for (at, mut keys) in forgotten {
        if attempt == Attempt::Squeezed {
            keys.push(LABELS);
        }
        splices.remove_members(value.at(at), &keys);
    }
    attempt.make_room(value, splices);
    Ok(())
}

/// A compaction has one entry of metadata for each item. If the lengths differ, Codex passes over the whole record.
fn metadata_of_removed(record: Value, removed: &[u32]) -> Vec<u32> {
    let removed: HashSet<_> = removed.iter().collect();
    let [items, metadata] = record.get("payload").pick(["replacement_history", "replacement_history_metadata"]);
    let pairs = items.items().zip(metadata.items());
    pairs.filter(|(item, _)| removed.contains(&item.span().start)).map(|(_, entry)| entry.span().start).collect()
}

/// Lowers the reported counts to `tokens`. If the total stayed near the window, Codex would compact on resuming.
fn report_usage(usage: Value, tokens: u64, splices: &mut Splices) {
    let counts = usage.pick(["input_tokens", "cached_input_tokens", "total_tokens"]);
    for count in counts.into_iter().filter(|count| count.number::<u64>().is_some_and(|count| count > tokens)) {
        splices.replace(count.span(), tokens.to_string());
    }
}

pub fn text_part(role: Role, text: &str) -> String {
    format!(r#"{{"type":"{}_text","text":{}}}"#, if role.is_the_models() { "output" } else { "input" }, quote(text))
}

pub fn message(role: Role, text: &str) -> String {
    let name = if role.is_the_models() { "assistant" } else { "user" };
    format!(r#"{{"type":"message","role":"{name}","content":[{}]}}"#, text_part(role, text))
}

fn edit_block(block: Value, item: &Item, change: &BlockChange, attempt: Attempt, splices: &mut Splices) -> Result<()> {
    match change {
        BlockChange::ToText(text) if block.span() == item.span => {
            splices.replace(block.span(), message(item.role, &attempt.word(text)));
        }
        BlockChange::ToText(text) if block.kind() == Kind::String => splices.replace(block.span(), quote(text)),
        BlockChange::ToText(text) => splices.replace(block.span(), text_part(item.role, &attempt.word(text))),
        BlockChange::Relabel(format) => {
            let url = block.get("image_url").bytes().unwrap_or_default();
            let base64 = String::from_utf8_lossy(split_data_url(&url).map_or(&url[..], |(_, base64)| base64));
            splices.set(block, "image_url", &quote(&data_url(*format, &base64)));
        }
        BlockChange::Payload { base64, format: Some(format) } => {
            splices.set(block, "image_url", &quote(&data_url(*format, base64)));
        }
        BlockChange::CallId(id) => splices.set(block, "call_id", &quote(id)),
        BlockChange::Name(name) => splices.set(block, "name", &quote(name)),
        BlockChange::Input(json) => match block.get("type").bytes().as_deref() {
            Some(b"tool_search_call") => splices.set(block, "arguments", json),
            Some(b"custom_tool_call") => splices.set(block, "input", &quote(json)),
            Some(b"local_shell_call") => {
                splices.set(block, "action", &format!(r#"{{"type":"exec","command":[{}]}}"#, quote(json)));
            }
            _ => splices.set(block, "arguments", &quote(json)),
        },
        BlockChange::Output(_) if block.get("type").is("tool_search_output") => splices.set(block, "tools", "[]"),
        BlockChange::Output(text) => splices.set(block, "output", &quote(&attempt.word(text))),
        BlockChange::Remove { .. }
        | BlockChange::Forget(_)
        | BlockChange::Uncache
        | BlockChange::Payload { format: None, .. } => {
            return Err(Error::unfit_edit("a rollout's block"));
        }
    }
    Ok(())
}
