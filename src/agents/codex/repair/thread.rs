//! Replays a rollout's outline, and gives the rules the conversation that Codex would send.

use super::errors::{self, PendingEvent};
use super::item::{API, ItemId, ItemOutline, ItemRole, Support};
use super::outline::{Model, OutlineKind, RolloutOutline};
use crate::agents::codex::history::ReplayedHistory;
use crate::agents::codex::read::{is_injected, is_prompt};
use crate::agents::codex::truncation::Budget;
use crate::api_error::ApiError;
use crate::conversation::{Conversation, Reading, RecordPart, Slot};
use crate::error::Result;
use crate::jsonl::{Draft, Value};
use crate::repair::RuleSettings;

/// Identifies an item by the index of its record and its index within that record.
#[derive(Clone, Copy)]
pub struct ItemIndex {
    pub record: usize,
    pub item: usize,
}

/// The state of a thread after all its records have been replayed.
#[derive(Default)]
pub struct ReplayedThread {
    pub history: ReplayedHistory<ItemIndex>,
    pub last_compaction: Option<usize>,
    /// The `State` and `Context` records since the last compaction. Each entry holds the length of the history at that
    /// point, and the record's index.
    settings: Vec<(usize, usize)>,
    last_context: Option<usize>,
    /// Whether there was a rollback and no turn has started since.
    pub ends_in_rollback: bool,
    /// Whether the next `Context` record is the copy that follows our appended history. That copy starts no turn.
    awaits_copied_context: bool,
    /// The events since the last rollback that decide which errors are active.
    error_events: Vec<PendingEvent>,
    /// The index of the live item that starts the last reply.
    reply: usize,
    first_reading: Option<Reading>,
    last_reading: Option<Reading>,
    /// The `token_count` records for `last_reading`, and for any overflow after it.
    usage_records: Vec<usize>,
    window: Option<u64>,
    model: Option<Model>,
    /// The start of each reply from the current model that holds ids or reasoning which OpenAI's API would reject.
    foreign_replies: Vec<usize>,
    /// Says for each file whether it is an ancestor that was using another provider where its inherited part ends. That
    /// provider needs the ancestor's reasoning to stay unchanged.
    is_foreign_ancestor: Vec<bool>,
}

impl RolloutOutline {
    pub fn item(&self, position: ItemIndex) -> &ItemOutline {
        &self.records[position.record].items[position.item]
    }

    pub fn slots(&self, position: ItemIndex) -> &[Slot] {
        let slots = &self.item(position).slots;
        &self.records[position.record].slots[slots.start as usize..slots.end as usize]
    }

    pub fn read_item<T>(&self, draft: &Draft, position: ItemIndex, take: impl FnOnce(Value) -> T) -> Result<T> {
        draft.parse(self.records[position.record].extent, self.item(position).span.clone(), take)
    }

    /// Returns a predicate that tests whether an item is a prompt. If an item cannot be read, the predicate stores the
    /// error in `outcome` and returns false from then on.
    fn prompt_test<'a>(&'a self, draft: &'a Draft, outcome: &'a mut Result<()>) -> impl FnMut(&ItemIndex) -> bool {
        move |&position| {
            let may_be_prompt = outcome.is_ok() && self.item(position).role == ItemRole::User;
            may_be_prompt
                && self.read_item(draft, position, is_prompt).map_err(|error| *outcome = Err(error)) == Ok(true)
        }
    }
}

impl ReplayedThread {
    pub fn replay(outline: &RolloutOutline, draft: &Draft) -> Result<Self> {
        let mut thread = Self { is_foreign_ancestor: vec![false; draft.sources.len()], ..Self::default() };
        for (index, record) in outline.records.iter().enumerate() {
            match record.kind {
                OutlineKind::Item => thread.add(outline, ItemIndex { record: index, item: 0 }),
                OutlineKind::Compaction { is_ours, is_listed } => {
                    thread.clear(outline, draft, is_listed)?;
                    thread.compact(outline, index, is_ours);
                }
                OutlineKind::Rollback { turns } => thread.roll_back(outline, draft, turns)?,
                OutlineKind::Error => {
                    thread.error_events.push(PendingEvent::Error { record: index, parts: thread.live().len() });
                }
                OutlineKind::Mark => thread.error_events.push(PendingEvent::Mark { record: index }),
                OutlineKind::Usage { tokens, window } => thread.read_usage(index, tokens.into(), window.into()),
                OutlineKind::Context { model } => thread.start_turn(index, model),
                OutlineKind::State => thread.settings.push((thread.history.len(), index)),
                OutlineKind::Header | OutlineKind::Other => {}
            }
            thread.is_foreign_ancestor[record.extent.file as usize] = record.extent.file > 0 && thread.is_foreign();
        }
        Ok(thread)
    }

