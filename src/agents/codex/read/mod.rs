//! Codex: replays a rollout as Codex does on a resume.

mod history;
mod prompt;
mod response;

use super::files::{self, Lineage};
use super::record::RolloutLine;
use crate::error::Result;
use crate::import::format::{Draft, Format, Found, Head};
use crate::import::item::{Item, Loss, typed_text};
use crate::import::{Input, Options, markup, time};
use crate::jsonl::Value;
use history::History;

pub static FORMAT: Format = Format { name: "codex", recognises, read, head, find, is_filed_under: |_, _| false };

fn recognises(record: Value) -> bool {
    let [type_, payload, role, content, call_id, state] =
        record.pick(["type", "payload", "role", "content", "call_id", "record_type"]);
    match RolloutLine::new(record) {
        RolloutLine::Meta(_) if !payload.is_present() => record.get("instructions").is_present(),
        RolloutLine::Response(_) if !payload.is_present() => {
            let is_part =
                |part: Value| ["input_text", "output_text", "input_image"].iter().any(|name| part.get("type").is(name));
            (type_.is("message") && role.is_present() && content.items().any(is_part)) || call_id.is_present()
        }
        RolloutLine::Bookkeeping => state.is("state"),
        RolloutLine::Unknown => false,
        _ => true,
    }
}

fn read(input: &Input, options: &Options) -> Result<Draft> {
    let lineage = Lineage::of(input)?;
    let (mut history, mut started_at, mut unknown) = (History::new(options), None, 0);
    let unreadable = lineage.records(|record| {
        time::keep_earliest(&mut started_at, time::of(record.get("timestamp")));
        match RolloutLine::new(record) {
            RolloutLine::Response(item) => history.add(item),
            RolloutLine::Compacted(compacted) => history.compact(compacted),
            RolloutLine::Event(event) => history.apply_event(event),
            RolloutLine::Unmapped => history.add_items(vec![Item::Lost(Loss::Unmapped)]),
            RolloutLine::Unknown => unknown += 1,
            RolloutLine::Meta(_) | RolloutLine::TurnContext(_) | RolloutLine::Bookkeeping => {}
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
    let lineage = Lineage::of(input)?;
    let (mut head, options) = (Head { cwd: lineage.own.cwd.clone(), ..Head::default() }, Options::default());
    // A listing hides it, whatever it holds.
    if lineage.own.is_internal && !neighbours.is_empty() {
        return Ok(head);
    }
    lineage.records(|record| {
        match RolloutLine::new(record) {
            // The working directory is stated before the first reply, or never.
            RolloutLine::Response(item) if head.preview.is_some() && item.get("role").is("assistant") => return false,
            RolloutLine::Meta(context) | RolloutLine::TurnContext(context) => {
                head.cwd = head.cwd.take().or_else(|| context.get("cwd").filled_text());
            }
            RolloutLine::Response(item) if item.get("role").is("user") => {
                head.is_session = !lineage.own.is_internal;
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

fn find(home: &std::path::Path, watch: &crate::watch::Watch) -> Result<Vec<Found>> {
    let found = |one: files::Rollout| Found { id: one.thread_id, path: one.path, is_superseded: one.is_superseded };
    Ok(files::rollouts(home, watch)?.into_iter().map(found).collect())
}
