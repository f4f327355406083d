//! Lists every way in which a call can fail, with the message and the stable code that JavaScript sees.
//!
//! A message usually follows the path of the file that it is about. It names an option as `the "cwd" option`, and the
//! command prints that as `--cwd`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]

pub enum Error {
    // The call itself is wrong.
    #[error("skip: {0}")]
    UnknownRule(String),
    #[error(
        "Unrecognized transcript format: this is a session of {agent}, which is read only on request; pass \
         `formats: \"all\"` or name the format \"{format}\""
    )]
    FormatNotAskedFor { agent: &'static str, format: &'static str },
    #[error("this database holds many sessions; choose one with the \"sessionId\" option")]
    SessionIdRequired,
    #[error("this database has no session with the id {0:?}")]
    NoSuchSession(String),
    #[error("the working folder {} does not exist; choose another with the \"cwd\" option", .0.display())]
    NoWorkingFolder(PathBuf),
    #[error("no session has an id that starts with {start:?} (searched {})", listed(places))]
    NoSessionWithId { start: String, places: Vec<PathBuf> },
    #[error("no session found for the folder {} (searched {})", cwd.display(), listed(places))]
    NoSessionInFolder { cwd: PathBuf, places: Vec<PathBuf> },
    #[error("{} session ids start with {start:?}, such as {} and {}; give more of the id", ids.len(), ids[0], ids[1])]
    AmbiguousId { start: String, ids: Vec<String> },
    #[error(
        "session {id} has been used since the latest change, so an undo could break it again; to undo that change \
         anyway, name one of the sessions that `threadmend undo --list` shows for it"
    )]
    RepliedSince { id: String },
    #[error(
        "Unrecognized transcript format for a repair: a session of {agent} can only be read; to continue it in Claude \
         Code or Codex, use `threadmend convert`"
    )]
    OnlyRead { agent: &'static str },
    #[error("the session cannot be revealed: {0}")]
    NotRevealable(&'static str),
    #[error("the call was aborted")]
    Aborted,

    // Something is wrong with a file.
    #[error("Unrecognized transcript format: {0}")]
    UnknownFormat(&'static str),
    #[error("line {line} starts a record that spans several lines; put each record on one line, as `jq -c .` does")]
    IndentedRecord { line: u32 },
    #[error("the line at byte {offset} is over the limit of 256 MiB; move that line out of the file")]
    LineTooLong { offset: u64 },
    #[error(
        "line {line} holds a {width}x{height} image, and at most 200 megapixels can be downscaled; to replace the \
         image with a placeholder, use the \"force\" option"
    )]
    ImageTooLarge { line: u32, width: u32, height: u32 },
    #[error("the file expands far more than a real Codex thread does; decompress it with zstd and import the result")]
    CompressionBomb,
    #[error("the database is damaged ({0}); SQLite's `.recover` command can save what is left of it to a new file")]
    DatabaseDamaged(String),
    #[error(
        "the file needs repair but is compressed; decompress it with `zstd -d`, or by resuming the thread once, and \
         then repair the .jsonl file"
    )]
    Compressed,
    #[error(
        "the fix for line {line} would make that line longer, which Codex does not allow; make a clean copy of the \
         thread with `threadmend convert`"
    )]
    NoRoom { line: u32 },
    #[error("there is no conversation to write")]
    NoConversation,
    #[error("line {line} of {} is not valid, so Codex's model provider cannot be read from it", path.display())]
    BadConfig { path: PathBuf, line: usize },
    #[error("this is not a regular file; pass the transcript's .jsonl file")]
    NotAFile,

    // Another program is using the file, or has changed it.
    #[error(
        "Claude Code (pid {pid}) has this session open and would not see the change; exit it first, or use the \
         \"force\" option"
    )]
    SessionLive { pid: u32 },
    #[error(
        "{} shows that Claude Code may have this session open in another container or on another machine; if it has \
         exited, use the \"force\" option", .0.display()
    )]
    SessionMayBeLive(PathBuf),
    #[error(
        "Codex has this session open, and would lose every later turn if its file were replaced; exit it first, \
         because this cannot be forced"
    )]
    CodexLive,
    #[error(
        "Codex's background daemon (pid {pid}) has this thread open, and releases it about {seconds} seconds after \
         you leave the thread in Codex; try again then"
    )]
    CodexDaemon { pid: u32, seconds: u32 },
    #[error(
        "a program keeps the file open for writing, and its later lines would be lost if the file were replaced; \
         close that program first"
    )]
    KeptOpen,
    #[error("another program changed the file during this call; try again")]
    FileChanged,
    #[error("another program keeps the database locked; try again when it has finished")]
    DatabaseLocked,
    #[error("this process already has the database open, and reading it would release those locks; close it first")]
    DatabaseOpenHere,
    #[error("{} already exists, and is not overwritten; move it away and try again", .0.display())]
    InTheWay(PathBuf),
    #[error("Codex has compressed the file since the repair; decompress it with `zstd -d --rm`, and undo again")]
    CompressedSince,
    #[error("there is nothing to undo")]
    NothingToUndo,
    #[error(
        "the repaired part has changed since the repair, and an undo would overwrite that change; the old text is in \
         {}", .0.display()
    )]
    UndoConflict(PathBuf),
    #[error("{} has been changed again since; undo that change first, by its session's id", .0.display())]
    ChangedAgain(PathBuf),
    #[error(
        "the undo journal {} is damaged or comes from a newer threadmend; delete it if you do not need that undo",
        .0.display()
    )]
    BadJournal(PathBuf),

    // The machine cannot do the work.
    #[error("timed out after {0} ms without progress; check the disk, and that no other repair of this file is stuck")]
    Timeout(u64),
    #[error("there is not enough memory for this call")]
    OutOfMemory,
    #[error("{source}{}", other.as_ref().map(|path| format!(", at {}", path.display())).unwrap_or_default())]
    Io {
        source: io::Error,
        /// The file that failed, if it is not the one that the call names.
        other: Option<PathBuf>,
    },

    /// An error in one of the session's other files, such as a subagent's transcript.
    #[error("{error}, in {}", path.display())]
    About { path: PathBuf, error: Box<Error> },

    // threadmend has a bug.
    #[error("internal error ({0}); please report this")]
    Internal(String),
}

