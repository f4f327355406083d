//! Turns each record of a rollout into a step, which is one change to the thread's history. A step does not depend on
//! other records, so the steps of a large file are built on several cores and then replayed in order.

use super::{prompt, response};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::write;
use crate::import::item::Item;
use crate::import::{Options, time};
use crate::jsonl::Value;

pub enum HistoryStep {
    Add(Vec<Item>),
    /// Adds a message that holds only images, which came either from the user or from the `view_image` tool.
    AddImages(Vec<Item>),
    /// Applies a compaction. The bytes are the JSON payload of the `compacted` record.
    Compact(Vec<u8>),
    /// Adds a prompt that looks like injected context, but that an event shows the user wrote.
    AddPrompt(String),
    RollBack(usize),
    /// Marks the tool call with this id as failed.
    FailCall(String),
    /// Sets the token count of the last request.
    Usage(u64),
}

impl HistoryStep {
    pub fn from_item(item: Value, options: Options) -> Self {
        let [role, content] = item.pick(["role", "content"]);
        let is_images = role.is("user")
            && content.items().next().is_some()
            && content.items().all(|part| part.get("type").is("input_image"));
        let items = response::items(item, options);
        if is_images { Self::AddImages(items) } else { Self::Add(items) }
    }

    /// Builds the step for a `response_item` record. Codex does not save who wrote a message with the user role, so our
    /// converter adds a field for that, which is applied here.
    fn from_record(record: Value, item: Value, options: Options) -> Self {
        let mut step = Self::from_item(item, options);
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

    fn from_event(event: Value, options: Options) -> Option<Self> {
        let [type_, item, result] = event.pick(["type", "item", "result"]);
        match &*type_.bytes()? {
            b"user_message" => prompt::prompt_resembling_context(event).map(Self::AddPrompt),
            b"thread_rolled_back" => Some(Self::RollBack(event.get("num_turns").number().unwrap_or(0))),
            b"item_completed" if item.get("status").is("failed") => item.get("id").text().map(Self::FailCall),
            b"mcp_tool_call_end" if result.get("Err").is_present() || result.get("Ok").get("isError").is_true() => {
                event.get("call_id").text().map(Self::FailCall)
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
pub struct StepBatch {
    pub all: Vec<HistoryStep>,
    pub started_at: Option<i64>,
    pub unknown_records: u32,
    pub settings: ThreadSettings,
}

/// A thread's working directory and model provider. Each turn may change them.
#[derive(Default)]
pub struct ThreadSettings {
    pub cwd: Option<String>,
    pub provider: Option<String>,
}

impl ThreadSettings {
    fn observe(&mut self, settings: Value) {
        let [cwd, provider] = settings.pick(["cwd", "model_provider_id"]).map(Value::non_empty_text);
        self.update(Self { cwd, provider });
    }

    pub fn update(&mut self, later: Self) {
        self.cwd = later.cwd.or(self.cwd.take());
        self.provider = later.provider.or(self.provider.take());
    }
}

impl StepBatch {
    pub fn add(&mut self, record: Value, options: Options) {
        time::keep_earliest(&mut self.started_at, time::parse(record.get("timestamp")));
        match RolloutLine::new(record) {
            RolloutLine::Response(item) => self.all.push(HistoryStep::from_record(record, item, options)),
            RolloutLine::Compacted(compacted) => self.all.push(HistoryStep::Compact(compacted.raw().to_vec())),
            RolloutLine::Event(event) => {
                self.settings.observe(event.get("thread_settings"));
                self.all.extend(HistoryStep::from_event(event, options));
            }
            RolloutLine::TurnContext(context) => self.settings.observe(context),
            RolloutLine::Communication(communication) => {
                self.all.push(HistoryStep::Add(response::agent_message(communication.get("content"), options)));
            }
            RolloutLine::Unknown => self.unknown_records += 1,
            RolloutLine::Meta(_) | RolloutLine::State | RolloutLine::Bookkeeping => {}
        }
    }
}
