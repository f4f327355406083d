//! Codex: replays a rollout as Codex does on a resume.

pub(super) mod head;
mod prompt;
mod replay;
mod response;
mod step;

use std::path::Path;

use super::files::{Ancestor, Lineage};
use super::record::RolloutLine;
use crate::error::Result;
use crate::import::item::{Item, Origin};
use crate::import::reader::{Catalog, Gathered, Head, Reader, Sample};
use crate::import::{Input, Options, time};
use crate::job::JobContext;
use crate::jsonl::Value;
pub use head::titles_in;
use replay::Replay;
use step::{Setting, Steps};

pub struct Rollouts;

impl Reader for Rollouts {
    fn recognises(&self, sample: Sample) -> bool {
        matches!(sample, Sample::Record(record) if is_rollout_record(record))
    }

    fn read(&self, input: &Input, options: &Options) -> Result<Gathered> {
        let lineage = Lineage::read(input)?;
        let (mut replay, mut started_at, mut unknown) = (Replay::new(options), None, 0);
        let mut take = |steps: Steps| {
            time::keep_earliest(&mut started_at, steps.started_at);
            unknown += steps.unknown_records;
            for step in steps.all {
                replay.take(step);
            }
            steps.setting
        };
        let mut unreadable = 0;
        for Ancestor { path, base } in lineage.ancestors.iter().rev() {
            let mut steps = Steps::default();
            unreadable += base.records(path, input.job, |record| {
                steps.add(record, options);
                true
            })?;
            take(steps);
        }
        // A fork's header says where it starts, whatever its ancestors had.
        let mut setting = Setting::default();
        unreadable += input.fold_records(
            |steps: &mut Steps, record| steps.add(record, options),
            |steps| setting.update(take(steps)),
        )?;
        let mut gathered = replay.finish();
        gathered.head = head::of_lineage(&lineage)?;
        gathered.head.cwd = setting.cwd.or(gathered.head.cwd).map(crate::fs::plainly_spelt);
        if options.copy.is_some() {
            gathered.provider = setting.provider.or(head::provider(input)?);
            gathered.head.title = head::title_of(input)?;
        }
        gathered.started_at = started_at;
        gathered.dropped.records = unreadable + unknown;
        gathered.omitted.inherited = usize::from(lineage.is_incomplete);
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        head::head(input)
    }

    fn cwd_of(&self, record: Value) -> Option<String> {
        record.get("payload").get("cwd").text()
    }

    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        head::catalog(home, job)
    }

    fn output_body<'a>(&self, output: &'a str) -> &'a str {
        response::output_body(output)
    }
}

/// Whether the item is something that the user typed.
pub fn is_prompt(item: Value) -> bool {
    replay::is_prompt(&response::items(item, &Options::default()))
}

/// Whether the item is a message that Codex has sent in the user's name, such as a skill's text.
pub fn is_injected(item: Value) -> bool {
    let is_the_users = |item: &Item| matches!(item, Item::User(Origin::Human | Origin::Summary, _));
    item.get("type").is("message") && !response::items(item, &Options::default()).iter().any(is_the_users)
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
