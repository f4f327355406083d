//! Whose job each file below `projects/` is. A path is given as its names from there down.

use crate::agents::claude::is_uuid;

pub const METADATA_SUFFIX: &str = ".meta.json";
pub const TRANSCRIPT_SUFFIX: &str = ".jsonl";

/// Where a transcript is kept in a session store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionKey {
    pub project_key: String,
    pub session_id: String,
    pub subpath: Option<String>,
}

/// The store's own bookkeeping, which is never carried and never reported.
pub fn is_stores_own(name: &str) -> bool {
    [".summary.json", ".lock", ".tail-quarantine"].iter().any(|ending| name.ends_with(ending)) || name.contains(".tmp-")
}

/// The key under which the store reconciles `<folders>/<stem>.jsonl`, if it does.
pub fn reconciled_key(folders: &[String], stem: &str) -> Option<SessionKey> {
    let is_agent =
        |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let key = |project: &String, session: &str, subpath| SessionKey {
        project_key: project.clone(),
        session_id: session.to_owned(),
        subpath,
    };
    match folders {
        [project] => is_uuid(stem).then(|| key(project, stem, None)),
        [project, session, below @ ..] => {
            let is_reconciled = match below {
                [] => stem == "world",
                [first, deeper @ ..] => {
                    first == "subagents"
                        && (stem.strip_prefix("agent-").is_some_and(is_agent)
                            || (stem == "journal" && !deeper.is_empty()))
                }
            };
            let subpath = || below.iter().map(String::as_str).chain([stem]).collect::<Vec<_>>().join("/");
            is_reconciled.then(|| key(project, session, Some(subpath())))
        }
        [] => None,
    }
}
