//! Lists the sessions of all agents, newest first. Each agent's reader finds the files, and only as many of them are
//! opened as the query needs.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashSet;

use super::Session;
use super::find::{OnDisk, on_disk};
use crate::agents::{Agent, Homes};
use crate::error::{Error, Result};
use crate::import::reader::{Catalog, CatalogEntry, is_placeholder};
use crate::import::{Input, Options, import, lenient};
use crate::job::JobContext;
use crate::jsonl::{Value, quote};
use crate::parallel::WorkerSet;
use crate::sessions::Backends;

const FILES_PER_THREAD: usize = 32;

#[derive(Debug, Default)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Query {
    pub agents: Vec<Agent>,
    pub homes: Homes,
    pub cwd: Option<PathBuf>,
    /// Also searches each session for a turn that ran in `cwd`. This is slower, because it reads more of each file.
    pub searches_turns: bool,
    pub limit: Option<u32>,
    /// Counts each listed session's messages, which means reading the whole session.
    pub count_messages: bool,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Row {
    pub format: Agent,
    pub id: String,
    pub file_path: PathBuf,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub title: Option<String>,
    pub message_count: Option<u32>,
    pub modified_at: i64,
    pub bytes: i64,
}

impl Row {
    fn new(format: Agent, id: String, file_path: PathBuf, modified: Duration, bytes: u64) -> Self {
        let modified_at = modified.as_millis() as i64;
        Self {
            format,
            id,
            file_path,
            cwd: None,
            preview: None,
            title: None,
            message_count: None,
            modified_at,
            bytes: bytes as i64,
        }
    }
}

struct Candidate<'a> {
    agent: Agent,
    catalog: &'a Catalog<'a>,
    session: &'a CatalogEntry,
    /// The time of the last change, measured from the epoch.
    modified: Duration,
    bytes: u64,
}

/// Returns the sessions that match `query`. Sessions are opened newest first, until `limit` rows are found. A session
/// that cannot be read is skipped with a warning.
///
/// # Errors
/// Fails only if the call is aborted or times out.
pub fn list(query: &Query, job: &JobContext) -> Result<Vec<Row>> {
    let mut catalogs = Vec::new();
    for &agent in &query.agents {
        for place in query.homes.places(agent) {
            catalogs.push((agent, agent.reader().catalog(&place, job)));
        }
    }
    let candidates = newest_first(&catalogs, job)?;

    let resolved = query
        .cwd
        .as_ref()
        .and_then(|cwd| lenient::attempt(cwd, job, crate::fs::working_folder(cwd).map_err(Into::into)));
    let cwds: Vec<&Path> = query.cwd.iter().chain(&resolved).map(PathBuf::as_path).collect();
    let mut rows = Vec::new();
    let mut rest = &candidates[..];
    let limit = query.limit.unwrap_or(u32::MAX) as usize;
    while rows.len() < limit && !rest.is_empty() {
        let (batch, later) = rest.split_at(rest.len().min(limit - rows.len()));
        let read = |batch: &[Candidate]| {
            let rows = batch.iter().filter_map(|candidate| row(candidate, &cwds, query.searches_turns, job));
            rows.map(|row| if query.count_messages { with_message_count(row, job) } else { row }).collect::<Vec<_>>()
        };
        let workers = WorkerSet::for_parts(batch.len() / FILES_PER_THREAD);
        rows.extend(workers.map_split(batch, read).into_iter().flatten());
        job.step()?;
        rest = later;
    }
    Ok(rows)
}

fn newest_first<'a>(catalogs: &'a [(Agent, Catalog)], job: &JobContext) -> Result<Vec<Candidate<'a>>> {
    // An agent's settings can name one folder twice.
    let mut candidates = Vec::new();
    let mut seen = HashSet::default();
    for &(agent, ref catalog) in catalogs {
        for session in catalog.sessions.iter().filter(|session| seen.insert((agent, &session.path, &session.id))) {
            job.step()?;
            let describe = || {
                let metadata = metadata_of(&session.path)?;
                let modified = session.modified_at.map_or(modified(&metadata)?, Duration::from_millis);
                if !metadata.is_file() {
                    return Ok(None);
                }
                Ok(Some(Candidate { agent, catalog, session, modified, bytes: metadata.len() }))
            };
            candidates.extend(lenient::attempt(&session.path, job, describe()).flatten());
        }
    }
    candidates.sort_by_key(|candidate| Reverse(candidate.modified));
    job.step()?;
    Ok(candidates)
}

