//! Reads sessions from opencode's SQLite database, which opencode may be writing at the same time. Only the session
//! tables are queried, through indexes, so the cost depends on the session's size. The other tables hold credentials
//! and gigabytes of events.

use std::io::{self, ErrorKind};
use std::path::Path;

use foldhash::HashMap;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Row};

use super::replay::{Content, SessionReplay};
use super::{v1, v2};
use crate::agents::sqlite::Snapshot;
use crate::error::{Error, Result};
use crate::import::reader::Head;
use crate::job::JobContext;
use crate::jsonl::{self, Parser, Value};
use crate::memory;

/// An import may hold this many copies of a value at once: decoded, trimmed, joined and as a preview.
const COPIES_OF_A_VALUE: usize = 4;
const NOT_OPENCODES: &str = "it is a SQLite database without the tables of opencode 1.x or 2.x";

#[derive(Clone, Copy, PartialEq, Eq)]
enum SchemaVersion {
    One,
    Two,
}

impl SchemaVersion {
    /// 2.x copies the sessions of 1.x under the same ids and stops updating the old rows, so its tables are tried
    /// first.
    const NEWEST_FIRST: [Self; 2] = [Self::Two, Self::One];

    /// Returns the names of this version's tables, with the table of sessions first.
    fn tables(self) -> &'static [&'static str] {
        match self {
            Self::One => &["session", "message", "part"],
            Self::Two => &["session_v2", "session_message"],
        }
    }
}

pub struct SessionRow {
    version: SchemaVersion,
    pub id: String,
    pub directory: Option<String>,
    pub title: Option<String>,
    pub created_at: Option<i64>,
    /// The JSON that says which messages the user has undone. This is empty if there is none.
    pub revert: Vec<u8>,
}

