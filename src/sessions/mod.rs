//! A session is its files: the transcript, its subagents', and those that it inherits from. They are found, diagnosed,
//! repaired, revealed and undone as one. What differs between agents is asked of their `Keeper`.

mod chain;
pub mod convert;
pub mod discard;
pub mod find;
mod keepers;
pub mod list;
mod mend;
mod repair;
pub mod reveal;
mod survey;
mod undo;
mod write;

pub use keepers::{Keepers, Session};
pub use mend::{FileReport, Settings};
pub use repair::{SessionReport, repair_file, repair_session, scrub};
pub use survey::{Wanted, survey};
pub use undo::{Undone, undo_file, undo_session};
