//! What Codex sends when it resumes a rollout: items are appended, a compaction replaces them, a rollback pops turns.

use super::item::{API, Item, ItemId, Role};
use super::outline::{Event, Outline, Record};
use crate::agents::codex::read::is_prompt;
use crate::agents::codex::record::RolloutLine;
use crate::conversation::{Cause, Conversation, Limit, Part, Reading, Refusal, Shape};
use crate::error::{Error, Result};
use crate::jsonl::{Draft, Parser, Value};

/// An item, by its record's index and its index within that record.
#[derive(Clone, Copy)]
pub struct ItemIndex {
    pub record: usize,
    pub item: usize,
}

#[derive(Default)]
pub struct Thread {
    /// One for each of the conversation's parts.
    pub live: Vec<ItemIndex>,
    /// How many of the first items are known not to be prompts. A rollback can skip them.
    promptless: usize,
    /// The errors that no reply follows, each with the number of parts before it.
    errors: Vec<(usize, usize)>,
    /// Where the last reply starts.
    reply: usize,
    first_reading: Option<Reading>,
    last_reading: Option<Reading>,
    /// The records that report the last reading, and any overflow since.
    usage_records: Vec<usize>,
    window: Option<u64>,
    model: Option<(u64, bool)>,
    /// The current model's replies that hold ids or reasoning which OpenAI's own API would refuse.
    alien_replies: Vec<usize>,
    /// By file: its thread was with another provider where the inherited part ends, and needs its reasoning as it is.
    is_foreign_ancestor: Vec<bool>,
}

impl Outline {
    pub fn item(&self, place: ItemIndex) -> &Item {
        &self.records[place.record].items[place.item]
    }
}

fn read<T>(draft: &Draft, record: &Record, take: impl FnOnce(Value) -> T) -> Result<T> {
    let json = draft.read(record.extent, 0..record.extent.len)?;
    Parser::default().parse(&json).map(take).ok_or(Error::FileChanged)
}

impl Thread {
    pub fn replay(outline: &Outline, draft: &Draft) -> Result<Self> {
        let mut thread = Self { is_foreign_ancestor: vec![false; draft.sources.len()], ..Self::default() };
        for (index, record) in outline.records.iter().enumerate() {
            match record.event {
                Event::Item => thread.add(outline, ItemIndex { record: index, item: 0 }),
                Event::Compaction => thread.compact(outline, index),
                Event::Rollback { turns } => thread.roll_back(outline, draft, turns)?,
                Event::Error => thread.errors.push((index, thread.live.len())),
                Event::Usage { tokens, window } => thread.read_usage(index, tokens.into(), window.into()),
                Event::Model { name, is_foreign } => {
                    if thread.model.replace((name, is_foreign)).is_some_and(|(before, _)| before != name) {
                        thread.alien_replies.clear();
                    }
                }
                Event::Other => {}
            }
            thread.is_foreign_ancestor[record.extent.file as usize] = record.extent.file > 0 && thread.is_foreign();
        }
        Ok(thread)
    }

    /// A relay may give its model an OpenAI name. It shows itself by writing several replies that OpenAI refuses.
    fn is_foreign(&self) -> bool {
        self.model.is_some_and(|(_, is_foreign)| is_foreign) || self.alien_replies.len() > 1
    }

    fn add(&mut self, outline: &Outline, place: ItemIndex) {
        let item = outline.item(place);
        if item.role.is_the_models() {
            if !self.live.last().is_some_and(|&last| outline.item(last).role.is_the_models()) {
                self.reply = self.live.len();
            }
            self.errors.clear();
            let is_unsound = |shape: &Shape| {
                matches!(shape, Shape::Thinking { is_signed: false, .. } | Shape::Thinking { is_garbled: true, .. })
            };
            let is_alien = item.id == ItemId::Illegal
                || outline.records[place.record].slots.iter().any(|slot| is_unsound(&slot.shape));
            if is_alien && self.alien_replies.last() != Some(&self.reply) {
                self.alien_replies.push(self.reply);
            }
        }
        self.live.push(place);
    }

