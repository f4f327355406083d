//! Reads an agent's SQLite database while the agent may be writing to it. The database is never changed.
//!
//! `Snapshot` opens a read-only transaction. Before that, `claim` checks that opening the file cannot release locks
//! that the host process holds on it.

mod claim;

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

pub use claim::Claim;
use foldhash::HashSet;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::{Error, Result};
use crate::fs;
use crate::import::write_ahead_log;

/// The longest wait for a database lock. Ordinary writers do not block readers: only recovery, the final checkpoint and
/// an exclusive lock do.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// A connection whose queries all see the same state of the database, even if the agent commits in the meantime.
pub struct Snapshot {
    pub connection: Connection,
    pub tables: HashSet<String>,
    /// This field follows `connection`, so that it is dropped after the connection has closed.
    _claim: Claim,
}

impl Snapshot {
    pub fn open(path: &Path) -> Result<Self> {
        let path = fs::real_path(path)?;
        if !path.metadata()?.is_file() {
            return Err(Error::NotAFile);
        }
        let claim = Claim::take(&path)?;
        // SQLite's own errors do not say why a file cannot be opened.
        let explain = |error| fs::open_regular(&path).err().unwrap_or(error);
        let (connection, tables) = match connect(&path, OpenFlags::empty()) {
            // SQLite must create files beside the database even to read it, which fails in a read-only folder. If there
            // is no write-ahead log, nobody is writing, so the database can be opened as immutable.
            Err(error) if is_open_error(&error) && !fs::exists(&write_ahead_log(&path))? => {
                connect(Path::new(&immutable_uri(&path)), OpenFlags::SQLITE_OPEN_URI)
                    .map_err(|error| explain(error.into()))?
            }
            Err(error) if is_open_error(&error) => return Err(explain(error.into())),
            connected => connected?,
        };
        Ok(Self { connection, tables, _claim: claim })
    }
}

/// Opens a connection, starts a read transaction, and returns the connection with the names of its tables. Views are
/// left out, because a view could read any table.
fn connect(name: &Path, flags: OpenFlags) -> rusqlite::Result<(Connection, HashSet<String>)> {
    let connection =
        Connection::open_with_flags(name, flags | OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.execute_batch("BEGIN")?;
    let mut query = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0")?;
    let tables = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    drop(query);
    Ok((connection, tables))
}

fn is_open_error(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly))
}

fn immutable_uri(path: &Path) -> String {
    let escaped = path.as_os_str().as_encoded_bytes().iter().fold(String::new(), |mut uri, byte| {
        let _ = write!(uri, "%{byte:02x}");
        uri
    });
    format!("file:{escaped}?immutable=1")
}
