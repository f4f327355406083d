//! Copilot CLI: a log of events, replayed in file order.

mod events;
mod workspace;

use std::path::{Path, PathBuf};

use crate::agents::{Environment, Profile};
use crate::error::Result;
use crate::import::ledger::{Fate, Ledger};
use crate::import::reader::{Catalog, Gathered, Head, Listed, Reader, Sample};
use crate::import::{Input, Options, lenient, time};
use crate::jsonl::{Kind, Value};
use crate::watch::Watch;
use events::Events;

const EVENTS: &str = "events.jsonl";

pub static PROFILE: Profile = Profile {
    name: "copilot",
    title: "Copilot CLI",
    variables: &["COPILOT_HOME"],
    places,
    reader: &EventLogs,
    target: None,
    resume: None,
};

fn places(environment: &Environment) -> Vec<PathBuf> {
    vec![environment.path("COPILOT_HOME").unwrap_or_else(|| environment.user_home.join(".copilot"))]
}

struct EventLogs;

impl Reader for EventLogs {
    fn recognises(&self, sample: Sample) -> bool {
        let Sample::Record(record) = sample else { return false };
        let [type_, data] = record.pick(["type", "data"]);
        let telling = ["session.start", "user.message", "assistant.message", "tool.execution_complete"];
        data.kind() == Kind::Object && telling.into_iter().any(|name| type_.is(name))
    }

    fn read(&self, input: &Input, options: &Options) -> Result<Gathered> {
        let (mut gathered, mut ledger, mut events) = (Gathered::default(), Ledger::default(), Events::new(options));
        // Compaction runs in the background, and sums up only what came before its start.
        let mut compaction_start = None;
        let unreadable = input.records(|record| {
            let Some([type_, data]) = own_event(record) else { return true };
            observe_start(&mut gathered.head, type_, data);
            time::keep_earliest(&mut gathered.started_at, time::of(data.get("startTime").or(record.get("timestamp"))));
            let items = events.items(type_, data);
            gathered.head.observe(&items);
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
                Some(_) => ledger.add(Fate::Live, items),
            }
            true
        })?;
        gathered.dropped.records += unreadable;
        ledger.settle(options.history, &mut gathered);
        if options.find_title || gathered.head.cwd.is_none() {
            workspace::complete(&mut gathered.head, input);
        }
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        let (mut head, options) = (Head::default(), Options::default());
        let mut events = Events::new(&options);
        input.records(|record| {
            if let Some([type_, data]) = own_event(record) {
                observe_start(&mut head, type_, data);
                head.observe(&events.items(type_, data));
            }
            head.preview.is_none()
        })?;
        workspace::complete(&mut head, input);
        Ok(head)
    }

    /// `session-state/<id>/events.jsonl`, and before that `session-state/<id>.jsonl`.
    fn catalog<'a>(&self, home: &Path, watch: &'a Watch) -> Catalog<'a> {
        let listed = |entry: std::fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            match name.strip_suffix(".jsonl") {
                Some(id) => Listed::file(id, entry.path()),
                None => Listed::file(name, entry.path().join(EVENTS)),
            }
        };
        let sessions = lenient::children(&home.join("session-state"), watch).into_iter().map(listed).collect();
        Catalog::of_files(sessions, watch, &Self)
    }
}

/// An event's type and data, unless it is a subagent's: those are written between the session's own.
fn own_event(record: Value<'_>) -> Option<[Value<'_>; 2]> {
    let [type_, data, agent] = record.pick(["type", "data", "agentId"]);
    agent.or(data.get("parentToolCallId")).is_nullish().then_some([type_, data])
}

fn observe_start(head: &mut Head, type_: Value, data: Value) {
    if type_.is("session.start") && head.cwd.is_none() {
        head.cwd = data.get("context").get("cwd").filled_text();
    }
}
