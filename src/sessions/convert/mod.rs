//! Writes a conversation as a new session of another agent, or of the same one.

mod handover;
mod new_file;
mod nul;
mod pictures;

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::agents::{Agent, Homes, detect};
use crate::error::{Error, Result};
use crate::import::writer::{Destination, NewSession};
use crate::import::{Dropped, ForCopy, History, Input, Omitted, Options, import};
use crate::jsonl;

/// In characters, for a title that is made from the first prompt.
const LONGEST_TITLE: usize = 100;

#[derive(Debug)]
pub struct Conversion {
    pub to: Agent,
    pub homes: Homes,
    /// The working directory to use. By default it is the session's own, or else this process's.
    pub cwd: Option<PathBuf>,
    /// The window to fit the conversation to. By default it is the target's.
    pub max_tokens: Option<u64>,
    pub history: History,
    pub keep_images: bool,
    /// By default the writer chooses.
    pub provider: Option<String>,
    /// Ends the conversation with a note that says where it came from.
    pub hands_over: bool,
}

#[derive(Debug)]
pub struct Converted {
    pub session_id: String,
    pub file_path: PathBuf,
    pub cwd: String,
    pub provider: Option<String>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// The source is only read. The new file appears whole or not at all, and replaces none.
///
/// # Errors
/// As `import`; when nothing was said or the working directory is not there; when the file cannot be written.
pub fn convert(input: &Input, conversion: &Conversion) -> Result<Converted> {
    let Some(target) = conversion.to.profile().target else {
        return Err(Error::Internal(format!("there is no writer for {}", conversion.to.title())));
    };
    let source = detect(input)??;
    let source_path = match &input.path {
        Some(path) => Some(std::path::absolute(path)?),
        None => None,
    };
    let original = source_path.as_deref().and_then(Path::to_str);
    let options = Options {
        history: conversion.history,
        keep_images: conversion.keep_images,
        max_tokens: conversion.max_tokens.or(Some(target.window)),
        copy: Some(ForCopy {
            needs_room: conversion.max_tokens.is_none(),
            changes_agent: source != conversion.to,
            longest_output: (target.longest_output)(&conversion.homes.of(conversion.to), input.watch),
            original: original.map(str::to_owned),
        }),
    };
    let mut imported = import(source.reader(), input, &options)?;
    if imported.messages.is_empty() {
        return Err(Error::NoConversation);
    }
    let cwd = crate::fs::existing_working_folder(
        conversion.cwd.as_deref().or(imported.cwd.as_deref().map(Path::new)).unwrap_or(Path::new(".")),
    )?;
    let destination = Destination {
        home: &conversion.homes.of(conversion.to),
        homes: &conversion.homes,
        provider: conversion.provider.as_deref(),
        source_provider: if source == conversion.to { imported.provider.as_deref() } else { None },
        source_path: source_path.as_deref(),
    };
    let writer = (target.open)(&destination, input.watch)?;
    let (messages, omitted) = (&mut imported.messages, &mut imported.omitted);
    input.watch.compute(|| nul::remove(messages));
    writer.shorten(messages, original, omitted);
    input.watch.compute(|| pictures::admit(messages, target.pictures, omitted, input.watch))?;
    if conversion.hands_over {
        messages.push(handover::message(source, conversion.to, imported.cwd.as_deref(), &cwd));
    }

    let largest =
        messages.iter_mut().map(|message| message.parts_mut().map(|part| part.size()).sum()).max().unwrap_or(0usize);
    let title = imported.title.or(imported.preview.as_deref().map(title_from));
    let session = NewSession {
        id: (target.new_id)().to_string(),
        created: Timestamp::now(),
        cwd,
        title: title.unwrap_or_else(|| format!("Session from {}", source.title())),
        source_format: source.name(),
        messages: imported.messages,
    };
    // A record is put together in memory, and quoting can make a text six times as long.
    crate::memory::claim(largest * 8);
    let file_path = writer.path(&session);
    new_file::clear_abandoned(&writer.folders(input.watch), input.watch);
    tracing::debug!(?source, to = ?conversion.to, ?file_path, "writing a conversion");
    new_file::write(&file_path, input.watch, |out| writer.write(&session, out))?;
    if let Err(error) = writer.register(&session) {
        input.watch.warn(error.code(), format!("the session was written, but its title was not saved: {error}"));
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
    let line = jsonl::trim(prompt).lines().next().unwrap_or_default();
    match line.char_indices().nth(LONGEST_TITLE) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    }
}
