//! Takes back one operation, in each file that it changed and in no other.
//!
//! An undo is planned first, which checks every journal and changes nothing. A dry run stops there.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashSet;

use super::backends::Located;
use super::cleanup;
use super::find::Scope;
use super::history::Change;
use super::member::Member;
use crate::agents::backend::SessionFile;
use crate::error::{Error, Result};
use crate::fs::{self, Lock, Original};
use crate::import::Input;
use crate::job::JobContext;
use crate::undo::{Last, MoveRecord, Operation, Route, SHARED, Store};

#[derive(Clone, Copy, Default)]
pub struct UndoSettings {
    pub is_dry_run: bool,
    pub is_forced: bool,
}

pub struct Undone<'a> {
    /// The operation, with its sessions as they are afterwards.
    pub change: Change<'a>,
    /// Each of its files, with how many earlier operations on that file can still be undone, or why it stays changed.
    pub files: Vec<(PathBuf, Result<usize>)>,
    /// How many earlier operations on any of the sessions' files can still be undone.
    pub remaining: usize,
}

/// What an undo finds in one file.
struct Step<'a> {
    member: Member<'a>,
    /// The last operation that rewrote the file, and whether its journal still applies.
    last: Option<(Operation, Result<()>)>,
    /// The last reveal that moved the file.
    moves: Option<(MoveRecord, Route)>,
    /// The numbers of all the operations that this undo, or a later one, may take back in the file.
    numbers: Vec<u64>,
}

impl<'a> Step<'a> {
    fn read(member: Member<'a>, records: &[MoveRecord], settings: UndoSettings, job: &JobContext) -> Result<Self> {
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

    /// Checks that operation `number` can be taken back in this file, and forgets what other operations did.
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
        // The steps of a reveal are made in reverse, so a kill leaves what a killed reveal would.
        let _moves_lock = MoveRecord::lock(&file.store, fs::parent(&route.origin), &file.path.metadata()?, job)?;
        job.commit()?;
        record.take_back(route)?;
        job.end_commit();
        let mut back = file.clone();
        back.journals.target = fs::real_path(&route.origin)?;
        self.restore(&back, &Lock::acquire(&back.journals.target, job)?, number)?;
        fs::remove_if_present(&record.path)
    }

    /// Returns whether there was anything to restore. In `repair --all`, both a fork's repair and its parent's own can
    /// rewrite the parent.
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

/// Takes back the last operation on one session. Without `is_whole_session`, subagents and reveals' moves are left out.
pub fn undo_session<'a>(
    own: &Located<'a>,
    is_whole_session: bool,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<Undone<'a>> {
    let records = if is_whole_session { MoveRecord::list(&own.file.store)? } else { Vec::new() };
    let members = Member::all_of(own, is_whole_session, job)?.into_iter();
    let steps = members.map(|member| Step::read(member, &records, settings, job)).collect::<Result<Vec<_>>>()?;
    let number = steps.iter().flat_map(|step| step.numbers.iter().copied()).max().ok_or(Error::NothingToUndo)?;
    let is_reveal = steps[0].moves.as_ref().is_some_and(|(record, _)| record.number == number);
    let mut undone =
        run(Change { number, is_reveal, sessions: vec![own.clone()], forks: Vec::new() }, steps, settings, job)?;
    // A project's memory stays with the sessions that are still in the new place, and goes back with the last of them.
    let is_other = |record: &MoveRecord| record.number == number && record.session_id != SHARED && record.path.exists();
    if is_reveal && !records.iter().any(is_other) {
        take_back_shared(&own.file.store, &records, &mut undone, settings, job)?;
    }
    Ok(undone)
}

/// Takes back an operation in all its sessions. If the user has not named the operation, a session that has had a reply
/// since stops the undo, because it would get its fault back.
pub fn undo_change<'a>(
    scope: Scope,
    change: Change<'a>,
    is_named: bool,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<Undone<'a>> {
    let store = scope.backends.store(crate::agents::Agent::Claude);
    let records = if change.is_reveal { MoveRecord::list(&store)? } else { Vec::new() };
    let mut steps = Vec::new();
    let mut seen = HashSet::default();
    for own in &change.sessions {
        for member in Member::all_of(own, true, job)? {
            if seen.insert(member.located.file.journals.target.clone()) {
                steps.push(Step::read(Member { fork_id: None, is_own: false, ..member }, &records, settings, job)?);
            }
        }
    }
    for own in change.sessions.iter().chain(&change.forks).filter(|_| !is_named) {
        if has_reply_since(own, change.number, job)? {
            return Err(Error::RepliedSince { id: own.file.id.clone() });
        }
    }
    if let Some(record) = shared_record(&records, change.number) {
        record.read()?.fail_if_blocked()?;
    }
    let mut undone = run(change, steps, settings, job)?;
    if undone.files.iter().all(|(_, outcome)| outcome.is_ok()) {
        take_back_shared(&store, &records, &mut undone, settings, job)?;
    }
    if undone.files.is_empty() { Err(Error::NothingToUndo) } else { Ok(undone) }
}

/// # Errors
/// If no file has been restored. After the first, an error goes into the result instead.
fn run<'a>(
    mut change: Change<'a>,
    mut steps: Vec<Step<'a>>,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<Undone<'a>> {
    let number = change.number;
    let count_earlier = |steps: &[Step]| {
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
                    if let Some(own) = moved.filter(|_| !settings.is_dry_run) {
                        *own = own.relative(&path)?;
                    }
                }
                files.push((path, Ok(count_earlier(std::slice::from_ref(step)))));
            }
        }
    }
    Ok(Undone { change, files, remaining })
}

/// Takes back the moves of a project's memory, if the operation made any.
fn take_back_shared(
    store: &Store,
    records: &[MoveRecord],
    undone: &mut Undone,
    settings: UndoSettings,
    job: &JobContext,
) -> Result<()> {
    let Some(record) = shared_record(records, undone.change.number) else { return Ok(()) };
    let route = record.read()?;
    let take_back = || {
        route.fail_if_blocked()?;
        if settings.is_dry_run {
            return Ok(0);
        }
        let _lock = MoveRecord::lock(store, fs::parent(&route.origin), &record.path.metadata()?, job)?;
        record.take_back(&route)?;
        fs::remove_if_present(&record.path).map(|()| 0)
    };
    let first = route.moves.first().map_or(&route.origin, |one| &one.from);
    undone.files.push((fs::parent(first).to_owned(), take_back()));
    Ok(())
}

fn shared_record(records: &[MoveRecord], number: u64) -> Option<&MoveRecord> {
    records.iter().find(|record| record.number == number && record.session_id == SHARED)
}

fn has_reply_since(own: &Located, number: u64, job: &JobContext) -> Result<bool> {
    let original = Original::open(&own.file.path)?;
    let len = match own.file.journals.last(original.source(job))?.filter(|last| last.operation.number == number) {
        Some(Last { journal: Ok(journal), .. }) => journal.after.len,
        // The undo reports that error instead.
        Some(_) => return Ok(false),
        // The operation changed only other files, so no journal says how long this one was. Any later write counts.
        None => return Ok(original.metadata.modified()? > UNIX_EPOCH + Duration::from_millis(number)),
    };
    own.has_reply_after(len, job)
}
