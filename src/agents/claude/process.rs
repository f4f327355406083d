//! Finds the Claude Code processes that have a session open. Such a client keeps the history in memory, so it would not
//! see a repair.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::fs;
use crate::jsonl::Parser;

const MAX_PID_FILE_BYTES: u64 = 1 << 20;

pub struct RunningClient {
    /// The `sessions/<pid>.json` file that the client wrote when it started.
    pid_file: PathBuf,
    /// `None` if we cannot tell whether the process is still running.
    pid: Option<u32>,
}

/// Fails with `SessionLive` or `SessionMayBeLive` unless `clients` is empty.
pub fn fail_if_any(clients: Vec<RunningClient>) -> Result<()> {
    match clients.into_iter().next() {
        None => Ok(()),
        Some(RunningClient { pid: Some(pid), .. }) => Err(Error::SessionLive { pid }),
        Some(RunningClient { pid_file, .. }) => Err(Error::SessionMayBeLive(pid_file)),
    }
}

/// Returns the clients that have the session open. Each client writes `sessions/<pid>.json`. A killed client leaves
/// that file behind, so we also check that the process is running.
pub fn clients_of(config_dir: &Path, session_id: &str) -> Result<Vec<RunningClient>> {
    let mut clients = Vec::new();
    for entry in fs::children(&config_dir.join("sessions"))? {
        let path = entry.path();
        if path.extension().is_some_and(|ending| ending == "json")
            && let Some(client) = read_client(path, session_id)?
        {
            tracing::debug!(pid = client.pid, pid_file = ?client.pid_file, "a client has the session open");
            clients.push(client);
        }
    }
    Ok(clients)
}

fn read_client(pid_file: PathBuf, session_id: &str) -> Result<Option<RunningClient>> {
    let json = match read(&pid_file) {
        Ok(json) => json,
        Err(Error::NotAFile) => return Ok(None),
        Err(Error::Io { source, .. }) if matches!(source.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
            return Ok(None);
        }
        // Another user's client, such as root's in a container, writes a file that only it can read.
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied => {
            return Ok(Some(RunningClient { pid_file, pid: None }));
        }
        Err(error) => return Err(Error::about(&pid_file)(error)),
    };
    let mut parser = Parser::default();
    let [pid, session, started_at, ticks, domain] =
        parser.parse(&json).unwrap_or_default().pick(["pid", "sessionId", "startedAt", "procStart", "pidDomain"]);
    let Some(pid) = pid.number() else { return Ok(None) };
    if !session.is(session_id) {
        return Ok(None);
    }
    if let Some(domain) = domain.non_empty_text()
        && !fs::shares_pids_with(&domain)?
    {
        return Ok(Some(RunningClient { pid_file, pid: None }));
    }
    let ticks = ticks.text().filter(|ticks| ticks.parse::<u64>().is_ok());
    if !fs::is_running(pid, ticks.as_deref()) || fs::has_started_since(pid, started_at.number().unwrap_or(0)) {
        return Ok(None);
    }
    Ok(Some(RunningClient { pid_file, pid: Some(pid) }))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    fs::open_regular(path)?.0.take(MAX_PID_FILE_BYTES).read_to_end(&mut json)?;
    Ok(json)
}
