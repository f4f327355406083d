//! Puts sessions into Claude Code's picker for a folder, without changing anything that is sent.
//!
//! A reveal first saves a record of the moves that it plans (`plan`). It then edits the transcript under a journal
//! (`edits`), and moves the files. The transcript moves last. So if the process is killed, the transcript is still in
//! its old place, and the next reveal finds the record and finishes the moves.

mod edits;
mod plan;

use std::path::{Path, PathBuf};

pub use plan::LeftBehind;

use super::backend::ConfigFolder;
use super::files::MEMORY;
use super::process;
use crate::agents::backend::{Links, SessionBackend, SessionFile};
use crate::agents::notice::Notice;
use crate::agents::{Agent, Homes};
use crate::error::{Error, Result};
use crate::fs::{self, Fingerprint, Lock, Original};
use crate::import::Input;
use crate::job::JobContext;
use crate::repair::FileEdits;
use crate::undo::{Ending, MoveRecord, Operation, Planned, Route, SHARED, Store};

#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct RevealRequest {
    /// The working folder whose picker should show the sessions.
    pub cwd: PathBuf,
    pub is_dry_run: bool,
    pub is_forced: bool,
}

#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Revealed {
    pub id: String,
    /// The transcript's path after the reveal.
    pub file_path: String,
    /// The working folder's real path, which is how the client identifies it.
    pub cwd: String,
    /// The session had to be moved or edited. In a dry run, it would have to be.
    pub is_needed: bool,
    /// The reasons why the picker still hides the session.
    pub notices: Vec<Notice>,
}

#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct RevealedProject {
    pub sessions: Vec<Revealed>,
    /// The number of moved files that belong to no single session, such as the project's memory.
    pub shared: u32,
    pub left: Vec<LeftBehind>,
}

/// The work that a reveal has to do for one session.
struct RevealStep {
    file: SessionFile,
    route: Route,
    /// The record of the route on disk, once it has been written.
    record: Option<MoveRecord>,
    is_needed: bool,
    /// The user named this session, so the fields that hide it on purpose are removed too.
    is_named: bool,
    /// The number of the last operation that has changed the session.
    latest: u64,
}

/// Returns the number of the last reveal that moved files out of the working folder `from`, and into `to` if it is
/// given.
pub fn last_reveal(home: PathBuf, homes: &Homes, from: &Path, to: Option<&Path>) -> Result<u64> {
    let folder = ConfigFolder::new(home.clone(), homes);
    // A client knows a folder by its real path. But since then, the folder may have been deleted or replaced by a link.
    let projects_of = |cwd: &Path| {
        let real = fs::working_folder(cwd);
        [cwd, real.as_deref().unwrap_or(cwd)].map(|cwd| folder.project_folder(&cwd.to_string_lossy()))
    };
    let old = projects_of(from);
    let new = to.map(projects_of);
    let is_in = |projects: &[PathBuf], path: &Path| projects.iter().any(|project| project == fs::parent(path));
    let is_wanted =
        |route: Route| is_in(&old, &route.origin) && new.as_ref().is_none_or(|new| is_in(new, &route.destination));
    let records = MoveRecord::list(&Agent::Claude.store(home))?;
    Ok(records.iter().find(|record| record.read().is_ok_and(is_wanted)).ok_or(Error::NothingToUndo)?.number)
}

pub struct Revealer<'a> {
    folder: ConfigFolder,
    store: Store,
    cwd: String,
    request: &'a RevealRequest,
    job: &'a JobContext,
}

impl<'a> Revealer<'a> {
    pub fn new(home: PathBuf, homes: &Homes, request: &'a RevealRequest, job: &'a JobContext) -> Result<Self> {
        // A client identifies its working folder by the real path, with links resolved.
        let cwd = fs::existing_working_folder(&request.cwd)?;
        Ok(Self { folder: ConfigFolder::new(home.clone(), homes), store: Agent::Claude.store(home), cwd, request, job })
    }

