//! A session's records, each with what became of it. From these, `history` chooses what is carried.

use super::History;
use super::item::Item;
use super::reader::Gathered;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Live,
    /// A summary stands for it.
    Compacted,
    /// It was rewound, or it failed.
    Abandoned,
}

#[derive(Default)]
pub struct Ledger {
    records: Vec<(Fate, Vec<Item>)>,
    /// The places of the first record that the last compaction kept, and of that compaction's summary.
    compaction: Option<(usize, usize)>,
}

impl Ledger {
    /// The place that the next record will have.
    pub fn end(&self) -> usize {
        self.records.len()
    }

    pub fn add(&mut self, fate: Fate, items: Vec<Item>) {
        if !items.is_empty() {
            self.records.push((fate, items));
        }
    }

    /// Takes back the record at `place`, uncounted, since a later one repeats it.
    pub fn retract(&mut self, place: usize) {
        self.records[place].1.clear();
    }

    /// `summary` replaces the records before the place `first_kept`, and any earlier summary.
    pub fn compact(&mut self, first_kept: usize, summary: Vec<Item>) {
        if let Some((_, earlier)) = self.compaction.replace((first_kept.min(self.end()), self.end())) {
            self.records[earlier].0 = Fate::Compacted;
        }
        self.records.push((Fate::Live, summary));
    }

    /// Gives `gathered` the records that `history` asks for, and counts the others.
    pub fn finish(mut self, history: History, gathered: &mut Gathered) {
        if let Some((first_kept, summary)) = self.compaction {
            for (fate, _) in self.records[..first_kept].iter_mut().filter(|(fate, _)| *fate == Fate::Live) {
                *fate = Fate::Compacted;
            }
            self.records[first_kept..=summary].rotate_right(1);
        }
        for (fate, mut items) in self.records {
            match fate {
                Fate::Compacted if history == History::Live => {
                    gathered.omitted.compacted += usize::from(!items.is_empty());
                }
                Fate::Abandoned if history != History::All => gathered.omitted.abandoned += 1,
                _ => gathered.items.append(&mut items),
            }
        }
    }
}
