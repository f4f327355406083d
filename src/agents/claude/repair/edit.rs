//! How edits become bytes in a Claude Code transcript, and what must go with them to keep its chain whole.

use foldhash::{HashMap, HashSet};

use super::conversation::ANSWERED;
use super::{ClaudeTranscript as Claude, depth};
use crate::agents::claude::{Entry, Parent, Record, RecordKind, Slots};
use crate::agents::messages::{edit_content, text_block};
use crate::conversation::Id;
use crate::error::{Error, Result};
use crate::jsonl::{Draft, Kind, Line, Parser, Splices, quote};
use crate::repair::{self, Edit, Edits, Mode, Transcript};
use crate::rules::{BlockChange, PartChange, RecordChange};

fn is_removal(edits: &[Edit]) -> bool {
    edits
        .iter()
        .any(|edit| matches!(edit, Edit::Record(RecordChange::Remove) | Edit::Part { change: PartChange::Remove, .. }))
}

pub fn add_consequences(claude: &Claude, edits: &mut Edits) {
    // A dismissed error is removed, except in a store. There the next turn must be the error's child, so that the error
    // is still on the live branch at the next load.
    for (&record, edits) in edits.iter_mut().filter(|_| claude.mode != Mode::Store) {
        if edits.iter().any(|edit| matches!(edit, Edit::Record(RecordChange::Dismiss))) && claude.is_removable(record) {
            *edits = vec![Edit::Record(RecordChange::Remove)];
        }
    }
    repeat_in_copies(claude, edits);
    relink_around_removed(claude, edits);
    // A scrub removes no copy from a damaged line, which could make the rest of that line readable, and unscrubbed.
    edits.retain(|&record, edits| claude.is_examined(record) || !is_removal(edits));
}

/// Applies a record's edits to its earlier copies too. Clients load only the last copy, but removed content must not
/// survive in the others.
fn repeat_in_copies(claude: &Claude, edits: &mut Edits) {
    let entries = &claude.outline.entries;
    let originals: HashMap<Id, usize> =
        edits.keys().filter_map(|&record| Some((entries[record].uuid?, record))).collect();
    for copy in claude.thread.copies(&claude.outline) {
        let Some(&original) = entries[copy].uuid.and_then(|uuid| originals.get(&uuid)) else { continue };
        let layout = |record: usize| {
            entries[record].slots.iter().map(|slot| (slot.span.len(), std::mem::discriminant(&slot.shape)))
        };
        // A scrub finds each copy's faults by itself.
        let is_alike = claude.mode != Mode::Scrub
            && entries[copy].kind == entries[original].kind
            && layout(copy).eq(layout(original));
        if is_alike || is_removal(&edits[&original]) {
            edits.insert(copy, edits[&original].clone());
        }
    }
}

/// Relinks each record that names a removed record to the nearest ancestor that is not removed.
fn relink_around_removed(claude: &Claude, edits: &mut Edits) {
    let entries = &claude.outline.entries;
    let removed: HashSet<usize> =
        edits.iter().filter(|(_, edits)| is_removal(edits)).map(|(&record, _)| record).collect();
    let mut heirs: HashMap<usize, Option<usize>> = HashMap::default();
    for &record in claude.thread.live.iter().filter(|record| removed.contains(record)) {
        let (mut line, mut heir) = (Vec::new(), Some(record));
        while let Some(ancestor) = heir.filter(|ancestor| removed.contains(ancestor)) {
            if let Some(&known) = heirs.get(&ancestor) {
                heir = known;
                break;
            }
            // A placeholder until the heir is known. Meeting it again ends a cycle.
            heirs.insert(ancestor, None);
            line.push(ancestor);
            heir = claude.thread.parent(ancestor).and_then(|(parent, _)| parent);
        }
        heirs.extend(line.into_iter().map(|link| (link, heir)));
    }
    let by_uuid: HashMap<Id, _> =
        heirs.into_iter().filter_map(|(record, heir)| Some((entries[record].uuid?, heir))).collect();
    for (record, entry) in entries.iter().enumerate().take_while(|_| !by_uuid.is_empty()) {
        if entry.kind == RecordKind::Bookkeeping || removed.contains(&record) {
            continue;
        }
        let change = match (entry.uuid.filter(|uuid| by_uuid.contains_key(uuid)), entry.parent) {
            (Some(_), _) => RecordChange::Remove,
            (None, Parent::Named(uuid)) if by_uuid.contains_key(&uuid) => {
                RecordChange::Relink { parent: by_uuid[&uuid], is_after_loss: false }
            }
            _ => continue,
        };
        edits.entry(record).or_default().push(Edit::Record(change));
    }
}

