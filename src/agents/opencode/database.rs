//! opencode's SQLite file, read while opencode writes to it. Only the session tables are queried, through indexes, so
//! the cost depends on the session's size. The other tables hold gigabytes of events, and credentials.

use std::io::{self, ErrorKind};
use std::path::Path;

use foldhash::HashMap;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Row};

use super::replay::{Content, Replay};
use super::{v1, v2};
use crate::agents::sqlite::Snapshot;
use crate::error::{Error, Result};
use crate::import::reader::Head;
use crate::job::JobContext;
use crate::jsonl::{self, Kind, Parser, Value};
use crate::memory;

/// A value may be held decoded, trimmed, joined and as a preview at once.
const COPIES_OF_A_VALUE: usize = 4;
const NOT_OPENCODES: &str = "it is a SQLite database without the tables of opencode 1.x or 2.x";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Generation {
    One,
    Two,
}

impl Generation {
    /// 2.x copies the sessions of 1.x under the same ids, and leaves the old rows stale.
    const NEWEST_FIRST: [Self; 2] = [Self::Two, Self::One];

    /// The table of sessions comes first.
    fn tables(self) -> &'static [&'static str] {
        match self {
            Self::One => &["session", "message", "part"],
            Self::Two => &["session_v2", "session_message"],
        }
    }
}

pub struct Session {
    generation: Generation,
    pub id: String,
    pub directory: Option<String>,
    pub title: Option<String>,
    pub created_at: Option<i64>,
    /// JSON, or nothing.
    pub revert: Vec<u8>,
}

pub struct Database {
    snapshot: Snapshot,
    generations: Vec<Generation>,
    has_session_parts: bool,
    has_blobs: bool,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let snapshot = Snapshot::open(path)?;
        let tables = &snapshot.tables;
        let is_there = |generation: &Generation| generation.tables().iter().all(|&table| tables.contains(table));
        let generations: Vec<_> = Generation::NEWEST_FIRST.into_iter().filter(is_there).collect();
        if generations.is_empty() {
            return Err(Error::UnknownFormat(NOT_OPENCODES));
        }
        Ok(Self {
            generations,
            has_session_parts: tables.contains("session_part"),
            has_blobs: tables.contains("blob"),
            snapshot,
        })
    }

    /// Each id with the time of the last change, without subagents and archived sessions.
    pub fn top_level_sessions(&self, job: &JobContext) -> Result<Vec<(String, u64)>> {
        let mut sessions = HashMap::default();
        for generation in &self.generations {
            // Columns were added over time, so none is asked for by name.
            self.each(&format!("SELECT * FROM {}", generation.tables()[0]), [], job, |row| {
                let is_shown = text(row, "parent_id").is_none() && number(row, "time_archived").is_none();
                let modified_at = number(row, "time_updated").unwrap_or(0).max(0).unsigned_abs();
                sessions.entry(text(row, "id").unwrap_or_default()).or_insert(if is_shown {
                    Some(modified_at)
                } else {
                    None
                });
                Ok(true)
            })?;
        }
        let mut shown: Vec<_> = sessions.into_iter().filter_map(|(id, modified_at)| Some((id, modified_at?))).collect();
        shown.sort_unstable();
        Ok(shown)
    }

    pub fn session(&self, id: &str) -> Result<Session> {
        for &generation in &self.generations {
            let mut query =
                self.snapshot.connection.prepare(&format!("SELECT * FROM {} WHERE id = ?", generation.tables()[0]))?;
            if let Some(row) = query.query([id])?.next()? {
                return Ok(Session {
                    generation,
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

    /// Gives `replay` the session's messages in order, for as long as `goes_on`.
    pub fn replay(
        &self,
        session: &Session,
        replay: &mut Replay,
        job: &JobContext,
        goes_on: impl Fn(&Head) -> bool,
    ) -> Result<()> {
        let sql = match session.generation {
            Generation::One => "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id",
            Generation::Two => "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq",
        };
        let mut parser = Parser::default();
        self.each(sql, [&session.id], job, |row| {
            let id = text(row, "id").unwrap_or_default();
            match (data(&mut parser, row, job)?, session.generation) {
                (None, _) => {
                    replay.begin_message(id);
                    replay.gathered.dropped.records += 1;
                }
                (Some(info), Generation::One) => self.add_v1(replay, &id, info, job)?,
                (Some(message), Generation::Two) => {
                    let type_ = text(row, "type").unwrap_or_default();
                    let parts = if type_ == "assistant" { self.v2_parts(replay, &id, job)? } else { None };
                    v2::add(replay, id, &type_, message, parts, &|hash| self.blob(hash));
                }
            }
            Ok(goes_on(&replay.gathered.head))
        })
    }

    fn add_v1(&self, replay: &mut Replay, id: &str, info: Value, job: &JobContext) -> Result<()> {
        let (mut message, mut parser, mut unreadable) =
            (v1::Message::new(replay, id.to_owned(), info), Parser::default(), 0);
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

    /// Nothing if the reply's content is in its own row.
    fn v2_parts<'a>(&self, replay: &mut Replay<'a>, id: &str, job: &JobContext) -> Result<Option<Content<'a>>> {
        let (mut content, mut parser, mut id_parser) = (None, Parser::default(), Parser::default());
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

    /// `None` if it is gone or cannot be read, which the import counts.
    fn blob(&self, hash: &str) -> Option<Vec<u8>> {
        if !self.has_blobs {
            return None;
        }
        let mut query = self.snapshot.connection.prepare_cached("SELECT data FROM blob WHERE hash = ?").ok()?;
        query.query_row([hash], |row| Ok(bytes(row, "data").map(<[u8]>::to_vec))).ok()?
    }

    /// Shows `visit` each row until it returns false.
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

/// Nothing if the row's JSON is damaged.
fn data<'a>(parser: &'a mut Parser, row: &'a Row, job: &JobContext) -> Result<Option<Value<'a>>> {
    let json = bytes(row, "data").unwrap_or_default();
    job.step_over(json.len())?;
    Ok(parser.parse(json).filter(|data| data.kind() == Kind::Object))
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
                let advice = "its -wal and -shm files cannot be opened or made; copy it with its -wal file to a folder of your own";
                io::Error::new(ErrorKind::PermissionDenied, advice).into()
            }
            Some(ErrorCode::OutOfMemory) => failure(ErrorKind::OutOfMemory),
            // A query names a column that is not there.
            Some(ErrorCode::Unknown) | None => Self::UnknownFormat(NOT_OPENCODES),
            Some(_) => failure(ErrorKind::Other),
        }
    }
}
