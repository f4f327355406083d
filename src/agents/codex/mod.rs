//! Codex: replays a rollout as Codex does on a resume.

mod files;
mod history;
mod prompt;
mod response;

use crate::error::Result;
use crate::import::format::{Draft, Format, Found, Head};
use crate::import::item::{Item, Loss, typed_text};
use crate::import::{Input, Options, markup, time};
use crate::jsonl::{Kind, Value};
use files::Lineage;
use history::History;

pub static FORMAT: Format =
    Format { name: "codex", recognises, read, head, find: files::find, is_filed_under: |_, _| false };

/// A rollout's line. The oldest generation wrote a header and bare items, the later ones wrap each in an envelope.
enum Entry<'a> {
    Meta(Value<'a>),
    TurnContext(Value<'a>),
    Response(Value<'a>),
    Compacted(Value<'a>),
    Event(Value<'a>),
    /// Conversation in a form that no reader here knows.
    Unmapped,
    Bookkeeping,
    Unknown,
}

impl<'a> Entry<'a> {
    fn new(record: Value<'a>) -> Self {
        let [type_, payload, id, timestamp, state] = record.pick(["type", "payload", "id", "timestamp", "record_type"]);
        match (type_.bytes().as_deref(), payload.kind()) {
            (Some(b"session_meta"), Kind::Object) => Self::Meta(payload),
            (Some(b"turn_context"), Kind::Object) => Self::TurnContext(payload),
            (Some(b"response_item"), Kind::Object) => Self::Response(payload),
            (Some(b"compacted"), Kind::Object) => Self::Compacted(payload),
            (Some(b"event_msg"), Kind::Object) => Self::Event(payload),
            (Some(b"inter_agent_communication"), Kind::Object) => Self::Unmapped,
            (Some(b"response_item" | b"compacted"), _) => Self::Unknown,
            (Some(_), Kind::Missing) => Self::Response(record),
            (Some(_), _) => Self::Bookkeeping,
            (None, _) if state.is_present() => Self::Bookkeeping,
            (None, _) if id.is_present() && timestamp.is_present() => Self::Meta(record),
            (None, _) => Self::Unknown,
        }
    }
}

fn recognises(record: Value) -> bool {
    let [type_, payload, role, content, call_id, state] =
        record.pick(["type", "payload", "role", "content", "call_id", "record_type"]);
    match Entry::new(record) {
        Entry::Meta(_) if !payload.is_present() => record.get("instructions").is_present(),
        Entry::Response(_) if !payload.is_present() => {
            let is_part =
                |part: Value| ["input_text", "output_text", "input_image"].iter().any(|name| part.get("type").is(name));
            (type_.is("message") && role.is_present() && content.items().any(is_part)) || call_id.is_present()
        }
        Entry::Bookkeeping => state.is("state"),
        Entry::Unknown => false,
        _ => true,
    }
}

fn read(input: &Input, options: &Options) -> Result<Draft> {
    let lineage = Lineage::of(input, &[])?;
    let (mut history, mut started_at, mut unknown) = (History::new(options), None, 0);
    let unreadable = lineage.records(|record| {
        time::keep_earliest(&mut started_at, time::of(record.get("timestamp")));
        match Entry::new(record) {
            Entry::Response(item) => history.add(item),
            Entry::Compacted(compacted) => history.compact(compacted),
            Entry::Event(event) => history.apply_event(event),
            Entry::Unmapped => history.add_items(vec![Item::Lost(Loss::Unmapped)]),
            Entry::Unknown => unknown += 1,
            Entry::Meta(_) | Entry::TurnContext(_) | Entry::Bookkeeping => {}
        }
        true
    })?;
    let mut draft = history.finish();
    draft.started_at = started_at;
    draft.dropped.records = unreadable + unknown;
    draft.omitted.inherited = usize::from(lineage.is_incomplete);
    Ok(draft)
}

fn head(input: &Input, neighbours: &[Found]) -> Result<Head> {
    let lineage = Lineage::of(input, neighbours)?;
    let (mut head, options) = (Head { cwd: lineage.own.cwd.clone(), ..Head::default() }, Options::default());
    // A listing hides it, whatever it holds.
    if lineage.own.is_subagent && !neighbours.is_empty() {
        return Ok(head);
    }
    lineage.records(|record| {
        match Entry::new(record) {
            // The working directory is stated before the first reply, or never.
            Entry::Response(item) if head.preview.is_some() && item.get("role").is("assistant") => return false,
            Entry::Meta(context) | Entry::TurnContext(context) => {
                head.cwd = head.cwd.take().or_else(|| context.get("cwd").filled_text());
            }
            Entry::Response(item) if item.get("role").is("user") => {
                head.is_session = !lineage.own.is_subagent;
                head.cwd = head.cwd.take().or_else(|| cwd_in_context(item));
                head.preview = head.preview.take().or_else(|| typed_text(&response::items(item, false, &options)));
            }
            _ => {}
        }
        head.is_incomplete()
    })?;
    Ok(head)
}

/// The oldest rollouts have the working directory only in what they tell the model.
fn cwd_in_context(message: Value) -> Option<String> {
    message.get("content").items().filter_map(|part| part.get("text").text()).find_map(|text| {
        markup::inner(&text, "cwd").filter(|_| markup::whole(&text) == Some("environment_context")).map(str::to_owned)
    })
}
