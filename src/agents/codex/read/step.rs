//! What each record does to a thread's history. A step does not depend on other records, so a large file's steps are
//! made on several cores, and then replayed in order.

use super::{prompt, response};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::write;
use crate::import::item::Item;
use crate::import::{Options, time};
use crate::jsonl::Value;

pub enum Step {
    Add(Vec<Item>),
    /// A message of pictures alone, which is either the user's or `view_image`'s.
    AddImages(Vec<Item>),
    /// The JSON of the `compacted` record's payload.
    Compact(Vec<u8>),
    /// A prompt that an event shows to be typed, though it looks like context.
    Typed(String),
    RollBack(usize),
    /// The id of a call that has failed.
    Fail(String),
    /// The tokens of the last request.
    Usage(u64),
}

impl Step {
    pub fn of_item(item: Value, options: &Options) -> Self {
        let [role, content] = item.pick(["role", "content"]);
        let is_images = role.is("user")
            && content.items().next().is_some()
            && content.items().all(|part| part.get("type").is("input_image"));
        let items = response::items(item, options);
        if is_images { Self::AddImages(items) } else { Self::Add(items) }
    }

    /// Codex has no mark for who wrote a user's message, so a conversion adds one to the record.
    fn of_record(record: Value, item: Value, options: &Options) -> Self {
        let mut step = Self::of_item(item, options);
        if let Self::Add(items) | Self::AddImages(items) = &mut step
            && let Some(Item::User(..)) = items.last()
            && let Some(marked) = write::marked_origin(record)
        {
            for item in items {
                if let Item::User(origin, _) = item {
                    *origin = marked;
                }
            }
        }
        step
    }

    fn of_event(event: Value, options: &Options) -> Option<Self> {
        let [type_, item, result] = event.pick(["type", "item", "result"]);
        match &*type_.bytes()? {
            b"user_message" => prompt::typed_like_context(event).map(Self::Typed),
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
    pub setting: Setting,
}

/// Where a thread runs, and under which provider. Each turn may change them.
#[derive(Default)]
pub struct Setting {
    pub cwd: Option<String>,
    pub provider: Option<String>,
}

impl Setting {
    fn observe(&mut self, settings: Value) {
        let [cwd, provider] = settings.pick(["cwd", "model_provider_id"]).map(Value::filled_text);
        self.update(Self { cwd, provider });
    }

    pub fn update(&mut self, later: Self) {
        self.cwd = later.cwd.or(self.cwd.take());
        self.provider = later.provider.or(self.provider.take());
    }
}

impl Steps {
    pub fn add(&mut self, record: Value, options: &Options) {
        time::keep_earliest(&mut self.started_at, time::parse(record.get("timestamp")));
        match RolloutLine::new(record) {
            RolloutLine::Response(item) => self.all.push(Step::of_record(record, item, options)),
            RolloutLine::Compacted(compacted) => self.all.push(Step::Compact(compacted.raw().to_vec())),
            RolloutLine::Event(event) => {
                self.setting.observe(event.get("thread_settings"));
                self.all.extend(Step::of_event(event, options));
            }
            RolloutLine::TurnContext(context) => self.setting.observe(context),
            RolloutLine::Communication(communication) => {
                self.all.push(Step::Add(response::told(communication.get("content"), options)));
            }
            RolloutLine::Unknown => self.unknown_records += 1,
            RolloutLine::Meta(_) | RolloutLine::State | RolloutLine::Bookkeeping => {}
        }
    }
}
