//! A view of the live thread for the tests that hold it against real clients.
//!
//! Only `__test__/support/inspect.rs` calls it, so the linker leaves it out of the addon.

use serde::Serialize;

use crate::agents::claude::request::{self, Client};
use crate::agents::claude::{Depth, Outline, Thread, stranded};
use crate::error::Result;
use crate::jsonl::{Lines, Parser};

/// Records are named by their line numbers.
#[derive(Serialize)]
pub struct Inspection {
    /// The records of each message of the request.
    pub messages: Vec<Vec<u32>>,
    /// For each branch of stranded turns: the record to relink, its new parent, and how many messages return.
    pub relinks: Vec<Vec<u32>>,
}

/// # Errors
/// If a line is over the limit.
pub fn inspect_thread(transcript: &str, is_old_client: bool) -> Result<Inspection> {
    let (mut outline, mut parser, mut lines) =
        (Outline::default(), Parser::default(), Lines::new(transcript.as_bytes(), 0));
    while let Some(line) = lines.next_line()? {
        outline.add_line(&mut parser, line, Depth::Labels, |_| {});
    }
    let client = if is_old_client { Client::Old } else { Client::New };
    let thread = Thread::resumed_by(&outline, client);
    let line = |record: usize| outline.entries[record].line;
    let messages = request::messages(&outline, &thread, &thread.live, client, false).into_iter();
    let relinks = stranded::find(&outline, &thread).into_iter();
    Ok(Inspection {
        messages: messages.map(|message| message.records.into_iter().map(line).collect()).collect(),
        relinks: relinks.map(|relink| vec![line(relink.record), line(relink.parent), relink.messages as u32]).collect(),
    })
}
