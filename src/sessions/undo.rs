//! Takes back a session's last repair or reveal, in each file that it changed and in no other.

use std::path::{Path, PathBuf};

use super::keepers::{Keepers, Session};
use super::mend::Lockout;
use crate::agents::keeper::{Keeper, KeptFile, Lengths};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::jsonl::{Lock, Original};
use crate::undo::{self, Journals, MoveRecord, MoveRecords, Run};
use crate::watch::Watch;

#[derive(Default)]
pub struct Undone {
    /// Each file of the repair, with how many of its earlier repairs can still be undone, or why it stays repaired.
    pub files: Vec<(PathBuf, Result<usize>)>,
    /// How many earlier repairs of any of the files can still be undone.
    pub remaining: usize,
    pub was_reveal: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Own,
    Subagent,
    /// It is another session's transcript too.
    Inherited,
}

struct Member<'a> {
    path: PathBuf,
    role: Role,
    file: Box<dyn KeptFile + 'a>,
}

impl Member<'_> {
    /// For `map_err`: adds this file's path to an error, unless it is the session's own.
    fn in_file(&self) -> impl Fn(Error) -> Error {
        |error| if self.role == Role::Own { error } else { Error::about(&self.path)(error) }
    }

    /// A file has already been restored by now, so a failure to count is only a warning.
    fn remaining_runs(&self, watch: &Watch) -> Vec<Option<Run>> {
        self.file.journals().runs(watch).unwrap_or_else(|error| {
            watch.warn(error.code(), format!("the earlier repairs could not be counted: {error}"));
            Vec::new()
        })
    }

    fn restore(&self, run: Run, watch: &Watch) -> Result<()> {
        let journals = self.file.journals();
        let lock = Lock::acquire(&journals.target, watch)?;
        journals.settle(&lock)?;
        let repaired = Original::open(&lock.target)?;
        journals.remove_spent(&lock, repaired.source(watch))?;
        let last = journals.last(repaired.source(watch))?.ok_or(Error::NothingToUndo)?;
        if last.journal.header.run != run {
            return Err(Error::FileChanged);
        }
        let (before_repair, after_repair) = (last.journal.before.len, last.journal.after.len);
        let ending = self.file.ending(Lengths { before_repair, after_repair, now: repaired.source(watch).len }, watch);
        tracing::debug!(path = ?self.path, "restoring");
        undo::restore(journals, last, (&lock, repaired), ending, |original| self.file.last_look(original))
    }
}

/// The files that a repair of one session can have changed.
struct Members<'a> {
    keeper: &'a dyn Keeper,
    session_id: &'a str,
    all: Vec<Member<'a>>,
}

/// A run, and the files that it rewrote.
type LastRun<'a> = (Run, Vec<&'a Member<'a>>);

impl<'a> Members<'a> {
    fn of(keepers: &'a Keepers, session: &'a Session, with_subagents: bool, watch: &Watch) -> Result<Self> {
        let keeper = keepers.of(session.agent)?;
        let mut others = Vec::new();
        others.extend(keeper.ancestors(&session.path, watch)?.into_iter().map(|one| (one.path, Role::Inherited)));
        if with_subagents {
            others.extend(keeper.subagents(&session.path, watch)?.into_iter().map(|path| (path, Role::Subagent)));
        }
        let mut all = vec![Member { path: session.path.clone(), role: Role::Own, file: keeper.file(&session.path)? }];
        for (path, role) in others {
            let file = keeper.file(&path).map_err(Error::about(&path))?;
            all.push(Member { path, role, file });
        }
        Ok(Self { keeper, session_id: &session.id, all })
    }

    /// Whether this undo may take back `run` in `member`. A fork's undo must leave its parent's own repairs alone.
    fn is_ours(&self, member: &Member, run: Option<Run>) -> bool {
        member.role != Role::Inherited || run.is_some_and(|run| run.is_of(self.session_id))
    }

    /// The last run of ours in one file, and what stands in the way of taking it back there.
    fn last_in(&self, member: &Member, watch: &Watch) -> Result<Option<(Run, Result<()>)>> {
        let journals = member.file.journals();
        if Input::open(&member.path, watch)?.is_compressed() {
            let last = journals.runs(watch)?.into_iter().flatten().filter(|&run| self.is_ours(member, Some(run))).max();
            return Ok(last.map(|run| (run, Err(Error::CompressedSince))));
        }
        journals.tidy(watch)?;
        let (run, outcome) = match journals.last(Original::open(&journals.target)?.source(watch)) {
            Ok(None) => return Ok(None),
            Ok(Some(last)) => (Some(last.journal.header.run), Ok(())),
            // A damaged or conflicting journal stops the undo only if it is, or could be, the last repair's.
            Err(error) => match error.journal() {
                Some(journal) => (Journals::run_of(journal, watch)?, Err(error)),
                None => return Err(error),
            },
        };
        match run {
            _ if !self.is_ours(member, run) => Ok(None),
            Some(run) => Ok(Some((run, outcome))),
            None => outcome.map(|()| None),
        }
    }