/// An error that JavaScript gets as a part of a result or as a warning, instead of having it thrown.
#[derive(Debug)]
#[cfg_attr(not(test), napi_derive::napi(object, object_from_js = false))]
pub struct ErrorReport {
    pub code: &'static str,
    pub message: String,
}

impl Error {
    pub fn report(&self) -> ErrorReport {
        ErrorReport { code: self.code(), message: self.to_string() }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::UnknownRule(_) => "ERR_INVALID_ARG_VALUE",
            Self::SessionIdRequired => "ERR_SESSION_ID_REQUIRED",
            Self::NoSuchSession(_) | Self::NoSessionWithId { .. } | Self::NoSessionInFolder { .. } => "ERR_NO_SESSION",
            Self::AmbiguousId { .. } | Self::RepliedSince { .. } => "ERR_AMBIGUOUS_SESSION",
            Self::InTheWay(_) => "EEXIST",
            Self::DatabaseDamaged(_) => "ERR_DATABASE_DAMAGED",
            Self::DatabaseLocked | Self::DatabaseOpenHere => "ERR_DATABASE_LOCKED",
            Self::NoWorkingFolder(_) => "ERR_NO_CWD",
            Self::NoConversation => "ERR_NO_CONVERSATION",
            Self::BadConfig { .. } => "ERR_BAD_CONFIG",
            Self::Aborted => "ABORT_ERR",
            Self::UnknownFormat(_)
            | Self::OnlyRead { .. }
            | Self::NotRevealable(_)
            | Self::FormatNotAskedFor { .. }
            | Self::IndentedRecord { .. } => "ERR_UNKNOWN_FORMAT",
            Self::LineTooLong { .. } => "ERR_LINE_TOO_LONG",
            Self::ImageTooLarge { .. } => "ERR_IMAGE_TOO_LARGE",
            Self::CompressionBomb => "ERR_COMPRESSION_BOMB",
            Self::Compressed | Self::CompressedSince => "ERR_COMPRESSED",
            Self::NoRoom { .. } => "ERR_NO_ROOM",
            Self::NotAFile => "ERR_NOT_A_FILE",
            Self::SessionLive { .. }
            | Self::SessionMayBeLive(_)
            | Self::CodexLive
            | Self::CodexDaemon { .. }
            | Self::KeptOpen => "ERR_SESSION_LIVE",
            Self::FileChanged => "ERR_FILE_CHANGED",
            Self::NothingToUndo => "ERR_NOTHING_TO_UNDO",
            Self::UndoConflict(_) | Self::ChangedAgain(_) => "ERR_UNDO_CONFLICT",
            Self::BadJournal(_) => "ERR_BAD_JOURNAL",
            Self::Timeout(_) => "ERR_TIMEOUT",
            Self::OutOfMemory => "ENOMEM",
            Self::About { error, .. } => error.code(),
            Self::Io { source, .. } => errno_name(source),
            Self::Internal(_) => "ERR_INTERNAL",
        }
    }

    /// Returns the number of seconds after which the same call is likely to work, if the user has left the session.
    pub fn retry_after_seconds(&self) -> Option<u32> {
        match self {
            Self::CodexDaemon { seconds, .. } => Some(*seconds),
            Self::About { error, .. } => error.retry_after_seconds(),
            _ => None,
        }
    }

    pub fn io_kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Io { source, .. } => Some(source.kind()),
            Self::About { error, .. } => error.io_kind(),
            _ => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        self.io_kind() == Some(ErrorKind::NotFound)
    }

    pub fn bad_edit() -> Self {
        Self::Internal("an edit would leave a record that is not JSON".to_owned())
    }

    pub fn unfit_edit(target: &str) -> Self {
        Self::Internal(format!("a rule has asked for an edit that cannot be made in {target}"))
    }

    /// Returns whether the error concerns a whole session, even though it came up at one of its files.
    pub fn is_about_session(&self) -> bool {
        matches!(self, Self::Aborted | Self::Timeout(_) | Self::SessionLive { .. } | Self::SessionMayBeLive(_))
    }

    /// Adds `path` to an I/O error.
    pub fn at(path: &Path, source: io::Error) -> Self {
        Self::Io { source, other: Some(path.to_owned()) }
    }

    /// Adds `path` to any error that does not name a file yet.
    pub fn about(self, path: &Path) -> Self {
        match self {
            Self::Aborted | Self::Timeout(_) | Self::About { .. } | Self::Io { other: Some(_), .. } => self,
            _ => Self::About { path: path.to_owned(), error: Box::new(self) },
        }
    }
}

