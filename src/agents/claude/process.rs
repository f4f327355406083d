//! Finds the client that has a session open. It keeps the history in memory, so it would never see a repair.

use std::io::Read;
use std::path::Path;

use crate::jsonl::Parser;
use crate::os;

/// Clients announce themselves in `sessions/<pid>.json`. A killed one leaves its file behind, so the pid is checked.
pub fn running_client(config_dir: &Path, session_id: &str) -> Option<u32> {
    let mut parser = Parser::default();
    os::children(&config_dir.join("sessions")).ok()?.into_iter().find_map(|entry| {
        let path = Some(entry.path()).filter(|path| path.extension().is_some_and(|ending| ending == "json"))?;
        let mut json = Vec::new();
        os::open_regular(&path).ok()?.0.take(1 << 20).read_to_end(&mut json).ok()?;
        let [pid, session, started] = parser.parse(&json)?.pick(["pid", "sessionId", "procStart"]);
        let pid = pid.number().filter(|_| session.is(session_id))?;
        let started = started.text().filter(|ticks| ticks.parse::<u64>().is_ok());
        os::is_running(pid, started.as_deref()).then_some(pid)
    })
}
