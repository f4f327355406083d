//! Treats a session's files as one: its transcript, its subagents' transcripts, and the files that it inherits from.
//!
//! `find`, `folder` and `list` look sessions up. `repair` repairs one, a `conversation` at a time, and `survey` checks many.
//! `history` lists the operations that have changed sessions, `undo` takes one back, and `cleanup` deletes their
//! journals. All of these ask the agent's `SessionBackend` for whatever differs between agents.

mod backends;
pub mod cleanup;
mod conversation;
pub mod convert;
pub mod find;
pub mod folder;
pub mod history;
pub mod list;
mod member;
mod repair;
mod survey;
#[cfg(test)]
mod tests;
pub mod undo;

pub use backends::{Backends, Session};
pub use conversation::{FileReport, Settings};
pub use repair::{SessionReport, repair_file, repair_session, scrub};
pub use survey::{Wanted, survey};
