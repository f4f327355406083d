//! Codex: its rollout files, and the thread that they hold.

pub mod backend;
pub mod files;
mod notices;
mod process;
pub mod profile;
pub mod read;
pub mod record;
pub mod repair;
pub mod write;
