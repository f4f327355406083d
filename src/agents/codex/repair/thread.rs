//! Replays a rollout's outline, and gives the rules the conversation that Codex would send.

use super::errors::{self, Step};
use super::item::{API, Item, ItemId, Role, Support};
use super::outline::{Event, Model, Outline};
use crate::agents::codex::history::History;
use crate::agents::codex::read::{is_injected, is_prompt};
use crate::agents::codex::truncation::Budget;
use crate::api_error::ApiError;
use crate::conversation::{Conversation, Part, Reading, Shape};
use crate::error::{Error, Result};
use crate::jsonl::{Draft, Parser, Value};
use crate::repair::Options;

/// An item, by its record's index and its index within that record.
#[derive(Clone, Copy)]
pub struct ItemIndex {
    pub record: usize,
    pub item: usize,
}

#[derive(Default)]
pub struct Thread {
    pub history: History<ItemIndex>,
    pub last_compaction: Option<usize>,
    /// The `State` and `Context` records since that compaction, each after the length of the history at the time.
    settings: Vec<(usize, usize)>,
    last_context: Option<usize>,
    /// No turn has started since the last rollback.
    pub ends_in_rollback: bool,
    /// The next `Context` is the copy that follows a history of ours, and so starts no turn.
    awaits_copied_context: bool,
    /// What has happened since the last rollback that bears on errors.
    steps: Vec<Step>,
    /// Where the last reply starts.
    reply: usize,
    first_reading: Option<Reading>,
    last_reading: Option<Reading>,
    /// The records that report the last reading, and any overflow since.
    usage_records: Vec<usize>,
    window: Option<u64>,
    model: Option<Model>,
    /// The current model's replies that hold ids or reasoning which OpenAI's own API would refuse.
    alien_replies: Vec<usize>,
    /// By file: its thread was with another provider where the inherited part ends, and needs its reasoning as it is.
    is_foreign_ancestor: Vec<bool>,
}

impl Outline {
    pub fn item(&self, place: ItemIndex) -> &Item {
        &self.records[place.record].items[place.item]
    }

    pub fn read_item<T>(&self, draft: &Draft, place: ItemIndex, take: impl FnOnce(Value) -> T) -> Result<T> {
        let json = draft.read(self.records[place.record].extent, self.item(place).span.clone())?;
        Parser::default().parse(&json).map(take).ok_or(Error::FileChanged)
    }

    /// A test for the items that are prompts. The first item that it cannot read leaves its error in `outcome`.
    fn prompt_test<'a>(&'a self, draft: &'a Draft, outcome: &'a mut Result<()>) -> impl FnMut(&ItemIndex) -> bool {
        move |&place| {
            let may_be_prompt = outcome.is_ok() && self.item(place).role == Role::User;
            may_be_prompt && self.read_item(draft, place, is_prompt).map_err(|error| *outcome = Err(error)) == Ok(true)
        }
    }
}

impl Thread {
    pub fn replay(outline: &Outline, draft: &Draft) -> Result<Self> {
        let mut thread = Self { is_foreign_ancestor: vec![false; draft.sources.len()], ..Self::default() };
        for (index, record) in outline.records.iter().enumerate() {
            match record.event {
                Event::Item => thread.add(outline, ItemIndex { record: index, item: 0 }),
                Event::Compaction { is_ours, is_listed } => {
                    thread.clear(outline, draft, is_listed)?;
                    thread.compact(outline, index, is_ours);
                }
                Event::Rollback { turns } => thread.roll_back(outline, draft, turns)?,
                Event::Error => thread.steps.push(Step::Error { record: index, parts: thread.live().len() }),
                Event::Mark => thread.steps.push(Step::Mark { record: index }),
                Event::Usage { tokens, window } => thread.read_usage(index, tokens.into(), window.into()),
                Event::Context { model } => thread.start_turn(index, model),
                Event::State => thread.settings.push((thread.history.len(), index)),
                Event::Header | Event::Other => {}
            }
            thread.is_foreign_ancestor[record.extent.file as usize] = record.extent.file > 0 && thread.is_foreign();
        }
        Ok(thread)
    }

