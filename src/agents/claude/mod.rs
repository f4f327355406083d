//! Reads, repairs, moves and writes Claude Code sessions.
//!
//! A transcript is a JSONL file whose records form a tree. `record` parses one line, `non_message` classifies the
//! records that are not messages, and `outline` holds the structure of a whole file without its text. `graph` builds
//! the tree from the outline. `thread` picks the branch that a client would resume, with the help of `leaf`, `regroup`
//! and `stranded`, and `request` groups that branch into API messages.
//!
//! `repair` fixes a transcript, `read` imports one, `write` creates one, and `reveal` makes a session appear in the
//! picker (the list that `claude --resume` shows). `notices` and `title` work out what the picker shows now.
//!
//! `files` and `places` find transcripts on disk, and `process` finds the clients that have one open. `profile` and
//! `backend` connect all of this to the rest of the crate.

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
pub use outline::{Damage, Form, Outline, TranscriptEntry};
pub use record::{FAILED_COMPACTION, Parent, Record, RecordKind, Release, is_claude_record};
pub use thread::Thread;

pub use crate::agents::messages::ContentBlock;
pub use crate::conversation::{Depth, Fill, Id, Shape, Side, Slots};
