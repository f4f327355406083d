//! Undoes one operation in each file that it changed, and touches no other file.
//!
//! An undo is planned first, which checks every journal and changes nothing. A dry run stops there.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashSet;

use super::backends::Located;
use super::cleanup;
use super::history::Change;
use super::member::SessionMember;
use crate::agents::backend::SessionFile;
use crate::error::{Error, Result};
use crate::fs::{self, Lock, Original};
use crate::import::Input;
use crate::job::JobContext;
use crate::sessions::Backends;
use crate::undo::{Last, MoveRecord, Operation, Route, SHARED, Store};

#[derive(Clone, Copy, Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct UndoSettings {
    pub is_dry_run: bool,
    pub is_forced: bool,
}

pub struct Undone<'a> {
    /// The operation, with its sessions at the paths that they have after the undo.
    pub change: Change<'a>,
    /// Each file of the operation, with the number of earlier operations that can still be undone in it, or the error
    /// that kept it from being restored.
    pub files: Vec<(PathBuf, Result<usize>)>,
    /// How many earlier operations on any of the sessions' files can still be undone.
    pub remaining: usize,
}

/// The state of one file, as read while planning an undo.
struct FileUndo<'a> {
    member: SessionMember<'a>,
    /// The last operation that rewrote the file, and whether its journal still applies.
    last: Option<(Operation, Result<()>)>,
    /// The last reveal that moved the file.
    moves: Option<(MoveRecord, Route)>,
    /// The numbers of all the operations that this undo, or a later one, may revert in the file.
    numbers: Vec<u64>,
}

impl<'a> FileUndo<'a> {
    fn read(
        member: SessionMember<'a>,
        records: &[MoveRecord],
        settings: UndoSettings,
        job: &JobContext,
    ) -> Result<Self> {
        let file = &member.located.file;
        if !settings.is_dry_run {
            cleanup::run_if_due(&member.located, job)?;
        }
        let mut operations = file.journals.operations(job)?;
        operations.retain(|&operation| member.may_undo(operation));
        let mut numbers: Vec<_> = operations.iter().map(|operation| operation.number).collect();
        let input = Input::open(&file.path, job).map_err(member.in_file())?;
        let last = if input.is_compressed() {
            operations.first().map(|&operation| (operation, Err(Error::CompressedSince)))
        } else if let Some(last) = file.journals.last(input.source()).map_err(member.in_file())? {
            if member.fork_id.is_none() {
                numbers = [&last.earlier[..], &[last.operation.number]].concat();
            }
            Some((last.operation, last.journal.map(drop)))
        } else {
            numbers.clear();
            None
        };
        let moves = member.last_moves(records)?;
        numbers.extend(moves.as_ref().map(|(record, _)| record.number));
        Ok(Self { member, last, moves, numbers })
    }

    /// Checks that operation `number` can be undone in this file, and drops the moves of any other operation.
    fn restrict_to(&mut self, number: u64) -> Result<()> {
        let is_later = |(operation, _): &(Operation, _)| operation.number > number || !self.member.may_undo(*operation);
        if self.last.as_ref().is_some_and(is_later) || self.numbers.iter().any(|&other| other > number) {
            return Err(Error::ChangedAgain(self.member.located.file.path.clone()));
        }
        if let Some((_, outcome)) = self.last.take().filter(|(operation, _)| operation.number == number) {
            outcome.map_err(self.member.in_file())?;
        }
        self.moves.take_if(|(record, _)| record.number != number);
        self.moves.as_ref().map_or(Ok(()), |(_, route)| route.fail_if_blocked())
    }

