//! Exposes the functions that check and repair sessions on disk to JavaScript.

use std::path::PathBuf;

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::find::{Search, Session};
use super::job::{Job, JobError};
use super::repair::{Finding, Remaining, RuleOptions};
use super::{Promise, path_text};
use crate::agents::backend::{Description, Links};
use crate::agents::notice;
use crate::api_error::Cause;
use crate::repair::{self, Mode, State};
use crate::sessions::{self, Backends, RepairSettings, SurveyQuery};

#[napi(object, object_to_js = false)]
pub struct RepairOptions {
    pub rules: RuleOptions,
    pub folders: Folders,
    pub dry_run: bool,
    pub force: bool,
    pub keeps_journal: bool,
    /// The number of a larger operation that this repair is part of.
    pub operation: Option<i64>,
}

impl RepairOptions {
    fn with_mode(self, mode: Mode) -> (Backends, RepairSettings) {
        let settings = RepairSettings {
            rules: self.rules.with_mode(mode),
            is_dry_run: self.dry_run,
            is_forced: self.force,
            keeps_journal: self.keeps_journal,
            operation: self.operation.map(i64::unsigned_abs),
        };
        (Backends::new(self.folders.into()), settings)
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
    pub is_subagent: bool,
    pub findings: Vec<Finding>,
    pub counts: Counts,
    pub remaining: Option<Remaining>,
    pub error: Option<JobError>,
}

impl From<sessions::FileReport> for FileReport {
    fn from(file: sessions::FileReport) -> Self {
        let error = file.report.as_ref().err().map(JobError::from);
        let report = file.report.unwrap_or_default();
        let repair::Counts { corrected, stubbed, cache_stripped } = report.counts;
        Self {
            file_path: path_text(&file.path),
            changed: file.is_changed,
            is_subagent: file.is_subagent,
            findings: report.findings.into_iter().map(Finding::from).collect(),
            counts: Counts { corrected, stubbed, cache_stripped },
            remaining: report.remaining.map(Remaining::from),
            error,
        }
    }
}

fn file_reports(files: Vec<sessions::FileReport>) -> Vec<FileReport> {
    files.into_iter().map(FileReport::from).collect()
}

#[napi(object, object_from_js = false)]
pub struct Notice {
    #[napi(ts_type = "import('../index.js').NoticeKind")]
    pub kind: &'static str,
    pub detail: String,
}

impl From<notice::Notice> for Notice {
    fn from(notice: notice::Notice) -> Self {
        Self { kind: notice.kind.name(), detail: notice.detail }
    }
}

#[napi(object, object_from_js = false)]
pub struct LastError {
    pub line: Option<u32>,
    pub message: String,
}

#[napi(object, object_from_js = false)]
pub struct Diagnosis {
    #[napi(ts_type = "import('../index.js').SessionState")]
    pub state: &'static str,
    pub notices: Vec<Notice>,
    pub last_error: Option<LastError>,
    pub title: Option<String>,
    pub cwd: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct SessionReport {
    pub session: Session,
    pub diagnosis: Diagnosis,
    /// An earlier repair has handled the last error.
    pub is_error_handled: bool,
    /// The last error is an outage, a rate limit or a problem with the account.
    pub is_outage: bool,
    /// The last error is a rejected request, and the cause may be in the history.
    pub is_rejection: bool,
    pub configured_model: Option<String>,
    pub configured_provider: Option<String>,
    /// The session's own transcript comes first.
    pub files: Vec<FileReport>,
}

impl From<sessions::SessionReport> for SessionReport {
    fn from(report: sessions::SessionReport) -> Self {
        let state = match report.state() {
            State::Stuck => "stuck",
            State::Failing => "failing",
            State::HistoryMissing => "history-missing",
            State::Empty => "empty",
            State::Untidy => "untidy",
            State::Healthy => "healthy",
        };
        let own = report.files[0].report.as_ref().ok();
        let error = own.and_then(|own| own.last_error.as_ref());
        let is_error_handled = error.is_some_and(|error| error.is_handled);
        let is_outage = error.is_some_and(|error| error.cause == Cause::Outage);
        let is_rejection = error.is_some_and(|error| error.cause.may_be_in_history());
        let last_error = error.map(|error| LastError { line: error.line, message: error.message.clone() });
        let model_notice = report.model_notice();
        let Description { title, cwd, notices, configured_model, configured_provider } = report.description;
        let notices = notices.into_iter().chain(model_notice).map(Notice::from).collect();
        Self {
            session: report.session.into(),
            diagnosis: Diagnosis { state, notices, last_error, title, cwd },
            is_error_handled,
            is_outage,
            is_rejection,
            configured_model,
            configured_provider,
            files: file_reports(report.files),
        }
    }
}

/// Scrubs a transcript. The scrub supports only Claude Code.
#[napi(catch_unwind, ts_return_type = "Promise<FileReport[]>")]
pub fn scrub_file<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    options: RepairOptions,
) -> Promise<'env, Vec<FileReport>> {
    job.run(env, move |context| {
        let (backends, settings) = options.with_mode(Mode::Scrub);
        sessions::scrub(&backends, path.as_ref(), settings, context).map(file_reports)
    })
}

