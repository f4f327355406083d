//! Support for Codex, which calls a session a thread and saves it in a JSON Lines file called a rollout.
//!
//! `profile` registers the three entry points: `read` imports and lists threads, `write` creates new ones, and
//! `backend` connects `repair` to the shared repair and undo code. The backend uses `process` to check that Codex has
//! closed a thread, and `notices` to explain why Codex hides one.
//!
//! The other modules model Codex itself: its file names and forks (`files`), its record types (`record`), its settings
//! (`config`), how it rebuilds a history (`history`), and how it shortens tool outputs (`truncation`).

pub mod backend;
mod config;
pub mod files;
mod history;
mod notices;
mod process;
pub mod profile;
pub mod read;
pub mod record;
pub mod repair;
mod truncation;
pub mod write;