    fn run(&self, number: u64, is_forced: bool, job: &JobContext) -> Result<()> {
        let Located { backend, file, .. } = &self.member.located;
        let Some((record, route)) = &self.moves else {
            let lock = Lock::acquire(&file.journals.target, job)?;
            let _guard = backend.guard(file, is_forced, job)?;
            return if self.restore(file, &lock, number)? { Ok(()) } else { Err(Error::FileChanged) };
        };
        // The steps of a reveal are undone in reverse order, so an interrupted undo leaves the same state as an
        // interrupted reveal.
        let _moves_lock = MoveRecord::lock(&file.store, fs::parent(&route.origin), &file.path.metadata()?, job)?;
        job.commit()?;
        record.revert(route)?;
        job.end_commit();
        let mut back = file.clone();
        back.journals.target = fs::real_path(&route.origin)?;
        self.restore(&back, &Lock::acquire(&back.journals.target, job)?, number)?;
        fs::remove_if_present(&record.path)
    }

    /// Restores the file from every journal of operation `number`, and returns whether there was one. There can be
    /// several, because in `repair --all` both a fork's repair and its parent's own repair can rewrite the parent.
    fn restore(&self, file: &SessionFile, lock: &Lock, number: u64) -> Result<bool> {
        tracing::debug!(path = ?file.path, "restoring");
        let ending = |journal: &_, len| self.member.located.backend.ending(file, journal, len, lock.job);
        let is_restored = file.journals.restore(lock, number, ending)?;
        let is_next = |operation: &Operation| operation.number == number && self.member.may_undo(*operation);
        while is_restored && file.journals.operations(lock.job)?.first().is_some_and(is_next) {
            if !file.journals.restore(lock, number, ending)? {
                break;
            }
        }
        Ok(is_restored)
    }
}

/// Undoes the last operation on one session. Subagents and the moves of a reveal are included only with
/// `is_whole_session`.
pub fn undo_session<'a>(
    own: &Located<'a>,
    is_whole_session: bool,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<Undone<'a>> {
    let records = if is_whole_session { MoveRecord::list(&own.file.store)? } else { Vec::new() };
    let members = SessionMember::list(own, is_whole_session, job)?.into_iter();
    let steps = members.map(|member| FileUndo::read(member, &records, settings, job)).collect::<Result<Vec<_>>>()?;
    let number = steps.iter().flat_map(|step| step.numbers.iter().copied()).max().ok_or(Error::NothingToUndo)?;
    let is_reveal = steps[0].moves.as_ref().is_some_and(|(record, _)| record.number == number);
    let mut undone =
        run(Change { number, is_reveal, sessions: vec![own.clone()], forks: Vec::new() }, steps, settings, job)?;
    // A project's memory files stay while any revealed session is still in the new folder, and move back with the last
    // one.
    let is_other = |record: &MoveRecord| record.number == number && record.session_id != SHARED && record.path.exists();
    if is_reveal && !records.iter().any(is_other) {
        undo_shared_moves(&own.file.store, &records, &mut undone, settings, job)?;
    }
    Ok(undone)
}

/// Undoes an operation in all its sessions. Unless the user named the operation, the undo fails if one of the sessions
/// has had a reply since, because that working session would be broken again.
pub fn undo_change<'a>(
    backends: &Backends,
    change: Change<'a>,
    is_named: bool,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<Undone<'a>> {
    let store = backends.store(crate::agents::Agent::Claude);
    let records = if change.is_reveal { MoveRecord::list(&store)? } else { Vec::new() };
    let mut steps = Vec::new();
    let mut seen = HashSet::default();
    for own in &change.sessions {
        for member in SessionMember::list(own, true, job)? {
            if seen.insert(member.located.file.journals.target.clone()) {
                steps.push(FileUndo::read(
                    SessionMember { fork_id: None, is_own: false, ..member },
                    &records,
                    settings,
                    job,
                )?);
            }
        }
    }
    if !is_named {
        for own in change.sessions.iter().chain(&change.forks) {
            if has_reply_since(own, change.number, job)? {
                return Err(Error::RepliedSince { id: own.file.id.clone() });
            }
        }
    }
    if let Some(record) = shared_record(&records, change.number) {
        record.read()?.fail_if_blocked()?;
    }
    let mut undone = run(change, steps, settings, job)?;
    if undone.files.iter().all(|(_, outcome)| outcome.is_ok()) {
        undo_shared_moves(&store, &records, &mut undone, settings, job)?;
    }
    if undone.files.is_empty() { Err(Error::NothingToUndo) } else { Ok(undone) }
}

