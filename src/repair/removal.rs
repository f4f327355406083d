//! Takes blocks and records out without leaving anything empty, and without breaking the chain.

use foldhash::{HashMap, HashMapExt};

use super::Mode;
use super::edit::{Change, NewParent, text_block};
use super::plan::{At, Plan};
use crate::agents::claude::{Fill, Form, Id, Link, Parent, RecordKind, Shape, Slot};
use crate::error::Result;

impl Plan<'_> {
    /// Removes a block, and its record if nothing else is in it. Where that would leave a message or a result
    /// empty, `note` takes the block's place.
    pub fn remove_block(&mut self, at: At, note: &str) {
        let entry = self.entry(at.record);
        let is_nested = entry.slots[at.slot].is_nested;
        let is_sibling =
            |slot: &&Slot| slot.is_nested == is_nested && !slot.is_added() && !matches!(slot.shape, Shape::Removed);
        let within = |slot: &&Slot| slot.is_nested || !is_nested;
        let (before, after) = (&entry.slots[..at.slot], &entry.slots[at.slot + 1..]);
        let has_sibling = after.iter().take_while(within).any(|slot| is_sibling(&slot))
            || before.iter().rev().take_while(within).any(|slot| is_sibling(&slot));
        let is_lone_result = entry.is_result() && !entry.slots.last().is_some_and(Slot::is_added);
        if has_sibling || entry.slots[at.slot].is_added() {
            self.change(at, Change::Remove);
            self.forget_nested(at);
            *self.shape_mut(at) = Shape::Removed;
        } else if !is_nested && (is_lone_result || self.reply_goes_on(at.record)) && self.can_remove(at.record) {
            self.remove_record(at.record);
        } else {
            self.replace_with_text(at, note);
        }
    }

    /// Whether another record keeps this one's reply in the thread.
    pub fn reply_goes_on(&self, record: usize) -> bool {
        let entry = self.entry(record);
        let (Some(reply_id), Some(place)) = (entry.reply_id, self.thread.place(record)) else { return false };
        let in_reply = |&&other: &&usize| self.entry(other).reply_id == Some(reply_id);
        let (before, after) = (&self.order[..place], &self.order[place + 1..]);
        let mut others = after.iter().take_while(in_reply).chain(before.iter().rev().take_while(in_reply));
        others.any(|&other| self.entry(other).kind == RecordKind::Assistant && self.thread.is_on_path(other))
    }

    /// Its children need a parent to take its place, and what a compaction names must stay.
    pub fn can_remove(&self, record: usize) -> bool {
        let heir = self.heir(record).map(|heir| self.entry(heir));
        !self.thread.is_preserved(record) && heir.is_some_and(|heir| heir.uuid.is_some())
    }

    /// The nearest ancestor that stays.
    fn heir(&self, record: usize) -> Option<usize> {
        let parent = |&child: &usize| match self.thread.parent(child)? {
            (_, Link::Summarised) => None,
            (parent, _) => self.edits.records.get(&child).and_then(|edit| edit.heir).or(parent),
        };
        std::iter::successors(parent(&record), parent).find(|&ancestor| !self.edits.is_removed(ancestor))
    }

    /// Call `can_remove` first. Children are relinked at the end of the round.
    pub fn remove_record(&mut self, record: usize) {
        let heir = self.heir(record);
        let edit = self.edits.record(record);
        edit.heir = heir;
        edit.alters_request = true;
        self.mark_removed(record);
    }

    fn mark_removed(&mut self, record: usize) {
        self.edits.record(record).is_removed = true;
        let entry = &mut self.outline.entries[record];
        entry.kind = RecordKind::Bookkeeping;
        entry.slots.iter_mut().for_each(|slot| slot.shape = Shape::Removed);
    }

    /// Makes a saved error blame nothing and strip nothing from now on.
    pub fn dismiss_error(&mut self, record: usize) {
        // In a store, the next turn must hang on the error: that keeps it on the live branch for the next load.
        if self.options.mode != Mode::Store && self.can_remove(record) {
            self.remove_record(record);
        } else {
            let edit = self.edits.record(record);
            (edit.is_disarmed, edit.alters_request) = (true, true);
            edit.content = Some(format!("[{}]", text_block("API Error: its cause has been repaired.")));
        }
        self.errors.retain(|error| error.record != record);
    }

    /// Gives a record that has no usable content a text block.
    pub fn fill(&mut self, record: usize, text: &str) {
        let edit = self.edits.record(record);
        edit.alters_request = true;
        edit.content = Some(format!("[{}]", text_block(text)));
        let entry = &mut self.outline.entries[record];
        entry.form = Form::Blocks;
        entry.slots = vec![Slot::added(Shape::Text { fill: Fill::Filled, is_cached: false })];
    }

    /// Points `record` at `parent`, which has a uuid.
    pub fn relink(&mut self, record: usize, parent: Option<usize>) {
        self.outline.entries[record].parent =
            parent.and_then(|parent| self.entry(parent).uuid).map_or(Parent::Null, Parent::Named);
        self.edits.record(record).link = Some(parent.map_or(NewParent::Root, NewParent::Record));
    }

    /// Removes the copies of removed records too, and points whatever named one at its heir.
    pub(super) fn relink_removed(&mut self) -> Result<()> {
        let mut heirs: HashMap<Id, Option<usize>> = HashMap::new();
        for &record in self.order.iter().filter(|&&record| self.edits.is_removed(record)) {
            heirs.extend(self.entry(record).uuid.map(|uuid| (uuid, self.heir(record))));
        }
        for record in (0..self.outline.entries.len()).take_while(|_| !heirs.is_empty()) {
            let entry = self.entry(record);
            if entry.uuid.is_some_and(|uuid| heirs.contains_key(&uuid)) {
                self.mark_removed(record);
            } else if let Parent::Named(uuid) = entry.parent
                && let Some(&heir) = heirs.get(&uuid)
            {
                self.relink(record, heir);
            }
        }
        self.source.watch.step()
    }
}
