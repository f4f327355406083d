//! Handles what opencode 1.x and 2.x have in common: undo, compaction, and tool calls that are saved together with
//! their results.

use foldhash::HashMap;

use crate::import::item::{Item, Items, Origin, Part};
use crate::import::ledger::{Ledger, RecordStatus};
use crate::import::reader::RawConversation;
use crate::import::{Options, markup};
use crate::jsonl::Value;

#[derive(Default)]
pub struct SessionReplay {
    pub options: Options,
    pub gathered: RawConversation,
    ledger: Ledger,
    /// The first message that the user has undone. Undone messages stay in the database until the next prompt.
    reverted_message: Option<String>,
    /// The first undone part, if only the end of that message is undone.
    reverted_part: Option<String>,
    is_in_reverted_message: bool,
    status: RecordStatus,
    /// Each message's index in the ledger, by its id.
    places: HashMap<String, usize>,
    /// In 1.x, this maps the id of each message that requests a compaction to the id of the first message to keep.
    pub compactions: HashMap<String, String>,
}

impl SessionReplay {
    pub fn new(revert: Value, options: Options) -> Self {
        Self {
            options,

            reverted_message: revert.get("messageID").text(),
            reverted_part: revert.get("partID").text(),
            ..Self::default()
        }
    }

    pub fn begin_message(&mut self, id: String) {
        let follows_reverted = self.is_in_reverted_message;
        self.is_in_reverted_message = self.reverted_message.as_ref() == Some(&id);
        if follows_reverted || (self.is_in_reverted_message && self.reverted_part.is_none()) {
            self.status = RecordStatus::Abandoned;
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
        self.status = RecordStatus::Abandoned;
    }

    pub fn add(&mut self, items: Vec<Item>) {
        self.gathered.head.observe(&items);
        self.ledger.add(self.status, items);
    }

    pub fn add_failed(&mut self, items: Vec<Item>) {
        self.ledger.add(RecordStatus::Abandoned, items);
    }

    /// Records a compaction. `first_kept` is the id of the first message that the summary does not replace.
    pub fn compact(&mut self, first_kept: Option<&str>, summary: Vec<Item>) {
        if self.status == RecordStatus::Live && !summary.is_empty() {
            let place = first_kept.and_then(|id| self.places.get(id)).copied();
            self.ledger.compact(place.unwrap_or(self.ledger.end()), summary);
        } else {
            self.add(summary);
        }
    }

    pub fn finish(mut self, cwd: Option<String>, title: Option<String>, started_at: Option<i64>) -> RawConversation {
        self.gathered.head.cwd = cwd;
        self.gathered.head.title = title;
        self.gathered.started_at = started_at;
        self.ledger.finish(self.options.history, &mut self.gathered);
        self.gathered
    }
}

/// Adds text that opencode inserted as a user message. A `<system-reminder>` about opencode's own mode is skipped.
pub fn add_synthetic(items: &mut Items, text: Value) {
    if let Some(text) = text.text().filter(|text| markup::whole(text) != Some("system-reminder")) {
        items.user(Origin::Automation, text);
    }
}

/// Collects the items of a message. A reply's results are held back until all the calls of the same step have been
/// added.
pub struct Content {
    pub items: Items,
    results: Vec<Item>,
}

impl Content {
    pub fn new(options: Options) -> Self {
        Self { items: Items::new(options), results: Vec::new() }
    }

    /// Adds a tool call and, if it finished, its result, whose parts `output` returns. A call that was killed has no
    /// result.
    pub fn add_tool(&mut self, id: Value, name: Value, state: Value, output: impl FnOnce(&mut Items) -> Vec<Part>) {
        let [status, input, metadata] = state.pick(["status", "input", "metadata"]);
        self.items.call(id, name.text_or_empty(), input);
        if status.is_any(&["completed", "error"]) {
            let has_failed = status.is("error") || metadata.get("exit").number::<i64>().is_some_and(|code| code != 0);
            let parts = output(&mut self.items);
            self.results.push(Item::Result {
                call_id: id.text_or_empty(),
                parts,
                is_error: has_failed,
                continues: false,
            });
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
