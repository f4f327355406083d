//! What an agent provides so that sessions can be written for it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use uuid::Uuid;

use crate::error::Result;
use crate::import::{Message, Omitted};
use crate::watch::Watch;

pub struct Target {
    /// In tokens: the smallest context window among the client's models.
    pub window: u64,
    pub pictures: PictureLimits,
    pub new_id: fn() -> Uuid,
    /// Reads what it needs from the agent's home folder.
    pub open: fn(home: &Path, &Watch) -> Result<Box<dyn Writer>>,
}

/// What the agent's API takes on every endpoint.
#[derive(Clone, Copy)]
pub struct PictureLimits {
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
    /// As JavaScript's `toISOString` gives it.
    pub fn timestamp(&self) -> String {
        format!("{:.3}", self.created)
    }
}

pub trait Writer {
    /// Cuts any text that is longer than the API allows, and counts it.
    fn shorten(&self, _: &mut [Message], _: &mut Omitted) {}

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
