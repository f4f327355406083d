//! Codex: replays a rollout as Codex does on a resume.

mod head;
mod prompt;
mod replay;
mod response;

use super::files::Lineage;
use super::record::RolloutLine;
use crate::error::Result;
use crate::import::item::{Item, Loss};
use crate::import::reader::{Gathered, Reader, Sample};
use crate::import::{Input, Options, time};
use crate::jsonl::Value;
use head::{catalog, head};
use replay::Replay;

pub static READER: Reader = Reader { name: "codex", agent: "Codex", recognises, read, head, catalog };

fn recognises(sample: Sample) -> bool {
    matches!(sample, Sample::Record(record) if is_rollout_record(record))
}

/// Whether the item is something that the user typed.
pub fn is_prompt(item: Value) -> bool {
    replay::is_prompt(&response::items(item, false, &Options::default()))
}

pub fn is_rollout_record(record: Value) -> bool {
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

fn read(input: &Input, options: &Options) -> Result<Gathered> {
    let lineage = Lineage::of(input)?;
    let (mut replay, mut started_at, mut unknown) = (Replay::new(options), None, 0);
    let unreadable = lineage.records(|record| {
        time::keep_earliest(&mut started_at, time::of(record.get("timestamp")));
        match RolloutLine::new(record) {
            RolloutLine::Response(item) => replay.add(item),
            RolloutLine::Compacted(compacted) => replay.compact(compacted),
            RolloutLine::Event(event) => replay.apply_event(event),
            RolloutLine::Unmapped => replay.add_items(vec![Item::Lost(Loss::Unmapped)]),
            RolloutLine::Unknown => unknown += 1,
            RolloutLine::Meta(_) | RolloutLine::TurnContext(_) | RolloutLine::Bookkeeping => {}
        }
        true
    })?;
    let mut gathered = replay.finish();
    gathered.head = head::of_lineage(&lineage)?;
    if options.find_title {
        gathered.head.title = head::title_of(input)?;
    }
    gathered.started_at = started_at;
    gathered.dropped.records = unreadable + unknown;
    gathered.omitted.inherited = usize::from(lineage.is_incomplete);
    Ok(gathered)
}
