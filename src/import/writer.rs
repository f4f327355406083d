//! What an agent provides so that sessions can be written for it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use crate::agents::Homes;
use crate::error::Result;
use crate::import::{Input, Message, Omitted};
use crate::job::JobContext;

pub struct Target {
    /// In tokens: the smallest context window among the client's models.
    pub window: u64,
    /// How many bytes of a tool's output the client with this home sends.
    pub longest_output: fn(&Path, &JobContext) -> usize,
    pub images: ImageLimits,
    pub new_id: fn() -> Uuid,
    /// Whether a writer made this session, and no turn has been taken in it since.
    pub is_unused_copy: fn(&Input) -> Result<bool>,
    /// Reads what it needs from the agent's home folder.
    pub open: fn(&Destination, &JobContext) -> Result<Box<dyn Writer>>,
}

/// What the agent's API takes on every endpoint.
#[derive(Clone, Copy)]
pub struct ImageLimits {
    pub count: usize,
    pub base64: usize,
    pub side: u32,
    /// In a request of more than 20 pictures.
    pub crowded_side: u32,
    /// Of a whole request, text included.
    pub request_bytes: usize,
}

pub struct NewSession {
    pub id: String,
    pub created: Timestamp,
    pub cwd: String,
    pub title: String,
    pub source_format: &'static str,
    /// With no thinking, and no picture in a reply.
    pub messages: Vec<Message>,
}

impl NewSession {
    /// When the message at `index` is dated, as JavaScript's `toISOString` gives it. Each is a millisecond after the
    /// one before, since a client may take the newest for the last.
    pub fn timestamp(&self, index: usize) -> String {
        let earlier = Duration::from_millis(self.messages.len().saturating_sub(index) as u64);
        format!("{:.3}", self.created - earlier)
    }
}

/// What a writer may need to choose the new session's path and provider.
pub struct Destination<'a> {
    pub home: &'a Path,
    pub homes: &'a Homes,
    /// The session's id, if the caller chose it.
    pub id: Option<&'a str>,
    /// The provider that the caller named.
    pub provider: Option<&'a str>,
    /// That of the source, if it is the same agent's session.
    pub source_provider: Option<&'a str>,
    pub source_path: Option<&'a Path>,
}

pub trait Writer {
    /// Where the agent binds a session to a provider.
    fn provider(&self) -> Option<&str> {
        None
    }

    /// Cuts any text that is longer than the API allows, and counts it. The notes name `original`.
    fn shorten(&self, _: &mut [Message], _original: Option<&str>, _: &mut Omitted) {}

    /// The folders in which a session of any earlier conversion may lie.
    fn folders(&self, job: &JobContext) -> Vec<PathBuf>;

    fn path(&self, session: &NewSession) -> PathBuf;

    fn write(&self, session: &NewSession, out: &mut dyn Write) -> io::Result<()>;

    /// Adds the session, once it is in place, to an index that the agent keeps.
    fn register(&self, _: &NewSession) -> Result<()> {
        Ok(())
    }
}

/// The JSON array of `elements`, which are JSON.
pub fn array(elements: impl Iterator<Item = String>) -> String {
    format!("[{}]", elements.collect::<Vec<_>>().join(","))
}
