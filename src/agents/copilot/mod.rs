//! Reads Copilot CLI sessions. A session is a log of events, which is replayed in file order.
//!
//! `lines` reads the events, `events` converts them into items, and `workspace` reads the title from a separate file.
//! This module tracks compactions and lists the sessions.

mod events;
mod lines;
mod workspace;

use std::path::Path;

use events::Events;
use foldhash::HashMap;

use crate::agents::Profile;
use crate::error::Result;
use crate::import::ledger::{Ledger, RecordStatus};
use crate::import::reader::{Catalog, CatalogEntry, Head, RawConversation, Reader};
use crate::import::{Input, Options, lenient, time};
use crate::job::JobContext;
use crate::jsonl::Value;

const EVENTS: &str = "events.jsonl";

pub static PROFILE: Profile = Profile {
    name: "copilot",
    title: "Copilot CLI",
    variables: &["COPILOT_HOME"],
    places: |homes| vec![homes.variable_or("COPILOT_HOME", ".copilot")],
    reader: &CopilotReader,
    target: None,
    backend: None,
};

struct CopilotReader;

impl Reader for CopilotReader {
    fn recognises(&self, record: Value) -> bool {
        let [type_, data] = record.pick(["type", "data"]);
        let distinctive = ["session.start", "user.message", "assistant.message", "tool.execution_complete"];
        data.is_object() && type_.is_any(&distinctive)
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        let mut gathered = RawConversation::default();
        let mut ledger = Ledger::default();
        let mut events = Events::new(options);
        // Compaction runs in the background, so its summary covers only the events before its start.
        let mut compaction_start = None;
        // A skill's text is saved twice: when it is invoked, and when it is sent to the model. This maps each skill's
        // name to the ledger index of the first copy, so that the second copy can replace it.
        let mut invoked = HashMap::default();
        gathered.dropped.records += lines::records(input, |record| {
            let Some([type_, data]) = own_event(record) else { return true };
            gathered.head.cwd = folder_in(type_, data).or(gathered.head.cwd.take());
            time::keep_earliest(
                &mut gathered.started_at,
                time::parse(data.get("startTime").or(record.get("timestamp"))),
            );
            let items = events.items(type_, data);
            gathered.head.observe(&items);
            if let Some(place) = delivered_skill(type_, data).and_then(|name| invoked.remove(&name)) {
                ledger.retract(place);
            }
            match type_.bytes().as_deref() {
                None => gathered.dropped.records += 1,
                Some(b"session.compaction_start") => compaction_start = Some(ledger.end()),
                Some(b"session.compaction_complete") => {
                    let first_kept = compaction_start.take().unwrap_or(ledger.end());
                    if !items.is_empty() {
                        ledger.compact(first_kept, items);
                    }
                }
                Some(b"session.context_cleared") => {
                    compaction_start = None;
                    ledger.compact(ledger.end(), items);
                }
                Some(b"skill.invoked" | b"skill.invoked_ref") if !items.is_empty() => {
                    invoked.insert(data.get("name").text_or_empty(), ledger.end());
                    ledger.add(RecordStatus::Live, items);
                }
                Some(b"assistant.message") => {
                    invoked.clear();
                    ledger.add(RecordStatus::Live, items);
                }
                Some(_) => ledger.add(RecordStatus::Live, items),
            }
            true
        })?;

        ledger.finish(options.history, &mut gathered);
        if options.is_for_copy || gathered.head.cwd.is_none() {
            workspace::complete(&mut gathered.head, input);
        }
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        let mut head = Head::default();
        let mut events = Events::new(Options::default());
        lines::records(input, |record| {
            if let Some([type_, data]) = own_event(record) {
                head.cwd = folder_in(type_, data).or(head.cwd.take());
                head.observe(&events.items(type_, data));
            }
            head.preview.is_none()
        })?;
        let moved_to = input.find_last(&["\"session.resume\"", "\"session.context_changed\""], |record| {
            let [type_, data] = own_event(record)?;
            folder_in(type_, data)
        })?;
        head.cwd = moved_to.or(head.cwd);
        workspace::complete(&mut head, input);
        Ok(head)
    }

    /// Lists `session-state/<id>/events.jsonl`, and the `session-state/<id>.jsonl` files of older releases.
    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        let listed = |entry: std::fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            match name.strip_suffix(".jsonl") {
                Some(id) => CatalogEntry::file(id, entry.path()),
                None => CatalogEntry::file(name, entry.path().join(EVENTS)),
            }
        };
        let sessions = lenient::children(&home.join("session-state"), job).into_iter().map(listed).collect();
        Catalog::from_files(sessions, job, &Self)
    }
}

/// Returns an event's type and data, or `None` for a subagent's event. Subagents write to the same log as the session.
fn own_event(record: Value<'_>) -> Option<[Value<'_>; 2]> {
    let [type_, data, agent] = record.pick(["type", "data", "agentId"]);
    if agent.or(data.get("parentToolCallId")).is_nullish() { Some([type_, data]) } else { None }
}

/// Returns the session's new working folder, if this event sets one.
fn folder_in(type_: Value, data: Value) -> Option<String> {
    match &*type_.bytes()? {
        b"session.start" | b"session.resume" => data.get("context").get("cwd").non_empty_text(),
        b"session.context_changed" => data.get("cwd").non_empty_text(),
        _ => None,
    }
}

/// Returns the name of the skill whose text this event sends to the model, if any.
fn delivered_skill(type_: Value, data: Value) -> Option<String> {
    if !matches!(&*type_.bytes()?, b"user.message" | b"skill.context_delivered" | b"skill.context_delivered_ref") {
        return None;
    }
    Some(data.get("source").text()?.strip_prefix("skill-")?.to_owned())
}
