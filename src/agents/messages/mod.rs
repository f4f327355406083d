//! The Messages API's content blocks, which Claude Code's transcripts hold too.

mod block;
mod slots;

pub use block::Block;
pub use slots::{media_slot, slots};