    pub fn reveal_session(&self, path: &Path) -> Result<Revealed> {
        let _lock = self.lock(fs::parent(&std::path::absolute(path)?))?;
        let mut step = self.plan(path, &MoveRecord::list(&self.store)?, true)?;
        let number = self.record(std::slice::from_mut(&mut step))?;
        self.run(&step, number)
    }

    /// Moves the sessions and the memory of the working folder `from` to the new one, as a single operation.
    pub fn reveal_project(&self, from: &Path) -> Result<RevealedProject> {
        let from = self.former_folder(from)?;
        let not_found = || Error::NoSessionInFolder { cwd: from.clone().into(), places: vec![self.store.home.clone()] };
        let old = self.folder.project_folder(&from);
        if !old.is_dir() {
            return Err(not_found());
        }
        let _lock = self.lock(&old)?;
        let plan::ProjectPlan { sessions: paths, shared, mut left } =
            self.folder.plan_project(&from, &self.cwd, self.job)?;
        if paths.is_empty() && shared.is_empty() {
            return Err(not_found());
        }
        let records = MoveRecord::list(&self.store)?;
        let mut steps = Vec::new();
        for path in paths {
            match self.plan(&path, &records, false) {
                Ok(step) => steps.push(step),
                Err(error @ Error::InTheWay(_)) => left.push(LeftBehind::new(&path, error)),
                Err(error) => return Err(error.about(&path)),
            }
        }
        let number = self.record(&mut steps)?;

        let shared_count = shared.len() as u32;
        if shared_count > 0 && !self.request.is_dry_run {
            let origin = old.join(SHARED);
            let destination = self.folder.project_folder(&self.cwd).join(SHARED);
            let route = Route { transcript: origin.clone(), origin, destination, moves: shared };
            let owner = old.metadata()?;
            // A killed run of this operation may have recorded these moves already, along with those that it finished.
            if !records.iter().any(|record| record.number == number && record.session_id == SHARED) {
                MoveRecord::create(&self.store, number, SHARED, &route, &owner)?;
            }
            for one in &route.moves {
                one.make(&owner, self.job)?;
                fs::remove_empty_folders(fs::parent(&one.from), &old.join(MEMORY));
            }
        }

        let mut sessions = Vec::new();
        for step in steps {
            self.job.end_commit();
            let path = step.route.origin.clone();
            match self.run(&step, number) {
                Ok(revealed) => sessions.push(revealed),
                Err(error) if sessions.is_empty() && shared_count == 0 => return Err(error.about(&path)),
                Err(error) => left.push(LeftBehind::new(&path, error)),
            }
        }
        Ok(RevealedProject { sessions, shared: shared_count, left })
    }

    /// Returns `from` as its client knew it. That is its real path, unless `from` has become a link to the new folder.
    fn former_folder(&self, from: &Path) -> Result<String> {
        let real = fs::if_present(fs::working_folder(from))?.filter(|real| real != Path::new(&self.cwd));
        Ok(real.as_deref().unwrap_or(from).to_string_lossy().into_owned())
    }