    /// Returns the live items, which correspond one to one to the conversation's parts. Prompts from before an
    /// old-style compaction are left out: Codex sends only their text, so no rule needs to check them.
    pub fn live(&self) -> &[ItemIndex] {
        &self.history[self.history.kept_prompts()..]
    }

    /// Returns the records that tell Codex which instructions the history already holds: each `State` record since the
    /// last compaction, and then the last `Context` record.
    pub fn baseline(&self, outline: &RolloutOutline) -> impl Iterator<Item = usize> {
        let records = self.settings.iter().map(|&(_, record)| record);
        let is_state = |record: &usize| outline.records[*record].kind == OutlineKind::State;
        records.clone().filter(is_state).chain(records.rev().find(|record| !is_state(record)))
    }

    /// Calls `take` on the payload of the last `turn_context` record, if there is one.
    pub fn read_context<T>(
        &self,
        outline: &RolloutOutline,
        draft: &Draft,
        take: fn(Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(record) = self.last_context else { return Ok(None) };
        outline.read(draft, record, |record| take(record.get("payload")))
    }

    fn start_turn(&mut self, record: usize, model: Option<Model>) {
        self.settings.push((self.history.len(), record));
        self.last_context = Some(record);
        self.ends_in_rollback = false;
        if !std::mem::take(&mut self.awaits_copied_context) {
            self.error_events.push(PendingEvent::UserTurn);
        }
        if model.is_some() && self.model.is_some() && model != self.model {
            self.error_events.push(PendingEvent::ModelChange);
            self.foreign_replies.clear();
        }
        self.model = model.or(self.model);
    }

    /// Returns whether the thread uses a provider other than OpenAI. A relay may give its model an OpenAI name, so two
    /// replies that OpenAI would reject also count as evidence.
    fn is_foreign(&self) -> bool {
        self.model.is_some_and(|model| model.is_foreign) || self.foreign_replies.len() > 1
    }

    fn add(&mut self, outline: &RolloutOutline, position: ItemIndex) {
        let item = outline.item(position);
        if item.role.is_from_model() {
            if !self.live().last().is_some_and(|&last| outline.item(last).role.is_from_model()) {
                self.reply = self.live().len();
            }

            let is_foreign = item.id == ItemId::Illegal
                || outline.records[position.record].slots.iter().any(|slot| slot.shape.is_invalid_thinking());
            if is_foreign && self.foreign_replies.last() != Some(&self.reply) {
                self.foreign_replies.push(self.reply);
            }
        }
        self.error_events.push(if item.role.is_from_model() { PendingEvent::Reply } else { PendingEvent::UserTurn });
        self.history.push(position);
    }

    /// Removes the part of the history that a compaction replaces.
    fn clear(&mut self, outline: &RolloutOutline, draft: &Draft, is_listed: bool) -> Result<()> {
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

    fn compact(&mut self, outline: &RolloutOutline, record: usize, is_ours: bool) {
        self.history.extend((0..outline.records[record].items.len()).map(|item| ItemIndex { record, item }));
        self.last_compaction = Some(record);
        self.awaits_copied_context = is_ours;
        self.error_events.push(if is_ours { PendingEvent::Mark { record } } else { PendingEvent::Compaction });
        if is_ours {
            // A token count after our appended history describes the request for its last reply, so find that reply.
            let is_from_model = |&position: &ItemIndex| outline.item(position).role.is_from_model();
            if let Some(last) = self.live().iter().rposition(is_from_model) {
                self.reply = self.live()[..last]
                    .iter()
                    .rposition(|position| !is_from_model(position))
                    .map_or(0, |before| before + 1);
            }
        }
    }

    fn roll_back(&mut self, outline: &RolloutOutline, draft: &Draft, turns: u32) -> Result<()> {
        self.ends_in_rollback = true;
        let mut outcome = Ok(());
        if self.history.roll_back(turns as usize, outline.prompt_test(draft, &mut outcome)) > 0 {
            self.settings.truncate(self.settings.partition_point(|&(len, _)| len < self.history.len()));
            self.forget_sizes();
            // The rollback also undid the requests that failed, so their errors no longer apply.
            self.error_events.clear();
        }
        outcome
    }

    /// Discards the saved token counts, which are out of date once items have been removed from the history.
    fn forget_sizes(&mut self) {
        self.reply = usize::MAX;
        self.first_reading = None;
        self.last_reading = None;
        self.usage_records.clear();
    }

    fn read_usage(&mut self, record: usize, tokens: u64, window: u64) {
        if window > 0 {
            self.window = Some(window);
        }
        if tokens > 0 && self.reply < self.live().len() && self.last_reading.is_none_or(|last| last.part != self.reply)
        {
            self.last_reading = Some(Reading { part: self.reply, tokens });
            self.first_reading = self.first_reading.or(self.last_reading);
            self.usage_records.clear();
        }
        self.usage_records.push(record);
    }

    /// Returns the records of the encrypted summary that Codex sends and of all earlier ones. If only the last were
    /// removed, Codex would send the one before it, which the same provider encrypted.
    fn encrypted_summaries(&self, outline: &RolloutOutline) -> Vec<usize> {
        let is_summary = |item: &ItemOutline| item.role == ItemRole::Compaction;
        let Some(sent) = self.live().iter().find(|&&position| is_summary(outline.item(position))) else {
            return Vec::new();
        };
        (0..=sent.record).filter(|&record| outline.records[record].items.iter().any(is_summary)).collect()
    }

    /// Builds the agent-neutral conversation that the rules check.
    pub fn conversation<'a>(
        &self,
        outline: &'a RolloutOutline,
        draft: &'a Draft<'a>,
        options: &RuleSettings,
        output_budget: impl FnOnce() -> Result<Budget>,
    ) -> Result<Conversation<'a>> {
        let errors = errors::read(outline, draft, &self.error_events, options.passed_events())?;
        // Finding injected messages means reading every message, and finding the budget means reading the config. Both
        // are needed only to cut content, so skip them if no cut is possible.
        let may_cut = errors.iter().any(ApiError::is_active) || options.may_need_sizes();
        let budget = if may_cut { output_budget()? } else { Budget::DEFAULT };
        let budget = budget.bytes().try_into().unwrap_or(u32::MAX);
        let is_foreign = self.is_foreign();
        let mut conversation = Conversation::new(&API, draft, self.live().len());
        for &position in self.live() {
            let record = &outline.records[position.record];
            let item = outline.item(position);
            let is_message =
                matches!(item.role, ItemRole::User | ItemRole::Assistant) && item.support == Support::Common;
            let is_injected =
                may_cut && item.role == ItemRole::User && outline.read_item(draft, position, is_injected)?;
            // Codex does not shorten the outputs that a compaction lists.
            let is_cut = item.role == ItemRole::Output && record.kind == OutlineKind::Item;
            let part = RecordPart {
                item: Some((item.span.start, item.span.end)),
                first_slot: item.slots.start as usize,
                is_real_reply: item.role.is_from_model(),
                is_message,
                is_removable: !item.slots.is_empty(),
                is_nonstandard: item.support == Support::Rare || (is_foreign && item.support == Support::Freeform),
                output_limit: if is_cut { record.output_limit.unwrap_or(budget) } else { u32::MAX },
                is_anchor: is_message && !item.slots.is_empty(),
                is_foreign: self.is_foreign_ancestor[record.extent.file as usize],
                is_injected,
                has_lone_surrogate: item.has_lone_surrogate && !item.slots.is_empty(),
                ..RecordPart::new(position.record, record.extent, outline.slots(position))
            };
            conversation.push(item.role.is_from_model(), part);
        }
        conversation.is_foreign = is_foreign;
        conversation.pinned_model =
            self.read_context(outline, draft, |context| context.get("model").non_empty_text())?;
        conversation.encrypted_summaries = self.encrypted_summaries(outline);
        conversation.errors = errors;
        let usage = &mut conversation.usage;
        usage.first = self.first_reading;
        usage.last = self.last_reading;
        usage.window = self.window;
        usage.records.clone_from(&self.usage_records);
        Ok(conversation)
    }
}
