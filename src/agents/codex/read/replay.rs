//! Rebuilds a thread's history for an import. Unlike Codex, an import keeps the turns before a summary that it cannot
//! read. The caller can also ask it to keep the turns that were compacted or rolled back.

use foldhash::{HashMap, HashSet};

use super::response;
use super::step::HistoryStep;
use crate::agents::codex::history;
use crate::import::item::{Item, Loss, Origin, Part, typed_text};
use crate::import::reader::RawConversation;
use crate::import::{History, Options};
use crate::jsonl::{self, Parser, Value};

#[derive(Default)]
pub struct RolloutReplay {
    options: Options,
    /// One entry for each record that has any items.
    records: history::ReplayedHistory<Vec<Item>>,
    /// The number of leading records that are kept because their summary is encrypted or missing.
    unsummarised: usize,
    /// The prompts that Codex sends instead of those records, if the summary is missing rather than encrypted.
    bare_prompts: Option<Vec<Vec<Item>>>,
    failed_calls: HashSet<String>,
    /// Whether `view_image` has been called since the last prompt or reply.
    awaits_image: bool,
    /// The token count of the last request. A compaction or a rollback makes the count wrong, and resets it to `None`.
    last_request: Option<u64>,
    abandoned: usize,
    compacted: usize,
}

/// Returns whether the record is a prompt. One of our placeholders counts too, because Codex treats it as a prompt,
/// just like the content that it replaced.
pub fn is_prompt(record: &[Item]) -> bool {
    record.iter().any(|item| match item {
        Item::User(Origin::Automation, parts) => parts.iter().any(|part| part.as_placeholder().is_some()),
        _ => matches!(item, Item::User(Origin::Human, _)),
    })
}

fn is_reply(record: &[Item]) -> bool {
    record.iter().any(|item| matches!(item, Item::Assistant(_) | Item::Result { .. }))
}

fn is_summary(record: &[Item]) -> bool {
    record.iter().any(|item| matches!(item, Item::User(Origin::Summary, _)))
}

fn has_lost_summary(record: &[Item]) -> bool {
    record.contains(&Item::Lost(Loss::Summary))
}

impl RolloutReplay {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn apply(&mut self, step: HistoryStep) {
        if matches!(step, HistoryStep::Compact(_) | HistoryStep::RollBack(_)) {
            self.last_request = None;
        }
        match step {
            HistoryStep::Add(items) => self.add(items),
            HistoryStep::AddImages(mut items) => {
                // Older clients send the image from `view_image` as a separate user message.
                for item in &mut items {
                    if self.awaits_image
                        && let Item::User(origin, _) = item
                    {
                        *origin = Origin::Automation;
                    }
                }
                self.add(items);
            }
            HistoryStep::AddPrompt(text) => self.add_prompt(&text),
            HistoryStep::Compact(json) => self.compact(Parser::default().parse(&json).unwrap_or_default()),
            HistoryStep::RollBack(_) if self.options.history == History::All => {}
            HistoryStep::RollBack(turns) => {
                self.abandoned += self.records.roll_back(turns, |record| is_prompt(record));
                self.unsummarised = self.unsummarised.min(self.records.len());
            }
            HistoryStep::Usage(tokens) => self.last_request = Some(tokens),
            HistoryStep::FailCall(call_id) => drop(self.failed_calls.insert(call_id)),
        }
    }

    fn add(&mut self, items: Vec<Item>) {
        for item in &items {
            match item {
                Item::Assistant(Part::Call { name, .. }) => self.awaits_image |= name == "view_image",
                Item::Assistant(_) | Item::User(Origin::Human, _) => self.awaits_image = false,
                _ => {}
            }
        }
        if !items.is_empty() {
            self.records.push(items);
        }
    }

    fn add_prompt(&mut self, text: &str) {
        let prompt = Item::User(Origin::Human, vec![Part::Text(jsonl::trim(text).to_owned())]);
        // If Codex labelled the item as the user's, the prompt has already been added.
        let is_same_prompt = |last: &Vec<Item>| typed_text(last).is_some_and(|typed| typed == jsonl::trim(text));
        if !self.records.last().is_some_and(is_same_prompt) {
            self.add(vec![prompt]);
        }
    }

