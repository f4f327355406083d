//! Puts sessions into the picker of a folder. It changes where they lie and how they are marked, and nothing that is
//! sent.
//!
//! The files move first, under a pending record, and then the transcript is edited under a journal of the same run.
//! A reveal that was killed is taken back by the next reveal or undo of that session.

use std::path::{Path, PathBuf};

use super::find::Scope;
use super::keepers::{Keepers, Session};
use super::repair::describe;
use super::undo::{Undone, latest_change, undo_session};
use super::write::{Held, write};
use crate::agents::Agent;
use crate::agents::keeper::{Keeper, Notice};
use crate::agents::picker::{Left, Picker};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::jsonl::{Fingerprint, Lock, Original};
use crate::os;
use crate::repair::FileEdits;
use crate::undo::{Move, MoveRecord, MoveRecords, Route, Run};
use crate::watch::Watch;

pub struct Request {
    /// The working folder whose picker is to show them.
    pub cwd: PathBuf,
    pub is_dry_run: bool,
    pub is_forced: bool,
}

pub struct Revealed {
    /// As it is afterwards, or would be.
    pub session: Session,
    /// The working folder as its agent names it.
    pub cwd: String,
    /// It had to be moved or edited, or in a dry run would have to.
    pub is_needed: bool,
    /// What still hides it.
    pub notices: Vec<Notice>,
}

pub struct RevealedProject {
    pub sessions: Vec<Revealed>,
    /// How many files that belong to no single session came along.
    pub shared: usize,
    pub left: Vec<Left>,
}

pub fn reveal_session(keepers: &Keepers, path: &Path, request: &Request, watch: &Watch) -> Result<Revealed> {
    let mut session = keepers.identify(path, watch)?;
    let revealer = Revealer::new(keepers, session.agent, keepers.home_of(&session)?, request, watch)?;
    let _lock = revealer.lock(&session.path)?;
    if !request.is_dry_run
        && let Some(record) = revealer.records.last_of(&session.id, &session.path)?
        && record.is_pending
    {
        session.path = revealer.settle(record)?;
    }
    let route = revealer.route(&session.path)?;
    let run = revealer.run_after(std::slice::from_ref(&route))?;
    revealer.reveal(route, run, true)
}

/// Brings along all that belonged to the working folder `from`, as one run.
pub fn reveal_project(scope: Scope, from: &Path, request: &Request, watch: &Watch) -> Result<RevealedProject> {
    let revealer = Revealer::in_scope(scope, request, watch)?;
    let Revealer { picker, home, cwd, .. } = &revealer;
    let from = revealer.former_folder(from)?;
    let not_found = || Error::NoSessionInFolder { cwd: from.clone(), places: vec![home.clone()] };
    let old = picker.project_folder(home, &from.to_string_lossy());
    if !old.is_dir() {
        return Err(not_found());
    }

    let _lock = revealer.lock(&old)?;
    if !request.is_dry_run {
        for record in revealer.records.pending()? {
            if record.route.origin.parent() == Some(&old) {
                revealer.settle(record)?;
            }
        }
    }
    let mut project = picker.project(home, &from.to_string_lossy(), cwd, watch)?;
    if project.sessions.is_empty() && project.shared.is_empty() {
        return Err(not_found());
    }
    let mut routes = Vec::new();
    for path in project.sessions {
        match revealer.route(&path) {
            Ok(route) => routes.push(route),
            Err(error @ Error::InTheWay(_)) => project.left.push(Left { path, reason: error.to_string() }),
            Err(error) => return Err(Error::about(&path)(error)),
        }
    }
    let shared = project.shared.len();
    // What is shared travels with the last session, so that a run which is killed and repeated still brings it.
    if let Some(last) = routes.last_mut() {
        last.moves.splice(..0, project.shared);
    } else if shared > 0 && !request.is_dry_run {
        revealer.move_without_session(&old, project.shared)?;
    }

    let (run, mut sessions) = (revealer.run_after(&routes)?, Vec::new());
    for route in routes {
        watch.end_commit();
        let origin = route.origin.clone();
        match revealer.reveal(route, run, false) {
            Ok(revealed) => sessions.push(revealed),
            Err(error) if sessions.is_empty() || watch.is_stopped() => return Err(Error::about(&origin)(error)),
            Err(error) => project.left.push(Left { path: origin, reason: error.to_string() }),
        }
    }
    Ok(RevealedProject { sessions, shared, left: project.left })
}