    fn compact(&mut self, outline: &Outline, record: usize) {
        let count = outline.records[record].items.len();
        // The oldest kind of compaction lists no items. Codex then sends only the text of earlier prompts, so those are
        // left out here.
        self.truncate(0);
        self.live.extend((0..count).map(|item| ItemIndex { record, item }));
    }

    fn roll_back(&mut self, outline: &Outline, draft: &Draft, turns: u32) -> Result<()> {
        let (mut left, mut kept) = (turns, self.live.len());
        for index in (self.promptless..self.live.len()).rev() {
            let (place, item) = (self.live[index], outline.item(self.live[index]));
            if left == 0 {
                break;
            }
            if item.role == Role::User {
                let json = draft.read(outline.records[place.record].extent, item.span.clone())?;
                if Parser::default().parse(&json).is_some_and(is_prompt) {
                    (left, kept) = (left - 1, index);
                }
            }
        }
        if kept < self.live.len() {
            self.truncate(kept);
        }
        if left > 0 {
            self.promptless = kept;
        }
        Ok(())
    }

    /// Also forgets the errors and the sizes, which were about the history before the cut.
    fn truncate(&mut self, len: usize) {
        self.live.truncate(len);
        (self.promptless, self.reply) = (self.promptless.min(len), usize::MAX);
        (self.first_reading, self.last_reading) = (None, None);
        self.errors.clear();
        self.usage_records.clear();
    }

    fn read_usage(&mut self, record: usize, tokens: u64, window: u64) {
        self.window = Some(window).filter(|&window| window > 0).or(self.window);
        if tokens > 0 && self.reply < self.live.len() && self.last_reading.is_none_or(|last| last.part != self.reply) {
            self.last_reading = Some(Reading { part: self.reply, tokens });
            self.first_reading = self.first_reading.or(self.last_reading);
            self.usage_records.clear();
        }
        self.usage_records.push(record);
    }

    pub fn conversation<'a>(&self, outline: &'a Outline, draft: &'a Draft<'a>) -> Result<Conversation<'a>> {
        let mut conversation = Conversation::new(&API, draft, self.live.len());
        for &place in &self.live {
            let (record, item) = (&outline.records[place.record], outline.item(place));
            let is_message = matches!(item.role, Role::User | Role::Assistant);
            let part = Part {
                record: place.record,
                extent: record.extent,
                slots: &record.slots[item.slots.start as usize..item.slots.end as usize],
                first_slot: item.slots.start,
                is_real_reply: item.role.is_the_models(),
                is_message,
                is_removable: !item.slots.is_empty(),
                is_anchor: is_message && !item.slots.is_empty(),
                is_foreign: self.is_foreign_ancestor[record.extent.file as usize],
                is_injected: false,
                has_lone_surrogate: item.has_lone_surrogate && !item.slots.is_empty(),
            };
            conversation.push(item.role.is_the_models(), part);
        }
        conversation.is_foreign = self.is_foreign();
        for &(index, parts) in &self.errors {
            let record = &outline.records[index];
            conversation.refusals.push(read(draft, record, |value| refusal(value, index, record.extent.line, parts))?);
        }
        let usage = &mut conversation.usage;
        (usage.first, usage.last, usage.window) = (self.first_reading, self.last_reading, self.window);
        usage.records.clone_from(&self.usage_records);
        Ok(conversation)
    }
}

fn refusal(record: Value, index: usize, line: u32, parts: usize) -> Refusal {
    let event = if let RolloutLine::Event(event) = RolloutLine::new(record) { event } else { record };
    let [message, info] = event.get("error").or(event).pick(["message", "codex_error_info"]);
    let text = message.text().unwrap_or_default();
    // Codex saves the raw JSON body only for status 400, so a text that starts with a brace blames the request.
    let is_invalid_request = info.is("bad_request") || text.trim_start().starts_with('{');
    let mut refusal = Refusal::saved(index, line, parts, text, is_invalid_request);
    if info.is("context_window_exceeded") {
        refusal.cause = Cause::Over(Limit::Tokens);
    } else if info.is("usage_limit_exceeded") || info.is("unauthorized") {
        refusal.cause = Cause::Unrelated;
    }
    refusal
}
