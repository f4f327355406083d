//! Makes changes to transcripts reversible.
//!
//! An [`Operation`] is one repair, scrub or reveal, however many files it changes. (A reveal makes a hidden session
//! show up in the client's session list again.) Before `write` replaces a transcript, it saves the replaced bytes in a
//! journal (`journal`), along with the operation's number and hashes of the old and the new file. `restore` puts those
//! bytes back. `side_files` saves content that a repair moves out of a transcript. A reveal also moves files, and
//! `moves` records that.
//!
//! Journals are filed under the session's id (`store`). The hashes tell whether a journal applies to a file
//! (`journals`), so a transcript can be moved or copied and still be undone. `cleanup` deletes journals.
//!
//! Only `migrate` knows how an agent lays out its folders. `journal` and `moves` describe the stored formats.

mod cleanup;
mod journal;
mod journals;
mod migrate;
mod moves;
mod operation;
mod restore;
mod side_files;
mod store;
#[cfg(test)]
mod tests;
mod write;

pub use journal::Journal;
pub use journals::{Journals, Last};
pub use moves::{Move, MoveRecord, Route, SHARED, is_same_place};
pub use operation::Operation;
pub use restore::Ending;
pub use store::{JournalDir, Store};
pub use write::Planned;

/// Returns whether a folder of this name holds our journals or a rewrite's temporary files. Such a folder must not be
/// copied elsewhere.
pub fn is_private_folder(name: &str) -> bool {
    name == store::BESIDE || crate::fs::Lock::is_scratch_folder(name)
}
