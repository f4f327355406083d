//! What Codex sends when it resumes a rollout: items are appended, a compaction replaces them, a rollback pops turns.

use super::item::{API, Item, ItemId, Role};
use super::outline::{CURED, Event, Outline};
use crate::agents::codex::read::{is_injected, is_prompt};
use crate::agents::codex::record::RolloutLine;
use crate::conversation::{Conversation, Part, Reading, Shape};
use crate::error::Result;
use crate::jsonl::{Draft, Parser, Value};
use crate::refusal::{Hint, Refusal, Standing};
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
    /// The errors that no reply follows, each with the number of parts before it.
    errors: Vec<(usize, usize)>,
    /// The last record that spends the errors before it, and whether an item follows it.
    last_mark: Option<(usize, bool)>,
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
                Event::Error => thread.errors.push((index, thread.live.len())),
                Event::CuredError => {
                    thread.errors.push((index, thread.live.len()));
                    thread.last_mark = Some((index, false));
                }
                Event::Mark => thread.last_mark = Some((index, false)),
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
        if let Some((_, is_tried)) = &mut self.last_mark {
            *is_tried = true;
        }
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
        let errors = std::mem::take(&mut self.errors);
        self.truncate(0);
        self.live.extend((0..count).map(|item| ItemIndex { record, item }));
        if is_ours {
            // It spends the errors before it, and the size that follows it is that of its last reply's request.
            self.errors = errors.into_iter().map(|(error, _)| (error, count)).collect();
            self.last_mark = Some((record, false));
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
        // Telling what was typed takes reading each message, and only cuts need to know.
        let (may_cut, mut parser) = (!self.errors.is_empty() || options.may_need_sizes(), Parser::default());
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
        for &(index, parts) in &self.errors {
            let line = outline.records[index].extent.line;
            let mut refusal = outline.read(draft, index, |value| refusal(value, index, line, parts))?;
            if refusal.is_proof() && self.last_mark.is_some_and(|(mark, _)| index <= mark) {
                refusal.standing = Standing::Spent;
            }
            conversation.refusals.push(refusal);
        }
        conversation.is_repair_untried = self.last_mark.is_some_and(|(_, is_tried)| !is_tried);
        let usage = &mut conversation.usage;
        (usage.first, usage.last, usage.window) = (self.first_reading, self.last_reading, self.window);
        usage.records.clone_from(&self.usage_records);
        Ok(conversation)
    }
}

fn refusal(record: Value, index: usize, line: u32, parts: usize) -> Refusal {
    let event = if let RolloutLine::Event(event) = RolloutLine::new(record) { event } else { record };
    let [message, info] = event.first_of(["error", CURED]).or(event).pick(["message", "codex_error_info"]);
    let text = message.text().unwrap_or_default();
    // It is a word, or an object with one member.
    let kind = info.members().next().map_or(info, |(kind, _)| kind).bytes().unwrap_or_default();
    let hint = match &*kind {
        b"context_window_exceeded" => Hint::TooLong,
        b"usage_limit_exceeded" | b"rate_limit_exceeded" | b"unauthorized" => Hint::Account,
        b"server_overloaded"
        | b"internal_server_error"
        | b"sandbox_error"
        | b"thread_rollback_failed"
        | b"http_connection_failed"
        | b"response_stream_connection_failed" => Hint::Outage,
        // Codex saves the raw JSON body only for status 400.
        _ if *kind == *b"bad_request" || text.trim_start().starts_with('{') => Hint::BadRequest,
        _ => Hint::None,
    };
    Refusal::saved(index, line, parts, text, hint)
}
