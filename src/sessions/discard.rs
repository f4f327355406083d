//! Deletes what an undo would need, since that holds parts of a conversation. Each function returns how much it was.

use std::path::Path;

use super::find::{Scope, by_id};
use super::keepers::Keepers;
use crate::error::{Error, Result};
use crate::undo::MoveRecords;
use crate::watch::Watch;

/// For the session whose transcript is, or was, at `path`. A deleted file cannot say whose it was, so each keeper
/// looks where it would have put the journals.
pub fn by_path(keepers: &Keepers, path: &Path, watch: &Watch) -> Result<usize> {
    let mut count = 0;
    // Keepers share the place beside a file. The last in the list takes any file, and knows of its side files.
    for (_, keeper) in keepers.iter().rev() {
        count += keeper.discard(path, watch)?;
        if let Some(home) = keeper.home_around(&std::path::absolute(path)?) {
            count += MoveRecords::in_home(&home).discard(&keeper.session_id(path), Some(path))?;
        }
    }
    Ok(count)
}

/// For the session with this id, even a deleted one; or else for the only one whose id starts so.
pub fn by_start_of_id(scope: Scope, start: &str, watch: &Watch) -> Result<usize> {
    let (keepers, agents) = (scope.keepers, scope.repairable());
    let found = match by_id(Scope { keepers, agents: &agents }, start, watch) {
        Ok(session) if session.id == start => return by_path(keepers, &session.path, watch),
        found => found,
    };
    if let Err(error @ (Error::Io { .. } | Error::Aborted)) = found {
        return Err(error);
    }
    let mut count = 0;
    for agent in agents {
        count += keepers.of(agent)?.discard_by_id(start, watch)?;
        count += MoveRecords::in_home(&keepers.homes.of(agent)).discard(start, None)?;
    }
    match found {
        _ if count > 0 => Ok(count),
        Ok(session) => by_path(keepers, &session.path, watch),
        Err(Error::NoSessionWithId { .. }) => Ok(0),
        Err(error) => Err(error),
    }
}