pub struct Database {
    snapshot: Snapshot,
    versions: Vec<SchemaVersion>,
    has_session_parts: bool,
    has_blobs: bool,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let snapshot = Snapshot::open(path)?;
        let tables = &snapshot.tables;
        let is_there = |version: &SchemaVersion| version.tables().iter().all(|&table| tables.contains(table));
        let versions: Vec<_> = SchemaVersion::NEWEST_FIRST.into_iter().filter(is_there).collect();
        if versions.is_empty() {
            return Err(Error::UnknownFormat(NOT_OPENCODES));
        }
        Ok(Self {
            versions,
            has_session_parts: tables.contains("session_part"),
            has_blobs: tables.contains("blob"),
            snapshot,
        })
    }

    /// Returns each session's id and the time of its last change, leaving out subagents and archived sessions.
    pub fn top_level_sessions(&self, job: &JobContext) -> Result<Vec<(String, u64)>> {
        let mut sessions = HashMap::default();
        for version in &self.versions {
            // The query names no columns, because older databases lack some of them.
            self.each(&format!("SELECT * FROM {}", version.tables()[0]), [], job, |row| {
                let is_shown = text(row, "parent_id").is_none() && number(row, "time_archived").is_none();
                let modified_at = number(row, "time_updated").unwrap_or(0).max(0).unsigned_abs();
                let shown_time = is_shown.then_some(modified_at);
                sessions.entry(text(row, "id").unwrap_or_default()).or_insert(shown_time);
                Ok(true)
            })?;
        }
        let mut shown: Vec<_> = sessions.into_iter().filter_map(|(id, modified_at)| Some((id, modified_at?))).collect();
        shown.sort_unstable();
        Ok(shown)
    }

    pub fn session(&self, id: &str) -> Result<SessionRow> {
        for &version in &self.versions {
            let mut query =
                self.snapshot.connection.prepare(&format!("SELECT * FROM {} WHERE id = ?", version.tables()[0]))?;
            if let Some(row) = query.query([id])?.next()? {
                return Ok(SessionRow {
                    version,
                    id: id.to_owned(),
                    directory: text(row, "directory").filter(|directory| !directory.is_empty()),
                    title: text(row, "title"),
                    created_at: number(row, "time_created"),
                    revert: bytes(row, "revert").unwrap_or_default().to_vec(),
                });
            }
        }
        Err(Error::NoSuchSession(id.to_owned()))
    }

    /// Passes the session's messages to `replay` in order, until `should_continue` returns false.
    pub fn replay(
        &self,
        session: &SessionRow,
        replay: &mut SessionReplay,
        job: &JobContext,
        should_continue: impl Fn(&Head) -> bool,
    ) -> Result<()> {
        let sql = match session.version {
            SchemaVersion::One => "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id",
            SchemaVersion::Two => "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq",
        };
        let mut parser = Parser::default();
        self.each(sql, [&session.id], job, |row| {
            let id = text(row, "id").unwrap_or_default();
            match (data(&mut parser, row, job)?, session.version) {
                (None, _) => {
                    replay.begin_message(id);
                    replay.gathered.dropped.records += 1;
                }
                (Some(info), SchemaVersion::One) => self.add_v1(replay, &id, info, job)?,
                (Some(message), SchemaVersion::Two) => {
                    let type_ = text(row, "type").unwrap_or_default();
                    let parts = if type_ == "assistant" { self.v2_parts(replay, &id, job)? } else { None };
                    v2::add(replay, id, &type_, message, parts, &|hash| self.blob(hash));
                }
            }
            Ok(should_continue(&replay.gathered.head))
        })
    }

    fn add_v1(&self, replay: &mut SessionReplay, id: &str, info: Value, job: &JobContext) -> Result<()> {
        let mut message = v1::MessageReader::new(replay, id.to_owned(), info);
        let mut parser = Parser::default();
        let mut unreadable = 0;
        self.each("SELECT id, data FROM part WHERE message_id = ? ORDER BY id", [id], job, |row| {
            match data(&mut parser, row, job)? {
                Some(part) => message.add(&text(row, "id").unwrap_or_default(), part),
                None => unreadable += 1,
            }
            Ok(true)
        })?;
        message.finish();
        replay.gathered.dropped.records += unreadable;
        Ok(())
    }

    /// Reads a reply's content from the `session_part` table. Returns `None` if the content is in the reply's own row.
    fn v2_parts(&self, replay: &mut SessionReplay, id: &str, job: &JobContext) -> Result<Option<Content>> {
        let mut content = None;
        let mut parser = Parser::default();
        let mut id_parser = Parser::default();
        if self.has_session_parts {
            self.each("SELECT * FROM session_part WHERE message_id = ? ORDER BY ordinal", [id], job, |row| {
                let content = content.get_or_insert_with(|| Content::new(replay.options));
                let Some(part) = data(&mut parser, row, job)? else {
                    replay.gathered.dropped.records += 1;
                    return Ok(true);
                };
                let call_id = jsonl::quote(&text(row, "call_id").unwrap_or_default());
                let call_id = part.get("id").or(id_parser.parse(call_id.as_bytes()).unwrap_or_default());
                v2::add_part(content, &text(row, "type").unwrap_or_default(), call_id, part, &|hash| self.blob(hash));
                Ok(true)
            })?;
        }
        Ok(content)
    }

    /// Returns the blob with this hash, or `None` if it is missing or unreadable. The import counts that as a loss.
    fn blob(&self, hash: &str) -> Option<Vec<u8>> {
        if !self.has_blobs {
            return None;
        }
        let mut query = self.snapshot.connection.prepare_cached("SELECT data FROM blob WHERE hash = ?").ok()?;
        query.query_row([hash], |row| Ok(bytes(row, "data").map(<[u8]>::to_vec))).ok()?
    }

    /// Runs a query, and calls `visit` with each row until it returns false.
    fn each(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        job: &JobContext,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut query = self.snapshot.connection.prepare_cached(sql)?;
        let mut rows = query.query(values)?;
        while let Some(row) = rows.next()? {
            job.step()?;
            if !visit(row)? {
                break;
            }
        }
        Ok(())
    }
}

fn bytes<'a>(row: &'a Row, column: &str) -> Option<&'a [u8]> {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => {
            memory::claim(bytes.len() * COPIES_OF_A_VALUE);
            Some(bytes)
        }
        _ => None,
    }
}

fn text(row: &Row, column: &str) -> Option<String> {
    bytes(row, column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn number(row: &Row, column: &str) -> Option<i64> {
    row.get(column).ok()
}

/// Parses the row's `data` column. Returns `None` if the JSON is damaged.
fn data<'a>(parser: &'a mut Parser, row: &'a Row, job: &JobContext) -> Result<Option<Value<'a>>> {
    let json = bytes(row, "data").unwrap_or_default();
    job.step_bytes(json.len())?;
    Ok(parser.parse(json).filter(|data| data.is_object()))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let failure = |kind| io::Error::new(kind, format!("SQLite: {error}")).into();
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed) => {
                Self::DatabaseLocked
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::TooBig) => {
                Self::DatabaseDamaged(error.to_string())
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                let advice = "its -wal and -shm files cannot be opened or made; \
                    copy it with its -wal file to a folder of your own";
                io::Error::new(ErrorKind::PermissionDenied, advice).into()
            }
            Some(ErrorCode::OutOfMemory) => failure(ErrorKind::OutOfMemory),
            // SQLite gives this generic error when a query names a column that does not exist.
            Some(ErrorCode::Unknown) | None => Self::UnknownFormat(NOT_OPENCODES),
            Some(_) => failure(ErrorKind::Other),
        }
    }
}
