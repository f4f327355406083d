//! What both generations of opencode share: undo, compaction, and how a tool's call is saved with its result.

use foldhash::HashMap;

use crate::import::item::{Item, Items, Origin, Part};
use crate::import::ledger::{Fate, Ledger};
use crate::import::reader::Gathered;
use crate::import::{Options, markup};
use crate::jsonl::Value;

pub struct Replay<'a> {
    pub options: &'a Options,
    pub gathered: Gathered,
    ledger: Ledger,
    /// The first message that the user has undone. Undone messages stay in the database until the next prompt.
    reverted_message: Option<String>,
    /// The first undone part, if only the end of that message is undone.
    reverted_part: Option<String>,
    is_in_reverted_message: bool,
    fate: Fate,
    /// Each message's place in the ledger, by its id.
    places: HashMap<String, usize>,
    /// In 1.x: by the id of each message that asks for a compaction, the first message to be kept.
    pub compactions: HashMap<String, String>,
}

impl<'a> Replay<'a> {
    pub fn new(revert: Value, options: &'a Options) -> Self {
        Self {
            options,
            gathered: Gathered::default(),
            ledger: Ledger::default(),
            reverted_message: revert.get("messageID").text(),
            reverted_part: revert.get("partID").text(),
            is_in_reverted_message: false,
            fate: Fate::Live,
            places: HashMap::default(),
            compactions: HashMap::default(),
        }
    }

    pub fn begin_message(&mut self, id: String) {
        let follows_reverted = self.is_in_reverted_message;
        self.is_in_reverted_message = self.reverted_message.as_ref() == Some(&id);
        if follows_reverted || (self.is_in_reverted_message && self.reverted_part.is_none()) {
            self.fate = Fate::Abandoned;
        }
        self.places.insert(id, self.ledger.end());
    }

    pub fn has_message(&self, id: &str) -> bool {
        self.places.contains_key(id)
    }

    pub fn is_first_reverted(&self, part_id: &str) -> bool {
        self.is_in_reverted_message && self.reverted_part.as_deref() == Some(part_id)
    }

    pub fn abandon_the_rest(&mut self) {
        self.fate = Fate::Abandoned;
    }

    pub fn add(&mut self, items: Vec<Item>) {
        self.gathered.head.observe(&items);
        self.ledger.add(self.fate, items);
    }

    pub fn add_failed(&mut self, items: Vec<Item>) {
        self.ledger.add(Fate::Abandoned, items);
    }

    /// `first_kept` is a message's id.
    pub fn compact(&mut self, first_kept: Option<&str>, summary: Vec<Item>) {
        if self.fate == Fate::Live && !summary.is_empty() {
            let place = first_kept.and_then(|id| self.places.get(id)).copied();
            self.ledger.compact(place.unwrap_or(self.ledger.end()), summary);
        } else {
            self.add(summary);
        }
    }

    pub fn finish(mut self, cwd: Option<String>, title: Option<String>, started_at: Option<i64>) -> Gathered {
        (self.gathered.head.cwd, self.gathered.head.title, self.gathered.started_at) = (cwd, title, started_at);
        self.ledger.finish(self.options.history, &mut self.gathered);
        self.gathered
    }
}

/// Text that opencode adds in the user's name. A reminder of its own mode is no part of the conversation.
pub fn add_synthetic(items: &mut Items, text: Value) {
    if let Some(text) = text.text().filter(|text| markup::whole(text) != Some("system-reminder")) {
        items.user(Origin::Automation, Part::Text(text));
    }
}

/// The items of a message. A reply's results are held back until all of its calls have been made.
pub struct Content<'a> {
    pub items: Items<'a>,
    results: Vec<Item>,
}

impl<'a> Content<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { items: Items::new(options), results: Vec::new() }
    }

    /// `output` gives the parts of a finished call's result. A call that was killed has none.
    pub fn add_tool(&mut self, id: Value, name: Value, state: Value, output: impl FnOnce(&mut Items) -> Vec<Part>) {
        let [status, input, metadata] = state.pick(["status", "input", "metadata"]);
        self.items.push(Item::call(id, name.text().unwrap_or_default(), input));
        if status.is("completed") || status.is("error") {
            let has_failed = status.is("error") || metadata.get("exit").number::<i64>().is_some_and(|code| code != 0);
            self.results.push(Item::result(id, output(&mut self.items), has_failed));
        }
    }

    pub fn end_step(&mut self) {
        self.items.all.append(&mut self.results);
    }

    pub fn take(&mut self) -> Vec<Item> {
        self.end_step();
        std::mem::take(&mut self.items.all)
    }
}
