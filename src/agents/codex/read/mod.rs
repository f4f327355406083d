//! Imports a Codex thread by replaying its rollout, as Codex does when it resumes.
//!
//! `step` turns each record into a change to the history, and `replay` applies those changes in order. `response`
//! converts the API's items to ours, and uses `prompt` to tell the user's prompts from text that Codex injects. `head`
//! reads only the title, folder and first prompt, for lists of threads.

mod head;
mod prompt;
mod replay;
mod response;
mod step;

use std::path::Path;

pub use head::read_titles;
use replay::RolloutReplay;
use step::{StepBatch, ThreadSettings};

use super::files::{Ancestor, Lineage};
use super::record::RolloutLine;
use crate::error::Result;
use crate::import::item::{Item, Origin};
use crate::import::reader::{Catalog, Head, RawConversation, Reader};
use crate::import::{Input, Options, time};
use crate::job::JobContext;
use crate::jsonl::Value;

pub struct CodexReader;

impl Reader for CodexReader {
    fn recognises(&self, record: Value) -> bool {
        is_rollout_record(record)
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        let lineage = Lineage::read(input)?;
        let mut replay = RolloutReplay::new(options);
        let mut started_at = None;
        let mut unknown = 0;
        let mut replay_batch = |steps: StepBatch| {
            time::keep_earliest(&mut started_at, steps.started_at);
            unknown += steps.unknown_records;
            for step in steps.all {
                replay.apply(step);
            }
            steps.settings
        };
        let mut unreadable = 0;
        for Ancestor { path, base } in lineage.ancestors.iter().rev() {
            let mut steps = StepBatch::default();
            unreadable += base.records(path, input.job, |record| {
                steps.add(record, options);
                true
            })?;
            replay_batch(steps);
        }
        // Ignore the ancestors' settings, because a fork's own header says which folder and provider it starts with.
        let mut settings = ThreadSettings::default();
        unreadable += input.fold_records(
            |steps: &mut StepBatch, record| steps.add(record, options),
            |steps| settings.update(replay_batch(steps)),
        )?;
        let mut gathered = replay.finish();
        gathered.head = head::from_lineage(&lineage)?;
        gathered.head.cwd = settings.cwd.or(gathered.head.cwd).map(crate::fs::plain_folder_name);
        if options.is_for_copy {
            gathered.provider = settings.provider.or(lineage.header.provider);
            gathered.head.title = head::read_title(input)?;
        }
        gathered.started_at = started_at;
        gathered.dropped.records = unreadable + unknown;
        gathered.omitted.inherited = u32::from(lineage.is_incomplete);
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        head::read(input)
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

/// Returns whether the item is a prompt from the user.
pub fn is_prompt(item: Value) -> bool {
    replay::is_prompt(&response::items(item, Options::default()))
}

/// Returns whether the item is a message that Codex injected with the user role, such as a skill's text.
pub fn is_injected(item: Value) -> bool {
    let is_from_user = |item: &Item| matches!(item, Item::User(Origin::Human | Origin::Summary, _));
    item.get("type").is("message") && !response::items(item, Options::default()).iter().any(is_from_user)
}

/// Returns whether the record identifies its file as a Codex rollout.
pub fn is_rollout_record(record: Value) -> bool {
    let [type_, payload, role, content, call_id, state] =
        record.pick(["type", "payload", "role", "content", "call_id", "record_type"]);
    match RolloutLine::new(record) {
        RolloutLine::Meta(_) if !payload.is_present() => record.get("instructions").is_present(),
        RolloutLine::Response(_) if !payload.is_present() => {
            let is_part = |part: Value| part.get("type").is_any(&["input_text", "output_text", "input_image"]);
            (type_.is("message") && role.is_present() && content.items().any(is_part)) || call_id.is_present()
        }
        RolloutLine::Bookkeeping => state.is("state"),
        RolloutLine::Unknown => false,
        _ => true,
    }
}
