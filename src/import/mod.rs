//! Imports any agent's session as a list of messages that providers accept.
//!
//! The agent's `reader` reads an `input` and turns each record into `item`s; `host` does the same for a host's own
//! messages. A reader may use `ledger` to track compactions and rewinds. `builder` then pairs calls with results and
//! produces the messages, and `shorten` fits them to a context window. When the messages are to become a new session,
//! `copy` adjusts them and the target agent's `writer` saves them. The other modules are helpers for the readers.

mod builder;
mod copy;
mod document;
mod host;
mod input;
pub mod item;
pub mod ledger;
pub mod lenient;
pub mod markup;
pub mod names;
pub mod reader;
mod shorten;
pub mod time;
pub mod writer;
pub mod zstd;

pub use builder::{Message, ToolResult};
pub use document::BROKEN_DOCUMENT;
pub use input::{Input, records_in, write_ahead_log};
pub use item::{Origin, Part};
use reader::{Head, RawConversation, Reader};

use crate::error::Result;
use crate::job::JobContext;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
pub enum History {
    /// Imports only what the agent would send in its next request.
    #[default]
    Live,
    /// Also imports the turns that were compacted.
    Full,
    /// Also imports the turns that were compacted or abandoned.
    All,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub history: History,
    pub keep_images: bool,
    pub max_tokens: Option<u32>,
    /// The messages are going to be written as a new session, which also needs a title and a provider.
    pub is_for_copy: bool,
}

#[derive(Clone, Debug)]
pub struct CopyOptions {
    /// `max_tokens` is a model's whole window, so room for further turns must be left in it.
    pub needs_room: bool,
    /// A different agent will continue the session, and its models count tokens differently.
    pub changes_agent: bool,
    /// How many bytes of a tool's output the next client sends.
    pub longest_output: usize,
    /// The path of the source session. The placeholder for each cut names it.
    pub original: Option<String>,
}

pub struct Imported {
    pub messages: Vec<Message>,
    pub head: Head,
    pub started_at: Option<i64>,
    /// See `RawConversation::provider`.
    pub provider: Option<String>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// Counts the content that could not be read, was empty, or could not be paired with its call or result.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Dropped {
    pub tool_results: u32,
    pub messages: u32,
    pub records: u32,
}

/// Counts the content that was read successfully but left out of the import.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Omitted {
    pub images: u32,
    pub documents: u32,
    pub abandoned: u32,
    pub compacted: u32,
    pub inherited: u32,
    pub unmapped: u32,
    pub shortened: u32,
}

/// Imports the conversation that the agent would resume.
///
/// # Errors
/// Fails if the input cannot be read or exceeds one of our limits.
pub fn import(reader: &dyn Reader, input: &Input, options: Options) -> Result<Imported> {
    Ok(assemble(reader.read(input, options)?, Some(reader), options, None, input.job))
}

/// Works like [`import`], for messages that become a new session. Without a `reader`, `input` has one of a host's
/// messages on each line.
pub fn import_copy(
    reader: Option<&dyn Reader>,
    input: &Input,
    options: Options,
    copy: &CopyOptions,
) -> Result<Imported> {
    let raw = reader.map_or_else(|| host::read(input, options), |reader| reader.read(input, options))?;
    Ok(assemble(raw, reader, options, Some(copy), input.job))
}

fn assemble(
    raw: RawConversation,
    reader: Option<&dyn Reader>,
    options: Options,
    copy: Option<&CopyOptions>,
    job: &JobContext,
) -> Imported {
    let RawConversation { mut items, mut head, started_at, last_request, provider, mut dropped, mut omitted } = raw;

    if copy.is_some() {
        copy::prepare(&mut items);
    }
    let mut messages = job.compute(|| builder::build(items, &mut dropped, &mut omitted));
    if let Some(copy) = copy {
        omitted.shortened += copy::shorten_outputs(&mut messages, copy);
    }
    if let Some(tokens) = options.max_tokens {
        let is_comparable = options.history == History::Live && !copy.is_some_and(|copy| copy.changes_agent);
        let fitting = shorten::Shortener {
            tokens: tokens.into(),
            last_request: last_request.filter(|_| is_comparable),
            copy,
            reader,
        };
        job.compute(|| fitting.apply(&mut messages, &mut omitted));
    }
    tracing::debug!(messages = messages.len(), ?dropped, ?omitted, "imported");
    head.title.take_if(|title| reader::is_placeholder(title));
    Imported { messages, head, started_at, provider, dropped, omitted }
}
