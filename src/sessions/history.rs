//! Lists the operations that can still be undone.
//!
//! There is no separate log that could disagree with the files. Each journal and each move record carries the number of
//! its operation, and the history is built by collecting those numbers from the existing sessions.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::backends::{Located, Session};
use super::member::SessionMember;
use crate::agents::backend::Links;
use crate::error::Result;
use crate::import::lenient;
use crate::job::JobContext;
use crate::sessions::Backends;
use crate::undo::{MoveRecord, SHARED};

/// One repair or reveal.
#[derive(Default)]
pub struct Change<'a> {
    pub number: u64,
    pub is_reveal: bool,
    /// The sessions that the operation changed. If repairing a Codex fork changed its parent, the fork comes first.
    pub sessions: Vec<Located<'a>>,
    /// Other threads that inherit history from a file that the operation changed.
    pub forks: Vec<Located<'a>>,
}

/// Returns the operations that have changed `sessions`, newest first. `is_whole_home` adds the reveals that moved only
/// a project's memory. A session that cannot be read is skipped with a warning.
pub fn history<'a>(
    backends: &'a Backends,
    sessions: &[Session],
    is_whole_home: bool,
    job: &JobContext,
) -> Result<Vec<Change<'a>>> {
    let mut changes = BTreeMap::<u64, Change>::new();
    let mut records = HashMap::<String, Vec<MoveRecord>>::default();
    for agent in backends.repairable() {
        for record in MoveRecord::list(&backends.store(agent))? {
            if is_whole_home && record.session_id == SHARED {
                changes.entry(record.number).or_default().is_reveal = true;
            }
            records.entry(record.session_id.clone()).or_default().push(record);
        }
    }
    for session in sessions {
        job.step()?;
        let mut add = || {
            let own = backends.locate(session.agent, &session.path, Links::Ignore)?;
            // Maps each operation's number to whether the user ran that operation on this session.
            let mut numbers = BTreeMap::new();
            let members = SessionMember::list(&own, true, job)?;
            for member in &members {
                for operation in member.applied_operations(job)? {
                    if member.may_undo(operation) {
                        *numbers.entry(operation.number).or_default() |= operation.is_of(&own.file.id);
                    } else {
                        changes.entry(operation.number).or_default().forks.push(own.clone());
                    }
                }
            }
            let own_records = records.get(&own.file.id).map_or(&[][..], Vec::as_slice);
            // A damaged record is listed too, so that an undo reports it and does not skip it.
            if !matches!(members[0].last_moves(own_records), Ok(None)) {
                for record in own_records {
                    numbers.insert(record.number, true);
                    changes.entry(record.number).or_default().is_reveal = true;
                }
            }
            for (number, is_asked_for) in numbers {
                let sessions = &mut changes.entry(number).or_default().sessions;
                sessions.insert(if is_asked_for { 0 } else { sessions.len() }, own.clone());
            }
            Ok(())
        };
        lenient::attempt(&session.path, job, add());
    }
    job.check()?;
    changes.retain(|_, change| change.is_reveal || !change.sessions.is_empty());
    Ok(changes.into_iter().rev().map(|(number, change)| Change { number, ..change }).collect())
}