    /// The last repair, once all its journals have been checked.
    fn last_run(&'a self, watch: &Watch) -> Result<Option<LastRun<'a>>> {
        let (mut lasts, mut others) = (Vec::new(), Vec::new());
        for member in &self.all {
            match self.last_in(member, watch).map_err(member.in_file())? {
                Some((run, outcome)) => lasts.push((run, outcome, member)),
                None => others.push(member),
            }
        }
        let last = lasts.iter().map(|(run, ..)| *run).max();
        for member in others.into_iter().filter(|member| member.role == Role::Inherited) {
            // A share of the fork's last repair can lie below a later repair of the parent.
            if member.file.journals().runs(watch)?.into_iter().any(|run| run >= last && self.is_ours(member, run)) {
                return Err(Error::RepairedAgain(member.path.clone()));
            }
        }
        let Some(last) = last else { return Ok(None) };
        let mut in_run = Vec::new();
        for (run, outcome, member) in lasts {
            if run == last {
                outcome.map_err(member.in_file())?;
                in_run.push(member);
            }
        }
        Ok(Some((last, in_run)))
    }

    /// # Errors
    /// Unless the call has been given up, no file has changed.
    fn undo(&self, (run, in_run): LastRun, is_forced: bool, watch: &Watch) -> Result<Undone> {
        let mut lockout = Lockout::default();
        for member in &in_run {
            if !is_forced {
                member.file.refuse_if_running(watch)?;
            }
            lockout.add(self.keeper, &member.path, &*member.file, watch)?;
        }
        let mut files = Vec::new();
        for member in in_run {
            // The call can time out or be aborted again between files.
            watch.end_commit();
            let outcome = match member.restore(run, watch) {
                Ok(()) => Ok(member.remaining_runs(watch).len()),
                Err(error) if files.is_empty() || watch.is_stopped() => return Err(error),
                Err(error) => Err(error),
            };
            files.push((member.path.clone(), outcome));
        }
        Ok(Undone { files, remaining: self.remaining(watch), was_reveal: false })
    }

    fn remaining(&self, watch: &Watch) -> usize {
        let mut runs = Vec::new();
        for member in &self.all {
            runs.extend(member.remaining_runs(watch).into_iter().filter(|&run| self.is_ours(member, run)));
        }
        runs.sort();
        runs.dedup_by(|first, second| first.is_some() && first == second);
        runs.len()
    }
}

/// Unlike `undo_session`, this goes ahead under a client that would only miss the change, and moves no file.
pub fn undo_file(keepers: &Keepers, path: &Path, watch: &Watch) -> Result<Undone> {
    let session = keepers.identify_repaired(path, watch)?;
    let members = Members::of(keepers, &session, false, watch)?;
    members.undo(members.last_run(watch)?.ok_or(Error::NothingToUndo)?, true, watch)
}

/// Returns the session as it is afterwards.
pub fn undo_session(keepers: &Keepers, path: &Path, is_forced: bool, watch: &Watch) -> Result<(Session, Undone)> {
    let session = keepers.identify_repaired(path, watch)?;
    let members = Members::of(keepers, &session, true, watch)?;
    let last = members.last_run(watch)?;
    let home = keepers.home_of(&session)?;
    let records = MoveRecords::in_home(&home);
    let is_last = |record: &MoveRecord| last.as_ref().is_none_or(|(run, _)| run.number() <= record.number);
    if !records.last_of(&session.id, &session.path)?.is_some_and(|record| is_last(&record)) {
        let undone = members.undo(last.ok_or(Error::NothingToUndo)?, is_forced, watch)?;
        return Ok((session.clone(), undone));
    }

    let _lock = records.lock(&session.path.metadata()?, watch)?;
    let mut record = records.last_of(&session.id, &session.path)?.filter(is_last).ok_or(Error::FileChanged)?;
    if !is_forced && let Some(picker) = members.keeper.picker() {
        picker.refuse_if_running(&home, &record.session_id)?;
    }
    record.refuse_if_blocked()?;
    record.set_pending(true)?;
    let restored = match last {
        Some(last) if last.0.number() == record.number => members.undo(last, is_forced, watch).map(drop),
        _ => watch.commit(),
    };
    if let Err(error) = restored {
        record.set_pending(false)?;
        return Err(error);
    }
    let back = Session { agent: session.agent, id: record.session_id.clone(), path: record.route.origin.clone() };
    record.take_back(watch)?;
    let remaining = Members::of(keepers, &back, true, watch)?.remaining(watch);
    Ok((back.clone(), Undone { files: vec![(back.path, Ok(remaining))], remaining, was_reveal: true }))
}

/// When a session was last changed by us. The later of two changes is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Change {
    /// Of its run.
    pub number: u64,
    pub is_move: bool,
    /// A fork's repair can leave a journal with its parent too, and is to be undone through the fork.
    is_own: bool,
}

pub(super) fn latest_change(keepers: &Keepers, session: &Session, watch: &Watch) -> Result<Option<Change>> {
    let members = Members::of(keepers, session, true, watch)?;
    let record = MoveRecords::in_home(&keepers.home_of(session)?).last_of(&session.id, &session.path)?;
    let mut latest = record.map(|record| Change { number: record.number, is_move: true, is_own: true });
    for member in &members.all {
        let mut runs = member.file.journals().runs(watch)?;
        runs.retain(|&run| members.is_ours(member, run));
        let change = match runs.last() {
            None => continue,
            // A damaged journal could be the latest. Undoing it says so, and takes nothing older back.
            Some(None) => Change { number: u64::MAX, is_move: false, is_own: false },
            Some(&Some(last)) => {
                let run = runs.iter().flatten().copied().fold(last, Run::max);
                Change { number: run.number(), is_move: false, is_own: run.is_of(&session.id) }
            }
        };
        latest = latest.max(Some(change));
    }
    Ok(latest)
}
