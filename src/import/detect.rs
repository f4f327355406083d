//! Tells which agent wrote a session.

use super::reader::{Reader, Sample};
use super::{Input, READERS};
use crate::error::{Error, Result};
use crate::jsonl::{Kind, Value};

/// Detection gives up after this many records.
const RECORDS_TO_DETECT: usize = 60;
/// Detection also gives up after this many unreadable lines.
const UNREADABLE_TO_DETECT: usize = 1000;

pub const QWEN_IS_NOT_READ: &str = "it is a Qwen Code session, which only resembles a format that can be read";

#[derive(Debug, PartialEq, Eq)]
pub enum Undetected {
    Empty,
    Utf16,
    /// The input ended first, so more of the text could still tell.
    TooFewRecords,
    /// Indented JSON that does not parse. If it is cut short, more of the text could still tell.
    BrokenDocument,
    /// Qwen Code links its records as Claude Code does, and would be read as a session with nothing said in it.
    Qwen,
    Unknown,
}

impl From<Undetected> for Error {
    fn from(cause: Undetected) -> Self {
        Self::UnknownFormat(match cause {
            Undetected::Empty => "the transcript is empty",
            Undetected::Utf16 => "the file is UTF-16; save it as UTF-8",
            Undetected::BrokenDocument => "it begins as indented JSON, but is cut short or is not valid",
            Undetected::Qwen => QWEN_IS_NOT_READ,
            Undetected::TooFewRecords | Undetected::Unknown => {
                "expected JSON Lines as Claude Code, Codex or Cursor writes them, or a session of pi, Gemini CLI, \
                 Copilot CLI or opencode"
            }
        })
    }
}

/// The first reader to recognise one of the input's first records.
pub fn reader_of(input: &Input) -> Result<Result<&'static Reader, Undetected>> {
    let recognise = |sample: Sample| READERS.into_iter().find(|reader| (reader.recognises)(sample));
    if input.is_database() {
        return Ok(recognise(Sample::Database).ok_or(Undetected::Unknown));
    }
    let document = input.document(|document| recognise(Sample::Document(document)))?;
    if let Some(reader) = document.flatten() {
        return Ok(Ok(reader));
    }
    let (mut verdict, mut seen) = (None, 0);
    let unreadable = input.records_with_lines(UNREADABLE_TO_DETECT, |record, _| {
        verdict = if is_qwen(record) { Some(Err(Undetected::Qwen)) } else { recognise(Sample::Record(record)).map(Ok) };
        seen += 1;
        verdict.is_none() && seen < RECORDS_TO_DETECT
    })?;
    Ok(match verdict {
        Some(verdict) => verdict,
        None if seen + unreadable == 0 => Err(Undetected::Empty),
        None if input.source().is_utf16()? => Err(Undetected::Utf16),
        None if document.is_none() && input.is_indented()? => Err(Undetected::BrokenDocument),
        None if seen < RECORDS_TO_DETECT && unreadable < UNREADABLE_TO_DETECT => Err(Undetected::TooFewRecords),
        None => Err(Undetected::Unknown),
    })
}

fn is_qwen(record: Value) -> bool {
    let [uuid, message, payload] = record.pick(["uuid", "message", "systemPayload"]);
    let [parts, content] = message.pick(["parts", "content"]);
    uuid.is_present() && (payload.is_present() || (parts.kind() == Kind::Array && !content.is_present()))
}
