//! Finds the client that has a session open. It keeps the history in memory, so it would never see a repair.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};
use crate::jsonl::Parser;
use crate::os;

/// Clients announce themselves in `sessions/<pid>.json`. A killed one leaves its file behind, so the pid is checked.
///
/// # Errors
/// If a client has the session open, if its pid cannot be checked from here, or if the announcements are unreadable.
pub fn refuse_if_running(config_dir: &Path, session_id: &str) -> Result<()> {
    let mut parser = Parser::default();
    for path in os::children(&config_dir.join("sessions"))?.iter().map(std::fs::DirEntry::path) {
        if path.extension().is_none_or(|ending| ending != "json") {
            continue;
        }
        let mut json = Vec::new();
        match os::open_regular(&path).and_then(|(file, _)| Ok(file.take(1 << 20).read_to_end(&mut json)?)) {
            Err(error) if matches!(error.code(), "ENOENT" | "EISDIR" | "ERR_NOT_A_FILE") => continue,
            // Another user's client, such as root's in a container, writes a file that only it can read.
            Err(error) if error.code() == "EACCES" => return Err(Error::SessionMayBeLive(path)),
            result => result.map_err(Error::about(&path))?,
        };
        let announcement = parser.parse(&json).unwrap_or_default();
        let [pid, session, started, domain] = announcement.pick(["pid", "sessionId", "procStart", "pidDomain"]);
        let Some(pid) = pid.number().filter(|_| session.is(session_id)) else { continue };
        if !domain.filled_text().map_or(Ok(true), |domain| os::shares_pids_with(&domain))? {
            return Err(Error::SessionMayBeLive(path));
        }
        let started = started.text().filter(|ticks| ticks.parse::<u64>().is_ok());
        if os::is_running(pid, started.as_deref()) {
            return Err(Error::SessionLive { pid });
        }
    }
    Ok(())
}