/// Reads a candidate's head. Returns `None` if it is unreadable, is not a session, or belongs to none of `cwds`.
fn row(candidate: &Candidate, cwds: &[&Path], searches_turns: bool, job: &JobContext) -> Option<Row> {
    let Candidate { agent, catalog, session, modified, bytes } = *candidate;
    let head = lenient::attempt(&session.path, job, job.step().and_then(|()| (catalog.head)(session)))?;
    let is_filed_under = |folder: &Path| (catalog.is_filed_under)(&session.path, folder);
    let is_in = |&cwd: &&Path| match &head.cwd {
        Some(own) if crate::fs::is_same_folder(own.as_ref(), cwd) => true,
        // Two working folders can map to the same project folder. A session then belongs only to the one that it ran
        // in.
        Some(own) => is_filed_under(cwd) && !(is_filed_under(own.as_ref()) && Path::new(own).is_dir()),
        None => is_filed_under(cwd),
    };
    let has_turn = || lenient::attempt(&session.path, job, has_turn_in(candidate, cwds, job)) == Some(true);
    if !head.is_session || !(cwds.is_empty() || cwds.iter().any(is_in) || (searches_turns && has_turn())) {
        return None;
    }
    let id = head.id.unwrap_or_else(|| session.id.clone());
    let title = head.title.filter(|title| !is_placeholder(title));
    Some(Row {
        cwd: head.cwd,
        preview: head.preview,
        title,
        ..Row::new(agent, id, session.path.clone(), modified, bytes)
    })
}

fn has_turn_in(candidate: &Candidate, cwds: &[&Path], job: &JobContext) -> Result<bool> {
    let quoted: Vec<_> = cwds.iter().map(|cwd| quote(&cwd.to_string_lossy())).collect();
    let words: Vec<_> = quoted.iter().map(String::as_str).collect();
    let reader = candidate.agent.reader();
    let find = |record: Value| reader.cwd_of(record).filter(|own| cwds.contains(&Path::new(own)));
    Ok(Input::open(&candidate.session.path, job)?.find_last(&words, find)?.is_some())
}

/// Counts the messages by importing the session. An import also finds a title in the middle of the file.
fn with_message_count(row: Row, job: &JobContext) -> Row {
    let read = || {
        import(
            row.format.reader(),
            &Input::open(&row.file_path, job)?.with_session(Some(row.id.clone())),
            Options::default(),
        )
    };
    match lenient::attempt(&row.file_path, job, read()) {
        Some(imported) => {
            Row { message_count: Some(imported.messages.len() as u32), title: imported.head.title.or(row.title), ..row }
        }
        None => row,
    }
}

/// Lists the sessions that can be repaired, without opening them. So the rows have no folder, title or first prompt.
pub fn unopened(backends: &Backends, job: &JobContext) -> Result<Vec<Row>> {
    let OnDisk { sessions, mut failures, .. } = on_disk(backends, job)?;
    let mut rows = Vec::new();
    for Session { agent, id, path } in sessions {
        job.step()?;
        match crate::fs::if_present(metadata_of(&path)) {
            Ok(Some(metadata)) => rows.push(Row::new(agent, id, path, modified(&metadata)?, metadata.len())),
            Ok(None) => {}
            Err(error) => failures.push(Error::at(&path, error)),
        }
    }
    for failure in failures {
        job.warn(failure.code(), failure.to_string());
    }
    Ok(rows)
}

fn modified(metadata: &Metadata) -> Result<Duration> {
    Ok(metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Fails for a path that a JavaScript string cannot hold, because the caller could never open that session.
fn metadata_of(path: &Path) -> io::Result<Metadata> {
    path.to_str().ok_or_else(|| io::Error::other("its path is not valid Unicode"))?;
    path.metadata()
}
