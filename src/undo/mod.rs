//! Undo journals: what a rewrite replaced, where that is kept, and putting it back. docs/undo.md has the formats.

mod begin;
mod discard;
mod effect;
mod journal;
mod journals;
mod last;
mod mentions;
mod moves;
mod restore;
mod run;
mod settle;
mod shelf;
mod side_files;
mod sweep;
mod whereabouts;

pub use journals::Journals;
pub use moves::{Move, MoveRecord, MoveRecords, Route, is_same_place};
pub use restore::{Ending, restore};
pub use run::Run;
pub use shelf::Shelf;
pub use side_files::{SideFile, folder_of as side_folder_of};

/// Whether a folder of this name holds our journals or a rewrite's temporary files, which must not be copied elsewhere.
pub fn is_private_folder(name: &str) -> bool {
    name == shelf::BESIDE || crate::jsonl::Lock::is_scratch_folder(name)
}
