//! Collects a session's records and tracks whether each one is live, compacted or abandoned. The `history` option then
//! selects which of them are imported.

use super::History;
use super::item::Item;
use super::reader::RawConversation;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordStatus {
    #[default]
    Live,
    /// A compaction has replaced the record with a summary.
    Compacted,
    /// The user rewound past the record, or it belongs to a failed reply.
    Abandoned,
}

#[derive(Default)]
pub struct Ledger {
    records: Vec<(RecordStatus, Vec<Item>)>,
    /// The index of the first record that the last compaction kept, and the index of that compaction's summary.
    compaction: Option<(usize, usize)>,
}

impl Ledger {
    /// Returns the index that the next record will have.
    pub fn end(&self) -> usize {
        self.records.len()
    }

    pub fn add(&mut self, status: RecordStatus, items: Vec<Item>) {
        if !items.is_empty() {
            self.records.push((status, items));
        }
    }

    /// Removes the record at index `place` without counting it as omitted, because a later record repeats it.
    pub fn retract(&mut self, place: usize) {
        self.records[place].1.clear();
    }

    /// Records a compaction, in which `summary` replaces the records before index `first_kept` and any earlier summary.
    pub fn compact(&mut self, first_kept: usize, summary: Vec<Item>) {
        if let Some((_, earlier)) = self.compaction.replace((first_kept.min(self.end()), self.end())) {
            self.records[earlier].0 = RecordStatus::Compacted;
        }
        self.records.push((RecordStatus::Live, summary));
    }

    /// Moves the records that `history` selects into `gathered`, and counts the others as omitted.
    pub fn finish(mut self, history: History, gathered: &mut RawConversation) {
        if let Some((first_kept, summary)) = self.compaction {
            for (status, _) in self.records[..first_kept].iter_mut().filter(|(status, _)| *status == RecordStatus::Live)
            {
                *status = RecordStatus::Compacted;
            }
            // The summary is sent before the records that the compaction has kept.
            self.records[first_kept..=summary].rotate_right(1);
        }
        for (status, mut items) in self.records {
            match status {
                RecordStatus::Compacted if history == History::Live => {
                    gathered.omitted.compacted += u32::from(!items.is_empty());
                }
                RecordStatus::Abandoned if history != History::All => gathered.omitted.abandoned += 1,
                _ => gathered.items.append(&mut items),
            }
        }
    }
}