    /// One item for each of the conversation's parts. The prompts of which Codex sends only the text are left out, since
    /// no rule need look at those.
    pub fn live(&self) -> &[ItemIndex] {
        &self.history[self.history.kept_prompts()..]
    }

    /// The records from which Codex knows what instructions the history holds.
    pub fn baseline(&self, outline: &Outline) -> impl Iterator<Item = usize> {
        let records = self.settings.iter().map(|&(_, record)| record);
        let is_state = |record: &usize| outline.records[*record].event == Event::State;
        records.clone().filter(is_state).chain(records.rev().find(|record| !is_state(record)))
    }

    /// The budget for outputs that the last turn has saved.
    pub fn output_budget(&self, outline: &Outline, draft: &Draft) -> Result<Option<Budget>> {
        self.read_context(outline, draft, Budget::of_turn)
    }

    fn read_context<T>(&self, outline: &Outline, draft: &Draft, take: fn(Value) -> Option<T>) -> Result<Option<T>> {
        let Some(record) = self.last_context else { return Ok(None) };
        outline.read(draft, record, |record| take(record.get("payload")))
    }

    fn start_turn(&mut self, record: usize, model: Option<Model>) {
        self.settings.push((self.history.len(), record));
        self.last_context = Some(record);
        self.ends_in_rollback = false;
        if !std::mem::take(&mut self.awaits_copied_context) {
            self.steps.push(Step::UserTurn);
        }
        if model.is_some() && self.model.is_some() && model != self.model {
            self.steps.push(Step::ModelChange);
            self.alien_replies.clear();
        }
        self.model = model.or(self.model);
    }

    /// A relay may give its model an OpenAI name. It shows itself by writing several replies that OpenAI refuses.
    fn is_foreign(&self) -> bool {
        self.model.is_some_and(|model| model.is_foreign) || self.alien_replies.len() > 1
    }

