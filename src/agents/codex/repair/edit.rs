//! How edits become bytes in a rollout, within the room that each record has.

use std::collections::BTreeMap;

use super::CodexTranscript as Codex;
use super::item::{Item, ItemId, Role, data_url, split_data_url};
use super::outline::{Event, Record};
use super::room::{ATTEMPTS, Room, Wording};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Parser, Splices, Value, quote};
use crate::repair::{Edit, Edits};
use crate::rules::{BlockChange, PartChange, RecordChange};

/// The new name of a saved error's `error` key, once the error is answered. It is equally long, and Codex ignores it.
const ANSWERED: &str = "\"cured\"";

/// The API refuses an item with an id if the reasoning that it came with is gone.
pub fn forget_ids_of_companions(codex: &Codex, edits: &mut Edits) {
    let (mut is_parted, mut companions) = (false, Vec::new());
    for &place in &codex.thread.live {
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
        edits.entry(record).or_default().push(Edit::Record(RecordChange::Forget { at, key: "id" }));
    }
}

fn removes(edits: &[Edit], item: &Item) -> bool {
    let first = item.slots.start as usize;
    edits.iter().any(|edit| matches!(edit, Edit::Part { slots, change: PartChange::Remove } if slots.start == first && !item.slots.is_empty()))
}

pub fn make(record: &mut Record, draft: &mut Draft, edits: &[Edit]) -> Result<()> {
    let (mut extent, mut parser) = (record.extent, Parser::default());
    let (json, room) = (draft.read(extent, 0..extent.len)?, draft.old_len(extent) as usize);
    let value = parser.parse(&json).ok_or(Error::FileChanged)?;
    let is_removed = edits.iter().any(|edit| match edit {
        Edit::Part { change: PartChange::Remove, .. } => record.event == Event::Item,
        Edit::Record(RecordChange::MarkAnswered) => !value.get("payload").get("error").is_present(),
        _ => matches!(edit, Edit::Record(RecordChange::Remove)),
    });
    let attempt = |&(room, wording): &(Room, Wording)| {
        let mut splices = Splices::default();
        if is_removed {
            splices.replace(
                value.span(),
                filler(value).filter(|filler| filler.len() <= value.raw().len()).unwrap_or_default(),
            );
        } else {
            edit_record(value, record, edits, (room, wording), &mut splices);
        }
        let splices = splices.finish();
        (jsonl::apply(&json, &splices), splices)
    };
    let fitting = ATTEMPTS.iter().map(attempt).find(|(edited, _)| edited.len() <= room);
    let (edited, splices) = fitting.ok_or(Error::NoRoom { line: extent.line })?;
    draft.splice(extent, splices);
    extent.len = edited.len() as u32;
    if is_removed {
        record.extent = extent;
        record.clear();
    } else {
        *record = Record::new(parser.parse(&edited).ok_or_else(Error::bad_edit)?, extent);
    }
    Ok(())
}

/// An empty record that keeps a removed record's ordinal. If the last ordinal vanished, Codex would give it out again.
fn filler(record: Value) -> Option<String> {
    let [time, ordinal] = record.pick(["timestamp", "ordinal"]);
    Some(empty_record(&time.text()?, ordinal.number()?))
}

pub fn empty_record(time: &str, ordinal: u64) -> String {
    format!(
        r#"{{"timestamp":{},"ordinal":{ordinal},"type":"event_msg","payload":{{"type":"token_count"}}}}"#,
        quote(time)
    )
}

fn edit_record(value: Value, record: &Record, edits: &[Edit], (room, wording): (Room, Wording), splices: &mut Splices) {
    let item_of = |slot: usize| &record.items[record.items.partition_point(|item| item.slots.end as usize <= slot)];
    // An object's members are removed in one go, since each removal also takes a comma.
    let (mut forgotten, mut removed) = (BTreeMap::<u32, Vec<&str>>::new(), Vec::new());
    for edit in edits {
        match edit {
            Edit::Block { slot, change: BlockChange::Remove { .. } } => removed.push(record.slots[*slot].span.start),
            Edit::Block { slot, change } => {
                let (item, block) = (item_of(*slot), value.at(record.slots[*slot].span.start));
                edit_block(block, item, change, wording, splices);
                forgotten.entry(item.span.start).or_default();
            }
            Edit::Part { slots, change } => {
                let item = item_of(slots.start);
                match change {
                    PartChange::Remove => removed.push(item.span.start),
                    PartChange::Fill(text) => {
                        let content = format!("[{}]", text_part(item.role, &wording.of(text)));
                        splices.set(value.at(item.span.start), "content", &content);
                    }
                    PartChange::MendSurrogates => splices.replace_lone_surrogates(value.at(item.span.start)),
                    PartChange::Prepend(_) | PartChange::ResultsFirst => {}
                }
                forgotten.entry(item.span.start).or_default();
            }
            Edit::Record(RecordChange::Forget { at, key }) => forgotten.entry(*at).or_default().push(key),
            Edit::Record(RecordChange::Rewrite { span, with }) => {
                splices.replace(span.clone(), with.clone());
                forgotten.extend(
                    record
                        .items
                        .first()
                        .filter(|item| !forgotten.contains_key(&item.span.start))
                        .map(|item| (item.span.start, Vec::new())),
                );
            }
            Edit::Record(RecordChange::MarkAnswered) => {
                let keys = value.get("payload").members().map(|(key, _)| key).filter(|key| key.is("error"));
                keys.for_each(|key| splices.replace(key.span(), ANSWERED));
            }
            Edit::Record(RecordChange::Usage(tokens)) => {
                report_usage(value.get("payload").get("info").get("last_token_usage"), *tokens, splices);
            }
            Edit::Record(_) => {}
        }
    }
    splices.remove_within(value, removed);
    for (at, mut keys) in forgotten {
        keys.extend(room.keys());
        splices.remove_members(value.at(at), &keys);
    }
    room.make(value, splices);
}

/// Lowers the reported counts to `tokens`. If the total stayed near the window, Codex would compact on resuming.
fn report_usage(usage: Value, tokens: u64, splices: &mut Splices) {
    let counts = usage.pick(["input_tokens", "cached_input_tokens", "total_tokens"]);
    for count in counts.into_iter().filter(|count| count.number::<u64>().is_some_and(|count| count > tokens)) {
        splices.replace(count.span(), tokens.to_string());
    }
}

fn text_part(role: Role, text: &str) -> String {
    format!(r#"{{"type":"{}_text","text":{}}}"#, if role.is_the_models() { "output" } else { "input" }, quote(text))
}

fn edit_block(block: Value, item: &Item, change: &BlockChange, wording: Wording, splices: &mut Splices) {
    match change {
        BlockChange::ToText(text) if block.span() == item.span => {
            let (role, part) =
                (if item.role.is_the_models() { "assistant" } else { "user" }, text_part(item.role, &wording.of(text)));
            splices.replace(block.span(), format!(r#"{{"type":"message","role":"{role}","content":[{part}]}}"#));
        }
        BlockChange::ToText(text) => splices.replace(block.span(), text_part(item.role, &wording.of(text))),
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
        BlockChange::Output(text) => splices.set(block, "output", &quote(&wording.of(text))),
        BlockChange::Remove { .. } | BlockChange::Uncache | BlockChange::Payload { format: None, .. } => {}
    }
}
