//! Where transcripts lie: `<config>/projects/<project>/<session id>.jsonl`, and subagents' below or beside that.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::jsonl::{Parser, Source};
use crate::os;
use crate::watch::Watch;

/// The newest `<session_id>.jsonl` of any project.
pub fn locate(config_dir: &Path, session_id: &str, watch: &Watch) -> Result<Option<PathBuf>> {
    let name = format!("{session_id}.jsonl");
    let is_plain = matches!(Path::new(&name).components().next(), Some(Component::Normal(first)) if first == &*name);
    if session_id.is_empty() || session_id.contains(['\0', '\\']) || !is_plain {
        tracing::warn!("the session id is not a plain file name");
        return Ok(None);
    }
    let projects = config_dir.join("projects");
    let mut newest = None;
    for project in projects.read_dir().map_err(Error::at(&projects))?.flatten() {
        watch.step()?;
        let path = project.path().join(&name);
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => tracing::warn!(code = "EISDIR", "{} is a directory", path.display()),
            Ok(metadata) => newest = newest.max(Some((metadata.modified()?, path))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => {
                let error = Error::at(&path)(error);
                tracing::warn!(code = error.code(), "{error}");
            }
        }
    }
    Ok(newest.map(|(_, path)| path))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Transcript {
    pub session_id: String,
    pub file_path: PathBuf,
}

fn transcript_name(path: &Path) -> Option<&str> {
    path.to_str()?;
    path.file_name()?.to_str()?.strip_suffix(".jsonl")
}

fn is_subagent(path: &Path) -> bool {
    transcript_name(path).is_some_and(|name| name.starts_with("agent-"))
}

/// The main transcript of every session, none of them opened.
pub fn sessions(config_dir: &Path, watch: &Watch) -> Result<Vec<Transcript>> {
    let mut found = Vec::new();
    for project in os::children(&config_dir.join("projects"))? {
        watch.step()?;
        let paths =
            os::children(&project.path())?.into_iter().map(|file| file.path()).filter(|path| !is_subagent(path));
        found.extend(paths.filter_map(|file_path| {
            Some(Transcript { session_id: transcript_name(&file_path)?.to_owned(), file_path })
        }));
    }
    Ok(found)
}

/// The transcripts of each session's subagents.
pub fn subagents_of(sessions: &[PathBuf], watch: &Watch) -> Result<Vec<Vec<PathBuf>>> {
    let mut beside_by_project = HashMap::default();
    let of_one = |session: &PathBuf| {
        let (Some(id), Some(project)) = (transcript_name(session).filter(|_| !is_subagent(session)), session.parent())
        else {
            return Ok(Vec::new());
        };
        let mut found = os::descendants(&session.with_extension("").join("subagents"))?;
        found.retain(|path| is_subagent(path));
        let beside = beside_by_project.entry(project.to_owned()).or_insert_with(|| subagents_in(project, watch));
        found.extend(beside.get(id).into_iter().flatten().cloned());
        watch.step().map(|()| found)
    };
    sessions.iter().map(of_one).collect()
}

/// By session id. Clients before 2.1 put subagents beside the sessions, where only their records say whose they are.
fn subagents_in(project: &Path, watch: &Watch) -> HashMap<String, Vec<PathBuf>> {
    let mut by_session: HashMap<_, Vec<_>> = HashMap::default();
    for path in os::children(project).into_iter().flatten().map(|entry| entry.path()).filter(|path| is_subagent(path)) {
        if let Some(id) = first_session_id(&path, watch) {
            by_session.entry(id).or_default().push(path);
        }
    }
    by_session
}

fn first_session_id(path: &Path, watch: &Watch) -> Option<String> {
    let (file, metadata) = os::open_regular(path).ok()?;
    let mut lines = Source::file(&file, metadata.len(), watch).lines(0..metadata.len());
    let mut parser = Parser::default();
    loop {
        let line = lines.next_line().ok()??;
        if let Some(id) = parser.parse(line.bytes).and_then(|record| record.get("sessionId").text()) {
            return Some(id);
        }
    }
}

/// A transcript's position in a config folder.
pub struct Place {
    pub config_dir: PathBuf,
    /// Below `projects`.
    pub relative: PathBuf,
}

impl Place {
    /// Goes by the absolute `path` alone. People keep their own work in folders named `projects` too, so either the
    /// project's name or the session's must look like the client's, or the folder must be a known config folder.
    pub fn of(path: &Path) -> Option<Self> {
        path.ancestors().filter(|folder| folder.file_name() == Some(OsStr::new("projects"))).find_map(|projects| {
            let (config_dir, relative) = (projects.parent()?, path.strip_prefix(projects).ok()?);
            let names: Vec<_> = relative.iter().map(OsStr::to_str).collect::<Option<_>>()?;
            let ([project, session] | [project, session, "subagents", _, ..]) = names[..] else { return None };
            let is_encoded_path = project.starts_with('-') || project.get(1..3) == Some("--");
            let is_ours = is_encoded_path || is_uuid(session.trim_end_matches(".jsonl")) || is_config_dir(config_dir);
            is_ours.then(|| Self { config_dir: config_dir.to_owned(), relative: relative.to_owned() })
        })
    }

    /// The session that the transcript is, or that its subagent works for.
    pub fn session_id(&self, watch: &Watch) -> Option<String> {
        let name = self.relative.iter().nth(1)?.to_str()?;
        if is_subagent(Path::new(name)) {
            return first_session_id(&self.config_dir.join("projects").join(&self.relative), watch);
        }
        Some(name.trim_end_matches(".jsonl").to_owned())
    }
}

fn is_config_dir(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    // A home folder has a `.claude.json` too, beside the real config folder.
    (has(".claude.json") || has("history.jsonl") || has("threadmend/undo")) && !has(".claude")
}

pub fn is_uuid(text: &str) -> bool {
    let fits = |(index, byte): (usize, u8)| {
        if matches!(index, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}
