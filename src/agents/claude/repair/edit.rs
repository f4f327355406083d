//! Applies edits to the records of a Claude Code transcript, as byte splices in the draft. `messages::edit_content`
//! edits the content blocks, and this module edits the record around them.

use foldhash::HashMap;

use super::errors::DISMISSED;
use super::{ClaudeTranscript as Claude, depth};
use crate::agents::claude::{PLACEHOLDER, Record, RecordKind, Slots, TranscriptEntry};
use crate::agents::messages::{edit_content, is_removal, text_block};
use crate::api_error::MARK;
use crate::error::{Error, Result};
use crate::jsonl::{Draft, Line, Parser, Splices, Value, quote};
use crate::repair::{self, Edit, Edits, Transcript};
use crate::rules::{BlockChange, PartChange, RecordChange};

/// Applies `edits` to the draft and updates the outline. The record `omitted` becomes a placeholder, which keeps its
/// place in the chain and loses its content.
pub fn make(claude: &mut Claude, draft: &mut Draft, edits: Edits, omitted: Option<usize>) -> Result<()> {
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
        let extent = claude.extent(record);
        let entry = &mut claude.outline.entries[record];
        if is_removal(&edits) {
            draft.remove(extent, entry.owns_newline);
            entry.kind = RecordKind::Bookkeeping;
            entry.slots = Slots::new();
            continue;
        }
        let json = repair::rewrite(draft, extent, |value, splices| {
            if omitted == Some(record) {
                splices.replace(value.span(), placeholder_for(&Record::new(value), &edits, &uuids));
                return Ok(());
            }
            edit_record(&Record::new(value), entry, &edits, &uuids, splices)
        })?;
        let line = Line { bytes: &json, offset: entry.offset, number: entry.line, has_newline: entry.owns_newline };
        *entry = TranscriptEntry::new(
            &Record::new(parser.parse(&json).ok_or_else(Error::bad_edit)?),
            line,
            depth(claude.mode),
        );
    }
    Ok(())
}

