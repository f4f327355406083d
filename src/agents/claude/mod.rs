//! What a Claude Code transcript is: its files, its records and their blocks, and which of them are live.

pub mod backend;
mod files;
mod graph;
mod leaf;
mod non_message;
mod notices;
mod outline;
mod places;
mod process;
pub mod profile;
pub mod read;
mod record;
mod regroup;
pub mod repair;
pub mod request;
pub mod reveal;
pub mod stranded;
mod thread;
mod title;
pub mod write;

pub use files::{is_uuid, locate};
pub use graph::Link;
pub use non_message::{NonMessageKind, PLACEHOLDER};
pub use outline::{Damage, Entry, Form, Outline};
pub use record::{FAILED_COMPACTION, Flags, Parent, Record, RecordKind, Release, is_claude_record};
pub use thread::Thread;

pub use crate::agents::messages::ContentBlock;
pub use crate::conversation::{Depth, Fill, Id, Shape, Side, Slots};
