//! The interface through which `sessions/` finds, repairs and undoes the sessions of one agent.

use std::any::Any;
use std::path::{Path, PathBuf};

use super::Homes;
use super::notice::Notice;
use crate::error::Result;
use crate::fs::Walk;
use crate::import::Input;
use crate::job::JobContext;
use crate::jsonl::{Source, Value};
use crate::repair::{Plan, RepairContext};
use crate::undo::{Ending, Journal, Journals, Store};

/// Creates an agent's backend for its home, without touching the disk.
pub type NewBackend = fn(&Homes) -> Box<dyn SessionBackend>;

/// Gives access to one agent's files. A backend lives for one call, and may cache what it reads during that call.
pub trait SessionBackend: Sync {
    /// Lists the sessions in `home` without opening them, so that a session too broken to read is found too.
    fn list(&self, home: &Path, job: &JobContext) -> Listing;

    /// Works out a transcript's session id, home and journals from its path. The file need not exist.
    fn locate(&self, path: &Path, links: Links) -> Result<SessionFile>;

    /// Finds the other transcripts of the file's session.
    fn relatives(&self, file: &SessionFile, with_subagents: bool, job: &JobContext) -> Result<Relatives>;

    /// Checks that no client has the session open, and takes the agent's lock on the session if it has one. `is_forced`
    /// skips the check for a client that would only miss the change, but never for one that would lose turns.
    fn guard(&self, file: &SessionFile, is_forced: bool, job: &JobContext) -> Result<ClientGuard>;

    /// Plans a repair. `sources` are the file at `path` and then its ancestors.
    fn plan(&self, path: &Path, sources: Vec<Source>, repair_context: RepairContext) -> Result<Plan>;

    fn describe(&self, file: &SessionFile, input: &Input) -> Result<Description>;

    fn classify(&self, record: Value) -> RecordClass;

    /// Returns how undoing `journal` treats the lines appended since the repair. The file is now `len` bytes long.
    fn ending(&self, _file: &SessionFile, _journal: &Journal, _len: u64, _job: &JobContext) -> Ending {
        Ending::MayMove
    }
}

/// Says whether `locate` searches the agent's home for a symlink to a file outside it. The search lists every project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    Search,
    Ignore,
}

#[derive(Clone)]
pub struct SessionFile {
    pub id: String,
    /// The path by which the agent knows the file.
    pub path: PathBuf,
    /// The journal store of the home that holds the file. If no home holds it, this is the backend's own store.
    pub store: Store,
    pub is_in_home: bool,
    /// The file's location or name shows that it belongs to this agent, whatever its records say.
    pub is_claimed: bool,
    /// The file is a subagent's, and its journals are filed with those of the session that started it.
    pub is_subagent: bool,
    /// The folder for the session's side files, if the agent lets the model read them.
    pub side_folder: Option<PathBuf>,
    pub journals: Journals,
}

#[derive(Default)]
pub struct Relatives {
    /// Each subagent's transcript is a conversation of its own.
    pub subagents: Vec<PathBuf>,
    /// The files that the conversation inherits history from, newest first, each with the offset where that history
    /// ends.
    pub ancestors: Vec<(PathBuf, u64)>,
    /// Some of the inherited history cannot be found.
    pub is_incomplete: bool,
}

#[derive(Default)]
pub struct ClientGuard {
    /// The call was forced, and a client still has the old history in memory.
    pub is_client_open: bool,
    /// The client cannot open the session until this is dropped.
    #[allow(dead_code, reason = "it is only held")]
    pub lock: Option<Box<dyn Any>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordClass {
    /// A real reply, which shows that the API accepted a request.
    Reply,
    /// A record that is not a reply, but that only this agent writes.
    Own,
    Unknown,
}

#[derive(Default)]
pub struct Listing {
    /// Each session's id and transcript.
    pub sessions: Vec<(String, PathBuf)>,
    /// The sessions that the user has archived. A search finds them only by id.
    pub archived: Vec<(String, PathBuf)>,
    /// The folders that were searched, and any errors that may have hidden sessions.
    pub walk: Walk,
}

/// The details of a session other than its conversation.
#[derive(Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Description {
    /// The session's name, or its first prompt if it has no name.
    pub title: Option<String>,
    pub cwd: Option<String>,
    pub notices: Vec<Notice>,
    /// The model and provider that the settings choose for a new session. These are set only if the agent resumes a
    /// session with its old model and provider.
    pub configured_model: Option<String>,
    pub configured_provider: Option<String>,
}