/// Takes back the last reveal of the working folder `from`, and nothing else. Returns what is back in its old place.
pub fn undo_project(scope: Scope, from: &Path, request: &Request, watch: &Watch) -> Result<Undone> {
    let revealer = Revealer::in_scope(scope, request, watch)?;
    let Revealer { picker, home, cwd, agent, .. } = &revealer;
    let old = picker.project_folder(home, &revealer.former_folder(from)?.to_string_lossy());
    let new = picker.project_folder(home, cwd);
    let mut records = revealer.records.all()?;
    records.retain(|one| one.route.origin.parent() == Some(&old) && one.route.destination.parent() == Some(&new));
    let last = records.last().ok_or(Error::NothingToUndo)?.number;
    records.retain(|record| record.number == last);

    for record in &records {
        revealer.refuse_if_running(&record.session_id)?;
        record.refuse_if_blocked()?;
        if let Some(path) = record.transcript() {
            let session = Session { agent: *agent, id: record.session_id.clone(), path: path.clone() };
            if latest_change(scope.keepers, &session, watch)?.is_some_and(|change| change.number > last) {
                return Err(Error::ChangedSinceReveal(session.path));
            }
        }
    }
    let mut undone = Undone { was_reveal: true, ..Undone::default() };
    for mut record in records {
        watch.end_commit();
        let origin = record.route.origin.clone();
        let outcome = if let Some(path) = record.transcript() {
            undo_session(scope.keepers, path, request.is_forced, watch).map(|(_, one)| one.remaining)
        } else {
            let _lock = revealer.lock(home)?;
            watch.commit()?;
            record.set_pending(true)?;
            record.take_back(watch).map(|()| 0)
        };
        match outcome {
            Err(error) if undone.files.is_empty() || watch.is_stopped() => return Err(Error::about(&origin)(error)),
            outcome => undone.files.push((origin, outcome)),
        }
    }
    Ok(undone)
}

/// Stands for a session's id in the record of a move that has no session.
const SHARED: &str = "shared";
const NO_PICKER: Error = Error::NotRevealable("only Claude Code's picker goes by the folder that a file lies in");

struct Revealer<'a> {
    agent: Agent,
    keeper: &'a dyn Keeper,
    picker: &'a dyn Picker,
    home: PathBuf,
    records: MoveRecords,
    cwd: String,
    request: &'a Request,
    watch: &'a Watch,
}

impl<'a> Revealer<'a> {
    fn new(keepers: &'a Keepers, agent: Agent, home: PathBuf, request: &'a Request, watch: &'a Watch) -> Result<Self> {
        let keeper = keepers.of(agent)?;
        let picker = keeper.picker().ok_or(NO_PICKER)?;
        // A client knows its working folder by its real path.
        let cwd = os::if_present(os::working_folder(&request.cwd)).map_err(Error::at(&request.cwd))?;
        let cwd = cwd.filter(|cwd| cwd.is_dir()).ok_or_else(|| Error::NoWorkingFolder(request.cwd.clone()))?;
        let (records, cwd) = (MoveRecords::in_home(&home), cwd.to_string_lossy().into_owned());
        Ok(Self { agent, keeper, picker, home, records, cwd, request, watch })
    }

    fn in_scope(scope: Scope<'a>, request: &'a Request, watch: &'a Watch) -> Result<Self> {
        let has_picker = |&agent: &Agent| scope.keepers.get(agent).and_then(Keeper::picker).is_some();
        let agent = scope.agents.iter().copied().find(has_picker).ok_or(NO_PICKER)?;
        Self::new(scope.keepers, agent, scope.keepers.homes.of(agent), request, watch)
    }

    /// `from` as its client knew it: by its real path, unless it has become a link to the new folder.
    fn former_folder(&self, from: &Path) -> Result<PathBuf> {
        match os::if_present(os::working_folder(from))? {
            Some(real) if real != Path::new(&self.cwd) => Ok(real),
            _ => Ok(from.to_owned()),
        }
    }

    fn move_without_session(&self, project: &Path, moves: Vec<Move>) -> Result<()> {
        let (origin, owner) = (project.join(SHARED), project.metadata()?);
        let destination = self.picker.project_folder(&self.home, &self.cwd).join(SHARED);
        let route = Route { transcript: origin.clone(), origin, destination, moves };
        self.watch.commit()?;
        let mut record = self.records.begin(Run::after(None, SHARED), SHARED, route, &owner)?;
        if let Err(error) = record.make_moves(&owner, self.watch) {
            record.take_back(self.watch)?;
            return Err(error);
        }
        record.set_pending(false)
    }

