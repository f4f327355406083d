//! Repairs a transcript, or all the files of a session as one run, and says how the session was.

use std::path::{Path, PathBuf};

use super::chain::Chain;
use super::keepers::{Keepers, Session};
use super::mend::{FileReport, Settings, SharedRun, mend};
use crate::agents::Agent;
use crate::agents::keeper::{Description, Keeper, NoticeKind, ScrubNeed};
use crate::error::Result;
use crate::import::Input;
use crate::jsonl::Original;
use crate::memory;
use crate::repair::{Mode, Report, State};
use crate::watch::Watch;

/// A prompt that stands in for a title is cut to this many characters.
const LONGEST_TITLE: usize = 200;

pub struct SessionReport {
    pub session: Session,
    /// The session's own transcript comes first. Trouble with a subagent's is in that file's report.
    pub files: Vec<FileReport>,
    pub description: Description,
}

impl SessionReport {
    /// How the session was before its repair.
    pub fn state(&self) -> State {
        let mut state = self.files[0].report.as_ref().map_or(State::Healthy, |own| own.state);
        for report in self.files[1..].iter().filter_map(|file| file.report.as_ref().ok()) {
            // A subagent that ended on an error, or never spoke, has finished, and the session has gone on without it.
            let has_finished = report.last_error.is_some() || report.state == State::Empty;
            if !report.findings.is_empty() {
                state = state.min(if has_finished { State::Untidy } else { report.state });
            }
        }
        if self.description.notices.iter().any(|notice| notice.kind == NoticeKind::MissingParent) {
            state = state.min(State::HistoryMissing);
        }
        state
    }
}

/// Returns the file's own report, and then a report for each inherited file that has findings.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn repair_file(keepers: &Keepers, path: &Path, settings: &Settings, watch: &Watch) -> Result<Vec<FileReport>> {
    let keeper = keepers.of(keepers.owner_of(path, watch)?)?;
    mend_transcripts(keeper, &[path.to_owned()], settings, watch)
}

/// `subagents` are looked for unless they are given.
///
/// # Errors
/// If the session's own transcript cannot be repaired. Then no file has changed.
pub fn repair_session(
    keepers: &Keepers,
    path: &Path,
    subagents: Option<Vec<PathBuf>>,
    settings: &Settings,
    watch: &Watch,
) -> Result<SessionReport> {
    let session = keepers.identify(path, watch)?;
    let keeper = keepers.of(session.agent)?;
    // First, since nothing may fail once a file has been replaced.
    let description = describe(keeper, &session.path, &Input::open(&session.path, watch)?)?;
    let files = match subagents {
        Some(subagents) => mend_transcripts(keeper, &[vec![session.path.clone()], subagents].concat(), settings, watch),
        None => mend_with_subagents(keeper, &session.path, settings, watch),
    }?;
    Ok(SessionReport { session, files, description })
}

/// The quick repair before `agent` resumes a session. One with an active error gets the full repair instead.
pub fn scrub(
    keepers: &Keepers,
    agent: Agent,
    path: &Path,
    mut settings: Settings,
    watch: &Watch,
) -> Result<Vec<FileReport>> {
    let keeper = keepers.of(agent)?;
    let need = keeper.scrub_need(Original::open(path)?.settled(watch)?, &settings.rules)?;
    if need == ScrubNeed::FullRepair {
        (settings.rules.mode, settings.rules.is_for_scrub) = (Mode::Full, true);
        return Ok(repair_session(keepers, path, None, &settings, watch)?.files);
    }
    keeper.file(path)?.journals().tidy(watch)?;
    if need == ScrubNeed::Blocks {
        return mend_transcripts(keeper, &[path.to_owned()], &settings, watch);
    }
    Ok(vec![FileReport::unchanged(path, Ok(Report::default()))])
}

pub(super) fn describe(keeper: &dyn Keeper, path: &Path, input: &Input) -> Result<Description> {
    let mut description = keeper.describe(path, input)?;
    if let Some(title) = &mut description.title
        && let Some((end, _)) = title.char_indices().nth(LONGEST_TITLE)
    {
        title.replace_range(end.., "…");
    }
    Ok(description)
}

pub(super) fn mend_with_subagents(
    keeper: &dyn Keeper,
    path: &Path,
    settings: &Settings,
    watch: &Watch,
) -> Result<Vec<FileReport>> {
    mend_transcripts(keeper, &[vec![path.to_owned()], keeper.subagents(path, watch)?].concat(), settings, watch)
}

/// `paths` are a session's own transcript, and then its subagents'.
pub(super) fn mend_transcripts(
    keeper: &dyn Keeper,
    paths: &[PathBuf],
    settings: &Settings,
    watch: &Watch,
) -> Result<Vec<FileReport>> {
    let mut run = SharedRun::of(paths);
    let mut reports = mend(&Chain::of(&paths[0], keeper, watch)?, settings, &mut run, watch)?;
    if paths.len() == 1 {
        return Ok(reports);
    }
    // A passed error and the last resort are about the session's own request.
    let mut settings = settings.clone();
    (settings.rules.error, settings.rules.is_last_resort) = (None, false);
    for path in &paths[1..] {
        watch.end_commit();
        let of_subagent = match memory::guard(|| mend(&Chain::of(path, keeper, watch)?, &settings, &mut run, watch)) {
            Ok(files) => files,
            Err(error) if watch.is_stopped() => return Err(error),
            Err(error) => vec![FileReport::unchanged(path, Err(error))],
        };
        reports.extend(of_subagent.into_iter().map(|file| FileReport { is_subagent: true, ..file }));
    }
    Ok(reports)
}
