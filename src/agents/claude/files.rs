//! Where transcripts lie: `<config>/projects/<project>/<session id>.jsonl`, and subagents' below or beside that.

use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::jsonl::{Original, Parser};
use crate::os;
use crate::recent::Recent;
use crate::watch::Watch;

/// The newest `<session_id>.jsonl` of any project. A project that cannot be looked into is a warning.
pub fn locate(config_dir: &Path, session_id: &str, watch: &Watch) -> Result<Option<PathBuf>> {
    let name = format!("{session_id}.jsonl");
    let is_plain = matches!(Path::new(&name).components().next(), Some(Component::Normal(first)) if first == &*name);
    if session_id.is_empty() || session_id.contains(['\0', '\\']) || !is_plain {
        watch.warn("EINVAL", "the session id is not a plain file name");
        return Ok(None);
    }
    let projects = config_dir.join("projects");
    let mut newest = None;
    for project in projects.read_dir().map_err(Error::at(&projects))? {
        watch.step()?;
        let path = project.map_err(Error::at(&projects))?.path().join(&name);
        match os::if_present(path.metadata()).map_err(Error::at(&path)) {
            Ok(Some(metadata)) if metadata.is_dir() => {
                watch.warn("EISDIR", format!("{} is a directory", path.display()));
            }
            Ok(Some(metadata)) => newest = newest.max(Some((metadata.modified()?, path))),
            Ok(None) => {}
            Err(error) => watch.warn(error.code(), error.to_string()),
        }
    }
    Ok(newest.map(|(_, path)| path))
}

pub struct SessionPath {
    pub session_id: String,
    pub file_path: PathBuf,
}

fn transcript_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl")
}

pub(super) fn is_subagent(path: &Path) -> bool {
    transcript_name(path).is_some_and(|name| name.starts_with("agent-"))
}

/// The main transcript of every session, none of them opened. A project that cannot be listed is a warning.
pub fn sessions(config_dir: &Path, watch: &Watch) -> Result<Vec<SessionPath>> {
    let mut found = Vec::new();
    for project in os::children(&config_dir.join("projects"))? {
        watch.step()?;
        let files = os::children(&project.path()).unwrap_or_else(|error| {
            watch.warn(error.code(), error.to_string());
            Vec::new()
        });
        for file_path in files.iter().map(std::fs::DirEntry::path).filter(|path| !is_subagent(path)) {
            match transcript_name(&file_path).map(str::to_owned) {
                Some(_) if file_path.to_str().is_none() => {
                    watch.warn("EILSEQ", format!("the path is not Unicode, at {}", file_path.display()));
                }
                Some(session_id) => found.push(SessionPath { session_id, file_path }),
                None => {}
            }
        }
    }
    Ok(found)
}

/// The transcripts of a session's subagents.
pub fn subagents_of(session: &Path, watch: &Watch) -> Result<Vec<PathBuf>> {
    static BESIDE: Recent<HashMap<String, Vec<PathBuf>>> = Recent::new();

    let (Some(id), Some(project)) = (transcript_name(session).filter(|_| !is_subagent(session)), session.parent())
    else {
        return Ok(Vec::new());
    };
    let mut found = os::descendants(&session.with_extension("").join("subagents"))?;
    found.retain(|path| is_subagent(path));
    found.extend(BESIDE.get(project, || subagents_in(project, watch))?.get(id).into_iter().flatten().cloned());
    Ok(found)
}

/// The subagents in a project's folder, by session id. Clients before 2.1 put them beside the sessions, so only their
/// records say which session they belong to.
fn subagents_in(project: &Path, watch: &Watch) -> Result<HashMap<String, Vec<PathBuf>>> {
    let mut by_session: HashMap<_, Vec<_>> = HashMap::default();
    for path in os::children(project)?.into_iter().map(|entry| entry.path()).filter(|path| is_subagent(path)) {
        match first_session_id(&path, watch) {
            Ok(id) => id.into_iter().for_each(|id| by_session.entry(id).or_default().push(path.clone())),
            // An unreadable file could belong to any session, and must not block the repair of them all.
            Err(error) if matches!(error.code(), "EACCES" | "ENOENT" | "EISDIR" | "ERR_LINE_TOO_LONG") => {
                watch.warn(error.code(), Error::about(&path)(error).to_string());
            }
            Err(error) => return Err(Error::about(&path)(error)),
        }
    }
    Ok(by_session)
}

pub(super) fn first_session_id(path: &Path, watch: &Watch) -> Result<Option<String>> {
    let file = Original::open(path)?;
    let (mut lines, mut parser) = (file.source(watch).lines(0..file.metadata.len()), Parser::default());
    while let Some(line) = lines.next_line()? {
        if let Some(id) = parser.parse(line.bytes).and_then(|record| record.get("sessionId").text()) {
            return Ok(Some(id));
        }
    }
    Ok(None)
}

pub fn is_uuid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}