    /// What is created for the lock belongs to the owner of `owned`.
    fn lock(&self, owned: &Path) -> Result<Option<Lock<'a>>> {
        if self.request.is_dry_run {
            return Ok(None);
        }
        self.records.lock(&owned.metadata()?, self.watch).map(Some)
    }

    fn refuse_if_running(&self, id: &str) -> Result<()> {
        if self.request.is_forced || self.request.is_dry_run {
            return Ok(());
        }
        self.picker.refuse_if_running(&self.home, id)
    }

    /// Ends what a killed run began: it stands if its last step was made, and is taken back if not. Returns where the
    /// transcript is afterwards.
    fn settle(&self, mut record: MoveRecord) -> Result<PathBuf> {
        self.refuse_if_running(&record.session_id)?;
        let Route { origin, destination, .. } = record.route.clone();
        if record.transcript() == Some(&destination) {
            let file = self.keeper.file(&destination)?;
            file.journals().tidy(self.watch)?;
            if file.journals().latest_run(self.watch)?.map(Run::number) >= Some(record.number) {
                record.set_pending(false)?;
                return Ok(destination);
            }
        }
        tracing::debug!(?origin, "taking back a killed reveal");
        record.take_back(self.watch)?;
        Ok(origin)
    }

    fn route(&self, path: &Path) -> Result<Route> {
        self.refuse_if_running(&self.keeper.session_id(path))?;
        let origin = std::path::absolute(path)?;
        let destination = self.picker.place(&self.home, &origin, &self.cwd);
        let moves = self.picker.moves(&origin, &destination, self.watch)?;
        let transcript = moves.last().map_or(&origin, |last| &last.from).clone();
        Ok(Route { origin, destination, transcript, moves })
    }

    fn run_after(&self, routes: &[Route]) -> Result<Run> {
        let (mut latest, mut id) = (None, String::new());
        for Route { origin, .. } in routes {
            latest = latest.max(self.keeper.file(origin)?.journals().latest_run(self.watch)?);
            id = self.keeper.session_id(origin);
        }
        Ok(Run::after(latest, &id))
    }

    fn reveal(&self, route: Route, run: Run, is_named: bool) -> Result<Revealed> {
        let (origin, path) = (route.origin.clone(), route.destination.clone());
        let (id, has_moves) = (self.keeper.session_id(&path), !route.moves.is_empty());
        let is_needed =
            has_moves || !self.picker.edits(&Input::open(&origin, self.watch)?, &self.cwd, is_named)?.is_empty();
        if is_needed && !self.request.is_dry_run {
            self.move_and_edit(route, run, &id, is_named)?;
        }
        let now = if self.request.is_dry_run { &origin } else { &path };
        let notices = describe(self.keeper, now, &Input::open(now, self.watch)?)?.notices;
        Ok(Revealed { session: Session { agent: self.agent, id, path }, cwd: self.cwd.clone(), is_needed, notices })
    }

    /// # Errors
    /// What has been moved is put back. If that fails too, the record stays pending.
    fn move_and_edit(&self, route: Route, run: Run, id: &str, is_named: bool) -> Result<()> {
        let (watch, owner) = (self.watch, route.origin.metadata()?);
        let file = self.keeper.file(&route.origin)?;
        file.journals().tidy(watch)?;
        let lock = Lock::acquire(&file.journals().target, watch)?;
        watch.commit()?;
        let mut record = self.records.begin(run, id, route, &owner)?;
        let moved = record.make_moves(&owner, watch);
        drop(lock);
        let edited = moved.and_then(|()| {
            watch.end_commit();
            self.edit(&record.route.destination, run, is_named)?;
            watch.commit()
        });
        if let Err(error) = edited {
            record.take_back(watch)?;
            return Err(error);
        }
        record.set_pending(false)
    }

    fn edit(&self, path: &Path, run: Run, is_named: bool) -> Result<()> {
        let (file, watch) = (self.keeper.file(path)?, self.watch);
        let lock = Lock::acquire(&file.journals().target, watch)?;
        let (original, input) = (Original::open(path)?, Input::open(path, watch)?);
        if input.source().len != original.metadata.len() {
            return Err(Error::FileChanged);
        }
        let planned = Fingerprint::of(original.source(watch))?;
        let replacements = self.picker.edits(&input, &self.cwd, is_named)?;
        drop(input);
        if replacements.is_empty() {
            return Ok(());
        }
        let edits = FileEdits { replacements, ..FileEdits::default() };
        write(Held { lock: &lock, original, planned }, &edits, file.journals(), Some(run), |one| file.last_look(one))
    }
}