    fn add(&mut self, outline: &Outline, place: ItemIndex) {
        let item = outline.item(place);
        if item.role.is_the_models() {
            if !self.live().last().is_some_and(|&last| outline.item(last).role.is_the_models()) {
                self.reply = self.live().len();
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
        self.history.push(place);
    }

    /// Removes what a compaction replaces.
    fn clear(&mut self, outline: &Outline, draft: &Draft, is_listed: bool) -> Result<()> {
        let mut outcome = Ok(());
        if is_listed {
            self.history.split_off(0);
        } else {
            self.history.keep_only_prompts(outline.prompt_test(draft, &mut outcome));
        }
        self.settings.clear();
        self.forget_sizes();
        outcome
    }

    fn compact(&mut self, outline: &Outline, record: usize, is_ours: bool) {
        self.history.extend((0..outline.records[record].items.len()).map(|item| ItemIndex { record, item }));
        self.last_compaction = Some(record);
        self.awaits_copied_context = is_ours;
        self.steps.push(if is_ours { Step::Mark { record } } else { Step::Compaction });
        if is_ours {
            // The size that follows our history is that of its last reply's request.
            let is_the_models = |&place: &ItemIndex| outline.item(place).role.is_the_models();
            if let Some(last) = self.live().iter().rposition(is_the_models) {
                self.reply =
                    self.live()[..last].iter().rposition(|place| !is_the_models(place)).map_or(0, |before| before + 1);
            }
        }
    }

    fn roll_back(&mut self, outline: &Outline, draft: &Draft, turns: u32) -> Result<()> {
        self.ends_in_rollback = true;
        let mut outcome = Ok(());
        if self.history.roll_back(turns as usize, outline.prompt_test(draft, &mut outcome)) > 0 {
            self.settings.truncate(self.settings.partition_point(|&(len, _)| len < self.history.len()));
            self.forget_sizes();
            // The requests that failed have been taken back too.
            self.steps.clear();
        }
        outcome
    }

    /// The reported sizes were about the history before a cut.
    fn forget_sizes(&mut self) {
        self.reply = usize::MAX;
        (self.first_reading, self.last_reading) = (None, None);
        self.usage_records.clear();
    }

    fn read_usage(&mut self, record: usize, tokens: u64, window: u64) {
        self.window = Some(window).filter(|&window| window > 0).or(self.window);
        if tokens > 0 && self.reply < self.live().len() && self.last_reading.is_none_or(|last| last.part != self.reply)
        {
            self.last_reading = Some(Reading { part: self.reply, tokens });
            self.first_reading = self.first_reading.or(self.last_reading);
            self.usage_records.clear();
        }
        self.usage_records.push(record);
    }

    /// The one that is sent, and the earlier ones: each would be sent in its place, and the same provider encrypted it.
    fn sealed_summaries(&self, outline: &Outline) -> Vec<usize> {
        let is_summary = |item: &Item| item.role == Role::Compaction;
        let Some(sent) = self.live().iter().find(|&&place| is_summary(outline.item(place))) else { return Vec::new() };
        (0..=sent.record).filter(|&record| outline.records[record].items.iter().any(is_summary)).collect()
    }

    pub fn conversation<'a>(
        &self,
        outline: &'a Outline,
        draft: &'a Draft<'a>,
        options: &Options,
        output_budget: impl FnOnce() -> Result<Budget>,
    ) -> Result<Conversation<'a>> {
        let errors = errors::read(outline, draft, &self.steps, options.passed_events())?;
        // Telling what was typed takes reading each message, and the budget takes reading the settings. Only cuts need
        // to know either.
        let may_cut = errors.iter().any(ApiError::is_active) || options.may_need_sizes();
        let budget = if may_cut { output_budget()? } else { Budget::USUAL };
        let budget = budget.bytes().try_into().unwrap_or(u32::MAX);
        let is_foreign = self.is_foreign();
        let mut conversation = Conversation::new(&API, draft, self.live().len());
        for &place in self.live() {
            let (record, item) = (&outline.records[place.record], outline.item(place));
            let is_message = matches!(item.role, Role::User | Role::Assistant) && item.support == Support::Common;
            let is_injected = may_cut && item.role == Role::User && outline.read_item(draft, place, is_injected)?;
            // Codex does not shorten the outputs that a compaction lists.
            let is_cut = item.role == Role::Output && record.event == Event::Item;
            let part = Part {
                item: Some((item.span.start, item.span.end)),
                first_slot: item.slots.start,
                is_real_reply: item.role.is_the_models(),
                is_message,
                is_removable: !item.slots.is_empty(),
                is_unusual: item.support == Support::Rare || (is_foreign && item.support == Support::Freeform),
                output_limit: if is_cut { record.output_limit.unwrap_or(budget) } else { u32::MAX },
                is_anchor: is_message && !item.slots.is_empty(),
                is_foreign: self.is_foreign_ancestor[record.extent.file as usize],
                is_injected,
                has_lone_surrogate: item.has_lone_surrogate && !item.slots.is_empty(),
                ..Part::new(
                    place.record,
                    record.extent,
                    &record.slots[item.slots.start as usize..item.slots.end as usize],
                )
            };
            conversation.push(item.role.is_the_models(), part);
        }
        conversation.is_foreign = is_foreign;
        conversation.pinned_model = self.read_context(outline, draft, |context| context.get("model").filled_text())?;
        conversation.sealed_summaries = self.sealed_summaries(outline);
        conversation.errors = errors;
        let usage = &mut conversation.usage;
        (usage.first, usage.last, usage.window) = (self.first_reading, self.last_reading, self.window);
        usage.records.clone_from(&self.usage_records);
        Ok(conversation)
    }
}
