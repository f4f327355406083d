//! What each record does to a thread's history. A step does not depend on other records, so a large file's steps are
//! made on several cores, and then replayed in order.

use super::response;
use crate::agents::codex::record::RolloutLine;
use crate::import::item::{Item, Loss};
use crate::import::{Options, time};
use crate::jsonl::Value;

pub enum Step {
    Add(Vec<Item>),
    /// A message of pictures alone, which is either the user's or `view_image`'s.
    AddPictures(Vec<Item>),
    /// The JSON of the `compacted` record's payload.
    Compact(Vec<u8>),
    RollBack(usize),
    /// The id of a call that has failed.
    Fail(String),
    /// The tokens of the last request.
    Usage(u64),
}

impl Step {
    pub fn of_item(item: Value, options: &Options) -> Self {
        let [role, content] = item.pick(["role", "content"]);
        let is_pictures = role.is("user")
            && content.items().next().is_some()
            && content.items().all(|part| part.get("type").is("input_image"));
        (if is_pictures { Self::AddPictures } else { Self::Add })(response::items(item, options))
    }

    fn of_event(event: Value, options: &Options) -> Option<Self> {
        let [type_, item, result] = event.pick(["type", "item", "result"]);
        match &*type_.bytes()? {
            b"thread_rolled_back" => Some(Self::RollBack(event.get("num_turns").number().unwrap_or(0))),
            b"item_completed" if item.get("status").is("failed") => item.get("id").text().map(Self::Fail),
            b"mcp_tool_call_end" if result.get("Err").is_present() || result.get("Ok").get("isError").is_true() => {
                event.get("call_id").text().map(Self::Fail)
            }
            b"token_count" if options.max_tokens.is_some() => {
                event.get("info").get("last_token_usage").get("input_tokens").number().map(Self::Usage)
            }
            _ => None,
        }
    }
}

/// The steps of a run of consecutive records.
#[derive(Default)]
pub struct Steps {
    pub all: Vec<Step>,
    pub started_at: Option<i64>,
    pub unknown_records: usize,
}

impl Steps {
    pub fn add(&mut self, record: Value, options: &Options) {
        time::keep_earliest(&mut self.started_at, time::of(record.get("timestamp")));
        match RolloutLine::new(record) {
            RolloutLine::Response(item) => self.all.push(Step::of_item(item, options)),
            RolloutLine::Compacted(compacted) => self.all.push(Step::Compact(compacted.raw().to_vec())),
            RolloutLine::Event(event) => self.all.extend(Step::of_event(event, options)),
            RolloutLine::Unmapped => self.all.push(Step::Add(vec![Item::Lost(Loss::Unmapped)])),
            RolloutLine::Unknown => self.unknown_records += 1,
            RolloutLine::Meta(_) | RolloutLine::TurnContext(_) | RolloutLine::Bookkeeping => {}
        }
    }
}
