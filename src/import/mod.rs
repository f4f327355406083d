//! Reads another agent's session: a reader for each format -> items -> one thread builder -> messages.

mod builder;
pub mod format;
mod input;
pub mod item;
mod list;
pub mod markup;
pub mod time;

use serde::{Deserialize, Serialize};

pub use builder::{Message, ToolResult};
pub use input::Input;
pub use item::{Origin, Part};
pub use list::{Query, list};

use crate::agents::{claude, codex, cursor};
use crate::error::{Error, Result};
use format::Format;

static FORMATS: [&Format; 3] = [&cursor::FORMAT, &codex::read::FORMAT, &claude::read::FORMAT];

/// Detection gives up after this many records.
const RECORDS_TO_DETECT: usize = 60;
/// And after this many lines that are none.
const UNREADABLE_TO_DETECT: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// Detected when absent.
    pub format: Option<String>,
    pub keep_compacted: bool,
    pub keep_images: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub format: &'static str,
    #[serde(skip)]
    pub messages: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<i64>,
    pub dropped: Dropped,
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: Omitted,
}

/// What could not be read or paired.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dropped {
    pub tool_results: usize,
    pub messages: usize,
    pub records: usize,
}

/// Conversation that was understood and is not carried.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Omitted {
    #[serde(skip_serializing_if = "is_default")]
    pub images: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub documents: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub abandoned: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub compacted: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub inherited: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub unmapped: usize,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The conversation that the agent would resume.
///
/// # Errors
/// When the format is unknown, the input cannot be read, or it is past one of our own limits.
pub fn import(input: &Input, options: &Options) -> Result<Imported> {
    let named = FORMATS.into_iter().find(|format| Some(format.name) == options.format.as_deref());
    let format = match named {
        Some(format) => format,
        None => find_format(input)?.map_err(|cause| Error::UnknownFormat(cause.describe()))?,
    };
    let head = (format.head)(input, &[])?;
    let mut draft = (format.read)(input, options)?;
    let messages = input.watch.compute(|| builder::build(draft.items, &mut draft.dropped, &mut draft.omitted));
    let (dropped, omitted) = (draft.dropped, draft.omitted);
    Ok(Imported {
        format: format.name,
        messages,
        cwd: head.cwd,
        preview: head.preview,
        started_at: draft.started_at,
        dropped,
        omitted,
    })
}

#[derive(Debug, PartialEq, Eq)]
pub enum Undetected {
    Empty,
    Utf16,
    /// The input ended first, so more of the text could still tell.
    TooFewRecords,
    Unknown,
}

impl Undetected {
    fn describe(&self) -> &'static str {
        match self {
            Self::Empty => "the transcript is empty",
            Self::Utf16 => "the file is UTF-16; save it as UTF-8",
            Self::TooFewRecords | Self::Unknown => "expected JSON Lines as Claude Code, Codex or Cursor writes them",
        }
    }
}

/// The name of the format that the first telling record belongs to.
///
/// # Errors
/// When the input cannot be read.
pub fn detect(input: &Input) -> Result<Result<&'static str, Undetected>> {
    Ok(find_format(input)?.map(|format| format.name))
}

fn find_format(input: &Input) -> Result<Result<&'static Format, Undetected>> {
    let (mut found, mut seen) = (None, 0);
    let unreadable = input.records_with_lines(UNREADABLE_TO_DETECT, |record, _| {
        found = FORMATS.into_iter().find(|format| (format.recognises)(record));
        seen += 1;
        found.is_none() && seen < RECORDS_TO_DETECT
    })?;
    Ok(match found {
        Some(format) => Ok(format),
        None if seen + unreadable == 0 => Err(Undetected::Empty),
        None if input.source().is_utf16()? => Err(Undetected::Utf16),
        None if seen < RECORDS_TO_DETECT && unreadable < UNREADABLE_TO_DETECT => Err(Undetected::TooFewRecords),
        None => Err(Undetected::Unknown),
    })
}

/// The folder that the session ran in, if its format is known and it says.
pub fn cwd(input: &Input) -> Result<Option<String>> {
    find_format(input)?.map_or(Ok(None), |format| Ok((format.head)(input, &[])?.cwd))
}