/// Checks every file of the operation, and then restores them one by one.
///
/// # Errors
/// Fails only if no file has been restored yet. Later errors go into the result.
fn run<'a>(
    mut change: Change<'a>,
    mut steps: Vec<FileUndo<'a>>,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<Undone<'a>> {
    let number = change.number;
    let count_earlier = |steps: &[FileUndo]| {
        let numbers = steps.iter().flat_map(|step| &step.numbers);
        numbers.filter(|&&other| other < number).collect::<HashSet<_>>().len()
    };
    let remaining = count_earlier(&steps);
    steps.retain(|step| step.numbers.contains(&number));
    for step in &mut steps {
        step.restrict_to(number)?;
        if !settings.is_dry_run {
            let Located { backend, file, .. } = &step.member.located;
            backend.guard(file, settings.is_forced, job).map_err(step.member.in_file())?;
        }
    }

    let mut files = Vec::new();
    for step in &steps {
        job.end_commit();
        let outcome = if settings.is_dry_run {
            Ok(())
        } else {
            job.step().and_then(|()| step.run(number, settings.is_forced, job))
        };
        let mut path = step.member.located.file.path.clone();
        match outcome {
            Err(error) if files.is_empty() => return Err(step.member.in_file()(error)),
            Err(error) => files.push((path, Err(error))),
            Ok(()) => {
                if let Some((_, route)) = &step.moves {
                    let moved = change.sessions.iter_mut().find(|own| own.file.path == path);
                    path.clone_from(&route.origin);
                    if !settings.is_dry_run
                        && let Some(own) = moved
                    {
                        *own = own.relative(&path)?;
                    }
                }
                files.push((path, Ok(count_earlier(std::slice::from_ref(step)))));
            }
        }
    }
    Ok(Undone { change, files, remaining })
}

/// Moves a project's memory files back, if the operation moved any.
fn undo_shared_moves(
    store: &Store,
    records: &[MoveRecord],
    undone: &mut Undone,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<()> {
    let Some(record) = shared_record(records, undone.change.number) else { return Ok(()) };
    let route = record.read()?;
    let revert = || {
        route.fail_if_blocked()?;
        if settings.is_dry_run {
            return Ok(0);
        }
        let _lock = MoveRecord::lock(store, fs::parent(&route.origin), &record.path.metadata()?, job)?;
        record.revert(&route)?;
        fs::remove_if_present(&record.path).map(|()| 0)
    };
    let first = route.moves.first().map_or(&route.origin, |one| &one.from);
    undone.files.push((fs::parent(first).to_owned(), revert()));
    Ok(())
}

fn shared_record(records: &[MoveRecord], number: u64) -> Option<&MoveRecord> {
    records.iter().find(|record| record.number == number && record.session_id == SHARED)
}

/// Returns whether the session has had a reply since operation `number`, which is also that operation's time.
fn has_reply_since(own: &Located, number: u64, job: &JobContext) -> Result<bool> {
    let original = Original::open(&own.file.path)?;
    let len = match own.file.journals.last(original.source(job))?.filter(|last| last.operation.number == number) {
        Some(Last { journal: Ok(journal), .. }) => journal.after.len,
        // The journal cannot be used. The undo itself reports that error.
        Some(_) => return Ok(false),
        // The operation changed only other files, so no journal says how long this one was. Any later write counts.
        None => return Ok(original.metadata.modified()? > UNIX_EPOCH + Duration::from_millis(number)),
    };
    own.has_reply_after(len, job)
}
