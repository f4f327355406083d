//! Replays a chat's records over an ordered map of messages, and remembers those that leave it.

use foldhash::HashMap;

use super::message::{Answered, Saved, is_context};
use super::{fields_of, is_header};
use crate::conversation::Id;
use crate::import::ledger::{Fate, Ledger};
use crate::import::{History, Options};
use crate::jsonl::{Kind, Value};

struct Logged {
    saved: Saved,
    standing: ListStatus,
    /// The message was part of a rewrite of the whole list, so it may repeat an earlier message under a new id.
    is_rewritten: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ListStatus {
    /// At this place in the list.
    Listed(usize),
    Rewound,
    /// The client rewrote its list without this message.
    Replaced(Fate),
}

#[derive(Default)]
pub struct Log {
    /// In the order in which they were first written.
    messages: Vec<Logged>,
    by_id: HashMap<Id, usize>,
    /// Indexes into `messages`. When a message leaves or moves, its old entry is left here stale, which is cheap.
    list: Vec<usize>,
    /// A summary that has been written while the messages that it replaces are still listed.
    new_summary: Option<usize>,
    /// The last record was a header.
    follows_header: bool,
}

impl Log {
    /// Returns whether the record was understood.
    pub fn apply(&mut self, record: Value) -> bool {
        let [rewind_to, patch, id] = record.pick(["$rewindTo", "$patch", "id"]);
        let fields = fields_of(record);
        let is_resuming = std::mem::replace(&mut self.follows_header, is_header(record)) && !self.list.is_empty();
        if rewind_to.is_present() {
            self.rewind(rewind_to);
        } else if patch.is_present() {
            self.patch(patch);
        } else if fields.get("messages").kind() == Kind::Array {
            // A resume writes a list of only its context before it writes the whole one, and may be killed in between.
            let messages = fields.get("messages");
            if !(is_resuming && messages.items().all(is_context)) {
                self.replace_all(messages);
            }
        } else if id.is_present() {
            self.put(record);
        } else {
            return fields.is_present() || is_header(record);
        }
        true
    }

    fn find(&self, id: Value) -> Option<usize> {
        self.by_id.get(&Id::from_value(id)?).copied()
    }

    fn place_of(&self, index: usize) -> Option<usize> {
        if let ListStatus::Listed(place) = self.messages[index].standing { Some(place) } else { None }
    }

    fn find_listed(&self, id: Value) -> Option<usize> {
        self.find(id).filter(|&index| self.place_of(index).is_some())
    }

    fn move_to_end(&mut self, index: usize) {
        self.messages[index].standing = ListStatus::Listed(self.list.len());
        self.list.push(index);
    }

    /// Appends a message, or replaces in place the listed message that has its id.
    fn put(&mut self, message: Value) {
        let (id, saved) = (message.get("id"), Saved::of(message));
        let index = self.find(id).unwrap_or(self.messages.len());
        if let Some(earlier) = self.messages.get_mut(index) {
            earlier.saved = saved;
        } else {
            if saved.is_summary {
                self.new_summary = Some(index);
            }
            if let Some(id) = Id::from_value(id) {
                self.by_id.insert(id, index);
            }
            self.messages.push(Logged { saved, standing: ListStatus::Rewound, is_rewritten: false });
        }
        if self.place_of(index).is_none() {
            self.move_to_end(index);
        }
    }

    /// Empties the list from `first` on. Returns the messages that were there.
    fn take_from(&mut self, first: usize, standing: ListStatus) -> Vec<usize> {
        let places = (first..).zip(self.list.split_off(first));
        let taken: Vec<_> =
            places.filter(|&(place, index)| self.place_of(index) == Some(place)).map(|(_, index)| index).collect();
        for &index in &taken {
            self.messages[index].standing = standing;
        }
        taken
    }

