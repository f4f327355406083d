//! Replays a Gemini CLI chat log. Each record adds, changes, removes or reorders messages in a list. Messages that
//! leave the list are kept too, so that a full history can import them.

use foldhash::HashMap;

use super::message::{Answered, SavedMessage, is_context};
use super::{is_header, session_fields};
use crate::conversation::Id;
use crate::import::ledger::{Ledger, RecordStatus};
use crate::import::{History, Options};
use crate::jsonl::Value;

struct LoggedMessage {
    saved: SavedMessage,
    list_status: ListStatus,
    /// The message was part of a rewrite of the whole list, so it may repeat an earlier message under a new id.
    is_rewritten: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ListStatus {
    /// The message is at this index in `Log::list`.
    Listed(usize),
    Rewound,
    /// The client rewrote its list without this message.
    Replaced(RecordStatus),
}

#[derive(Default)]
pub struct Log {
    /// Every message, in the order in which it was first written.
    messages: Vec<LoggedMessage>,
    by_id: HashMap<Id, usize>,
    /// The current list, as indexes into `messages`. When a message moves or leaves, its old entry stays here, because
    /// removing it would be slow. An entry is valid only if the message's status points back to it.
    list: Vec<usize>,
    /// A summary that has been written while the messages that it replaces are still listed.
    new_summary: Option<usize>,
    /// The last record was a header.
    follows_header: bool,
}

impl Log {
    /// Applies one record to the list. Returns whether the record was understood.
    pub fn apply(&mut self, record: Value) -> bool {
        let [rewind_to, patch, id] = record.pick(["$rewindTo", "$patch", "id"]);
        let fields = session_fields(record);
        let is_resuming = std::mem::replace(&mut self.follows_header, is_header(record)) && !self.list.is_empty();
        if rewind_to.is_present() {
            self.rewind(rewind_to);
        } else if patch.is_present() {
            self.patch(patch);
        } else if fields.get("messages").is_array() {
            // A resume first writes a list that holds only its context, and then the whole list. The first one is
            // ignored, because the client may be killed before it writes the second.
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
        if let ListStatus::Listed(place) = self.messages[index].list_status { Some(place) } else { None }
    }

    fn find_listed(&self, id: Value) -> Option<usize> {
        self.find(id).filter(|&index| self.place_of(index).is_some())
    }

    fn move_to_end(&mut self, index: usize) {
        self.messages[index].list_status = ListStatus::Listed(self.list.len());
        self.list.push(index);
    }

    /// Appends a message, or replaces in place the listed message that has its id.
    fn put(&mut self, message: Value) {
        let id = message.get("id");
        let saved = SavedMessage::new(message);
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
            self.messages.push(LoggedMessage { saved, list_status: ListStatus::Rewound, is_rewritten: false });
        }
        if self.place_of(index).is_none() {
            self.move_to_end(index);
        }
    }

    /// Removes the list's entries from index `first` on, and gives their messages `list_status`. Returns those
    /// messages' indexes.
    fn take_from(&mut self, first: usize, list_status: ListStatus) -> Vec<usize> {
        let places = (first..).zip(self.list.split_off(first));
        let taken: Vec<_> =
            places.filter(|&(place, index)| self.place_of(index) == Some(place)).map(|(_, index)| index).collect();
        for &index in &taken {
            self.messages[index].list_status = list_status;
        }
        taken
    }

    /// Removes the message `id` and all later ones. If the id is unknown, the whole list is emptied, as the client
    /// does.
    fn rewind(&mut self, id: Value) {
        let first = self.find(id).and_then(|index| self.place_of(index)).unwrap_or(0);
        self.take_from(first, ListStatus::Rewound);
    }

    fn replace_all(&mut self, messages: Value) {
        let before = self.take_from(0, ListStatus::Rewound);
        let first_new = self.messages.len();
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

    /// Records that the messages from index `first_new` on have replaced those in `gone`.
    fn end_rewrite(&mut self, first_new: usize, gone: &[usize]) {
        let status = if self.new_summary.take().is_some() { RecordStatus::Compacted } else { RecordStatus::Abandoned };
        for &index in gone {
            self.messages[index].list_status = ListStatus::Replaced(status);
        }
        for message in &mut self.messages[first_new..] {
            message.is_rewritten = true;
        }
    }

    /// Returns the status of each message, or `None` for a message that was written again under a new id.
    fn statuses(&self) -> Vec<Option<RecordStatus>> {
        let has_replaced = self.messages.iter().any(|message| matches!(message.list_status, ListStatus::Replaced(_)));
        let mut later_copies = HashMap::<u64, usize>::default();
        let status = |message: &LoggedMessage| {
            let status = match message.list_status {
                ListStatus::Listed(_) => Some(RecordStatus::Live),
                ListStatus::Rewound => Some(RecordStatus::Abandoned),
                ListStatus::Replaced(status) => match later_copies.get_mut(&message.saved.content_hash()) {
                    Some(copies @ 1..) => {
                        *copies -= 1;
                        None
                    }
                    _ => Some(status),
                },
            };
            if message.is_rewritten && has_replaced {
                *later_copies.entry(message.saved.content_hash()).or_default() += 1;
            }
            status
        };
        let mut statuses: Vec<_> = self.messages.iter().rev().map(status).collect();
        statuses.reverse();
        statuses
    }

    /// Converts the messages into a ledger. Listed messages keep the list's order. A removed message goes before the
    /// first listed message that was written after it.
    pub fn into_ledger(self, options: Options) -> Ledger {
        let statuses = self.statuses();
        let listed = self.list.iter().enumerate().filter(|&(place, &index)| self.place_of(index) == Some(place));
        let mut gone = (0..statuses.len()).filter(|&index| self.place_of(index).is_none()).peekable();
        let mut order = Vec::with_capacity(statuses.len());
        for (_, &index) in listed {
            order.extend(std::iter::from_fn(|| gone.next_if(|&earlier| earlier < index)));
            order.push(index);
        }
        order.extend(gone);

        // Results are tracked in two sets, so that one in an omitted message does not hide its copy in an imported one.
        let mut ledger = Ledger::default();
        let mut imported = Answered::default();
        let mut left_out = Answered::default();
        for (index, status) in order.into_iter().filter_map(|index| Some((index, statuses[index]?))) {
            let is_imported = matches!(
                (status, options.history),
                (RecordStatus::Live, _) | (RecordStatus::Compacted, History::Full) | (_, History::All)
            );
            let answered = if is_imported { &mut imported } else { &mut left_out };
            ledger.add(status, self.messages[index].saved.items(answered, options));
        }
        ledger
    }
}
