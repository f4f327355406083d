//! Finds the Claude Code processes that have a session open. Such a client keeps the history in memory, so it would not
//! see a repair.

use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::error::{Error, Result};
use crate::fs;
use crate::jsonl::Parser;

const MAX_PID_FILE_BYTES: u64 = 1 << 20;

/// Fails if a client has the session open, or may have. Each client writes `sessions/<pid>.json`. A killed client
/// leaves that file behind, so we also check that the process is running.
pub fn fail_if_open(config_dir: &Path, session_id: &str) -> Result<()> {
    for entry in fs::children(&config_dir.join("sessions"))? {
        if fs::has_extension(&entry.path(), "json") {
            check_client(&entry.path(), session_id)?;
        }
    }
    Ok(())
}

fn check_client(pid_file: &Path, session_id: &str) -> Result<()> {
    let json = match read(pid_file) {
        Ok(json) => json,
        Err(Error::NotAFile) => return Ok(()),
        Err(error) => {
            return match error.io_kind() {
                Some(ErrorKind::NotFound | ErrorKind::IsADirectory) => Ok(()),
                // Another user's client, such as root's in a container, writes a file that only it can read.
                Some(ErrorKind::PermissionDenied) => Err(Error::SessionMayBeLive(pid_file.to_owned())),
                _ => Err(error.about(pid_file)),
            };
        }
    };
    let mut parser = Parser::default();
    let [pid, session, started_at, ticks, domain] =
        parser.parse(&json).unwrap_or_default().pick(["pid", "sessionId", "startedAt", "procStart", "pidDomain"]);
    let Some(pid) = pid.number().filter(|_| session.is(session_id)) else { return Ok(()) };
    if let Some(domain) = domain.non_empty_text()
        && !fs::shares_pids_with(&domain)?
    {
        return Err(Error::SessionMayBeLive(pid_file.to_owned()));
    }
    let ticks = ticks.text().filter(|ticks| ticks.parse::<u64>().is_ok());
    if fs::is_running(pid, ticks.as_deref()) && !fs::has_started_since(pid, started_at.number().unwrap_or(0)) {
        tracing::debug!(pid, ?pid_file, "a client has the session open");
        return Err(Error::SessionLive { pid });
    }
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    fs::open_regular(path)?.0.take(MAX_PID_FILE_BYTES).read_to_end(&mut json)?;
    Ok(json)
}
