//! Exposes the functions that check and repair sessions on disk to JavaScript.

use std::path::PathBuf;

use napi_derive::napi;

use super::find::{Search, Session};
use super::job::Job;
use super::repair::{Finding, RuleOptions};
use super::{Promise, path_text};
use crate::agents::Homes;
use crate::agents::backend::{Description, Links};
use crate::error::{Error, ErrorReport};
use crate::repair::{Counts, Mode, QuotedError, Remaining, State};
use crate::sessions::{self, Backends, RepairSettings, SurveyQuery};

#[napi(object)]
pub struct RepairOptions {
    pub rules: RuleOptions,
    pub homes: Homes,
    pub is_dry_run: bool,
    pub is_forced: bool,
    pub keeps_journal: bool,
    /// The number of a larger operation that this repair is part of.
    pub operation: Option<i64>,
}

impl RepairOptions {
    fn with_mode(self, mode: Mode) -> (Backends, RepairSettings) {
        let settings = RepairSettings {
            rules: self.rules.with_mode(mode),
            is_dry_run: self.is_dry_run,
            is_forced: self.is_forced,
            keeps_journal: self.keeps_journal,
            operation: self.operation.map(i64::unsigned_abs),
        };
        (Backends::new(self.homes), settings)
    }
}

#[napi(object, object_from_js = false)]
pub struct FileReport {
    pub file_path: String,
    pub changed: bool,
    pub is_subagent: bool,
    pub findings: Vec<Finding>,
    pub counts: Counts,
    pub remaining: Option<Remaining>,
    pub error: Option<ErrorReport>,
}

impl From<sessions::FileReport> for FileReport {
    fn from(file: sessions::FileReport) -> Self {
        let error = file.report.as_ref().err().map(Error::report);
        let report = file.report.unwrap_or_default();

        Self {
            file_path: path_text(&file.path),
            changed: file.is_changed,
            is_subagent: file.is_subagent,
            findings: report.findings.into_iter().map(Finding::from).collect(),
            counts: report.counts,
            remaining: report.remaining,
            error,
        }
    }
}

fn file_reports(files: Vec<sessions::FileReport>) -> Vec<FileReport> {
    files.into_iter().map(FileReport::from).collect()
}

#[napi(object, object_from_js = false)]
pub struct SessionReport {
    pub session: Session,
    pub state: State,
    pub last_error: Option<QuotedError>,
    pub description: Description,
    /// The session's own transcript comes first.
    pub files: Vec<FileReport>,
}

impl From<sessions::SessionReport> for SessionReport {
    fn from(mut report: sessions::SessionReport) -> Self {
        report.description.notices.extend(report.model_notice());
        Self {
            state: report.state(),
            last_error: report.last_error().cloned(),
            session: report.session.into(),
            description: report.description,
            files: file_reports(report.files),
        }
    }
}

/// Scrubs a transcript. The scrub supports only Claude Code.
#[napi(catch_unwind)]
pub fn scrub_file(job: &Job, path: PathBuf, options: RepairOptions) -> Promise<Vec<FileReport>> {
    job.run(move |context| {
        let (backends, settings) = options.with_mode(Mode::Scrub);
        sessions::scrub(&backends, &path, settings, context).map(file_reports)
    })
}

/// Repairs a transcript. Returns its report, followed by the reports of the files that it inherits from.
#[napi(catch_unwind)]
pub fn repair_file(job: &Job, path: PathBuf, options: RepairOptions) -> Promise<Vec<FileReport>> {
    job.run(move |context| {
        let (backends, settings) = options.with_mode(Mode::Full);
        sessions::repair_file(&backends, &path, &settings, context).map(file_reports)
    })
}

/// Repairs a session and its subagents. Pass `subagents` to avoid listing them again if `surveySessions` has just found
/// them.
#[napi(catch_unwind)]
pub fn repair_session(
    job: &Job,
    path: PathBuf,
    subagents: Option<Vec<PathBuf>>,
    options: RepairOptions,
) -> Promise<SessionReport> {
    job.run(move |context| {
        let (backends, settings) = options.with_mode(Mode::Full);

        sessions::repair_session(&backends, &path, subagents.as_deref(), &settings, context).map(SessionReport::from)
    })
}

/// Returns whether the transcript has a reply after its first `len` bytes, which shows that the API has accepted a
/// request.
#[napi(catch_unwind)]
pub fn has_reply_after(job: &Job, path: PathBuf, len: i64, homes: Homes) -> Promise<bool> {
    job.run(move |context| {
        let backends = Backends::new(homes);
        backends.identify(&path, Links::Ignore, context)?.has_reply_after(len.unsigned_abs(), context)
    })
}

#[napi(object, object_from_js = false)]
pub struct Survey {
    pub count: u32,
    pub reports: Vec<SessionReport>,
    /// Errors during the listing, which may have hidden some sessions.
    pub failures: Vec<ErrorReport>,
    /// The home folders that were searched.
    pub places: Vec<String>,
}

/// Runs a dry-run repair on every session that can be repaired.
#[napi(catch_unwind)]
pub fn survey_sessions(job: &Job, search: Search, wanted: SurveyQuery, rules: RuleOptions) -> Promise<Survey> {
    let rules = rules.with_mode(Mode::Full);
    job.run(move |context| {
        let backends = &search.into_backends();
        let survey = sessions::survey(backends, &wanted, rules, context)?;
        Ok(Survey {
            count: survey.count as u32,
            reports: survey.reports.into_iter().map(SessionReport::from).collect(),
            failures: survey.failures.iter().map(Error::report).collect(),
            places: backends.places(&backends.repairable()).iter().map(|place| path_text(place)).collect(),
        })
    })
}