pub fn make(claude: &mut Claude, draft: &mut Draft, edits: Edits) -> Result<()> {
    let mut uuids = HashMap::default();
    for edit in edits.values().flatten() {
        if let Edit::Record(RecordChange::Relink { parent: Some(parent), .. }) = *edit
            && !uuids.contains_key(&parent)
        {
            uuids.insert(parent, claude.read(draft, parent, |record| record.uuid.to_json())?);
        }
    }
    let mut parser = Parser::default();
    for (record, edits) in edits {
        let (extent, entry) = (claude.extent(record), &mut claude.outline.entries[record]);
        if is_removal(&edits) {
            draft.remove(extent, entry.owns_newline);
            (entry.kind, entry.slots) = (RecordKind::Bookkeeping, Slots::new());
            continue;
        }
        let json = repair::rewrite(draft, extent, |value, splices| {
            edit_record(&Record::new(value), entry, &edits, &uuids, splices);
        })?;
        let line = Line { bytes: &json, offset: entry.offset, number: entry.line, has_newline: entry.owns_newline };
        *entry = Entry::new(&Record::new(parser.parse(&json).ok_or_else(Error::bad_edit)?), line, depth(claude.mode));
    }
    Ok(())
}

/// `uuids` holds the uuid of each new parent, as JSON.
fn edit_record(record: &Record, entry: &Entry, edits: &[Edit], uuids: &HashMap<usize, String>, splices: &mut Splices) {
    if record.kind != RecordKind::Mention {
        edit_content(record.content, &entry.slots, edits, splices);
    }
    for edit in edits {
        match edit {
            Edit::Block { change, .. } if record.kind == RecordKind::Mention => edit_mention(record, change, splices),
            Edit::Part { change: PartChange::Fill(text), .. } => fill(record, text, splices),
            Edit::Part { change: PartChange::MendSurrogates, .. } => {
                record.sent().into_iter().for_each(|value| splices.replace_lone_surrogates(value));
            }
            Edit::Record(RecordChange::Relink { parent, .. }) => {
                splices.set(record.value, record.kind.link_key(), parent.map_or("null", |parent| &uuids[&parent]));
            }
            // The client recognises a marker by its text as well as by these members, so both must change.
            Edit::Record(RecordChange::Dismiss) => {
                splices.remove_members(
                    record.value,
                    &["error", "apiError", "apiErrorParams", "errorDetails", "healsDistinctCarrier"],
                );
                fill(record, "API Error: its cause has been repaired.", splices);
            }
            Edit::Record(RecordChange::MarkAnswered) => splices.set(record.value, ANSWERED, "true"),
            Edit::Record(RecordChange::Usage(tokens)) if record.body.get("usage").kind() == Kind::Object => {
                let usage = record.body.get("usage");
                splices.set(usage, "input_tokens", &tokens.to_string());
                let caches = usage.pick(["cache_creation_input_tokens", "cache_read_input_tokens"]);
                caches
                    .into_iter()
                    .filter(|count| count.is_present())
                    .for_each(|count| splices.replace(count.span(), "0"));
                // If `iterations` is there, the client reads the size from its last entry instead.
                splices.remove_members(usage, &["iterations"]);
            }
            _ => {}
        }
    }
}

fn fill(record: &Record, text: &str, splices: &mut Splices) {
    let content = format!("[{}]", text_block(text));
    match record.kind {
        RecordKind::Mention => edit_mention(record, &BlockChange::ToText(text.to_owned()), splices),
        RecordKind::Queued => splices.set(record.body, "prompt", &content),
        _ if record.body.kind() == Kind::Object => splices.set(record.body, "content", &content),
        kind => {
            let role = if kind == RecordKind::User { "user" } else { "assistant" };
            splices.set(record.value, "message", &format!(r#"{{"role":"{role}","content":{content}}}"#));
        }
    }
}

/// Edits a file that was named with `@`. To become a note, it is rewritten as a text file that holds the note.
fn edit_mention(record: &Record, change: &BlockChange, splices: &mut Splices) {
    let file = record.content.get("file");
    let mut to_text = |text: &str| {
        let path = quote(&record.body.get("filename").text().unwrap_or_default());
        let file =
            format!(r#"{{"filePath":{path},"content":{},"numLines":1,"startLine":1,"totalLines":1}}"#, quote(text));
        splices.replace(record.content.span(), format!(r#"{{"type":"text","file":{file}}}"#));
    };
    match change {
        BlockChange::ToText(text) => to_text(text),
        BlockChange::Remove { note } => to_text(note),
        BlockChange::Relabel(format) => splices.set(file, "type", &quote(format.media_type())),
        BlockChange::Payload { base64, format } => {
            splices.set(file, "base64", &format!("\"{base64}\""));
            if let Some(format) = format {
                splices.set(file, "type", &quote(format.media_type()));
            }
        }
        _ => {}
    }
}
