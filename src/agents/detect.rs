//! Detects which agent wrote a session. Every caller uses this one detector, and it never guesses: a file that no
//! agent's reader recognises is reported as undetected, with the reason.

use super::{Agent, qwen};
use crate::error::{Error, Result};
use crate::import::{BROKEN_DOCUMENT, Input};
use crate::jsonl::Value;

const USES_DATABASE: Agent = Agent::Opencode;
/// These agents can save a session as one indented JSON document.
const USE_DOCUMENTS: [Agent; 2] = [Agent::Gemini, Agent::Opencode];
/// Detection stops after this many records.
const RECORDS_TO_DETECT: u32 = 60;
/// Detection also stops after this many unreadable lines.
const UNREADABLE_TO_DETECT: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undetected {
    Empty,
    Utf16,
    /// The input ended before any record identified an agent.
    TooFewRecords,
    /// Indented JSON that does not parse.
    BrokenDocument,
    Qwen,
    Unknown,
}

impl Undetected {
    /// Returns whether the input may be the start of a session, so that more of it could still identify the agent.
    pub fn is_undecided(self) -> bool {
        matches!(self, Self::Empty | Self::TooFewRecords | Self::BrokenDocument)
    }
}

impl From<Undetected> for Error {
    fn from(cause: Undetected) -> Self {
        match cause {
            Undetected::Empty => Self::UnknownFormat("the transcript is empty"),
            Undetected::Utf16 => Self::UnknownFormat("the file is UTF-16; save it as UTF-8"),
            Undetected::BrokenDocument => BROKEN_DOCUMENT,
            Undetected::Qwen => qwen::UNSUPPORTED,
            Undetected::TooFewRecords | Undetected::Unknown => Self::UnknownFormat(
                "expected JSON Lines as Claude Code, Codex or Cursor writes them, or a session of pi, Gemini CLI, \
                 Copilot CLI or opencode",
            ),
        }
    }
}

/// Returns the first agent that recognises one of the input's first records, or the reason why none does.
///
/// # Errors
/// Fails if the input cannot be read.
pub fn detect(input: &Input) -> Result<Result<Agent, Undetected>> {
    let verdict = find_agent(input)?;
    tracing::debug!(path = ?input.path, ?verdict, "detected the format");
    Ok(verdict)
}

fn find_agent(input: &Input) -> Result<Result<Agent, Undetected>> {
    if input.is_database() {
        return Ok(Ok(USES_DATABASE));
    }
    let document = input.document(|document, _| recognise(document, &USE_DOCUMENTS))?;
    if let Some(agent) = document.flatten() {
        return Ok(Ok(agent));
    }
    let mut verdict = None;
    let mut seen = 0;
    let unreadable = input.records_with_lines(UNREADABLE_TO_DETECT, |record, _| {
        if qwen::is_record(record) {
            verdict = Some(Err(Undetected::Qwen));
        } else if let Some(agent) = recognise(record, &Agent::ALL) {
            verdict = Some(Ok(agent));
        }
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

fn recognise(record: Value, candidates: &[Agent]) -> Option<Agent> {
    candidates.iter().copied().find(|agent| agent.reader().recognises(record))
}

/// Says how a caller wants the agent of an input to be chosen.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// Treats the input as this agent's session, whatever it looks like.
    Named(Agent),
    /// Detects the agent, which must be one of these.
    Among(&'a [Agent]),
}

impl Choice<'_> {
    /// Returns the agent whose reader should read `input`.
    ///
    /// # Errors
    /// Fails if the input cannot be read, or cannot be in a format that the caller asked for.
    pub fn agent_of(self, input: &Input) -> Result<Agent> {
        match (self, detect(input)?) {
            (Self::Named(agent), _) if input.is_database() && agent != USES_DATABASE => {
                Err(Error::UnknownFormat("it is a SQLite database, and the requested format does not use one"))
            }
            (Self::Among(_), Err(cause)) | (_, Err(cause @ Undetected::Qwen)) => Err(cause.into()),
            (Self::Named(agent), _) => Ok(agent),
            (Self::Among(wanted), Ok(agent)) if wanted.contains(&agent) => Ok(agent),
            (Self::Among(_), Ok(agent)) => Err(Error::FormatNotAskedFor { agent: agent.title(), format: agent.name() }),
        }
    }
}
