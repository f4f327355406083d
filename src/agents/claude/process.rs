//! Finds the clients that have a session open. They keep the history in memory, so they would never see a repair.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::fs;
use crate::jsonl::Parser;

const LONGEST_ANNOUNCEMENT: u64 = 1 << 20;

pub struct Client {
    /// The file in which it announces itself.
    announcement: PathBuf,
    /// `None` if there is no telling from here whether it still runs.
    pid: Option<u32>,
}

/// # Errors
/// If there is any client.
pub fn fail_if_any(clients: Vec<Client>) -> Result<()> {
    match clients.into_iter().next() {
        None => Ok(()),
        Some(Client { pid: Some(pid), .. }) => Err(Error::SessionLive { pid }),
        Some(Client { announcement, .. }) => Err(Error::SessionMayBeLive(announcement)),
    }
}

/// Clients announce themselves in `sessions/<pid>.json`. A killed one leaves its file behind, so the pid is checked.
pub fn clients_of(config_dir: &Path, session_id: &str) -> Result<Vec<Client>> {
    let mut clients = Vec::new();
    for entry in fs::children(&config_dir.join("sessions"))? {
        let path = entry.path();
        if path.extension().is_some_and(|ending| ending == "json")
            && let Some(client) = announced(path, session_id)?
        {
            tracing::debug!(pid = client.pid, announcement = ?client.announcement, "a client has the session open");
            clients.push(client);
        }
    }
    Ok(clients)
}

fn announced(announcement: PathBuf, session_id: &str) -> Result<Option<Client>> {
    let json = match read(&announcement) {
        Ok(json) => json,
        Err(Error::NotAFile) => return Ok(None),
        Err(Error::Io { source, .. }) if matches!(source.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
            return Ok(None);
        }
        // Another user's client, such as root's in a container, writes a file that only it can read.
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied => {
            return Ok(Some(Client { announcement, pid: None }));
        }
        Err(error) => return Err(Error::about(&announcement)(error)),
    };
    let mut parser = Parser::default();
    let [pid, session, started_at, ticks, domain] =
        parser.parse(&json).unwrap_or_default().pick(["pid", "sessionId", "startedAt", "procStart", "pidDomain"]);
    let (Some(pid), true) = (pid.number(), session.is(session_id)) else { return Ok(None) };
    if let Some(domain) = domain.filled_text()
        && !fs::shares_pids_with(&domain)?
    {
        return Ok(Some(Client { announcement, pid: None }));
    }
    let ticks = ticks.text().filter(|ticks| ticks.parse::<u64>().is_ok());
    if !fs::is_running(pid, ticks.as_deref()) || fs::has_started_since(pid, started_at.number().unwrap_or(0)) {
        return Ok(None);
    }
    Ok(Some(Client { announcement, pid: Some(pid) }))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    fs::open_regular(path)?.0.take(LONGEST_ANNOUNCEMENT).read_to_end(&mut json)?;
    Ok(json)
}