/// Returns the JSON of the placeholder that replaces `record`. It is a system record, which clients load but never
/// send.
fn placeholder_for(record: &Record, edits: &[Edit], uuids: &HashMap<usize, String>) -> String {
    const KEPT: [&str; 7] = ["isSidechain", "uuid", "timestamp", "cwd", "sessionId", "version", "gitBranch"];
    let mut parent = record.value.get("parentUuid").to_json();
    for edit in edits {
        if let Edit::Record(RecordChange::Relink { parent: new, .. }) = edit {
            new.map_or("null", |new| &uuids[&new]).clone_into(&mut parent);
        }
    }
    let mut fields =
        vec![format!(r#""type":"system","subtype":"informational","level":"info","content":"{PLACEHOLDER}""#)];
    if !parent.is_empty() {
        fields.insert(0, format!(r#""parentUuid":{parent}"#));
    }
    for (key, value) in KEPT.into_iter().zip(record.value.pick(KEPT)).filter(|(_, value)| value.is_present()) {
        fields.push(format!(r#""{key}":{}"#, value.to_json()));
    }
    format!("{{{}}}", fields.join(","))
}

/// Adds the splices for one record's edits. `uuids` holds the uuid of each new parent, as JSON.
fn edit_record(
    record: &Record,
    entry: &TranscriptEntry,
    edits: &[Edit],
    uuids: &HashMap<usize, String>,
    splices: &mut Splices,
) -> Result<()> {
    if record.kind != RecordKind::Mention {
        edit_content(record.content, &entry.slots, edits, splices);
    }
    for edit in edits {
        match edit {
            Edit::Block { change, .. } if record.kind == RecordKind::Mention => edit_mention(record, change, splices)?,
            Edit::Part { change: PartChange::EscapeControls, .. } if record.kind == RecordKind::Mention => {
                for value in record.sent() {
                    splices.replace_controls(value);
                }
            }
            // `edit_content` has already applied these edits.
            Edit::Block { .. }
            | Edit::Part {
                change: PartChange::Prepend(_) | PartChange::ResultsFirst | PartChange::EscapeControls,
                ..
            } => {}
            Edit::Part { change: PartChange::Fill(text), .. } => fill(record, text, splices),
            Edit::Part { change: PartChange::FixSurrogates, .. } => {
                for value in record.sent() {
                    splices.replace_lone_surrogates(value);
                }
            }
            Edit::Record(RecordChange::Relink { parent, .. }) => {
                splices.set(record.value, record.kind.link_key(), parent.map_or("null", |parent| &uuids[&parent]));
            }
            // The client recognises an error marker by its text as well as by these fields, so both must change.
            Edit::Record(RecordChange::Dismiss) => {
                splices.remove_fields(
                    record.value,
                    &["error", "apiError", "apiErrorParams", "errorDetails", "healsDistinctCarrier"],
                );
                fill(record, DISMISSED, splices);
            }
            Edit::Record(RecordChange::Mark(mark)) => splices.set(record.value, MARK, mark),
            Edit::Record(RecordChange::MessageId(id)) => splices.set_text(record.body, "id", id),
            Edit::Record(RecordChange::Usage(tokens)) => report_usage(record.body.get("usage"), *tokens, splices),
            _ => return Err(Error::unfit_edit("a transcript")),
        }
    }
    Ok(())
}

/// Rewrites a reply's `usage` so that the client reads `tokens` as the size of the conversation.
fn report_usage(usage: Value, tokens: u64, splices: &mut Splices) {
    if !usage.is_object() {
        return;
    }
    splices.set(usage, "input_tokens", &tokens.to_string());
    for count in usage.pick(["cache_creation_input_tokens", "cache_read_input_tokens"]) {
        if count.is_present() {
            splices.replace(count.span(), "0");
        }
    }
    // If `iterations` is there, the client reads the size from its last entry instead.
    splices.remove_fields(usage, &["iterations"]);
}

/// Replaces the record's whole content with `text`.
fn fill(record: &Record, text: &str, splices: &mut Splices) {
    let content = format!("[{}]", text_block(text));
    match record.kind {
        RecordKind::Mention => mention_to_text(record, text, splices),
        RecordKind::Queued => splices.set(record.body, "prompt", &content),
        _ if record.body.is_object() => splices.set(record.body, "content", &content),
        kind => {
            let role = if kind == RecordKind::User { "user" } else { "assistant" };
            splices.set(record.value, "message", &format!(r#"{{"role":"{role}","content":{content}}}"#));
        }
    }
}

/// Edits a file that was named with `@`.
fn edit_mention(record: &Record, change: &BlockChange, splices: &mut Splices) -> Result<()> {
    let file = record.content.get("file");
    match change {
        BlockChange::ToText(text) => mention_to_text(record, text, splices),
        BlockChange::Remove { placeholder } => mention_to_text(record, &placeholder.to_string(), splices),
        BlockChange::Relabel(format) => splices.set_text(file, "type", format.media_type()),
        BlockChange::Payload { base64, format } => {
            splices.set(file, "base64", &format!("\"{base64}\""));
            if let Some(format) = format {
                splices.set_text(file, "type", format.media_type());
            }
        }
        _ => return Err(Error::unfit_edit("a file that a prompt names")),
    }
    Ok(())
}

/// Rewrites a file that was named with `@` as a text file that holds `text`.
fn mention_to_text(record: &Record, text: &str, splices: &mut Splices) {
    let path = quote(&record.body.get("filename").text_or_empty());
    let file = format!(r#"{{"filePath":{path},"content":{},"numLines":1,"startLine":1,"totalLines":1}}"#, quote(text));
    splices.replace(record.content.span(), format!(r#"{{"type":"text","file":{file}}}"#));
    // Newer clients save the text that they rendered from the file, and would keep sending that instead of the new
    // text.
    splices.remove_fields(record.value, &["rendered", "renderedRole"]);
}
