//! Writes a conversation as a new session of Claude Code or Codex. The source is any agent's session, or a host's
//! messages.
//!
//! The source is imported first. Then `nul` and `images` remove what the target's API would reject, `handover` adds a
//! message about where the conversation came from, and `new_file` writes the result atomically.

mod handover;
mod images;
mod new_file;
mod nul;

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Backends;
use super::find::on_disk;
use crate::agents::{Agent, Homes, detect};
use crate::error::{Error, Result};
use crate::import::writer::{Destination, NewSession};
use crate::import::{CopyOptions, Dropped, History, Input, Omitted, Options, import_copy};
use crate::jsonl;

/// A title that is made from the first prompt is cut to this many characters.
const LONGEST_TITLE: usize = 100;

#[derive(Debug)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Conversion {
    pub to: Agent,
    pub homes: Homes,
    /// The new session's working directory. The default is the source's, or this process's if the source has none.
    pub cwd: Option<PathBuf>,
    /// The context window to fit the conversation into. The default is the target agent's.
    pub max_tokens: Option<u32>,
    pub history: History,
    pub keep_images: bool,
    /// The new session's provider. By default the writer chooses one.
    pub provider: Option<String>,
    /// Ends the conversation with a placeholder that says where it came from.
    pub hands_over: bool,
    /// The new session's id, which must be a UUID. By default a new one is generated.
    pub id: Option<String>,
    /// The new session's title. The default is the source's title, or else the start of the first prompt.
    pub title: Option<String>,
}

#[derive(Debug)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Converted {
    pub session_id: String,
    pub file_path: PathBuf,
    pub cwd: String,
    pub provider: Option<String>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// Converts the session in `input`, which is never modified. The new file is written atomically and never replaces
/// another.
///
/// # Errors
/// Fails if the import fails, the conversation is empty, the working directory does not exist, or the file cannot be
/// written.
pub fn convert(input: &Input, conversion: &Conversion) -> Result<Converted> {
    write(input, Some(detect(input)??), conversion)
}

/// Works like [`convert`], for a host's messages. Also fails if a session in the agent's home already has the requested
/// id.
pub fn create(input: &Input, conversion: &Conversion) -> Result<Converted> {
    if let Some(id) = &conversion.id {
        // A client looks for an id in every project and under every date, so a free file name is not enough.
        let found = on_disk(&Backends::searching(vec![conversion.to], conversion.homes.clone()), input.job)?;
        let mut sessions = found.sessions.into_iter().chain(found.archived);
        if let Some(existing) = sessions.find(|session| session.id.eq_ignore_ascii_case(id)) {
            return Err(Error::InTheWay(existing.path));
        }
    }
    write(input, None, conversion)
}

/// `from` is the agent that wrote the input, or `None` for a host's messages.
fn write(input: &Input, from: Option<Agent>, conversion: &Conversion) -> Result<Converted> {
    let Conversion { to, history, keep_images, max_tokens, .. } = *conversion;
    let job = input.job;
    let target =
        to.profile().target.ok_or_else(|| Error::Internal(format!("there is no writer for {}", to.title())))?;
    let home = &conversion.homes.home(to);
    let source_path = input.path.as_deref().map(std::path::absolute).transpose()?;
    let copy = CopyOptions {
        needs_room: max_tokens.is_none(),
        changes_agent: from != Some(to),
        longest_output: (target.longest_output)(home, job),
        original: source_path.as_deref().and_then(Path::to_str).map(str::to_owned),
    };
    let options = Options { history, keep_images, max_tokens: max_tokens.or(Some(target.window)), is_for_copy: true };
    let mut imported = import_copy(from.map(Agent::reader), input, options, &copy)?;
    if imported.messages.is_empty() {
        return Err(Error::NoConversation);
    }
    let cwd = crate::fs::existing_working_folder(
        conversion.cwd.as_deref().or(imported.head.cwd.as_deref().map(Path::new)).unwrap_or(Path::new(".")),
    )?;
    let destination = Destination {
        home,
        homes: &conversion.homes,
        id: conversion.id.as_deref(),
        provider: conversion.provider.as_deref(),
        source_provider: imported.provider.as_deref().filter(|_| !copy.changes_agent),
        source_path: source_path.as_deref(),
    };
    let writer = (target.open)(&destination, job)?;
    let messages = &mut imported.messages;
    let omitted = &mut imported.omitted;
    job.compute(|| nul::remove(messages));
    writer.shorten(messages, copy.original.as_deref(), omitted);
    job.compute(|| images::fit_to_limits(messages, &target.limits, omitted, job))?;
    if conversion.hands_over {
        messages.push(handover::message(from, to, imported.head.cwd.as_deref(), &cwd));
    }

    let largest =
        messages.iter_mut().map(|message| message.parts_mut().map(|part| part.size()).sum()).max().unwrap_or(0usize);
    let title = conversion.title.clone().or(imported.head.title).or(imported.head.preview.as_deref().map(title_from));
    let session = NewSession {
        id: conversion.id.clone().unwrap_or_else(|| (target.new_id)().to_string()),
        created: Timestamp::now(),
        cwd,
        title: title.unwrap_or_else(|| format!("Session from {}", from.map_or("another program", Agent::title))),
        source_format: from.map_or("host", Agent::name),
        messages: imported.messages,
    };
    // Each record is built in memory, and JSON escaping can make a text six times as long.
    crate::memory::claim(largest * 8);
    let file_path = writer.path(&session);
    new_file::clear_abandoned(&writer.folders(job), job);
    tracing::debug!(?from, ?to, ?file_path, "writing a conversion");
    new_file::write(&file_path, job, |out| writer.write(&session, out))?;
    if let Err(error) = writer.register(&session) {
        job.warn_that("the session was written, but its title was not saved", &error);
    }
    Ok(Converted {
        session_id: session.id,
        file_path,
        cwd: session.cwd,
        provider: writer.provider().map(str::to_owned),
        dropped: imported.dropped,
        omitted: imported.omitted,
    })
}

fn title_from(prompt: &str) -> String {
    crate::fit::abbreviate(jsonl::trim(prompt).lines().next().unwrap_or_default(), LONGEST_TITLE)
}
