//! Codex: its rollout files, and the thread that they hold.

pub mod files;
pub mod read;
pub mod record;
pub mod write;
