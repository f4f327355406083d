//! The sessions of all agents, newest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::format::{Format, Found};
use super::{FORMATS, Input};
use crate::error::Result;
use crate::parallel::Crew;
use crate::watch::Watch;

const FILES_PER_THREAD: usize = 32;

#[derive(Debug, Deserialize)]
pub struct Query {
    /// Each agent's home folder, by the name of its format.
    pub homes: BTreeMap<String, PathBuf>,
    pub cwd: Option<PathBuf>,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub format: &'static str,
    pub id: String,
    pub file_path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    pub modified_at: u64,
    pub bytes: u64,
}

struct Candidate<'a> {
    format: &'static Format,
    found: &'a Found,
    neighbours: &'a [Found],
    modified: SystemTime,
    bytes: u64,
}

/// Files are opened newest first, and only until `limit` rows are found. One that cannot be read is passed over.
///
/// # Errors
/// Only when the call is given up.
pub fn list(query: &Query, watch: &Watch) -> Result<Vec<Row>> {
    let mut files = Vec::new();
    for format in FORMATS {
        if let Some(home) = query.homes.get(format.name) {
            files.push((format, (format.find)(home, watch)?));
        }
    }
    let mut candidates = Vec::new();
    for (format, neighbours) in &files {
        for found in neighbours.iter().filter(|found| !found.is_superseded && found.path.to_str().is_some()) {
            watch.step()?;
            if let Ok(metadata) = found.path.metadata() {
                candidates.push(Candidate {
                    format,
                    found,
                    neighbours,
                    modified: metadata.modified()?,
                    bytes: metadata.len(),
                });
            }
        }
    }
    candidates.sort_by_key(|candidate| Reverse(candidate.modified));

    let resolved = query.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok());
    let cwds: Vec<&Path> = query.cwd.iter().chain(&resolved).map(PathBuf::as_path).collect();
    let (mut rows, mut rest) = (Vec::new(), &candidates[..]);
    let limit = query.limit.unwrap_or(usize::MAX);
    while rows.len() < limit && !rest.is_empty() {
        let (batch, later) = rest.split_at(rest.len().min(limit - rows.len()));
        let read = |batch: Vec<&Candidate>| {
            batch.into_iter().filter_map(|candidate| row(candidate, &cwds, watch)).collect::<Vec<_>>()
        };
        rows.extend(
            Crew::for_parts(batch.len() / FILES_PER_THREAD)
                .map_split(batch.iter().collect(), read)
                .into_iter()
                .flatten(),
        );
        watch.step()?;
        rest = later;
    }
    Ok(rows)
}

fn row(candidate: &Candidate, cwds: &[&Path], watch: &Watch) -> Option<Row> {
    let Candidate { format, found, neighbours, modified, bytes } = *candidate;
    let head = (format.head)(&Input::open(&found.path, watch).ok()?, neighbours).ok()?;
    let is_in = |&cwd: &&Path| {
        head.cwd.as_ref().map_or_else(|| (format.is_filed_under)(&found.path, cwd), |own| Path::new(own) == cwd)
    };
    (head.is_session && (cwds.is_empty() || cwds.iter().any(is_in))).then(|| Row {
        format: format.name,
        id: found.id.clone(),
        file_path: found.path.clone(),
        cwd: head.cwd,
        preview: head.preview,
        modified_at: modified.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64),
        bytes,
    })
}
