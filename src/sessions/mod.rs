//! Treats a session's files as one: its transcript, its subagents' transcripts, and the files that it inherits from.
//!
//! `find`, `folder` and `list` look sessions up. `repair` repairs a session one `conversation` at a time, and `survey`
//! checks many sessions. `history` lists the operations that have changed sessions, `undo` reverts one, and `cleanup`
//! deletes their journals. All of these ask the agent's `SessionBackend`, which `backends` holds, for whatever differs
//! between agents. `convert` writes a conversation as a new session.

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
pub use conversation::{FileReport, RepairSettings};
pub use repair::{SessionReport, repair_file, repair_session, scrub};
pub use survey::{SurveyQuery, survey};
