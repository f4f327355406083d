//! Finding, repairing and undoing sessions on disk.

use std::path::Path;
use std::time::UNIX_EPOCH;

use napi::Env;
use napi::bindgen_prelude::PromiseRaw;
use napi_derive::napi;

use super::job::{Job, Trouble};
use super::repair::{Finding, RuleOptions, Unresolved};
use super::{number, path_text};
use crate::agents::claude;
use crate::error::Error;
use crate::os;
use crate::repair::Mode;
use crate::sessions::{self, Agent, Settings};

type Promise<'env, T> = napi::Result<PromiseRaw<'env, T>>;

#[napi(object, object_to_js = false)]
pub struct Homes {
    pub claude: String,
    pub codex: String,
}

impl From<Homes> for sessions::Homes {
    fn from(homes: Homes) -> Self {
        Self { claude: homes.claude.into(), codex: homes.codex.into() }
    }
}

#[napi(string_enum = "lowercase")]
#[derive(Clone, Copy)]
pub enum RepairableFormat {
    Claude,
    Codex,
}

#[napi(object, object_from_js = false)]
pub struct Session {
    pub format: RepairableFormat,
    pub id: String,
    pub file_path: String,
}

impl From<sessions::Session> for Session {
    fn from(sessions::Session { agent, id, path }: sessions::Session) -> Self {
        let format = if agent == Agent::Claude { RepairableFormat::Claude } else { RepairableFormat::Codex };
        Self { format, id, file_path: path_text(&path) }
    }
}

#[napi(object, object_from_js = false)]
pub struct SessionFile {
    pub session: Session,
    pub modified_at: f64,
    pub bytes: f64,
}

#[napi(catch_unwind, ts_return_type = "Promise<string | null>")]
pub fn locate_transcript<'env>(
    env: &'env Env,
    job: &Job,
    config_dir: String,
    session_id: String,
) -> Promise<'env, Option<String>> {
    job.run(env, move |watch| Ok(claude::locate(config_dir.as_ref(), &session_id, watch)?.as_deref().map(path_text)))
}

/// The sessions of `formats`, none of them opened.
#[napi(catch_unwind, ts_return_type = "Promise<SessionFile[]>")]
pub fn session_files<'env>(
    env: &'env Env,
    job: &Job,
    homes: Homes,
    formats: Vec<RepairableFormat>,
) -> Promise<'env, Vec<SessionFile>> {
    let agent = |format| if let RepairableFormat::Claude = format { Agent::Claude } else { Agent::Codex };
    let agents: Vec<_> = formats.into_iter().map(agent).collect();
    job.run(env, move |watch| {
        let mut files = Vec::new();
        for session in sessions::all(&homes.into(), &agents, watch)? {
            match os::if_present(session.path.metadata()).map_err(Error::at(&session.path)) {
                Ok(Some(metadata)) => {
                    let age = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                    let (modified_at, bytes) = (number(age.as_millis() as u64), number(metadata.len()));
                    files.push(SessionFile { session: session.into(), modified_at, bytes });
                }
                Ok(None) => {}
                Err(error) => watch.warn(error.code(), error.to_string()),
            }
            watch.step()?;
        }
        Ok(files)
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<Session[]>")]
pub fn archived_sessions<'env>(env: &'env Env, job: &Job, homes: Homes) -> Promise<'env, Vec<Session>> {
    job.run(env, move |watch| Ok(sessions::archived(&homes.into(), watch)?.into_iter().map(Session::from).collect()))
}

/// Takes the file for Claude Code's unless it is Codex's.
#[napi(catch_unwind, ts_return_type = "Promise<Session>")]
pub fn identify_session<'env>(env: &'env Env, job: &Job, path: String, homes: Homes) -> Promise<'env, Session> {
    job.run(env, move |watch| Ok(sessions::identify(path.as_ref(), &homes.into(), watch)?.into()))
}

#[napi(object, object_to_js = false)]
pub struct RepairOptions {
    pub rules: RuleOptions,
    pub homes: Homes,
    pub dry_run: bool,
    pub force: bool,
    pub keeps_journal: bool,
}

