//! Codex: its rollout files, and the thread that they hold.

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
