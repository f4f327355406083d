//! Finds sessions by their files alone, so that one that is too broken to be read is found too.

use std::path::{Path, PathBuf};

use super::member::Member;
use super::{Agent, Homes};
use crate::agents::claude;
use crate::error::Result;
use crate::watch::Watch;

pub struct Session {
    pub agent: Agent,
    pub id: String,
    pub path: PathBuf,
}

/// Every session of `agents`, none of them opened.
pub fn all(homes: &Homes, agents: &[Agent], watch: &Watch) -> Result<Vec<Session>> {
    let mut sessions = Vec::new();
    if agents.contains(&Agent::Claude) {
        let of_claude = claude::sessions(&homes.claude, watch)?.into_iter();
        sessions.extend(of_claude.map(|one| Session { agent: Agent::Claude, id: one.session_id, path: one.file_path }));
    }
    Ok(sessions)
}

/// The session whose transcript is at `path`, under the name by which its agent knows it.
pub fn identify(path: &Path, homes: &Homes, _watch: &Watch) -> Result<Session> {
    let member = Member::of(path, homes)?;
    Ok(Session { agent: Agent::Claude, id: member.session_name(), path: member.known_path() })
}
