//! Writes a thread's history as a `compacted` record, after which Codex sends exactly what it sent before.
//!
//! Codex installs the items of such a record as they stand. So this module does what Codex does when it loads ordinary
//! records: it leaves out the items that are not sent, and shortens long outputs. A compaction also makes Codex forget
//! which instructions it has given the model, so the records that tell it follow the compaction again.

use super::item::Role;
use super::outline::{Event, OURS};
use super::thread::ItemIndex;
use super::{CodexTranscript as Codex, edit, order, schema};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::truncation::Budget;
use crate::api_error::{MARK, Mark};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Kind, Splices, Value, quote};
use crate::memory;

/// The fields of an earlier compaction that Codex takes from the last one only.
const INHERITED: [&str; 2] = ["retained_context", "guardian_history"];
/// How much Codex sends of the prompts before a compaction that lists no items. The newest come first.
const KEPT_PROMPTS: Budget = Budget::Tokens(20_000);

/// An item and its metadata, both as JSON.
type Entry = (String, Option<String>);

/// The type and the payload of each record to append.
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
        records.push(outline.read(draft, record, copy_of)?);
    }
    // Codex would count the records as part of the turn that was rolled back, and skip them.
    if thread.ends_in_rollback {
        let event = |type_| ("event_msg".to_owned(), format!(r#"{{"type":"{type_}","turn_id":"{OURS}"}}"#));
        records.insert(0, event("task_started"));
        records.push(event("task_complete"));
    }
    Ok(records)
}

/// A record's type and payload. The copy names no turn, because it does not stand in the turn of the original.
pub fn copy_of(record: Value) -> (String, String) {
    let fields = record.get("payload").members().filter(|(key, _)| !key.is("turn_id"));
    let fields: Vec<_> = fields.map(|(key, value)| format!("{}:{}", key.to_json(), value.to_json())).collect();
    (record.get("type").to_words(), format!("{{{}}}", fields.join(",")))
}

fn entries(codex: &Codex, draft: &Draft) -> Result<Vec<Entry>> {
    let Codex { outline, thread, .. } = codex;
    memory::claim(thread.history.iter().map(|&place| outline.item(place).span.len()).sum::<usize>() * 6);
    let mut sent = kept_prompts(codex, draft, &thread.history[..thread.history.kept_prompts()])?;
    let budget = codex.output_budget(draft)?;
    let mut entries = Vec::new();
    for places in thread.live().chunk_by(|first, second| first.record == second.record) {
        let is_listed = matches!(outline.records[places[0].record].event, Event::Compaction { is_listed: true, .. });
        outline.read(draft, places[0].record, |record| {
            if is_listed {
                // A rollback can have removed the last of the compaction's items.
                entries.extend(listed_entries(record.get("payload"), places.len()));
            } else {
                entries.push(entry_of(record, budget));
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

fn kept_prompts(codex: &Codex, draft: &Draft, prompts: &[ItemIndex]) -> Result<Vec<Entry>> {
    let mut budget = KEPT_PROMPTS;
    let mut entries = Vec::new();
    for &place in prompts.iter().rev() {
        if budget.bytes() == 0 {
            break;
        }
        let texts: Vec<_> = codex.outline.read_item(draft, place, |prompt| {
            prompt.get("content").items().filter_map(|part| part.get("text").filled_text()).collect()
        })?;
        let text = texts.join("\n");
        entries.push((edit::message(Role::User, &budget.spend(&text).unwrap_or(text)), None));
    }
    entries.reverse();
    Ok(entries)
}

fn listed_entries(compaction: Value, count: usize) -> Vec<Option<Entry>> {
    let [items, metadata] = compaction.pick(["replacement_history", "replacement_history_metadata"]);
    let metadata = metadata.items().map(|entry| Some(entry.to_json())).chain(std::iter::repeat(None));
    let entry =
        |(item, metadata): (Value, _)| (schema::is_parsable(item) == Some(true)).then(|| (item.to_json(), metadata));
    items.items().zip(metadata).take(count).map(entry).collect()
}

/// What Codex makes of a record that holds one item. `None` if it sends nothing for it.
fn entry_of(record: Value, budget: Budget) -> Option<Entry> {
    let metadata = record.get("metadata");
    let item = match RolloutLine::new(record) {
        RolloutLine::Response(item) if schema::is_sent(item, metadata) => {
            truncated(item, Budget::of_record(record).unwrap_or(budget))
        }
        RolloutLine::Communication(communication) => agent_message(communication)?,
        RolloutLine::Compacted(compaction) => edit::message(Role::User, &compaction.get("message").filled_text()?),
        _ => return None,
    };
    Some((item, (metadata.kind() == Kind::Object).then(|| metadata.to_json())))
}

/// The texts of one output share its budget. Those that come after it has run out are replaced by their count.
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
        let count = edit::text_part(Role::User, &format!("[omitted {} text items ...]", omitted.len()));
        splices.insert(output.span().end - 1, format!(",{count}"));
        splices.remove_within(output, omitted);
    }
    let mut splices = splices.finish();
    for splice in &mut splices {
        splice.span = splice.span.start - item.span().start..splice.span.end - item.span().start;
    }
    String::from_utf8_lossy(&jsonl::apply(item.raw(), &splices)).into_owned()
}

/// The item that Codex sends for an `inter_agent_communication` record.
fn agent_message(communication: Value) -> Option<String> {
    let [author, recipient, text] = communication.pick(["author", "recipient", "content"]).map(Value::text);
    let (author, recipient) = author.zip(recipient)?;
    let content = match communication.get("encrypted_content").text() {
        Some(encrypted) => {
            let kind = if communication.get("trigger_turn").is_true() { "NEW_TASK" } else { "MESSAGE" };
            let heading = format!("Message Type: {kind}\nTask name: {recipient}\nSender: {author}\nPayload:\n");
            let heading = edit::text_part(Role::User, &heading);
            format!(r#"{heading},{{"type":"encrypted_content","encrypted_content":{}}}"#, quote(&encrypted))
        }
        None => edit::text_part(Role::User, &text?),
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
