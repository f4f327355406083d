//! Exposes the functions that list operations, undo them and discard their journals to JavaScript.

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::find::{Search, Session};
use super::job::{Job, JobError};
use super::reveal::claude_home;
use super::{Promise, number, path_text};
use crate::agents::backend::Description;
use crate::agents::claude::reveal::{Request, Revealer};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::job::JobContext;
use crate::sessions::find::{self, Scope};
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
    pub time: f64,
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
        Self { time: number(change.number), is_reveal: change.is_reveal, sessions: sessions.collect() }
    }
}

#[napi(object, object_from_js = false)]
pub struct UndoneFile {
    pub file_path: String,
    pub remaining: u32,
    pub error: Option<JobError>,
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
            error: outcome.as_ref().err().map(JobError::from),
            remaining: outcome.unwrap_or_default() as u32,
        });
        Self {
            change: Change::new(&undone.change, context),
            files: files.collect(),
            remaining: undone.remaining as u32,
        }
    }
}

#[napi(object, object_to_js = false)]
pub struct UndoOptions {
    pub dry_run: bool,
    pub force: bool,
}

impl From<UndoOptions> for UndoSettings {
    fn from(options: UndoOptions) -> Self {
        Self { is_dry_run: options.dry_run, is_forced: options.force }
    }
}

/// Undoes the last operation on a session. Subagents and the moves of a reveal are included only with
/// `is_whole_session`.
#[napi(catch_unwind, ts_return_type = "Promise<Undone>")]
pub fn undo_session<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    is_whole_session: bool,
    folders: Folders,
    options: UndoOptions,
) -> Promise<'env, Undone> {
    job.run(env, move |context| {
        let backends = Backends::new(folders.into());
        let own = backends.identify_repaired(path.as_ref(), context)?;
        Ok(Undone::new(undo::undo_session(&own, is_whole_session, options.into(), context)?, context))
    })
}

/// Narrows the history to one transcript, to one working folder, or to the last reveal of `from` into `cwd`.
#[napi(object, object_to_js = false)]
pub struct HistoryQuery {
    pub path: Option<String>,
    pub cwd: Option<String>,
    pub from: Option<String>,
}

impl HistoryQuery {
    fn run<'a>(&self, scope: Scope<'a>, context: &JobContext) -> Result<Vec<history::Change<'a>>> {
        let sessions = match (&self.path, &self.cwd, &self.from) {
            (Some(path), ..) => vec![scope.backends.identify_repaired(path.as_ref(), context)?.session()],
            (_, Some(cwd), None) => folder::sessions(scope, cwd.as_ref(), Pick::AllWithParents, context)?,
            _ => {
                let all = find::on_disk(scope, context)?;
                let mut changes = history::history(scope, &[all.sessions, all.archived].concat(), true, context)?;
                if let (Some(cwd), Some(from)) = (&self.cwd, &self.from) {
                    let request = Request { cwd: cwd.into(), is_dry_run: true, is_forced: false };
                    let number = Revealer::new(claude_home(scope)?, &scope.backends.homes, &request, context)?
                        .last_reveal_from(from.as_ref())?;
                    changes.retain(|change| change.number == number);
                }
                return Ok(changes);
            }
        };
        history::history(scope, &sessions, false, context)
    }
}

/// Lists the operations that can be undone, newest first.
#[napi(catch_unwind, ts_return_type = "Promise<Change[]>")]
pub fn list_changes<'env>(
    env: &'env Env,
    job: &Job,
    query: HistoryQuery,
    search: Search,
) -> Promise<'env, Vec<Change>> {
    job.run(env, move |context| {
        search.run(|scope| Ok(query.run(scope, context)?.iter().map(|change| Change::new(change, context)).collect()))
    })
}

/// Undoes the newest operation that `query` finds.
#[napi(catch_unwind, ts_return_type = "Promise<Undone>")]
pub fn undo_latest<'env>(
    env: &'env Env,
    job: &Job,
    query: HistoryQuery,
    search: Search,
    options: UndoOptions,
) -> Promise<'env, Undone> {
    let settings = options.into();
    job.run(env, move |context| {
        search.run(|scope| {
            let change = query.run(scope, context)?.into_iter().next().ok_or(Error::NothingToUndo)?;
            Ok(Undone::new(undo::undo_change(scope, change, query.from.is_some(), settings, context)?, context))
        })
    })
}

/// Returns the number for an operation that is made up of several calls.
#[napi(catch_unwind)]
pub fn start_operation() -> f64 {
    number(Operation::number_after(0))
}

#[napi(catch_unwind, ts_return_type = "Promise<number>")]
pub fn discard_journals<'env>(env: &'env Env, job: &Job, path: String, folders: Folders) -> Promise<'env, u32> {
    job.run(env, move |context| {
        Ok(cleanup::discard_by_path(&Backends::new(folders.into()), path.as_ref(), context)? as u32)
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<number>")]
pub fn discard_journals_by_id<'env>(env: &'env Env, job: &Job, start: String, search: Search) -> Promise<'env, u32> {
    job.run(env, move |context| Ok(search.run(|scope| cleanup::discard_by_id(scope, &start, context))? as u32))
}