/// Repairs a transcript. Returns its report, followed by the reports of the files that it inherits from.
#[napi(catch_unwind, ts_return_type = "Promise<FileReport[]>")]
pub fn repair_file<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    options: RepairOptions,
) -> Promise<'env, Vec<FileReport>> {
    job.run(env, move |context| {
        let (backends, settings) = options.with_mode(Mode::Full);
        sessions::repair_file(&backends, path.as_ref(), &settings, context).map(file_reports)
    })
}

/// Repairs a session and its subagents. Pass `subagents` to avoid listing them again if `surveySessions` has just found
/// them.
#[napi(catch_unwind, ts_return_type = "Promise<SessionReport>")]
pub fn repair_session<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    subagents: Option<Vec<String>>,
    options: RepairOptions,
) -> Promise<'env, SessionReport> {
    job.run(env, move |context| {
        let (backends, settings) = options.with_mode(Mode::Full);
        let subagents: Option<Vec<_>> = subagents.map(|paths| paths.into_iter().map(PathBuf::from).collect());
        sessions::repair_session(&backends, path.as_ref(), subagents.as_deref(), &settings, context)
            .map(SessionReport::from)
    })
}

/// Returns whether the transcript has a reply after its first `len` bytes, which shows that the API has accepted a
/// request.
#[napi(catch_unwind, ts_return_type = "Promise<boolean>")]
pub fn has_reply_after<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    len: i64,
    folders: Folders,
) -> Promise<'env, bool> {
    job.run(env, move |context| {
        let backends = Backends::new(folders.into());
        backends.identify(path.as_ref(), Links::Ignore, context)?.has_reply_after(len.unsigned_abs(), context)
    })
}

#[napi(object, object_to_js = false)]
pub struct SurveyOptions {
    pub rules: RuleOptions,
    /// Checks only the sessions of this working folder.
    pub cwd: Option<String>,
    /// Includes healthy sessions in the reports. Otherwise they are only counted, unless they have a notice.
    pub includes_healthy: bool,
    /// Cleans up after killed rewrites, as a repair would.
    pub tidies: bool,
}

#[napi(object, object_from_js = false)]
pub struct Survey {
    pub count: u32,
    pub reports: Vec<SessionReport>,
    /// Errors during the listing, which may have hidden some sessions.
    pub failures: Vec<JobError>,
    /// The home folders that were searched.
    pub places: Vec<String>,
}

/// Runs a dry-run repair on every session that can be repaired.
#[napi(catch_unwind, ts_return_type = "Promise<Survey>")]
pub fn survey_sessions<'env>(
    env: &'env Env,
    job: &Job,
    search: Search,
    options: SurveyOptions,
) -> Promise<'env, Survey> {
    let wanted = SurveyQuery {
        cwd: options.cwd.map(Into::into),
        includes_healthy: options.includes_healthy,
        tidies: options.tidies,
    };
    let rules = options.rules.with_mode(Mode::Full);
    job.run(env, move |context| {
        search.run(|scope| {
            let survey = sessions::survey(scope, &wanted, rules, context)?;
            Ok(Survey {
                count: survey.count as u32,
                reports: survey.reports.into_iter().map(SessionReport::from).collect(),
                failures: survey.failures.iter().map(JobError::from).collect(),
                places: scope.places(&scope.repairable()).iter().map(|place| path_text(place)).collect(),
            })
        })
    })
}
