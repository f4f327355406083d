//! Finds transcripts on disk. A session's transcript is `<config>/projects/<project>/<session id>.jsonl`. Its
//! subagents' transcripts are in `<session id>/subagents/`, or next to it if a client before 2.1 wrote them.

use std::fs::DirEntry;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;

use super::write::project_name;
use crate::agents::backend::Listing;
use crate::error::{AtPath, Error, Result};
use crate::fs::{self, Original};
use crate::job::JobContext;

pub const PROJECTS: &str = "projects";
/// The folder in a project where the model keeps its notes about that project.
pub const MEMORY: &str = "memory";

/// Returns the newest `<session_id>.jsonl` in any project. A project that cannot be read causes only a warning.
pub fn locate(config_dir: &Path, session_id: &str, job: &JobContext) -> Result<Option<PathBuf>> {
    let name = format!("{session_id}.jsonl");
    let is_plain = matches!(Path::new(&name).components().next(), Some(Component::Normal(first)) if first == &*name);
    if session_id.is_empty() || session_id.contains(['\0', '\\']) || !is_plain {
        job.warn("EINVAL", "the session id is not a plain file name");
        return Ok(None);
    }
    let projects = config_dir.join(PROJECTS);
    let mut newest = None;
    for project in projects.read_dir().at(&projects)? {
        job.step()?;
        let path = project.at(&projects)?.path().join(&name);
        match fs::if_present(path.metadata()).at(&path) {
            Ok(Some(metadata)) if metadata.is_dir() => {
                job.warn("EISDIR", format!("{} is a directory", path.display()));
            }
            Ok(Some(metadata)) => newest = newest.max(Some((metadata.modified()?, path))),
            Ok(None) => {}
            Err(error) => job.warn(error.code(), error.to_string()),
        }
    }
    Ok(newest.map(|(_, path)| path))
}

/// Returns the file name without `.jsonl`, or `None` if the name has another extension.
pub fn transcript_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl")
}

pub fn is_subagent(path: &Path) -> bool {
    transcript_name(path).is_some_and(|name| name.starts_with("agent-"))
}

pub fn is_uuid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

/// Returns whether the transcript is in the project folder that belongs to the working folder `cwd`.
pub fn is_filed_under(transcript: &Path, cwd: &Path) -> bool {
    let project = transcript.parent().and_then(Path::file_name);
    project.is_some_and(|project| fs::is_same_folder(project.as_ref(), project_name(&cwd.to_string_lossy()).as_ref()))
}

/// Lists the main transcript of every session, without opening any. The list includes sessions that are one folder too
/// deep, which happens when a user moves a project folder into one that already exists.
pub fn sessions(config_dir: &Path, job: &JobContext) -> Listing {
    let mut listing = Listing::default();
    for project in listing.walk.children(&config_dir.join(PROJECTS), job) {
        for nested in add_sessions_in(&project.path(), &mut listing, job) {
            let first = listing.sessions.len();
            add_sessions_in(&nested, &mut listing, job);
            listing.sessions.extract_if(first.., |(id, _)| !is_uuid(id)).for_each(drop);
        }
    }
    listing
}

/// Returns whether this entry of a project is a folder that neither the client nor threadmend created.
fn is_nested_project(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    entry.file_type().is_ok_and(|kind| kind.is_dir()) && name != MEMORY && !is_uuid(&name) && !name.starts_with('.')
}

/// Adds the sessions that are directly in `project` to `listing`. Returns the subfolders that may hold more sessions.
pub fn add_sessions_in(project: &Path, listing: &mut Listing, job: &JobContext) -> Vec<PathBuf> {
    let mut nested = Vec::new();
    for entry in listing.walk.children(project, job) {
        let path = entry.path();
        let Some(id) = transcript_name(&path) else {
            if is_nested_project(&entry) {
                nested.push(path);
            }
            continue;
        };
        if path.to_str().is_none() {
            // JavaScript could not pass such a path back.
            listing
                .walk
                .failures
                .push(Error::at(&path, io::Error::new(ErrorKind::InvalidInput, "the path is not Unicode")));
        } else if !is_subagent(&path) {
            listing.sessions.push((id.to_owned(), path));
        }
    }
    nested
}

/// Returns the subagent transcripts in the session's own folder.
pub fn subagents_below(session: &Path) -> Result<Vec<PathBuf>> {
    let mut found = fs::descendants(&session.with_extension("").join("subagents"))?;
    found.retain(|path| is_subagent(path));
    Ok(found)
}

pub type SubagentsById = HashMap<String, Vec<PathBuf>>;

/// Returns the subagent transcripts that are directly in a project folder, grouped by session id. Clients before 2.1
/// put them there, so only their records say which session they belong to.
pub fn subagents_in(project: &Path, job: &JobContext) -> Result<SubagentsById> {
    let mut by_session = SubagentsById::default();
    for path in subagent_files(project).at(project)? {
        match first_session_id(&path, job) {
            Ok(Some(id)) => by_session.entry(id).or_default().push(path),
            Ok(None) => {}
            // An unreadable file could belong to any session. We only warn, so that it does not block every repair.
            Err(error) if is_unreadable(&error) => job.warn(error.code(), error.about(&path).to_string()),
            Err(error) => return Err(error.about(&path)),
        }
    }
    Ok(by_session)
}

/// Returns the sorted paths of the project's `agent-*.jsonl` files. Every repair lists its project, so for speed this
/// function builds and sorts no paths for the other files.
fn subagent_files(project: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let Some(entries) = fs::if_present(project.read_dir())? else { return Ok(paths) };
    for entry in entries {
        let name = entry?.file_name();
        if name.as_encoded_bytes().starts_with(b"agent-") && is_subagent(name.as_ref()) {
            paths.push(project.join(name));
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_unreadable(error: &Error) -> bool {
    matches!(error, Error::LineTooLong { .. } | Error::NotAFile)
        || matches!(error.io_kind(), Some(ErrorKind::PermissionDenied | ErrorKind::NotFound | ErrorKind::IsADirectory))
}

pub fn first_session_id(path: &Path, job: &JobContext) -> Result<Option<String>> {
    Original::open(path)?.source(job).find_record(0, |record| record.get("sessionId").text())
}
