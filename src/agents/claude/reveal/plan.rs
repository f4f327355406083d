//! Plans the file moves that put a session, or a whole project, into the picker of a working folder. Nothing here
//! changes a file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::agents::backend::Listing;
use crate::agents::claude::Record;
use crate::agents::claude::backend::ConfigFolder;
use crate::agents::claude::files::{self, MEMORY, PROJECTS};
use crate::agents::claude::read::ClaudeReader;
use crate::agents::claude::write::{project_for, project_name};
use crate::error::{AtPath, Error, Result};
use crate::fs;
use crate::import::Input;
use crate::import::reader::Reader;
use crate::job::JobContext;
use crate::undo::{Move, is_same_place};

const NOT_A_SESSION: &str = "it is not a session's own transcript";

#[derive(Default)]
pub struct ProjectPlan {
    pub sessions: Vec<PathBuf>,
    /// The moves of the files that belong to no single session.
    pub shared: Vec<Move>,
    pub left: Vec<LeftBehind>,
}

/// A file or folder that stays where it is when a project moves.
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct LeftBehind {
    pub path: String,
    pub reason: String,
}

impl LeftBehind {
    pub(super) fn new(path: &Path, reason: impl Display) -> Self {
        Self { path: path.to_string_lossy().into_owned(), reason: reason.to_string() }
    }
}

impl ConfigFolder {
    /// Returns the project folder that holds the sessions of the working folder `cwd`.
    pub(super) fn project_folder(&self, cwd: &str) -> PathBuf {
        self.path.join(PROJECTS).join(project_for(cwd, self.pinned_project.as_deref()))
    }

    /// Plans the moves that bring all of a session's files to `place`. The transcript's move comes last.
    ///
    /// # Errors
    /// Fails with `InTheWay` if a different file already has one of the new paths.
    pub(super) fn plan_moves(&self, path: &Path, place: &Path, job: &JobContext) -> Result<Vec<Move>> {
        let Some(id) = files::transcript_name(path) else { return Err(Error::NotRevealable(NOT_A_SESSION)) };
        if files::is_subagent(path) {
            return Err(Error::NotRevealable(NOT_A_SESSION));
        }
        let mut sources = vec![path.to_owned()];
        if path.is_symlink() {
            sources.push(fs::real_path(path)?);
        }
        let real = sources[sources.len() - 1].clone();
        if is_same_place(&real, place) {
            return Ok(Vec::new());
        }

        let mut planner = MovePlanner::default();
        for source in sources.iter().filter(|source| source.ends_with(format!("{id}.jsonl"))) {
            planner.add(&source.with_extension(""), &place.with_extension(""))?;
            for subagent in self.subagents_beside(source, job)? {
                let name = subagent.file_name().unwrap_or_default();
                planner.add(&subagent, &place.with_file_name(name))?;
            }
        }
        if let Some(taken) = planner.taken.pop() {
            return Err(Error::InTheWay(taken.to));
        }
        let mut moves = planner.moves;
        // The transcript gives the model the paths of files in the session's folder. We cannot update that text,
        // because thinking signatures cover it, so each move leaves a link at the old path.
        for one in &mut moves {
            one.leaves_link = !files::is_subagent(&one.from);
        }
        moves.push(if !fs::exists(place)? {
            Move::new(&real, place)
        } else if leads_to(place, &real) || is_stub(place, job)? {
            Move::displacing(&real, place)
        } else {
            return Err(Error::InTheWay(place.to_owned()));
        });
        Ok(moves)
    }

    /// Plans what to move when the working folder `from` has been renamed to `cwd`.
    pub(super) fn plan_project(&self, from: &str, cwd: &str, job: &JobContext) -> Result<ProjectPlan> {
        let old = self.project_folder(from);
        let new = self.project_folder(cwd);
        let mut project = ProjectPlan::default();
        let mut is_shared = false;
        for path in sessions_in(&old, job)? {
            match cwd_of(&path, job)? {
                // Different working folders can share a project, since its name keeps only their letters and digits.
                Some(own)
                    if !fs::is_same_folder(own.as_ref(), from.as_ref())
                        && (self.pinned_project.is_some()
                            || (files::is_filed_under(&path, own.as_ref()) && Path::new(&own).is_dir())) =>
                {
                    is_shared = true;
                    project.left.push(LeftBehind::new(&path, format!("it ran in {own}")));
                }
                _ => project.sessions.push(path),
            }
        }

        let memory = old.join(MEMORY);
        if fs::exists(&memory)? {
            if is_shared {
                project.left.push(LeftBehind::new(&memory, "another folder's sessions use it too"));
            } else {
                // The memory moves file by file, so that an undo does not move the files that the model adds later.
                let mut planner = MovePlanner { is_file_by_file: true, ..MovePlanner::default() };
                planner.add(&memory, &new.join(MEMORY))?;
                project.shared = planner.moves;
                for Move { from, .. } in planner.taken {
                    project.left.push(LeftBehind::new(&from, "the new project has a file of that name"));
                }
            }
        }
        project.left.append(&mut self.unrelated_files(&old, job)?);
        project.left.append(&mut nested_projects(&self.path, from, &new, job)?);
        Ok(project)
    }

