//! Looks up a thread in Codex's SQLite database. If the database lists a thread, Codex resumes it only from the path
//! recorded there.

use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;

use crate::agents::codex::files;
use crate::agents::sqlite::Snapshot;
use crate::error::Result;
use crate::fs;
use crate::import::lenient;
use crate::job::JobContext;

/// Returns the path at which Codex expects the thread `id`, if it knows that thread and the path is inside `home`.
pub fn recorded_path(home: &Path, id: &str, job: &JobContext) -> Option<PathBuf> {
    let databases = lenient::ending_in(".sqlite", home, job).into_iter();
    let numbered = databases.filter_map(|(name, path)| Some((name.strip_prefix("state_")?.parse::<u32>().ok()?, path)));
    let (_, database) = numbered.max()?;
    let recorded = lenient::attempt(&database, job, look_up(&database, id))??;
    let path = PathBuf::from(recorded.strip_suffix(".zst").unwrap_or(&recorded));
    let is_in_home = fs::is_same_folder(files::home_of(&path)?, home);
    if is_in_home && files::thread_id(&path) == Some(id) { Some(path) } else { None }
}

fn look_up(database: &Path, id: &str) -> Result<Option<String>> {
    let snapshot = Snapshot::open(database)?;
    let sql = "SELECT rollout_path FROM threads WHERE id = ?";
    Ok(snapshot.connection.query_row(sql, [id], |row| row.get(0)).optional()?)
}
