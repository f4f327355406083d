//! Exposes the functions that list operations, undo them and discard their journals to JavaScript.

use std::path::PathBuf;

use napi_derive::napi;

use super::find::{Search, Session};
use super::job::Job;
use super::reveal::claude_home;
use super::{Promise, path_text};
use crate::agents::Homes;
use crate::agents::backend::Description;
use crate::agents::claude::reveal::last_reveal;
use crate::error::{Error, ErrorReport, Result};
use crate::import::Input;
use crate::job::JobContext;
use crate::sessions::find;
use crate::sessions::folder::{self, Pick};
use crate::sessions::undo::{self, UndoSettings};
use crate::sessions::{Backends, cleanup, history};
use crate::undo::Operation;

#[napi(object, object_from_js = false)]
pub struct ChangedSession {
    pub session: Session,
    pub title: Option<String>,
    pub cwd: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct Change {
    /// The time of the operation, in milliseconds since the epoch.
    pub time: i64,
    pub is_reveal: bool,
    pub sessions: Vec<ChangedSession>,
}

impl Change {
    fn new(change: &history::Change, context: &JobContext) -> Self {
        let sessions = change.sessions.iter().map(|own| {
            // Errors are ignored, because the title is optional and the undo may have restored damage that makes it
            // unreadable.
            let description = Input::open(&own.file.path, context).and_then(|input| own.describe(&input));
            let Description { title, cwd, .. } = description.unwrap_or_default();
            ChangedSession { session: own.session().into(), title, cwd }
        });
        Self { time: change.number as i64, is_reveal: change.is_reveal, sessions: sessions.collect() }
    }
}

#[napi(object, object_from_js = false)]
pub struct UndoneFile {
    pub file_path: String,
    pub remaining: u32,
    pub error: Option<ErrorReport>,
}

#[napi(object, object_from_js = false)]
pub struct Undone {
    pub change: Change,
    pub files: Vec<UndoneFile>,
    pub remaining: u32,
}

impl Undone {
    fn new(undone: undo::Undone, context: &JobContext) -> Self {
        let files = undone.files.into_iter().map(|(path, outcome)| UndoneFile {
            file_path: path_text(&path),
            error: outcome.as_ref().err().map(Error::report),
            remaining: outcome.unwrap_or_default() as u32,
        });
        Self {
            change: Change::new(&undone.change, context),
            files: files.collect(),
            remaining: undone.remaining as u32,
        }
    }
}

/// Undoes the last operation on a session. Subagents and the moves of a reveal are included only with
/// `is_whole_session`.
#[napi(catch_unwind)]
pub fn undo_session(
    job: &Job,
    path: PathBuf,
    is_whole_session: bool,
    homes: Homes,
    settings: UndoSettings,
) -> Promise<Undone> {
    job.run(move |context| {
        let backends = Backends::new(homes);
        let own = backends.identify_repaired(&path, context)?;
        Ok(Undone::new(undo::undo_session(&own, is_whole_session, settings, context)?, context))
    })
}

/// Narrows the history to one transcript, to one working folder, or to the last reveal from the folder `from`.
#[napi(object)]
pub struct HistoryQuery {
    pub path: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    pub from: Option<PathBuf>,
}

impl HistoryQuery {
    fn run<'a>(&self, backends: &'a Backends, context: &JobContext) -> Result<Vec<history::Change<'a>>> {
        let sessions = match (&self.path, &self.cwd, &self.from) {
            (Some(path), ..) => vec![backends.identify_repaired(path, context)?.session()],
            (_, Some(cwd), None) => folder::sessions(backends, cwd, Pick::AllWithParents, context)?,
            _ => {
                let all = find::on_disk(backends, context)?;
                let mut changes = history::history(backends, &[all.sessions, all.archived].concat(), true, context)?;
                if let Some(from) = &self.from {
                    let number = last_reveal(claude_home(backends)?, &backends.homes, from, self.cwd.as_deref())?;
                    changes.retain(|change| change.number == number);
                }
                return Ok(changes);
            }
        };
        history::history(backends, &sessions, false, context)
    }
}

/// Lists the operations that can be undone, newest first.
#[napi(catch_unwind)]
pub fn list_changes(job: &Job, query: HistoryQuery, search: Search) -> Promise<Vec<Change>> {
    job.run(move |context| {
        Ok(query.run(&search.into_backends(), context)?.iter().map(|change| Change::new(change, context)).collect())
    })
}

/// Undoes the newest operation that `query` finds.
#[napi(catch_unwind)]
pub fn undo_latest(job: &Job, query: HistoryQuery, search: Search, settings: UndoSettings) -> Promise<Undone> {
    job.run(move |context| {
        let backends = &search.into_backends();
        let change = query.run(backends, context)?.into_iter().next().ok_or(Error::NothingToUndo)?;
        Ok(Undone::new(undo::undo_change(backends, change, query.from.is_some(), settings, context)?, context))
    })
}

/// Returns the number for an operation that is made up of several calls.
#[napi(catch_unwind)]
pub fn start_operation() -> i64 {
    Operation::number_after(0) as i64
}

#[napi(catch_unwind)]
pub fn discard_journals(job: &Job, path: PathBuf, homes: Homes) -> Promise<u32> {
    job.run(move |context| Ok(cleanup::discard_by_path(&Backends::new(homes), &path, context)? as u32))
}

#[napi(catch_unwind)]
pub fn discard_journals_by_id(job: &Job, start: String, search: Search) -> Promise<u32> {
    job.run(move |context| Ok(cleanup::discard_by_id(&search.into_backends(), &start, context)? as u32))
}
