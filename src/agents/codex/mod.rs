//! Codex: its rollout files, and the thread that they hold.

pub mod files;
pub mod keeper;
mod notices;
mod process;
pub mod profile;
pub mod read;
pub mod record;
pub mod repair;
pub mod write;
