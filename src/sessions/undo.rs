//! Takes back a session's last repair, in each file that it rewrote and in no other.

use std::path::{Path, PathBuf};

use super::file::{Claim, SessionFile};
use super::find::{agent_by_name, agent_of};
use super::holders::Holders;
use super::{Agent, Homes, Session, identify};
use crate::agents::claude;
use crate::agents::codex::files;
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original};
use crate::os;
use crate::undo::{self, Ending, Journals, Run, Shelf};
use crate::watch::Watch;

#[derive(Default)]
pub struct Undone {
    /// Each file of the repair, with how many of its earlier repairs can still be undone, or why it stays repaired.
    pub files: Vec<(PathBuf, Result<usize>)>,
    /// How many earlier repairs of any of the files can still be undone.
    pub remaining: usize,
}

/// Unlike `undo_session`, this does not look for a running Claude Code.
pub fn undo_file(path: &Path, homes: &Homes, watch: &Watch) -> Result<Undone> {
    undo(&members(&Holders::of(path, agent_of(path, watch)?, watch)?, homes)?, true, watch)
}

pub fn undo_session(path: &Path, homes: &Homes, is_forced: bool, watch: &Watch) -> Result<(Session, Undone)> {
    let session = identify(path, homes, watch)?;
    let mut members = members(&Holders::of(&session.path, session.agent, watch)?, homes)?;
    if session.agent == Agent::Claude {
        for path in claude::subagents_of(&session.path, watch)? {
            members.push(SessionFile::of(&path, Agent::Claude, homes).map_err(Error::about(&path))?);
        }
    }
    Ok((session, undo(&members, is_forced, watch)?))
}

fn members<'a>(holders: &Holders, homes: &'a Homes) -> Result<Vec<SessionFile<'a>>> {
    let member = |(index, (path, _)): (usize, &(PathBuf, _))| {
        SessionFile::of(path, holders.agent, homes).map_err(holders.in_file(index))
    };
    holders.files.iter().enumerate().map(member).collect()
}

/// Whether this undo may take back `run` in `members[index]`. An inherited rollout is a session too, and a fork's undo
/// must leave the repairs of that session alone.
fn is_ours(members: &[SessionFile], index: usize, run: Option<Run>) -> bool {
    index == 0 || members[0].agent() == Agent::Claude || run.is_some_and(|run| run.is_of(&members[0].session_name()))
}

/// # Errors
/// Whatever the error, no file has changed.
fn undo(members: &[SessionFile], is_forced: bool, watch: &Watch) -> Result<Undone> {
    let (run, in_run) = last_run(members, watch)?;
    let mut claim = Claim::default();
    in_run.iter().try_for_each(|member| claim.add(member, is_forced, watch))?;
    let mut undone = Undone::default();
    for member in in_run {
        let result = match restore(member, run, watch) {
            Err(error) if undone.files.is_empty() => return Err(error),
            result => result.map(|()| remaining_runs(member, watch).len()),
        };
        undone.files.push((member.path.clone(), result));
    }
    let ours =
        |(index, member)| remaining_runs(member, watch).into_iter().filter(move |&run| is_ours(members, index, run));
    let mut runs: Vec<_> = members.iter().enumerate().flat_map(ours).collect();
    runs.sort();
    runs.dedup_by(|first, second| first.is_some() && first == second);
    undone.remaining = runs.len();
    Ok(undone)
}

/// A file has already been restored by now, so a failure to count is only a warning.
fn remaining_runs(member: &SessionFile, watch: &Watch) -> Vec<Option<Run>> {
    member.journals.runs(watch).unwrap_or_else(|error| {
        watch.warn(error.code(), format!("the earlier repairs could not be counted: {error}"));
        Vec::new()
    })
}