    /// Returns the entries of a project folder that belong neither to one of its sessions nor to its memory.
    fn unrelated_files(&self, project: &Path, job: &JobContext) -> Result<Vec<LeftBehind>> {
        let mut known = foldhash::HashSet::from_iter([project.join(MEMORY)]);
        for session in sessions_in(project, job)? {
            known.extend(self.subagents_beside(&session, job)?);
            known.extend([session.with_extension(""), session]);
        }
        let mut unrelated = Vec::new();
        for entry in fs::children(project)? {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            // A link is skipped because an earlier reveal leaves one in place of each session folder that it moves.
            if !is_hidden && !entry.path().is_symlink() && !known.contains(&entry.path()) {
                unrelated.push(LeftBehind::new(&entry.path(), "it belongs to none of the sessions"));
            }
        }
        Ok(unrelated)
    }
}

fn sessions_in(project: &Path, job: &JobContext) -> Result<Vec<PathBuf>> {
    let mut listing = Listing::default();
    files::add_sessions_in(project, &mut listing, job);
    if let Some(failure) = listing.walk.failures.pop() {
        return Err(failure);
    }
    Ok(listing.sessions.into_iter().map(|(_, path)| path).filter(|path| path.is_file()).collect())
}

fn cwd_of(transcript: &Path, job: &JobContext) -> Result<Option<String>> {
    let head = Input::open(transcript, job).and_then(|input| ClaudeReader.head(&input));
    Ok(head.at(transcript)?.cwd)
}

/// Returns the projects of the working folders inside `from`, apart from the project `new`.
fn nested_projects(home: &Path, from: &str, new: &Path, job: &JobContext) -> Result<Vec<LeftBehind>> {
    let prefix = format!("{}-", project_name(from));
    let mut nested = Vec::new();
    for entry in fs::children(&home.join(PROJECTS))? {
        let path = entry.path();
        if path == new || !entry.file_name().to_string_lossy().starts_with(&prefix) {
            continue;
        }
        for session in sessions_in(&path, job)? {
            if let Some(cwd) = cwd_of(&session, job)?.filter(|cwd| Path::new(cwd).starts_with(from)) {
                nested.push(LeftBehind::new(&path, format!("its sessions ran in the subfolder {cwd}")));
                break;
            }
        }
    }
    Ok(nested)
}

/// Plans the moves of files and folders. If a folder already exists at the destination, the two are merged by moving
/// each entry separately.
#[derive(Default)]
struct MovePlanner {
    /// Moves each entry of a folder separately, even if the destination does not exist.
    is_file_by_file: bool,
    moves: Vec<Move>,
    /// The moves that cannot be made, because a different file is at the destination.
    taken: Vec<Move>,
}

impl MovePlanner {
    fn add(&mut self, from: &Path, to: &Path) -> Result<()> {
        let whole = Move::new(from, to);
        if is_same_place(from, to) {
            return Ok(());
        }
        let is_folder = from.is_dir() && !from.is_symlink();
        if !(fs::exists(to)? || (self.is_file_by_file && is_folder)) {
            self.moves.push(whole);
        } else if !fs::exists(from)? || leads_to(from, to) {
            // The source is gone or is a link to the destination, so there is nothing to move.
        } else if leads_to(to, from) {
            self.moves.push(Move::displacing(from, to));
        } else if is_folder && (to.is_dir() || !fs::exists(to)?) {
            for entry in fs::children(from)? {
                self.add(&entry.path(), &to.join(entry.file_name()))?;
            }
        } else {
            self.taken.push(whole);
        }
        Ok(())
    }
}

fn leads_to(link: &Path, target: &Path) -> bool {
    link.is_symlink() && matches!((link.canonicalize(), target.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// Returns whether the file certainly holds no message, as when a client has written only a title for a session.
fn is_stub(path: &Path, job: &JobContext) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let mut has_message = false;
    let unreadable = Input::open(path, job)?.records(|record| {
        has_message = Record::new(record).kind.is_in_chain();
        !has_message
    })?;
    Ok(!has_message && unreadable == 0)
}
