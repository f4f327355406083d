//! Writes a thread's history as a `compacted` record, such that Codex sends the same items as before, apart from the
//! fixes.
//!
//! Codex uses the items of a compaction unchanged. So this module does what Codex does when it loads ordinary records:
//! it leaves out the items that are not sent, and shortens long outputs. A compaction also makes Codex forget which
//! instructions it has given the model, so the records that track them are repeated after the compaction.

use super::item::ItemRole;
use super::outline::{OURS, OutlineKind};
use super::thread::ItemIndex;
use super::{CodexTranscript as Codex, edit, order, schema};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::truncation::Budget;
use crate::api_error::{MARK, Mark};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Splices, Value, quote};
use crate::memory;

/// Codex reads these fields only from the last compaction, so ours must copy them from the previous one.
const INHERITED: [&str; 2] = ["retained_context", "guardian_history"];
/// The budget for the prompts before a compaction that lists no items. Codex spends it on the newest prompts first.
const KEPT_PROMPTS: Budget = Budget::Tokens(20_000);

/// An item and its metadata, both as JSON.
type HistoryEntry = (String, Option<String>);

/// Returns the type and payload of each record to append: the compaction, and the records that must accompany it.
pub fn records(codex: &Codex, draft: &Draft, mark: &Mark) -> Result<Vec<(String, String)>> {
    let Codex { outline, thread, .. } = codex;
    let (items, metadata): (Vec<_>, Vec<_>) = entries(codex, draft)?.into_iter().unzip();
    let mut fields = vec![
        format!(r#""message":"","origin":"{OURS}","{MARK}":{}"#, mark.to_json()),
        format!(r#""replacement_history":[{}]"#, items.join(",")),
    ];
    if metadata.iter().any(Option::is_some) {
        let metadata: Vec<_> = metadata.iter().map(|entry| entry.as_deref().unwrap_or("{}")).collect();
        fields.push(format!(r#""replacement_history_metadata":[{}]"#, metadata.join(",")));
    }
    if let Some(earlier) = thread.last_compaction {
        outline.read(draft, earlier, |record| {
            let values = INHERITED.into_iter().zip(record.get("payload").pick(INHERITED));
            let present = values.filter(|(_, value)| value.is_present());
            fields.extend(present.map(|(key, value)| format!(r#""{key}":{}"#, value.to_json())));
        })?;
    }
    let payload = format!("{{{}}}", fields.join(","));
    if payload.len() > jsonl::MAX_LINE {
        return Err(Error::LineTooLong { offset: draft.sources[0].len });
    }
    let mut records = vec![("compacted".to_owned(), payload)];
    for record in thread.baseline(outline) {
        records.push(outline.read(draft, record, copy_record)?);
    }
    // Wrap the records in a turn of their own. Otherwise Codex would treat them as part of the turn that was rolled
    // back, and skip them.
    if thread.ends_in_rollback {
        let event = |type_| ("event_msg".to_owned(), format!(r#"{{"type":"{type_}","turn_id":"{OURS}"}}"#));
        records.insert(0, event("task_started"));
        records.push(event("task_complete"));
    }
    Ok(records)
}

/// Returns a record's type and payload, for appending a copy. `turn_id` is left out, because the copy is not part of
/// the original turn.
pub fn copy_record(record: Value) -> (String, String) {
    let fields = record.get("payload").fields().filter(|(key, _)| !key.is("turn_id"));
    let fields: Vec<_> = fields.map(|(key, value)| format!("{}:{}", key.to_json(), value.to_json())).collect();
    (record.get("type").to_display_text(), format!("{{{}}}", fields.join(",")))
}

/// Returns the items that Codex sends, in the order in which the new compaction lists them.
fn entries(codex: &Codex, draft: &Draft) -> Result<Vec<HistoryEntry>> {
    let Codex { outline, thread, .. } = codex;
    memory::claim(thread.history.iter().map(|&position| outline.item(position).span.len()).sum::<usize>() * 6);
    let mut sent = kept_prompts(codex, draft, &thread.history[..thread.history.kept_prompts()])?;
    let budget = codex.output_budget(draft)?;
    let mut entries = Vec::new();
    for positions in thread.live().chunk_by(|first, second| first.record == second.record) {
        let is_listed =
            matches!(outline.records[positions[0].record].kind, OutlineKind::Compaction { is_listed: true, .. });
        outline.read(draft, positions[0].record, |record| {
            if is_listed {
                // A rollback may have removed some items from the end of the compaction's list.
                entries.extend(listed_entries(record.get("payload"), positions.len()));
            } else {
                entries.push(sent_entry(record, budget));
            }
        })?;
    }
    if codex.puts_outputs_first {
        sent.extend(order::with_outputs_first(codex).into_iter().filter_map(|index| entries[index].take()));
    } else {
        sent.extend(entries.into_iter().flatten());
    }
    Ok(sent)
}

/// Returns the text-only messages that Codex sends for the prompts before a compaction that lists no items.
fn kept_prompts(codex: &Codex, draft: &Draft, prompts: &[ItemIndex]) -> Result<Vec<HistoryEntry>> {
    let mut budget = KEPT_PROMPTS;
    let mut entries = Vec::new();
    for &position in prompts.iter().rev() {
        if budget.bytes() == 0 {
            break;
        }
        let texts: Vec<_> = codex.outline.read_item(draft, position, |prompt| {
            prompt.get("content").items().filter_map(|part| part.get("text").non_empty_text()).collect()
        })?;
        let text = texts.join("\n");
        entries.push((edit::message(ItemRole::User, &budget.spend(&text).unwrap_or(text)), None));
    }
    entries.reverse();
    Ok(entries)
}

/// Returns the first `count` items of an earlier compaction, with `None` for each one that Codex cannot send.
fn listed_entries(compaction: Value, count: usize) -> Vec<Option<HistoryEntry>> {
    let [items, metadata] = compaction.pick(["replacement_history", "replacement_history_metadata"]);
    let metadata = metadata.items().map(|entry| Some(entry.to_json())).chain(std::iter::repeat(None));
    let entry =
        |(item, metadata): (Value, _)| (schema::is_parsable(item) == Some(true)).then(|| (item.to_json(), metadata));
    items.items().zip(metadata).take(count).map(entry).collect()
}

/// Returns the item that Codex sends for a single-item record, or `None` if it sends nothing.
fn sent_entry(record: Value, budget: Budget) -> Option<HistoryEntry> {
    let metadata = record.get("metadata");
    let item = match RolloutLine::new(record) {
        RolloutLine::Response(item) if schema::is_sent(item, metadata) => {
            truncated(item, Budget::from_record(record).unwrap_or(budget))
        }
        RolloutLine::Communication(communication) => agent_message(communication)?,
        RolloutLine::Compacted(compaction) => {
            edit::message(ItemRole::User, &compaction.get("message").non_empty_text()?)
        }
        _ => return None,
    };
    Some((item, metadata.is_object().then(|| metadata.to_json())))
}

/// Returns the item's JSON with its output shortened as Codex would shorten it. All text parts of an output share one
/// budget. Once that is used up, the remaining parts are replaced by a line that counts them.
fn truncated(item: Value, mut budget: Budget) -> String {
    let output = item.get("output");
    if output.raw().len() <= budget.bytes() {
        return item.to_json();
    }
    let mut splices = Splices::default();
    let mut shorten = |budget: &mut Budget, text: Value| {
        if let Some(shortened) = text.text().and_then(|text| budget.spend(&text)) {
            splices.replace(text.span(), quote(&shortened));
        }
    };
    shorten(&mut budget, output);
    let mut omitted = Vec::new();
    for part in output.items().filter(|part| part.get("type").is("input_text")) {
        if budget.bytes() == 0 {
            omitted.push(part.span().start);
        } else {
            shorten(&mut budget, part.get("text"));
        }
    }
    if !omitted.is_empty() {
        let count = edit::text_part(ItemRole::User, &format!("[omitted {} text items ...]", omitted.len()));
        splices.insert(output.span().end - 1, format!(",{count}"));
        splices.remove_within(output, omitted);
    }
    let mut splices = splices.finish();
    for splice in &mut splices {
        splice.span = splice.span.start - item.span().start..splice.span.end - item.span().start;
    }
    String::from_utf8_lossy(&jsonl::apply(item.raw(), &splices)).into_owned()
}

/// Returns the item that Codex sends for an `inter_agent_communication` record.
fn agent_message(communication: Value) -> Option<String> {
    let [author, recipient, text] = communication.pick(["author", "recipient", "content"]).map(Value::text);
    let (author, recipient) = author.zip(recipient)?;
    let content = match communication.get("encrypted_content").text() {
        Some(encrypted) => {
            let kind = if communication.get("trigger_turn").is_true() { "NEW_TASK" } else { "MESSAGE" };
            let heading = format!("Message Type: {kind}\nTask name: {recipient}\nSender: {author}\nPayload:\n");
            let heading = edit::text_part(ItemRole::User, &heading);
            format!(r#"{heading},{{"type":"encrypted_content","encrypted_content":{}}}"#, quote(&encrypted))
        }
        None => edit::text_part(ItemRole::User, &text?),
    };
    let mut fields = format!(r#""author":{},"recipient":{},"content":[{content}]"#, quote(&author), quote(&recipient));
    for key in ["id", super::room::LABELS] {
        let value = communication.get(key);
        if !value.is_nullish() {
            fields = format!(r#"{fields},"{key}":{}"#, value.to_json());
        }
    }
    Some(format!(r#"{{"type":"agent_message",{fields}}}"#))
}