/// The last repair and its files, once all its journals have been checked.
fn last_run<'a, 'b>(members: &'a [SessionFile<'b>], watch: &Watch) -> Result<(Run, Vec<&'a SessionFile<'b>>)> {
    let mut lasts = Vec::new();
    for (index, member) in members.iter().enumerate() {
        let look = || {
            member.journals.tidy(watch)?;
            member.journals.last(Original::open(&member.journals.target)?.source(watch))
        };
        let in_file = |error| if index == 0 { error } else { Error::about(&member.path)(error) };
        match look() {
            Ok(last) => lasts.extend(last.map(|last| (last.journal.header.run, member, None))),
            // A damaged or conflicting journal stops the undo only if it is, or could be, the last repair's.
            Err(error) => match error.journal().map(|path| Journals::run_of(path, watch)).transpose()?.flatten() {
                Some(run) => lasts.push((run, member, Some(in_file(error)))),
                None if is_ours(members, index, None) => return Err(in_file(error)),
                None => {}
            },
        }
        lasts.pop_if(|(run, of, _)| std::ptr::eq(*of, member) && !is_ours(members, index, Some(*run)));
    }
    let last = lasts.iter().map(|(run, ..)| *run).max();
    refuse_if_buried(members, last, |member| lasts.iter().any(|(_, of, _)| std::ptr::eq(*of, member)), watch)?;
    let last = last.ok_or(Error::NothingToUndo)?;
    let in_run = lasts.into_iter().filter(|(run, ..)| *run == last);
    Ok((last, in_run.map(|(_, member, error)| error.map_or(Ok(member), Err)).collect::<Result<_>>()?))
}

/// Fails if a share of the fork's last repair lies, in an inherited file, below a later repair of that file's thread.
fn refuse_if_buried(
    members: &[SessionFile],
    last: Option<Run>,
    has_ours_on_top: impl Fn(&SessionFile) -> bool,
    watch: &Watch,
) -> Result<()> {
    for (index, member) in members.iter().enumerate().skip(1) {
        let is_buried = |&run: &Option<Run>| run >= last && is_ours(members, index, run);
        if member.agent() == Agent::Codex
            && !has_ours_on_top(member)
            && member.journals.runs(watch)?.iter().any(is_buried)
        {
            return Err(Error::RepairedAgain(member.path.clone()));
        }
    }
    Ok(())
}

fn restore(member: &SessionFile, run: Run, watch: &Watch) -> Result<()> {
    let journals = &member.journals;
    let lock = Lock::acquire(&journals.target, watch)?;
    journals.settle(&lock)?;
    let repaired = Original::open(&lock.target)?;
    journals.remove_spent(&lock, repaired.source(watch))?;
    let last = journals.last(repaired.source(watch))?.ok_or(Error::NothingToUndo)?;
    if last.journal.header.run != run {
        return Err(Error::FileChanged);
    }
    let (old_len, new_len) = (last.journal.before.len, last.journal.after.len);
    let is_end_held =
        || repaired.source(watch).len > new_len || files::may_be_inherited_past(&member.known_path(), old_len, watch);
    let ending = match member.agent() {
        Agent::Claude => Ending::MayMove,
        Agent::Codex if new_len > old_len && is_end_held() => Ending::Padded,
        Agent::Codex => Ending::AsItWas,
    };
    undo::restore(journals, last, (&lock, repaired), ending, |original| member.last_look(original))
}

/// Removes the journals of the session whose transcript is, or was, at `path`. Returns how many there were.
pub fn discard(path: &Path, homes: &Homes, watch: &Watch) -> Result<usize> {
    let real = os::if_present(path.canonicalize())?.map_or_else(|| std::path::absolute(path), Ok)?;
    let session = SessionFile::at(path, &real, agent_by_name(path), homes)?;
    let mut count = session.journals.discard(watch)?;
    if session.agent() == Agent::Codex {
        return Ok(count);
    }
    for subagent in claude::subagents_of(&session.known_path(), watch)? {
        count += SessionFile::of(&subagent, Agent::Claude, homes)?.journals.discard(watch)?;
    }
    // The journals of subagents that have already been deleted are found below the session's name.
    let folder = session.known_path().with_extension("");
    Ok(count + SessionFile::at(&folder, &folder, Agent::Claude, homes)?.journals.discard_below()?)
}

/// Like `discard`, for a deleted session of which only the id is known.
pub fn discard_by_id(id: &str, homes: &Homes, watch: &Watch) -> Result<usize> {
    let mut count = 0;
    for transcript in Shelf::transcripts_in_projects(&homes.claude, &format!("{id}.jsonl"))? {
        count += discard(&transcript, homes, watch)?;
    }
    for name in Shelf::names(&homes.codex)?.into_iter().filter(|name| files::thread_id(name.as_ref()) == Some(id)) {
        count += discard(&homes.codex.join(files::SESSIONS).join(name), homes, watch)?;
    }
    Ok(count)
}
