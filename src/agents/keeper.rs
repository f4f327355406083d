//! What `sessions/` asks of an agent whose sessions can be repaired.

use std::any::Any;
use std::path::{Path, PathBuf};

use super::picker::Picker;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::jsonl::{Original, Source};
use crate::repair::{Options, Plan, Purpose, Report};
use crate::undo::{Ending, Journals};
use crate::watch::Watch;

/// Makes the keeper of the agent's home at this path. It touches no file.
pub type NewKeeper = fn(PathBuf) -> Box<dyn Keeper>;

/// Knows one agent's files. A keeper lasts for one call, and may remember what it has listed until then.
pub trait Keeper: Sync {
    /// The sessions in its home, none of them opened, so that one that is too broken to be read is found too.
    fn sessions(&self, watch: &Watch) -> Result<Listing>;

    /// The sessions that their user has put away. They are found only by their id.
    fn strays(&self, _watch: &Watch) -> Result<Listing> {
        Ok(Listing::default())
    }

    /// The home that the absolute `path` lies in, which need not be the keeper's own.
    fn home_around(&self, path: &Path) -> Option<PathBuf>;

    /// Whether its place or its name shows that a file is this agent's, where its records do not tell.
    fn claims(&self, path: &Path) -> Result<bool>;

    /// A stricter test than the detector's, which a file outside the agent's home must pass before it is rewritten.
    fn recognises_surely(&self, _input: &Input) -> Result<bool> {
        Ok(true)
    }

    /// The path by which the agent knows the file. Where links lead to it, this may have to search the home.
    fn known_path(&self, path: &Path) -> Result<PathBuf>;

    fn session_id(&self, known_path: &Path) -> String;

    fn file(&self, path: &Path) -> Result<Box<dyn KeptFile + '_>>;

    /// The transcripts of the session's subagents. Each is a conversation of its own.
    fn subagents(&self, _known_path: &Path, _watch: &Watch) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// The files that the conversation starts in, newest first.
    fn ancestors(&self, _path: &Path, _watch: &Watch) -> Result<Vec<Ancestor>> {
        Ok(Vec::new())
    }

    /// Whether some of what the conversation inherits cannot be found.
    fn lacks_history(&self, _input: &Input) -> Result<bool> {
        Ok(false)
    }

    /// What the file holds, if it is compressed.
    fn expand(&self, _path: &Path, _watch: &Watch) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// `sources` are the file at `path` and then its ancestors.
    fn plan(&self, path: &Path, sources: Vec<Source>, purpose: Purpose) -> Result<Plan>;

    /// Like `plan`, but it gives up at the first finding.
    fn report_if_healthy(&self, path: &Path, sources: Vec<Source>, purpose: Purpose) -> Result<Option<Report>>;

    /// The scrub's first look, which must cost a healthy file next to nothing.
    fn scrub_need(&self, _source: Source, _options: &Options) -> Result<ScrubNeed> {
        Ok(ScrubNeed::FullRepair)
    }

    fn describe(&self, known_path: &Path, input: &Input) -> Result<Description>;

    /// Removes the journals of the session whose transcript is, or was, at `path`. Returns how many there were.
    fn discard(&self, path: &Path, watch: &Watch) -> Result<usize>;

    /// Like `discard`, for a deleted session of which only the id is known.
    fn discard_by_id(&self, id: &str, watch: &Watch) -> Result<usize>;

    /// If its sessions can be revealed.
    fn picker(&self) -> Option<&dyn Picker> {
        None
    }
}

/// One file of a session: its journals, and the client that may have it open.
pub trait KeptFile {
    fn journals(&self) -> &Journals;

    /// For a client that would only miss a change. It is asked before any work, unless the call is forced.
    fn refuse_if_running(&self, _watch: &Watch) -> Result<()> {
        Ok(())
    }

    /// For a client that would lose turns if its file were replaced, so that forcing does not apply. The client stays
    /// out of all the session's files until the result is dropped.
    fn lock_out_client(&self, _watch: &Watch) -> Result<Option<Box<dyn Any>>> {
        Ok(None)
    }

    /// Asked just before the file is replaced. It can still call that off.
    fn last_look(&self, _original: &Original) -> Result<()> {
        Ok(())
    }

    /// How an undo treats the place where the repaired part ends.
    fn ending(&self, _lengths: Lengths, _watch: &Watch) -> Ending {
        Ending::MayMove
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScrubNeed {
    Nothing,
    /// The scrub's own rules, which judge one block at a time.
    Blocks,
    /// The session has an active error, or the caller has set a limit on its size. See `Options::is_for_scrub`.
    FullRepair,
}

/// The lengths of a file that is about to be restored.
#[derive(Clone, Copy)]
pub struct Lengths {
    pub before_repair: u64,
    pub after_repair: u64,
    pub now: u64,
}

#[derive(Default)]
pub struct Listing {
    /// Each session's id and transcript.
    pub sessions: Vec<(String, PathBuf)>,
    /// Why some of them may be missing.
    pub failures: Vec<Error>,
}

pub struct Ancestor {
    pub path: PathBuf,
    /// Where the inherited part ends.
    pub end: u64,
}

/// What can be said of a session apart from its conversation.
#[derive(Default)]
pub struct Description {
    /// The name that it was given, or else its first prompt.
    pub title: Option<String>,
    pub cwd: Option<String>,
    pub notices: Vec<Notice>,
}

/// A reason why a client would not list or open a session, or not all of it. No repair changes these.
#[derive(Debug)]
pub struct Notice {
    pub kind: NoticeKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    StartedBySdk,
    Team,
    Sidechain,
    Background,
    FolderGone,
    OtherFolder,
    SameName,
    Title,
    TooDeep,
    Link,
    FileName,
    ProviderGone,
    OtherProvider,
    Archived,
    MissingParent,
    NoPrompt,
}

impl NoticeKind {
    pub fn because(self, detail: impl Into<String>) -> Notice {
        Notice { kind: self, detail: detail.into() }
    }

    /// Its name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::StartedBySdk => "started-by-sdk",
            Self::Team => "team",
            Self::Sidechain => "sidechain",
            Self::Background => "background",
            Self::FolderGone => "folder-gone",
            Self::OtherFolder => "other-folder",
            Self::SameName => "same-name",
            Self::Title => "title",
            Self::TooDeep => "too-deep",
            Self::Link => "link",
            Self::FileName => "file-name",
            Self::ProviderGone => "provider-gone",
            Self::OtherProvider => "other-provider",
            Self::Archived => "archived",
            Self::MissingParent => "missing-parent",
            Self::NoPrompt => "no-prompt",
        }
    }
}
