//! All that is known of each agent, one folder each.

pub mod claude;
pub mod codex;
pub mod copilot;
pub mod cursor;
pub mod gemini;
pub mod messages;
pub mod opencode;
pub mod pi;
