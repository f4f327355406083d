//! Repairs one transcript, or all the files of a session as one operation, and reports the state that the session was
//! in.

use std::path::{Path, PathBuf};

use super::backends::{Backends, Located, Session};
use super::cleanup;
use super::conversation::{ConversationRepair, FileReport, RepairSettings};
use crate::agents::Agent;
use crate::agents::backend::{Description, Links, Relatives};
use crate::agents::claude::repair::{ScrubNeed, check_scrub_need};
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::fs::Original;
use crate::import::Input;
use crate::job::JobContext;
use crate::memory;
use crate::repair::{Mode, QuotedError, Report, State};
use crate::undo::Operation;

pub struct SessionReport {
    pub session: Session,
    /// The session's own transcript comes first. An error in a subagent's transcript is in that file's report.
    pub files: Vec<FileReport>,
    pub description: Description,
}

impl SessionReport {
    pub fn last_error(&self) -> Option<&QuotedError> {
        self.files[0].report.as_ref().ok()?.last_error.as_ref()
    }

    /// Returns a notice if the session still uses a model that has failed, although the settings now choose another.
    pub fn model_notice(&self) -> Option<Notice> {
        let pinned = self.last_error()?.blamed_model.as_ref()?;
        let configured = self.description.configured_model.as_ref().filter(|&configured| configured != pinned)?;
        let detail =
            format!("This session keeps the model \"{pinned}\", although the settings now choose \"{configured}\".");
        Some(NoticeKind::OtherModel.because(detail))
    }

    /// Returns the state that the session was in before its repair.
    pub fn state(&self) -> State {
        let mut state = self.files[0].report.as_ref().map_or(State::Healthy, |own| own.state);
        for report in self.files[1..].iter().filter_map(|file| file.report.as_ref().ok()) {
            // A subagent that ended with an error or is empty has finished, and the session has continued without it.
            let has_finished = report.last_error.is_some() || report.state == State::Empty;
            if !report.findings.is_empty() {
                state = state.min(if has_finished { State::Untidy } else { report.state });
            }
        }
        state
    }
}

/// Repairs one transcript. Returns its report, and then a report for each inherited file that has findings.
///
/// # Errors
/// After any error, the file is unchanged.
pub fn repair_file(
    backends: &Backends,
    path: &Path,
    settings: &RepairSettings,
    job: &JobContext,
) -> Result<Vec<FileReport>> {
    repair_files(&backends.identify(path, Links::Ignore, job)?, Some(&[]), settings, job)
}

/// Repairs a session and its subagents. If `subagents` is `None`, they are searched for.
///
/// # Errors
/// Fails if the session's own transcript cannot be repaired.
pub fn repair_session(
    backends: &Backends,
    path: &Path,
    subagents: Option<&[PathBuf]>,
    settings: &RepairSettings,
    job: &JobContext,
) -> Result<SessionReport> {
    let own = backends.identify(path, Links::Search, job)?;
    // Describe the session first, because the call must not fail after a file has been replaced.
    let description = own.describe(&Input::open(&own.file.path, job)?)?;
    Ok(SessionReport { files: repair_files(&own, subagents, settings, job)?, session: own.session(), description })
}

/// Runs the quick repair that precedes a Claude Code resume. A session with an active error gets the full repair
/// instead.
pub fn scrub(
    backends: &Backends,
    path: &Path,
    mut settings: RepairSettings,
    job: &JobContext,
) -> Result<Vec<FileReport>> {
    let locate = || backends.locate(Agent::Claude, path, Links::Ignore);
    // This statement closes the file again. On a network share, the repair could not replace it while it is open.
    let need = check_scrub_need(Original::open(path)?.stable_source(job)?, &settings.rules)?;
    match need {
        ScrubNeed::FullRepair => {
            settings.rules.mode = Mode::Full;
            settings.rules.is_for_scrub = true;
            repair_files(&backends.identify(path, Links::Ignore, job)?, None, &settings, job)
        }
        ScrubNeed::Blocks => repair_files(&locate()?, Some(&[]), &settings, job),
        ScrubNeed::Nothing => {
            cleanup::run_if_due(&locate()?, job)?;
            Ok(vec![FileReport::unchanged(path, Ok(Report::default()))])
        }
    }
}

/// Repairs a conversation and then its `subagents`, which are searched for if `None`. Once any file has been rewritten,
/// the call succeeds so that the caller learns of the change. A later error, such as a timeout, goes into the reports
/// of the files that were not reached.
pub(super) fn repair_files(
    own: &Located,
    subagents: Option<&[PathBuf]>,
    settings: &RepairSettings,
    job: &JobContext,
) -> Result<Vec<FileReport>> {
    let relatives = own.backend.relatives(&own.file, subagents.is_none(), job)?;
    let subagents = subagents.unwrap_or(&relatives.subagents);
    let mut operation = None;
    let mut start_operation = |members: &[Located]| match operation {
        Some(started) => Ok(started),
        None => Ok(*operation.insert(new_operation(own, members, subagents, settings, job)?)),
    };
    let mut reports = ConversationRepair::new(own, &relatives, settings, job)?.repair(&mut start_operation)?;

    // The error that the caller passed and the last-resort option apply only to the session's own request.
    let mut for_subagents = settings.clone();
    for_subagents.rules.error = None;
    for_subagents.rules.is_last_resort = false;
    for path in subagents {
        job.end_commit();
        let outcome = memory::guard(|| {
            job.step()?;
            ConversationRepair::new(&own.relative(path)?, &Relatives::default(), &for_subagents, job)?
                .repair(&mut start_operation)
        });
        let files = match outcome {
            Err(error) if error.is_about_session() && !reports.iter().any(|file| file.is_changed) => return Err(error),
            Err(error) => vec![FileReport::unchanged(path, Err(error))],
            Ok(files) => files,
        };
        reports.extend(files.into_iter().map(|file| FileReport { is_subagent: true, ..file }));
    }
    Ok(reports)
}

/// Creates the operation for a repair. Undo reverts operations in order of their numbers, so the new number must not be
/// lower than any that has already changed the session.
fn new_operation(
    own: &Located,
    members: &[Located],
    subagents: &[PathBuf],
    settings: &RepairSettings,
    job: &JobContext,
) -> Result<Operation> {
    // A subagent that cannot be located is skipped here, and its own repair reports the error.
    let subagents: Vec<_> = subagents.iter().filter_map(|path| own.relative(path).ok()).collect();
    let mut latest = 0;
    for member in members.iter().chain(&subagents).chain([own]) {
        latest = latest.max(member.file.journals.latest_number(job)?);
    }
    let number = settings.operation.filter(|&given| given >= latest).unwrap_or_else(|| Operation::number_after(latest));
    Ok(Operation::new(number, &own.file.id))
}
