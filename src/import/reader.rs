//! What an agent's reader provides.

use std::path::{Path, PathBuf};

use super::item::Item;
use super::{Dropped, Input, Omitted, Options};
use crate::error::Result;
use crate::job::JobContext;
use crate::jsonl::Value;
use crate::placeholder::Placeholder;

pub trait Reader: Sync {
    /// Whether the sample can only be this agent's.
    fn recognises(&self, sample: Sample) -> bool;

    fn read(&self, input: &Input, options: &Options) -> Result<Gathered>;

    /// Reads no further than it must.
    fn head(&self, input: &Input) -> Result<Head>;

    /// The sessions in one of the agent's folders. What cannot be listed is warned of, and passed over.
    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a>;

    /// The working folder that one of a session's records names. A session can move from folder to folder.
    fn cwd_of(&self, _record: Value) -> Option<String> {
        None
    }

    /// A tool's output without the lines that the agent puts in front of each.
    fn output_body<'a>(&self, output: &'a str) -> &'a str {
        output
    }
}

/// What detection shows a reader.
#[derive(Clone, Copy)]
pub enum Sample<'a> {
    /// One line of JSON Lines.
    Record(Value<'a>),
    /// A whole file of indented JSON.
    Document(Value<'a>),
    Database,
}

/// A conversation as its reader found it, before it is made resumable.
#[derive(Default)]
pub struct Gathered {
    pub items: Vec<Item>,
    pub head: Head,
    pub started_at: Option<i64>,
    /// The tokens of the last request, as the API reported them. Only `Options::max_tokens` needs it.
    pub last_request: Option<u64>,
    /// Whom the session last sent its requests to, for an agent that binds a session to a provider.
    pub provider: Option<String>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// What a picker shows of a session.
#[derive(Default)]
pub struct Head {
    /// The session's id, if the file's name does not give it.
    pub id: Option<String>,
    pub cwd: Option<String>,
    /// The first text that a person typed.
    pub preview: Option<String>,
    pub title: Option<String>,
    /// It holds a conversation, and not a subagent's.
    pub is_session: bool,
}

impl Head {
    pub fn is_incomplete(&self) -> bool {
        self.cwd.is_none() || self.preview.is_none()
    }

    /// Takes note of a record's items.
    pub fn observe(&mut self, items: &[Item]) {
        self.is_session |= !items.is_empty();
        if self.preview.is_none() {
            self.preview = super::item::typed_text(items);
        }
    }
}

/// Earlier conversions could take a title from one of our notes.
pub fn is_placeholder(title: &str) -> bool {
    Placeholder::parse(title).is_some()
}

/// A session that has been found and not yet read.
pub struct Listed {
    pub id: String,
    pub path: PathBuf,
    /// For a session that shares its file with others: when it last changed, in milliseconds since the epoch.
    pub modified_at: Option<u64>,
}

impl Listed {
    pub fn file(id: impl Into<String>, path: PathBuf) -> Self {
        Self { id: id.into(), path, modified_at: None }
    }
}

type HeadReader<'a> = dyn Fn(&Listed) -> Result<Head> + Sync + 'a;

/// The sessions in one home folder.
pub struct Catalog<'a> {
    pub sessions: Vec<Listed>,
    /// Like `Reader::head`, but it can use what the sessions share, such as an index of titles.
    pub head: Box<HeadReader<'a>>,
    /// Whether the session's path shows that it belongs to `cwd`.
    pub is_filed_under: fn(session: &Path, cwd: &Path) -> bool,
}

impl<'a> Catalog<'a> {
    pub fn new(sessions: Vec<Listed>, head: impl Fn(&Listed) -> Result<Head> + Sync + 'a) -> Self {
        Self { sessions, head: Box::new(head), is_filed_under: |_, _| false }
    }

    /// For sessions that are one file each, and need nothing else.
    pub fn of_files(sessions: Vec<Listed>, job: &'a JobContext, reader: &'a dyn Reader) -> Self {
        Self::new(sessions, move |session| reader.head(&Input::open(&session.path, job)?))
    }
}
