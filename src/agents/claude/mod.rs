//! What a Claude Code transcript is: its files, its records and their blocks, and which of them are live.

mod block;
mod files;
mod graph;
mod outline;
mod process;
pub mod read;
mod record;
mod regroup;
mod slot;
mod thread;

pub use block::{Block, Side};
pub use files::{Place, Transcript, is_uuid, locate, sessions, subagents_of};
pub use graph::Link;
pub use outline::{Damage, Entry, Form, Outline};
pub use process::running_client;
pub use record::{Flags, Id, Parent, Record, RecordKind, is_claude_record};
pub use slot::{Depth, Fill, Media, Shape, Slot};
pub use thread::Thread;