    /// The client empties the list if it does not know the id.
    fn rewind(&mut self, id: Value) {
        let first = self.find(id).and_then(|index| self.place_of(index)).unwrap_or(0);
        self.take_from(first, ListStatus::Rewound);
    }

    fn replace_all(&mut self, messages: Value) {
        let (before, first_new) = (self.take_from(0, ListStatus::Rewound), self.messages.len());
        for message in messages.items() {
            self.put(message);
        }
        let gone: Vec<_> = before.into_iter().filter(|&index| self.place_of(index).is_none()).collect();
        self.end_rewrite(first_new, &gone);
    }

    fn patch(&mut self, patch: Value) {
        let [updates, removed, order] = patch.pick(["updates", "removeIds", "orderIds"]);
        for update in updates.items().chain([patch]) {
            if let Some(index) = self.find_listed(update.get("id")) {
                self.messages[index].saved.update(update);
            }
        }
        let gone: Vec<_> = removed.items().filter_map(|id| self.find_listed(id)).collect();
        if !gone.is_empty() {
            self.end_rewrite(self.new_summary.unwrap_or(self.messages.len()), &gone);
        }
        for id in order.items() {
            if let Some(index) = self.find_listed(id) {
                self.move_to_end(index);
            }
        }
    }

    /// The messages from `first_new` on have taken the place of those that are `gone`.
    fn end_rewrite(&mut self, first_new: usize, gone: &[usize]) {
        let fate = if self.new_summary.take().is_some() { Fate::Compacted } else { Fate::Abandoned };
        for &index in gone {
            self.messages[index].standing = ListStatus::Replaced(fate);
        }
        for message in &mut self.messages[first_new..] {
            message.is_rewritten = true;
        }
    }

    /// What became of each message; nothing for one that was written again under a new id.
    fn fates(&self) -> Vec<Option<Fate>> {
        let has_replaced = self.messages.iter().any(|message| matches!(message.standing, ListStatus::Replaced(_)));
        let mut later_copies = HashMap::<u64, usize>::default();
        let fate = |message: &Logged| {
            let fate = match message.standing {
                ListStatus::Listed(_) => Some(Fate::Live),
                ListStatus::Rewound => Some(Fate::Abandoned),
                ListStatus::Replaced(fate) => match later_copies.get_mut(&message.saved.gist()) {
                    Some(copies @ 1..) => {
                        *copies -= 1;
                        None
                    }
                    _ => Some(fate),
                },
            };
            if message.is_rewritten && has_replaced {
                *later_copies.entry(message.saved.gist()).or_default() += 1;
            }
            fate
        };
        let mut fates: Vec<_> = self.messages.iter().rev().map(fate).collect();
        fates.reverse();
        fates
    }

    /// Listed messages come in the list's order. Any other comes before the first listed message written after it.
    pub fn into_ledger(self, options: &Options) -> Ledger {
        let fates = self.fates();
        let listed = self.list.iter().enumerate().filter(|&(place, &index)| self.place_of(index) == Some(place));
        let mut gone = (0..fates.len()).filter(|&index| self.place_of(index).is_none()).peekable();
        let mut order = Vec::with_capacity(fates.len());
        for (_, &index) in listed {
            order.extend(std::iter::from_fn(|| gone.next_if(|&earlier| earlier < index)));
            order.push(index);
        }
        order.extend(gone);

        // Results are tracked in two sets, so that one in an omitted message does not hide its copy in an imported one.
        let (mut ledger, mut carried, mut left_out) = (Ledger::default(), Answered::default(), Answered::default());
        for (index, fate) in order.into_iter().filter_map(|index| Some((index, fates[index]?))) {
            let is_carried = matches!(
                (fate, options.history),
                (Fate::Live, _) | (Fate::Compacted, History::Full) | (_, History::All)
            );
            let answered = if is_carried { &mut carried } else { &mut left_out };
            ledger.add(fate, self.messages[index].saved.items(answered, options));
        }
        ledger
    }
}