    fn lock(&self, project: &Path) -> Result<Option<Lock<'a>>> {
        if self.request.is_dry_run {
            return Ok(None);
        }
        MoveRecord::lock(&self.store, project, &project.metadata()?, self.job).map(Some)
    }

    /// Plans the reveal of one session. If `records` has an unfinished reveal to the same place, the plan resumes it.
    fn plan(&self, path: &Path, records: &[MoveRecord], is_named: bool) -> Result<RevealStep> {
        let origin = std::path::absolute(path)?;
        let destination = self.folder.project_folder(&self.cwd).join(origin.file_name().unwrap_or_default());
        let mut file = self.folder.locate(&origin, Links::Ignore)?;
        if !self.request.is_forced && !self.request.is_dry_run {
            process::fail_if_open(&self.store.home, &file.id)?;
        }
        if !file.is_claimed {
            // A journal beside the file would not be found after the move.
            let target = file.journals.target;
            file.journals = self.folder.locate(&destination, Links::Ignore)?.journals;
            file.journals.target = target;
        }
        let latest = file.journals.latest_number(self.job)?;

        if let Some((record, route)) = MoveRecord::last_of(records, &file.id, &origin)?
            && record.number >= latest
            && route.destination == destination
            && !route.is_complete()
            && route.fail_if_blocked().is_ok()
        {
            return Ok(RevealStep { file, route, record: Some(record), is_needed: true, is_named, latest });
        }
        let moves = self.folder.plan_moves(&origin, &destination, self.job)?;
        let is_needed =
            !moves.is_empty() || !edits::plan(&Input::open(&origin, self.job)?, &self.cwd, is_named)?.is_empty();
        let transcript = moves.last().map_or(&origin, |last| &last.from).clone();
        Ok(RevealStep {
            file,
            route: Route { origin, destination, transcript, moves },
            record: None,
            is_needed,
            is_named,
            latest,
        })
    }

    /// Records all the steps on disk before any of them runs, and returns their operation's number. If a killed run has
    /// recorded some of them, this run continues that operation.
    fn record(&self, steps: &mut [RevealStep]) -> Result<u64> {
        let latest = steps.iter().map(|step| step.latest).max().unwrap_or(0);
        let resumed = steps.iter().filter_map(|step| Some(step.record.as_ref()?.number)).max();
        let number = resumed.filter(|&number| number >= latest).unwrap_or_else(|| Operation::number_after(latest));
        if self.request.is_dry_run {
            return Ok(number);
        }
        for step in steps.iter_mut().filter(|step| step.is_needed && step.record.is_none()) {
            self.job.step()?;
            step.record = Some(MoveRecord::create(
                &self.store,
                number,
                &step.file.id,
                &step.route,
                &step.route.origin.metadata()?,
            )?);
        }
        Ok(number)
    }

    /// Edits and moves one session, and reverts both if either fails. A dry run only describes the session.
    fn run(&self, step: &RevealStep, number: u64) -> Result<Revealed> {
        let mut now = &step.route.origin;
        if !self.request.is_dry_run
            && let Some(record) = &step.record
        {
            let is_edited = self.edit(step, number);
            let was_edited = matches!(is_edited, Ok(true));
            if let Err(error) = is_edited.and_then(|_| self.make_moves(&step.route)) {
                // Some moves, such as one across file systems, would fail again on every run. So we put the session
                // back, rather than leave the reveal for the next run to finish.
                record.revert(&step.route)?;
                if was_edited {
                    let journals = &step.file.journals;
                    journals.restore(&Lock::acquire(&journals.target, self.job)?, number, |_, _| Ending::MayMove)?;
                }
                fs::remove_if_present(&record.path)?;
                return Err(error);
            }
            now = &step.route.destination;
        }
        let file = self.folder.locate(now, Links::Ignore)?;
        let notices = self.folder.describe(&file, &Input::open(now, self.job)?)?.notices;
        Ok(Revealed {
            id: file.id,
            file_path: step.route.destination.to_string_lossy().into_owned(),
            cwd: self.cwd.clone(),
            is_needed: step.is_needed,
            notices,
        })
    }

    fn make_moves(&self, route: &Route) -> Result<()> {
        let owner = route.transcript.metadata()?;
        self.job.commit()?;
        route.moves.iter().try_for_each(|one| one.make(&owner, self.job))
    }

    /// Edits the transcript under a journal, and returns whether it needed an edit.
    fn edit(&self, step: &RevealStep, number: u64) -> Result<bool> {
        let journals = &step.file.journals;
        let lock = Lock::acquire(&journals.target, self.job)?;
        let original = Original::open(&journals.target)?;
        let input = Input::open(&step.route.origin, self.job)?;
        if input.source().len != original.metadata.len() {
            return Err(Error::FileChanged);
        }
        let fingerprint = Fingerprint::read(input.source())?;
        let edits = FileEdits { replacements: edits::plan(&input, &self.cwd, step.is_named)?, side_files: Vec::new() };
        drop(input);
        if edits.replacements.is_empty() {
            return journals.resolve_pending(&lock).map(|()| false);
        }
        let planned = Planned { original, fingerprint, edits: &edits, side_folder: None };
        journals.write(&lock, planned, Some(Operation::new(number, &step.file.id))).map(|()| true)
    }
}
