//! Plans the moves that put a session, or a whole project, into the picker of a folder.

mod edits;

use std::path::{Path, PathBuf};

use memchr::memmem;

use super::files::{self, MEMORY, PROJECTS};
use super::keeper::ConfigFolder;
use super::read::Transcripts;
use super::write::project_name;
use super::{Record, process};
use crate::agents::keeper::Listing;
use crate::agents::picker::{Left, Picker, Project};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::import::reader::Reader;
use crate::jsonl::{self, Original, Replacements};
use crate::os;
use crate::undo::{Move, is_same_place};
use crate::watch::Watch;

impl Picker for ConfigFolder {
    fn place(&self, home: &Path, path: &Path, cwd: &str) -> PathBuf {
        self.project_folder(home, cwd).join(path.file_name().unwrap_or_default())
    }

    fn moves(&self, path: &Path, place: &Path, watch: &Watch) -> Result<Vec<Move>> {
        let Some(id) = files::transcript_name(path) else { return Err(Error::NotRevealable(NOT_A_SESSION)) };
        if files::is_subagent(path) {
            return Err(Error::NotRevealable(NOT_A_SESSION));
        }
        let mut sources = vec![path.to_owned()];
        if path.is_symlink() {
            sources.push(os::real_path(path)?);
        }
        let real = sources[sources.len() - 1].clone();
        if is_same_place(&real, place) {
            return Ok(Vec::new());
        }

        let mut merger = Merger::default();
        for source in sources.iter().filter(|source| source.ends_with(format!("{id}.jsonl"))) {
            merger.add(&source.with_extension(""), &place.with_extension(""))?;
            for subagent in self.subagents_beside(source, watch)? {
                let name = subagent.file_name().unwrap_or_default();
                merger.add(&subagent, &place.with_file_name(name))?;
            }
        }
        if let Some(taken) = merger.taken.pop() {
            return Err(Error::InTheWay(taken.to));
        }
        let mut moves = merger.moves;
        if let Some(folder) = moves.iter_mut().find(|one| one.from.ends_with(id)) {
            folder.leaves_link = names_saved_outputs(&real, id, watch)?;
        }
        moves.push(if !os::exists(place)? {
            Move::new(real, place.to_owned())
        } else if leads_to(place, &real) || is_stub(place, watch)? {
            Move::displacing(real, place.to_owned())
        } else {
            return Err(Error::InTheWay(place.to_owned()));
        });
        Ok(moves)
    }

    fn edits(&self, transcript: &Input, cwd: &str, is_named: bool) -> Result<Replacements> {
        edits::plan(transcript, cwd, is_named)
    }

    fn refuse_if_running(&self, home: &Path, id: &str) -> Result<()> {
        process::refuse_if_any(process::clients_of(home, id)?)
    }

    fn project_folder(&self, home: &Path, cwd: &str) -> PathBuf {
        home.join(PROJECTS).join(project_name(cwd))
    }

    fn project(&self, home: &Path, from: &str, cwd: &str, watch: &Watch) -> Result<Project> {
        let (old, new) = (self.project_folder(home, from), self.project_folder(home, cwd));
        let mut project = Project::default();
        let mut is_shared = false;
        for path in sessions_in(&old)? {
            match cwd_of(&path, watch)? {
                // Different folders can have one project, since its name keeps only their letters and digits.
                Some(own)
                    if !os::is_same_folder(own.as_ref(), from.as_ref())
                        && files::is_filed_under(&path, own.as_ref())
                        && Path::new(&own).is_dir() =>
                {
                    is_shared = true;
                    project.left.push(Left { path, reason: format!("it ran in {own}") });
                }
                _ => project.sessions.push(path),
            }
        }

        let memory = old.join(MEMORY);
        if os::exists(&memory)? {
            if is_shared {
                project.left.push(Left { path: memory, reason: "another folder's sessions use it too".to_owned() });
            } else {
                // File by file, so that an undo leaves what is noted later where it is.
                let mut merger = Merger { is_piecewise: true, ..Merger::default() };
                merger.add(&memory, &new.join(MEMORY))?;
                project.shared = merger.moves;
                for Move { from, .. } in merger.taken {
                    project.left.push(Left { path: from, reason: "this folder has a file of that name".to_owned() });
                }
            }
        }
        project.left.append(&mut self.strangers_in(&old, watch)?);
        project.left.append(&mut nested_projects(home, from, &new, watch)?);
        Ok(project)
    }
}