impl RepairOptions {
    fn with_mode(self, mode: Mode) -> Settings {
        Settings {
            rules: self.rules.with_mode(mode),
            homes: self.homes.into(),
            is_dry_run: self.dry_run,
            is_forced: self.force,
            keeps_journal: self.keeps_journal,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct Counts {
    pub corrected: u32,
    pub stubbed: u32,
    pub cache_stripped: u32,
}

#[napi(object, object_from_js = false)]
pub struct FileReport {
    pub file_path: String,
    pub changed: bool,
    pub findings: Vec<Finding>,
    pub counts: Counts,
    pub unresolved: Option<Unresolved>,
    pub error: Option<Trouble>,
}

impl From<sessions::FileReport> for FileReport {
    fn from(file: sessions::FileReport) -> Self {
        let error = file.report.as_ref().err().map(Trouble::from);
        let report = file.report.unwrap_or_default();
        let crate::repair::Counts { corrected, stubbed, cache_stripped } = report.counts;
        Self {
            file_path: path_text(&file.path),
            changed: file.is_changed,
            findings: report.findings.into_iter().map(Finding::from).collect(),
            counts: Counts { corrected, stubbed, cache_stripped },
            unresolved: report.unresolved.map(Unresolved::from),
            error,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct SessionReport {
    pub session: Session,
    /// The session's own transcript comes first.
    pub files: Vec<FileReport>,
}

#[napi(catch_unwind, ts_return_type = "Promise<FileReport[]>")]
pub fn scrub_file<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    options: RepairOptions,
) -> Promise<'env, Vec<FileReport>> {
    job.run(env, move |watch| {
        let reports = sessions::scrub(path.as_ref(), options.with_mode(Mode::Scrub), watch)?;
        Ok(reports.into_iter().map(FileReport::from).collect::<Vec<_>>())
    })
}

/// The file's report, and then those of the files that it inherits from.
#[napi(catch_unwind, ts_return_type = "Promise<FileReport[]>")]
pub fn repair_file<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    options: RepairOptions,
) -> Promise<'env, Vec<FileReport>> {
    job.run(env, move |watch| {
        let reports = sessions::repair_file(path.as_ref(), &options.with_mode(Mode::Full), watch)?;
        Ok(reports.into_iter().map(FileReport::from).collect::<Vec<_>>())
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<SessionReport>")]
pub fn repair_session<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    options: RepairOptions,
) -> Promise<'env, SessionReport> {
    job.run(env, move |watch| {
        let (session, files) = sessions::repair_session(path.as_ref(), &options.with_mode(Mode::Full), watch)?;
        Ok(SessionReport { session: session.into(), files: files.into_iter().map(FileReport::from).collect() })
    })
}

#[napi(object, object_from_js = false)]
pub struct UndoneFile {
    pub file_path: String,
    pub remaining: u32,
    pub error: Option<Trouble>,
}

#[napi(object, object_from_js = false)]
pub struct Undone {
    pub files: Vec<UndoneFile>,
    pub remaining: u32,
}

impl From<sessions::Undone> for Undone {
    fn from(undone: sessions::Undone) -> Self {
        let file = |(path, result): (std::path::PathBuf, Result<usize, Error>)| UndoneFile {
            file_path: path_text(&path),
            error: result.as_ref().err().map(Trouble::from),
            remaining: result.unwrap_or_default() as u32,
        };
        Self { files: undone.files.into_iter().map(file).collect(), remaining: undone.remaining as u32 }
    }
}

#[napi(object, object_from_js = false)]
pub struct UndoneSession {
    pub session: Session,
    pub undone: Undone,
}

#[napi(catch_unwind, ts_return_type = "Promise<Undone>")]
pub fn undo_file<'env>(env: &'env Env, job: &Job, path: String, homes: Homes) -> Promise<'env, Undone> {
    job.run(env, move |watch| Ok(sessions::undo_file(path.as_ref(), &homes.into(), watch)?.into()))
}

#[napi(catch_unwind, ts_return_type = "Promise<UndoneSession>")]
pub fn undo_session<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    homes: Homes,
    force: bool,
) -> Promise<'env, UndoneSession> {
    job.run(env, move |watch| {
        let (session, undone) = sessions::undo_session(path.as_ref(), &homes.into(), force, watch)?;
        Ok(UndoneSession { session: session.into(), undone: undone.into() })
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<number>")]
pub fn discard_journals<'env>(env: &'env Env, job: &Job, path: String, homes: Homes) -> Promise<'env, u32> {
    job.run(env, move |watch| Ok(sessions::discard(Path::new(&path), &homes.into(), watch)? as u32))
}

#[napi(catch_unwind, ts_return_type = "Promise<number>")]
pub fn discard_journals_by_id<'env>(env: &'env Env, job: &Job, id: String, homes: Homes) -> Promise<'env, u32> {
    job.run(env, move |watch| Ok(sessions::discard_by_id(&id, &homes.into(), watch)? as u32))
}
