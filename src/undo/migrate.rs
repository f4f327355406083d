//! Moves journals from `<home>/threadmend/undo/`, where earlier releases stored them, to their session's folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::store::{Store, is_journal, next_journal};
use crate::error::{AtPath, Result};
use crate::fs::{self, Lock};
use crate::job::JobContext;

impl Store {
    /// Moves this home's old journals. Each move is a single rename, so if a migration is killed, the next call
    /// finishes it.
    pub(super) fn migrate(&self, job: &JobContext) -> Result<()> {
        let old_root = self.root().with_file_name("undo");
        let Ok(owner) = old_root.metadata() else { return Ok(()) };
        let _lock = match Lock::acquire(&old_root, job) {
            // Another user's journals are left for that user to migrate.
            Err(error) if fs::is_forbidden(&error) => return Ok(()),
            lock => lock?,
        };
        for path in fs::descendants(&old_root)? {
            job.step()?;
            let key = fs::parent(&path).strip_prefix(&old_root).ok();
            let Some((agent, id, transcript)) = key.and_then(read_old_key) else { continue };
            if is_journal(&path) {
                let folder = Self { agent, ..self.clone() }.session(id).folder_for(&self.home.join(transcript));
                fs::create_folders_for(&owner, &folder)?;
                fs::hide_from_git(&owner, &folder, fs::EVERYTHING).at(&folder)?;
                let new_path = next_journal(&folder)?.with_extension(path.extension().unwrap_or_default());
                std::fs::rename(&path, new_path).at(&path)?;
            } else {
                fs::remove_if_present(&path)?;
            }
            fs::remove_empty_folders(fs::parent(&path), &old_root);
        }
        fs::remove_empty_folders(&old_root, &old_root);
        Ok(())
    }
}

/// Parses the folder under which an earlier release filed a journal. That was the file name for a Codex rollout, and
/// the path below `projects` for a Claude Code transcript. Returns the agent, the session's id, and the transcript's
/// path below the home.
fn read_old_key(key: &Path) -> Option<(&'static str, &str, PathBuf)> {
    const UUID_LEN: usize = 36;
    let mut names = key.iter().map(OsStr::to_str);
    let first = names.next()??;
    if let Some(name) = names.next() {
        return Some(("claude", name?.strip_suffix(".jsonl").or(name)?, Path::new("projects").join(key)));
    }
    let stem = first.strip_prefix("rollout-")?.strip_suffix(".jsonl")?.split('_').next()?;
    Some(("codex", stem.get(stem.len().saturating_sub(UUID_LEN)..)?, Path::new("sessions").join(key)))
}
