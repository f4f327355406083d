//! All that is known of each agent, one folder each.

pub mod claude;
pub mod codex;
pub mod cursor;
pub mod messages;