    fn replayed<'v>(&self, items: impl Iterator<Item = Value<'v>>) -> Vec<Vec<Item>> {
        let mut fresh = Self::new(self.options);
        for item in items {
            fresh.apply(HistoryStep::from_item(item, self.options));
        }
        fresh.records.split_off(0)
    }

    /// Applies a compaction that one of our repairs appended. Such a compaction holds the repaired version of the whole
    /// history, so it neither removes nor adds turns.
    fn apply_repaired_history(&mut self, repaired: Value) {
        if self.options.history != History::Live {
            return;
        }
        let items: Vec<_> = repaired.items().collect();
        let summary = items.iter().rposition(|&item| response::is_encrypted_summary(item));
        // Turns that were kept because their summary is encrypted or missing are still needed, so keep them.
        let (kept, first_new) = match summary {
            Some(summary) if self.unsummarised > 0 => (self.unsummarised, summary + 1),
            None if self.bare_prompts.is_some() => (self.unsummarised, 0),
            _ => (0, 0),
        };
        let mut fresh = self.replayed(items[first_new..].iter().copied());
        if kept > 0
            && let Some(prompts) = &self.bare_prompts
        {
            fresh.drain(..fresh.iter().zip(prompts).take_while(|(record, prompt)| record == prompt).count());
        }
        restore_origins(&mut fresh, &self.records);
        // A missing summary has no item in the repaired history, so carry over the marker that reports its loss.
        if summary.is_none()
            && let Some(index) = self.records[kept..].iter().position(|record| has_lost_summary(record))
            && let Some(record) = fresh.get_mut(index)
        {
            record.push(Item::Lost(Loss::Summary));
        }
        self.records.split_off(kept);
        self.records.extend(fresh);
        self.unsummarised = kept;
    }

    fn compact(&mut self, compacted: Value) {
        let [message, replacement, origin] = compacted.pick(["message", "replacement_history", "origin"]);
        if origin.is("threadmend") {
            return self.apply_repaired_history(replacement);
        }
        let message = message.text().map(|text| jsonl::trim(&text).to_owned()).filter(|text| !text.is_empty());
        let mut fresh = self.replayed(replacement.items());
        // A summary from the server is encrypted, and another tool may have removed it. Keep the earlier history in
        // both cases, because otherwise little more than the old prompts would be left.
        let is_only_prompts = message.is_none() && !fresh.iter().any(|record| is_summary(record) || is_reply(record));
        let is_encrypted = replacement.items().any(response::is_encrypted_summary);
        if (is_only_prompts || is_encrypted) && !self.records.is_empty() {
            tracing::debug!("keeping the history of a compaction that has no readable summary");
            self.unsummarised = self.records.len();
            self.bare_prompts = if is_encrypted { None } else { Some(fresh) };
            return;
        }
        if let Some(message) = message {
            // Codex writes the summary as a reply first, and then drops that reply.
            if let Some([Item::Assistant(Part::Text(reply))]) = self.records.last().map(Vec::as_slice)
                && is_echo(reply, &message)
            {
                self.records.split_off(self.records.len() - 1);
            }
            let text = vec![Part::Text(message)];
            let copy = fresh.iter().position(|record| matches!(&record[..], [Item::User(_, parts)] if *parts == text));
            let summary = vec![Item::User(Origin::Summary, text)];
            let is_needed = replacement.is_nullish()
                || (self.options.history != History::Live && !fresh.iter().any(|record| is_summary(record)));
            match copy {
                Some(index) => fresh[index] = summary,
                None if is_needed => fresh.push(summary),
                None => {}
            }
        }
        self.unsummarised = 0;
        if self.options.history != History::Live && !self.records.is_empty() {
            self.records.extend(fresh.into_iter().rfind(|record| is_summary(record)));
            return;
        }
        if !fresh.iter().any(|record| is_summary(record) || has_lost_summary(record) || is_reply(record))
            && let Some(last_prompt) = fresh.last_mut()
        {
            last_prompt.push(Item::Lost(Loss::Summary));
        }
        let removed = if replacement.is_nullish() {
            self.records.keep_only_prompts(|record| is_prompt(record))
        } else {
            restore_origins(&mut fresh, &self.records);
            self.records.split_off(0).len()
        };
        self.compacted += removed.saturating_sub(fresh.iter().filter(|record| !is_summary(record)).count());
        self.records.extend(fresh);
    }

    pub fn finish(mut self) -> RawConversation {
        let items = self.records.split_off(0).into_iter().flatten().collect();
        let mut gathered = RawConversation { items, ..RawConversation::default() };
        for item in &mut gathered.items {
            if let Item::Result { call_id, is_error, .. } = item {
                *is_error |= self.failed_calls.contains(call_id);
            }
        }
        gathered.last_request = self.last_request;
        gathered.omitted.abandoned = self.abandoned as u32;
        gathered.omitted.compacted = self.compacted as u32;
        gathered
    }
}

/// Copies the origin of each user message in `originals` to the message with the same text in `copies`. A compaction
/// lists items without their records, and the record may have been the only sign that a message was injected.
fn restore_origins(copies: &mut [Vec<Item>], originals: &[Vec<Item>]) {
    let mut origins = HashMap::default();
    for item in originals.iter().flatten() {
        if let Item::User(origin, parts) = item
            && let [Part::Text(text), ..] = &parts[..]
        {
            origins.insert(text, *origin);
        }
    }
    for item in copies.iter_mut().flatten() {
        if let Item::User(origin @ Origin::Human, parts) = item
            && let [Part::Text(text), ..] = &parts[..]
            && let Some(&original) = origins.get(text)
        {
            *origin = original;
        }
    }
}

/// Returns whether `summary` consists of a preamble, a line break and then `reply`.
fn is_echo(reply: &str, summary: &str) -> bool {
    summary.strip_suffix(reply).is_some_and(|preamble| preamble.ends_with('\n'))
}