const NOT_A_SESSION: &str = "it is not a session's own transcript";

impl ConfigFolder {
    /// What lies in a project's folder, and belongs neither to one of its sessions nor to its memory.
    fn strangers_in(&self, project: &Path, watch: &Watch) -> Result<Vec<Left>> {
        let mut known = foldhash::HashSet::from_iter([project.join(MEMORY)]);
        for session in sessions_in(project)? {
            known.extend(self.subagents_beside(&session, watch)?);
            known.extend([session.with_extension(""), session]);
        }
        let mut strangers = Vec::new();
        for entry in os::children(project)? {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if !is_hidden && !known.contains(&entry.path()) {
                strangers.push(Left { path: entry.path(), reason: "it belongs to none of the sessions".to_owned() });
            }
        }
        Ok(strangers)
    }
}

fn sessions_in(project: &Path) -> Result<Vec<PathBuf>> {
    let mut listing = Listing::default();
    files::add_sessions_in(project, &mut listing);
    if let Some(failure) = listing.failures.pop() {
        return Err(failure);
    }
    Ok(listing.sessions.into_iter().map(|(_, path)| path).filter(|path| path.is_file()).collect())
}

fn cwd_of(transcript: &Path, watch: &Watch) -> Result<Option<String>> {
    let head = Input::open(transcript, watch).and_then(|input| Transcripts.head(&input));
    Ok(head.map_err(Error::about(transcript))?.cwd)
}

/// The projects of the folders inside `from`, apart from the project `new`.
fn nested_projects(home: &Path, from: &str, new: &Path, watch: &Watch) -> Result<Vec<Left>> {
    let (prefix, mut nested) = (format!("{}-", project_name(from)), Vec::new());
    for entry in os::children(&home.join(PROJECTS))? {
        let path = entry.path();
        if path == new || !entry.file_name().to_string_lossy().starts_with(&prefix) {
            continue;
        }
        for session in sessions_in(&path)? {
            if let Some(cwd) = cwd_of(&session, watch)?.filter(|cwd| Path::new(cwd).starts_with(from)) {
                nested.push(Left { path, reason: format!("its sessions ran in a folder of their own, {cwd}") });
                break;
            }
        }
    }
    Ok(nested)
}

/// Plans to move files and folders. A folder whose name is taken by a folder is moved piece by piece.
#[derive(Default)]
struct Merger {
    /// Every folder is moved piece by piece.
    is_piecewise: bool,
    moves: Vec<Move>,
    /// The moves that cannot be made, because something else has that name.
    taken: Vec<Move>,
}

impl Merger {
    fn add(&mut self, from: &Path, to: &Path) -> Result<()> {
        let whole = Move::new(from.to_owned(), to.to_owned());
        if is_same_place(from, to) {
            return Ok(());
        }
        let is_folder = from.is_dir() && !from.is_symlink();
        if !(os::exists(to)? || (self.is_piecewise && is_folder)) {
            self.moves.push(whole);
        } else if !os::exists(from)? || leads_to(from, to) {
            // It is there already.
        } else if leads_to(to, from) {
            self.moves.push(Move::displacing(whole.from, whole.to));
        } else if is_folder && (to.is_dir() || !os::exists(to)?) {
            for entry in os::children(from)? {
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

/// Whether the file surely holds no message, as when a client has only written a title under a session's id.
fn is_stub(path: &Path, watch: &Watch) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let mut has_message = false;
    let unreadable = Input::open(path, watch)?.records(|record| {
        has_message = Record::new(record).kind.is_in_chain();
        !has_message
    })?;
    Ok(!has_message && unreadable == 0)
}

/// Whether the model has been told the path of a file in the session's folder. That text cannot follow the move,
/// since signatures cover it.
fn names_saved_outputs(transcript: &Path, id: &str, watch: &Watch) -> Result<bool> {
    let needle = if cfg!(windows) { format!(r"{id}\\tool-results") } else { format!("{id}/tool-results") };
    let (file, finder) = (Original::open(transcript)?, memmem::Finder::new(&needle));
    let parts = jsonl::sift(file.source(watch), |is_named: &mut bool, _, line| {
        *is_named = *is_named || finder.find(line.bytes).is_some();
    })?;
    Ok(parts.into_iter().any(|(_, is_named)| is_named))
}
