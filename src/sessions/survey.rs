//! Checks many sessions in one call, so that each folder is listed once and idle cores are used. No transcript is
//! changed.

use std::path::PathBuf;

use super::backends::{Backends, Session};
use super::cleanup;
use super::conversation::{FileReport, RepairSettings};
use super::find::{OnDisk, on_disk};
use super::folder::{self, Pick};
use super::repair::{SessionReport, repair_files};
use crate::agents::backend::{Description, Links};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::job::JobContext;
use crate::memory;
use crate::parallel::WorkerSet;
use crate::repair::{RuleSettings, State};

#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct SurveyQuery {
    /// Checks only the sessions of this working folder.
    pub cwd: Option<PathBuf>,
    /// Includes healthy sessions in the reports. Otherwise they are only counted, unless they have a notice.
    pub includes_healthy: bool,
    /// Cleans up after killed rewrites and deletes expired journals, as a repair of each session would.
    pub tidies: bool,
}

pub struct Survey {
    pub count: usize,
    /// The reports, sorted by path. An error in a session's own transcript is in that file's report.
    pub reports: Vec<SessionReport>,
    /// Errors during the listing, which may have hidden some sessions.
    pub failures: Vec<Error>,
}

/// Runs a dry-run repair on each session in the searched homes.
///
/// # Errors
/// Fails if the call is aborted or times out, or if the requested folder has no session.
pub fn survey(backends: &Backends, query: &SurveyQuery, rules: RuleSettings, job: &JobContext) -> Result<Survey> {
    let OnDisk { mut sessions, failures, .. } = on_disk(backends, job)?;
    if let Some(cwd) = &query.cwd {
        sessions = folder::sessions(backends, cwd, Pick::All, job)?;
    }
    sessions.sort_by(|first, second| first.path.as_os_str().cmp(second.path.as_os_str()));

    let count = sessions.len();
    let settings = RepairSettings { rules, is_dry_run: true, ..RepairSettings::default() };
    let reports = WorkerSet::for_parts(count).map(sessions.into_iter(), |session| {
        memory::guard(|| check(backends, &session, &settings, query, job)).unwrap_or_else(|error| {
            let files = vec![FileReport::unchanged(&session.path, Err(error))];
            Some(SessionReport { session, files, description: Description::default() })
        })
    });
    job.check()?;
    Ok(Survey { count, reports: reports.into_iter().flatten().collect(), failures })
}

fn check(
    backends: &Backends,
    listed: &Session,
    settings: &RepairSettings,
    query: &SurveyQuery,
    job: &JobContext,
) -> Result<Option<SessionReport>> {
    job.step()?;
    let input = Input::open(&listed.path, job)?;
    let own = backends.locate(backends.agent_of(&listed.path, &input)?, &listed.path, Links::Ignore)?;
    let files = repair_files(&own, None, settings, job)?;
    if query.tidies {
        for file in files.iter().filter(|file| file.report.is_ok()) {
            cleanup::run_if_due(&own.relative(&file.path)?, job)?;
        }
    }
    let has_no_findings = |file: &FileReport| file.report.as_ref().is_ok_and(|report| report.findings.is_empty());
    let is_healthy = files[0].report.as_ref().is_ok_and(|own| own.state == State::Healthy);
    let description = own.describe(&input)?;
    if !query.includes_healthy && is_healthy && files.iter().all(has_no_findings) && description.notices.is_empty() {
        return Ok(None);
    }
    Ok(Some(SessionReport { session: own.session(), files, description }))
}
