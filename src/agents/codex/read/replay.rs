//! Replays a thread for an import. Unlike Codex, an import keeps the turns behind a summary that it cannot read, and can
//! be asked to keep the turns that were compacted or rolled back.

use foldhash::{HashMap, HashSet};

use super::response;
use super::step::Step;
use crate::agents::codex::history;
use crate::import::item::{Item, Loss, Origin, Part, typed_text};
use crate::import::reader::Gathered;
use crate::import::{History, Options};
use crate::jsonl::{self, Parser, Value};

pub struct Replay<'a> {
    options: &'a Options,
    /// The items of each record that has any.
    records: history::History<Vec<Item>>,
    /// How many of the first records stand in place of a summary that cannot be read.
    unsummarised: usize,
    /// The prompts that Codex sends in place of those records, if their summary is missing altogether.
    bare_prompts: Option<Vec<Vec<Item>>>,
    failed_calls: HashSet<String>,
    /// `view_image` has been called, and nobody has spoken since.
    awaits_image: bool,
    /// `None` once the history has changed so that the figure no longer describes it.
    last_request: Option<u64>,
    abandoned: usize,
    compacted: usize,
}

/// Codex takes a note of ours for a prompt, as it did what the note replaced.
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

impl<'a> Replay<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            records: history::History::default(),
            unsummarised: 0,
            bare_prompts: None,
            failed_calls: HashSet::default(),
            awaits_image: false,
            last_request: None,
            abandoned: 0,
            compacted: 0,
        }
    }

    pub fn take(&mut self, step: Step) {
        if matches!(step, Step::Compact(_) | Step::RollBack(_)) {
            self.last_request = None;
        }
        match step {
            Step::Add(items) => self.add(items),
            Step::AddImages(mut items) => {
                // Older clients hand `view_image`'s picture over as a message of its own.
                for item in &mut items {
                    if self.awaits_image
                        && let Item::User(origin, _) = item
                    {
                        *origin = Origin::Automation;
                    }
                }
                self.add(items);
            }
            Step::Typed(text) => self.add_typed(&text),
            Step::Compact(json) => self.compact(Parser::default().parse(&json).unwrap_or_default()),
            Step::RollBack(_) if self.options.history == History::All => {}
            Step::RollBack(turns) => {
                self.abandoned += self.records.roll_back(turns, |record| is_prompt(record));
                self.unsummarised = self.unsummarised.min(self.records.len());
            }
            Step::Usage(tokens) => self.last_request = Some(tokens),
            Step::Fail(call_id) => drop(self.failed_calls.insert(call_id)),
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

    fn add_typed(&mut self, text: &str) {
        let prompt = Item::User(Origin::Human, vec![Part::Text(jsonl::trim(text).to_owned())]);
        // An item with a label has been read rightly already.
        let is_there = |last: &Vec<Item>| typed_text(last).is_some_and(|typed| typed == jsonl::trim(text));
        if !self.records.last().is_some_and(is_there) {
            self.add(vec![prompt]);
        }
    }

    fn replayed<'v>(&self, items: impl Iterator<Item = Value<'v>>) -> Vec<Vec<Item>> {
        let mut fresh = Self::new(self.options);
        for item in items {
            fresh.take(Step::of_item(item, self.options));
        }
        fresh.records.split_off(0)
    }

    /// A repair of ours has written the whole history again, cured. No turn is lost by that, and none is new.
    fn take_cure(&mut self, cured: Value) {
        if self.options.history != History::Live {
            return;
        }
        let items: Vec<_> = cured.items().collect();
        let summary = items.iter().rposition(|&item| response::is_encrypted_summary(item));
        // The turns that were kept for an encrypted or a missing summary go on standing for it.
        let (kept, first_new) = match summary {
            Some(summary) if self.unsummarised > 0 => (self.unsummarised, summary + 1),
            None if self.bare_prompts.is_some() => (self.unsummarised, 0),
            _ => (0, 0),
        };
        let mut fresh = self.replayed(items[first_new..].iter().copied());
        if let Some(prompts) = self.bare_prompts.as_ref().filter(|_| kept > 0) {
            fresh.drain(..fresh.iter().zip(prompts).take_while(|(record, prompt)| record == prompt).count());
        }
        restore_origins(&mut fresh, &self.records);
        // A summary that was gone has left no item to write again.
        if summary.is_none()
            && let Some(place) = self.records[kept..].iter().position(|record| has_lost_summary(record))
            && let Some(record) = fresh.get_mut(place)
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
            return self.take_cure(replacement);
        }
        let message = message.text().map(|text| jsonl::trim(&text).to_owned()).filter(|text| !text.is_empty());
        let mut fresh = self.replayed(replacement.items());
        // A summary that the server made is encrypted, and a tool may have stripped it. The history is kept then, or
        // little but old prompts would be left.
        let is_only_prompts = message.is_none() && !fresh.iter().any(|record| is_summary(record) || is_reply(record));
        let lacks_summary = is_only_prompts || replacement.items().any(response::is_encrypted_summary);
        if lacks_summary && !self.records.is_empty() {
            tracing::debug!("keeping the history of a compaction that has no readable summary");
            self.unsummarised = self.records.len();
            self.bare_prompts = (!replacement.items().any(response::is_encrypted_summary)).then_some(fresh);
            return;
        }
        if let Some(message) = message {
            // Codex writes the summary as a reply first, and then drops that reply.
            if let Some([Item::Assistant(Part::Text(reply))]) = self.records.last().map(Vec::as_slice)
                && is_echo(reply, &message)
            {
                self.records.split_off(self.records.len() - 1);
            }
            let is_message = |record: &&mut Vec<Item>| matches!(&record[..], [Item::User(_, parts)] if *parts == [Part::Text(message.clone())]);
            let summary = vec![Item::User(Origin::Summary, vec![Part::Text(message.clone())])];
            let is_needed = replacement.is_nullish()
                || (self.options.history != History::Live && !fresh.iter().any(|record| is_summary(record)));
            match fresh.iter_mut().find(is_message) {
                Some(record) => *record = summary,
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

    pub fn finish(mut self) -> Gathered {
        let items = self.records.split_off(0).into_iter().flatten().collect();
        let mut gathered = Gathered { items, ..Gathered::default() };
        for item in &mut gathered.items {
            if let Item::Result { call_id, is_error, .. } = item {
                *is_error |= self.failed_calls.contains(call_id);
            }
        }
        gathered.last_request = self.last_request;
        (gathered.omitted.abandoned, gathered.omitted.compacted) = (self.abandoned, self.compacted);
        gathered
    }
}

/// An item that is written again lacks its record, which may be all that showed that nobody typed it.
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

/// Whether `summary` is a preamble and then, on a line of its own, `reply`.
fn is_echo(reply: &str, summary: &str) -> bool {
    summary.strip_suffix(reply).is_some_and(|preamble| preamble.ends_with('\n'))
}
