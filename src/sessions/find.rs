//! Finds sessions by their files alone, so that one that is too broken to be read is found too.

use std::path::{Path, PathBuf};

use super::file::SessionFile;
use super::{Agent, Homes};
use crate::agents::codex::files;
use crate::agents::{claude, codex};
use crate::error::Result;
use crate::import::Input;
use crate::watch::Watch;

/// How many lines at a file's start are read to tell which agent wrote it.
const TELLING_LINES: usize = 16;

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
    if agents.contains(&Agent::Codex) {
        sessions.extend(threads_in(&homes.codex.join(files::SESSIONS), watch)?);
    }
    Ok(sessions)
}

/// Codex's archived threads. Codex's own picker leaves them out, and so does `all`.
pub fn archived(homes: &Homes, watch: &Watch) -> Result<Vec<Session>> {
    Ok(threads_in(&homes.codex.join(files::ARCHIVED), watch)?.collect())
}

fn threads_in(folder: &Path, watch: &Watch) -> Result<impl Iterator<Item = Session> + use<>> {
    let current = files::rollouts(folder, watch)?.into_iter().filter(|one| !one.is_superseded);
    Ok(current.map(|one| Session { agent: Agent::Codex, id: one.thread_id, path: one.path }))
}

/// The session whose transcript is at `path`, under the name by which its agent knows it.
pub fn identify(path: &Path, homes: &Homes, watch: &Watch) -> Result<Session> {
    let member = SessionFile::of(path, agent_of(path, watch)?, homes)?;
    Ok(Session { agent: member.agent(), id: member.session_name(), path: member.known_path() })
}

/// The agent that wrote the file, judged by its first records, or else by its name.
pub fn agent_of(path: &Path, watch: &Watch) -> Result<Agent> {
    let input = Input::open(path, watch)?;
    let (mut agent, mut seen) = (input.is_compressed().then_some(Agent::Codex), 0);
    if agent.is_none() {
        input.records_with_lines(TELLING_LINES, |record, _| {
            agent = codex::read::is_rollout_record(record).then_some(Agent::Codex);
            agent = agent.or(claude::is_claude_record(record).then_some(Agent::Claude));
            seen += 1;
            agent.is_none() && seen < TELLING_LINES
        })?;
    }
    Ok(agent.unwrap_or_else(|| agent_by_name(path)))
}

pub fn agent_by_name(path: &Path) -> Agent {
    if files::thread_id(path).is_some() { Agent::Codex } else { Agent::Claude }
}
