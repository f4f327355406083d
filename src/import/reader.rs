//! Defines `Reader`, the trait that each agent implements so that its sessions can be detected, listed and imported.

use std::path::{Path, PathBuf};

use super::item::Item;
use super::{Dropped, Input, Omitted, Options};
use crate::error::Result;
use crate::job::JobContext;
use crate::jsonl::Value;
use crate::placeholder::Placeholder;

pub trait Reader: Sync {
    /// Returns whether only this agent could have written this line of JSON Lines.
    fn recognises(&self, record: Value) -> bool;

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation>;

    /// Returns what a session list shows, reading as little of the input as possible.
    fn head(&self, input: &Input) -> Result<Head>;

    /// Finds the sessions in one of the agent's folders. A folder that cannot be listed is skipped with a warning.
    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a>;

    /// Returns the working folder that a record names. The folder can change during a session.
    fn cwd_of(&self, _record: Value) -> Option<String> {
        None
    }

    /// Returns a tool's output without the header lines that the agent puts before every output.
    fn output_body<'a>(&self, output: &'a str) -> &'a str {
        output
    }
}

/// A conversation as its reader found it, before `builder` turns it into valid messages.
#[derive(Default)]
pub struct RawConversation {
    pub items: Vec<Item>,
    pub head: Head,
    pub started_at: Option<i64>,
    /// The token count of the last request, as the API reported it. It is only used for `Options::max_tokens`.
    pub last_request: Option<u64>,
    /// The provider that the session last used, if the agent ties each session to a provider.
    pub provider: Option<String>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// The details that a session list shows for one session.
#[derive(Default)]
pub struct Head {
    /// The session's id, if the file's name does not give it.
    pub id: Option<String>,
    pub cwd: Option<String>,
    /// The first text that the user typed.
    pub preview: Option<String>,
    pub title: Option<String>,
    /// The file holds a conversation, and that conversation is not a subagent's.
    pub is_session: bool,
}

impl Head {
    pub fn is_incomplete(&self) -> bool {
        self.cwd.is_none() || self.preview.is_none()
    }

    /// Updates `is_session` and `preview` from a record's items.
    pub fn observe(&mut self, items: &[Item]) {
        self.is_session |= !items.is_empty();
        if self.preview.is_none() {
            self.preview = super::item::typed_text(items);
        }
    }
}

/// Returns whether `title` is one of our placeholders. Earlier releases could use one as a converted session's title.
pub fn is_placeholder(title: &str) -> bool {
    Placeholder::parse(title).is_some()
}

/// A session that has been found and not yet read.
pub struct CatalogEntry {
    pub id: String,
    pub path: PathBuf,
    /// When the session last changed, in milliseconds since the epoch. This is set only if it shares its file with
    /// others.
    pub modified_at: Option<u64>,
}

impl CatalogEntry {
    pub fn file(id: impl Into<String>, path: PathBuf) -> Self {
        Self { id: id.into(), path, modified_at: None }
    }
}

type HeadReader<'a> = dyn Fn(&CatalogEntry) -> Result<Head> + Sync + 'a;

/// The sessions in one home folder.
pub struct Catalog<'a> {
    pub sessions: Vec<CatalogEntry>,
    /// Works like `Reader::head`, but can use data that the sessions share, such as an index of titles.
    pub head: Box<HeadReader<'a>>,
    /// Returns whether the session's path shows that it belongs to the working folder `cwd`.
    pub is_filed_under: fn(session: &Path, cwd: &Path) -> bool,
}

impl<'a> Catalog<'a> {
    pub fn new(sessions: Vec<CatalogEntry>, head: impl Fn(&CatalogEntry) -> Result<Head> + Sync + 'a) -> Self {
        Self { sessions, head: Box::new(head), is_filed_under: |_, _| false }
    }

    /// Creates a catalog of sessions that are one file each, and whose heads can be read from that file alone.
    pub fn from_files(sessions: Vec<CatalogEntry>, job: &'a JobContext, reader: &'a dyn Reader) -> Self {
        Self::new(sessions, move |session| reader.head(&Input::open(&session.path, job)?))
    }
}