/// Lets a result say which file it is about, where that is not the file that the call names.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::at(path, source))
    }
}

impl<T> AtPath<T> for Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.about(path))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

fn listed(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
}

impl From<io::Error> for Error {
    /// Unwraps our own errors, which `Read` implementations must return inside an `io::Error`.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|source| Self::Io { source, other: None })
    }
}

/// Returns the code that Node gives to the same failure.
fn errno_name(error: &io::Error) -> &'static str {
    #[cfg(unix)]
    match error.raw_os_error() {
        Some(libc::EPERM) => return "EPERM",
        Some(libc::EMFILE) => return "EMFILE",
        Some(libc::ENFILE) => return "ENFILE",
        Some(libc::ELOOP) => return "ELOOP",
        _ => {}
    }
    #[cfg(windows)]
    {
        use windows_sys::Win32::Foundation::{ERROR_INVALID_NAME, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION};
        match error.raw_os_error().map(i32::cast_unsigned) {
            Some(ERROR_SHARING_VIOLATION | ERROR_LOCK_VIOLATION) => return "EBUSY",
            Some(ERROR_INVALID_NAME) => return "ENOENT",
            _ => {}
        }
    }
    match error.kind() {
        ErrorKind::NotFound => "ENOENT",
        ErrorKind::PermissionDenied if cfg!(windows) => "EPERM",
        ErrorKind::PermissionDenied => "EACCES",
        ErrorKind::AlreadyExists => "EEXIST",
        ErrorKind::IsADirectory => "EISDIR",
        ErrorKind::NotADirectory => "ENOTDIR",
        ErrorKind::StorageFull => "ENOSPC",
        ErrorKind::QuotaExceeded => "EDQUOT",
        ErrorKind::FileTooLarge => "EFBIG",
        ErrorKind::ReadOnlyFilesystem => "EROFS",
        ErrorKind::ResourceBusy => "EBUSY",
        ErrorKind::InvalidFilename => "ENAMETOOLONG",
        ErrorKind::InvalidInput => "EINVAL",
        ErrorKind::OutOfMemory => "ENOMEM",
        ErrorKind::WouldBlock => "EAGAIN",
        ErrorKind::Unsupported => "ENOTSUP",
        _ => "EIO",
    }
}
