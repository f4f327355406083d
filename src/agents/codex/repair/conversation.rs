//! What Codex sends when it resumes a rollout: items are appended, a compaction replaces them, a rollback pops turns.

use super::errors::{self, Step};
use super::item::{API, Item, ItemId, Role};
use super::outline::{Event, Outline};
use crate::agents::codex::read::{is_injected, is_prompt};
use crate::api_error::ApiError;
use crate::conversation::{Conversation, Part, Reading, Shape};
use crate::error::Result;
use crate::jsonl::{Draft, Parser};
use crate::repair::Options;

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
    /// The last compaction if it lists no items, with the items before it.
    pub unlisted: Option<(usize, Vec<ItemIndex>)>,
    /// How many of the first items are known not to be prompts. A rollback can skip them.
    promptless: usize,
    /// What has happened since the last rollback that bears on errors.
    steps: Vec<Step>,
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

impl Thread {
    pub fn replay(outline: &Outline, draft: &Draft) -> Result<Self> {
        let mut thread = Self { is_foreign_ancestor: vec![false; draft.sources.len()], ..Self::default() };
        for (index, record) in outline.records.iter().enumerate() {
            match record.event {
                Event::Item => thread.add(outline, ItemIndex { record: index, item: 0 }),
                Event::Compaction { is_ours } => thread.compact(outline, index, is_ours),
                Event::Rollback { turns } => thread.roll_back(outline, draft, turns)?,
                Event::Error => thread.steps.push(Step::Error { record: index, parts: thread.live.len() }),
                Event::Mark => thread.steps.push(Step::Mark { record: index }),
                Event::Usage { tokens, window } => thread.read_usage(index, tokens.into(), window.into()),
                Event::Model { name, is_foreign } => {
                    // Codex names the model at the start of every turn.
                    thread.steps.push(Step::UserTurn);
                    if thread.model.replace((name, is_foreign)).is_some_and(|(before, _)| before != name) {
                        thread.steps.push(Step::ModelChange);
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
            let is_unsound = |shape: &Shape| {
                matches!(shape, Shape::Thinking { is_signed: false, .. } | Shape::Thinking { is_garbled: true, .. })
            };
            let is_alien = item.id == ItemId::Illegal
                || outline.records[place.record].slots.iter().any(|slot| is_unsound(&slot.shape));
            if is_alien && self.alien_replies.last() != Some(&self.reply) {
                self.alien_replies.push(self.reply);
            }
        }
        self.steps.push(if item.role.is_the_models() { Step::Reply } else { Step::UserTurn });
        self.live.push(place);
    }

    fn compact(&mut self, outline: &Outline, record: usize, is_ours: bool) {
        let count = outline.records[record].items.len();
        // The oldest kind of compaction lists no items. Codex then sends only the text of earlier prompts, so no rule
        // need look at those.
        let mut earlier = self.unlisted.take().map(|(_, earlier)| earlier).unwrap_or_default();
        if count == 0 {
            earlier.append(&mut self.live);
            self.unlisted = Some((record, earlier));
        }
        self.truncate(0);
        self.live.extend((0..count).map(|item| ItemIndex { record, item }));
        self.steps.push(if is_ours { Step::Mark { record } } else { Step::Compaction });
        if is_ours {
            // The size that follows our history is that of its last reply's request.
            let is_the_models = |&place: &ItemIndex| outline.item(place).role.is_the_models();
            if let Some(last) = self.live.iter().rposition(is_the_models) {
                self.reply =
                    self.live[..last].iter().rposition(|place| !is_the_models(place)).map_or(0, |before| before + 1);
            }
        }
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
            // The requests that failed have been taken back too.
            self.steps.clear();
        }
        if left > 0 {
            self.promptless = kept;
        }
        Ok(())
    }

    /// Also forgets the sizes, which were about the history before the cut.
    fn truncate(&mut self, len: usize) {
        self.live.truncate(len);
        (self.promptless, self.reply) = (self.promptless.min(len), usize::MAX);
        (self.first_reading, self.last_reading) = (None, None);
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

    /// The one that is sent, and the earlier ones: each would be sent in its place, and the same provider encrypted it.
    fn sealed_summaries(&self, outline: &Outline) -> Vec<usize> {
        let is_summary = |item: &Item| item.role == Role::Compaction;
        let Some(sent) = self.live.iter().find(|&&place| is_summary(outline.item(place))) else { return Vec::new() };
        (0..=sent.record).filter(|&record| outline.records[record].items.iter().any(is_summary)).collect()
    }

    pub fn conversation<'a>(
        &self,
        outline: &'a Outline,
        draft: &'a Draft<'a>,
        options: &Options,
    ) -> Result<Conversation<'a>> {
        let errors = errors::read(outline, draft, &self.steps, options.error.as_deref())?;
        // Telling what was typed takes reading each message, and only cuts need to know.
        let may_cut = errors.iter().any(ApiError::is_active) || options.may_need_sizes();
        let mut parser = Parser::default();
        let mut conversation = Conversation::new(&API, draft, self.live.len());
        for &place in &self.live {
            let (record, item) = (&outline.records[place.record], outline.item(place));
            let is_message = matches!(item.role, Role::User | Role::Assistant);
            let is_injected = may_cut
                && item.role == Role::User
                && parser.parse(&draft.read(record.extent, item.span.clone())?).is_some_and(is_injected);
            let part = Part {
                record: place.record,
                extent: record.extent,
                item: Some((item.span.start, item.span.end)),
                slots: &record.slots[item.slots.start as usize..item.slots.end as usize],
                first_slot: item.slots.start,
                is_real_reply: item.role.is_the_models(),
                is_message,
                is_removable: !item.slots.is_empty(),
                is_prefill: false,
                is_anchor: is_message && !item.slots.is_empty(),
                is_foreign: self.is_foreign_ancestor[record.extent.file as usize],
                is_injected,
                has_lone_surrogate: item.has_lone_surrogate && !item.slots.is_empty(),
            };
            conversation.push(item.role.is_the_models(), part);
        }
        conversation.is_foreign = self.is_foreign();
        conversation.sealed_summaries = self.sealed_summaries(outline);
        conversation.errors = errors;
        let usage = &mut conversation.usage;
        (usage.first, usage.last, usage.window) = (self.first_reading, self.last_reading, self.window);
        usage.records.clone_from(&self.usage_records);
        Ok(conversation)
    }
}
