//! Works out which entries pi would send: those on the path from the root to the last entry, starting at the last
//! compaction, with any edits applied.

use foldhash::HashMap;

use super::message::{self, EntryRole};
use crate::conversation::Id;
use crate::import::item::{Item, Loss};
use crate::import::ledger::{Ledger, RecordStatus};
use crate::import::{History, Options};
use crate::jsonl::Value;

/// An entry. It refers to other entries by their index in the file, where the header is 0.
struct TreeEntry {
    /// The parent is always an earlier entry, so the tree cannot have a cycle.
    parent: Option<usize>,
    role: Option<EntryRole>,
    items: Vec<Item>,
    effect: Effect,
}

enum Effect {
    None,
    /// A reply that failed, which pi does not send.
    Failure,
    /// The session was given a name.
    Rename,
    Compaction {
        first_kept: Option<usize>,
    },
    /// Replaces the content of the entry `target`. If `content` is `None`, that entry is removed.
    Edit {
        target: usize,
        content: Option<Vec<Item>>,
    },
}

pub struct Tree {
    options: Options,
    nodes: Vec<TreeEntry>,
    by_id: HashMap<Id, usize>,
}

impl Tree {
    pub fn new(options: Options) -> Self {
        Self { options, nodes: Vec::new(), by_id: HashMap::default() }
    }

    fn find(&self, id: Value) -> Option<usize> {
        self.by_id.get(&Id::from_value(id)?).copied()
    }

    pub fn add(&mut self, entry: Value, items: Vec<Item>) {
        let [id, parent_id] = entry.pick(["id", "parentId"]);
        // Entries from before pi 0.31 have no links, so they follow the previous entry. So does an entry whose parent
        // is missing.
        let is_root = parent_id.is_present() && parent_id.is_nullish();
        let previous = if is_root { None } else { self.nodes.len().checked_sub(1) };
        let parent = self.find(parent_id).or(previous);
        let effect = self.effect_of(entry);
        if let Some(id) = Id::from_value(id) {
            self.by_id.insert(id, self.nodes.len());
        }
        self.nodes.push(TreeEntry { parent, role: EntryRole::from_entry(entry), items, effect });
    }

    fn effect_of(&self, entry: Value) -> Effect {
        let [type_, kept_id, kept_index, target, replacement] =
            entry.pick(["type", "firstKeptEntryId", "firstKeptEntryIndex", "targetId", "replacement"]);
        if type_.is("compaction") {
            Effect::Compaction { first_kept: self.find(kept_id).or(kept_index.number()) }
        } else if type_.is("session_info") {
            Effect::Rename
        } else if type_.is("context_edit")
            && let Some(target) = self.find(target)
        {
            let role = if replacement.is_nullish() { None } else { self.nodes[target].role.as_ref() };
            let content = role.map(|role| role.items(replacement.get("content").or(replacement), self.options));
            Effect::Edit { target, content }
        } else if message::is_failed_reply(entry) {
            Effect::Failure
        } else {
            Effect::None
        }
    }

    /// Returns the index `from`, and then the indexes of its ancestors.
    fn path(&self, from: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(from), |&index| self.nodes[index].parent)
    }

    /// Returns the entry that the conversation ends at, which is normally the last one. But a second window can append
    /// a rename without having seen the latest turns. The newest turn is then returned, so that those turns are not
    /// lost.
    fn leaf(&self) -> Option<usize> {
        let last = self.nodes.len().checked_sub(1)?;
        let is_turn = |&index: &usize| !matches!(self.nodes[index].effect, Effect::Rename);
        let newest = (0..=last).rev().find(is_turn)?;
        let is_stale = self.path(last).find(is_turn).is_none_or(|seen| self.path(newest).any(|index| index == seen));
        Some(if is_stale { newest } else { last })
    }

    pub fn into_ledger(mut self) -> Ledger {
        let mut is_on_path = vec![false; self.nodes.len()];
        // The path is walked from its end, so the first edit met for an entry is its newest, which wins.
        let mut edits = HashMap::default();
        let mut next = self.leaf();
        while let Some(index) = next {
            is_on_path[index] = true;
            if let Effect::Edit { target, content } = &mut self.nodes[index].effect {
                edits.entry(*target).or_insert(content.take());
            }
            next = self.nodes[index].parent;
        }
        let mut ledger = Ledger::default();
        let mut places = Vec::with_capacity(self.nodes.len());
        for (index, TreeEntry { items, effect, .. }) in self.nodes.into_iter().enumerate() {
            places.push(ledger.end());
            match (effect, edits.remove(&index)) {
                _ if !is_on_path[index] => ledger.add(RecordStatus::Abandoned, items),
                (Effect::Failure, _) => ledger.add(RecordStatus::Abandoned, items),
                (Effect::Compaction { first_kept }, _) => {
                    let first_kept = first_kept.filter(|&first| first < index && is_on_path[first]);
                    ledger.compact(places[first_kept.unwrap_or(index)], items);
                }
                (_, Some(Some(mut content))) if self.options.history == History::Live => {
                    content.push(Item::Lost(Loss::Cleared));
                    ledger.add(RecordStatus::Live, content);
                }
                (_, Some(None)) => ledger.add(RecordStatus::Compacted, items),
                _ => ledger.add(RecordStatus::Live, items),
            }
        }
        ledger
    }
}
