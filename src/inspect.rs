//! Shows which records of a Claude Code transcript we expect a client to send, so that tests can compare that with real
//! clients.
//!
//! Only `__test__/support/inspect.rs` calls it, so the linker leaves it out of the addon.

use serde::Serialize;

use crate::agents::claude::request::{self, Client};
use crate::agents::claude::{Depth, Outline, Thread, stranded};
use crate::error::Result;
use crate::jsonl::{Lines, Parser};

/// The result of `inspect_thread`. Records are identified by their line numbers.
#[derive(Serialize)]
pub struct Inspection {
    /// The records that make up each message of the request.
    pub messages: Vec<Vec<u32>>,
    /// One entry for each branch of turns that the client cannot reach: the record to relink, its new parent, and the
    /// number of messages that relinking restores.
    pub relinks: Vec<Vec<u32>>,
}

/// Returns the messages that a client would send on resuming `transcript`, and the branches that it would miss.
///
/// # Errors
/// Fails if a line is longer than the limit.
pub fn inspect_thread(transcript: &str, is_old_client: bool) -> Result<Inspection> {
    let mut outline = Outline::default();
    let mut parser = Parser::default();
    let mut lines = Lines::new(transcript.as_bytes(), 0);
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
