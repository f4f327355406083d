//! Defines `Target` and `Writer`, which an agent implements so that conversations can be converted into its sessions.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use crate::agents::Homes;
use crate::error::Result;
use crate::import::{Input, Message, Omitted};
use crate::job::JobContext;
use crate::limits::Limits;

pub struct Target {
    /// The smallest context window among the client's models, in tokens.
    pub window: u32,
    /// Returns how many bytes of a tool's output the client sends, given the client's home folder.
    pub longest_output: fn(&Path, &JobContext) -> usize,
    /// The limits on images and on a request's size that every endpoint of the agent's API accepts.
    pub limits: Limits,
    pub new_id: fn() -> Uuid,
    /// Returns whether a conversion wrote this session and nobody has continued it since.
    pub is_unused_copy: fn(&Input) -> Result<bool>,
    /// Creates a writer, reading any settings that it needs from the agent's home folder.
    pub open: fn(&Destination, &JobContext) -> Result<Box<dyn Writer>>,
}

pub struct NewSession {
    pub id: String,
    pub created: Timestamp,
    pub cwd: String,
    pub title: String,
    pub source_format: &'static str,
    /// These messages contain no thinking, and no reply contains an image.
    pub messages: Vec<Message>,
}

impl NewSession {
    /// Returns the timestamp of the message at `index`, formatted like JavaScript's `toISOString`. Messages are a
    /// millisecond apart, because a client may treat the newest timestamp as the end of the conversation.
    pub fn timestamp(&self, index: usize) -> String {
        let earlier = Duration::from_millis(self.messages.len().saturating_sub(index) as u64);
        format!("{:.3}", self.created - earlier)
    }
}

/// The details that a writer may need to choose the new session's path and provider.
pub struct Destination<'a> {
    pub home: &'a Path,
    pub homes: &'a Homes,
    /// The session's id, if the caller chose it.
    pub id: Option<&'a str>,
    /// The provider that the caller named.
    pub provider: Option<&'a str>,
    /// The provider of the source session, if the same agent wrote that session.
    pub source_provider: Option<&'a str>,
    pub source_path: Option<&'a Path>,
}

pub trait Writer {
    /// Returns the new session's provider, if the agent ties each session to one.
    fn provider(&self) -> Option<&str> {
        None
    }

    /// Shortens any text that is longer than the API allows, and counts it. The placeholders name the path `original`.
    fn shorten(&self, _: &mut [Message], _original: Option<&str>, _: &mut Omitted) {}

    /// Returns the folders in which earlier conversions may have written files.
    fn folders(&self, job: &JobContext) -> Vec<PathBuf>;

    fn path(&self, session: &NewSession) -> PathBuf;

    fn write(&self, session: &NewSession, out: &mut dyn Write) -> io::Result<()>;

    /// Adds the session to the agent's index, if it keeps one. This is called after the session's file is in place.
    fn register(&self, _: &NewSession) -> Result<()> {
        Ok(())
    }
}

/// Joins `elements`, each of which is already JSON, into a JSON array.
pub fn array(elements: impl Iterator<Item = String>) -> String {
    format!("[{}]", elements.collect::<Vec<_>>().join(","))
}
