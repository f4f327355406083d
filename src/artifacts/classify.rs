//! Decides which files below `projects/` the session store handles itself, so that we do not copy them. The store
//! reconciles (syncs) certain transcripts, and keeps bookkeeping files. Paths are given as lists of names below
//! `projects/`.

use crate::agents::claude::is_uuid;

pub const METADATA_SUFFIX: &str = ".meta.json";
pub const TRANSCRIPT_SUFFIX: &str = ".jsonl";

/// Identifies a transcript in a session store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct SessionKey {
    pub project_key: String,
    pub session_id: String,
    pub subpath: Option<String>,
}

/// Returns whether `name` is one of the store's bookkeeping files, which are never copied or reported.
pub fn is_store_bookkeeping(name: &str) -> bool {
    [".summary.json", ".lock", ".tail-quarantine"].iter().any(|ending| name.ends_with(ending)) || name.contains(".tmp-")
}

/// Returns the key under which the store reconciles `<folders>/<stem>.jsonl`, or `None` if the store ignores that file.
pub fn reconciled_key(folders: &[String], stem: &str) -> Option<SessionKey> {
    let (project, session_id, subpath) = match folders {
        [project] if is_uuid(stem) => (project, stem, None),
        [project, session, below @ ..] if is_reconciled_in_session(below, stem) => {
            let names: Vec<_> = below.iter().map(String::as_str).chain([stem]).collect();
            (project, session.as_str(), Some(names.join("/")))
        }
        _ => return None,
    };
    Some(SessionKey { project_key: project.clone(), session_id: session_id.to_owned(), subpath })
}

/// Returns whether the store reconciles a transcript inside a session's folder. `below` lists the folders between the
/// session's folder and the file.
fn is_reconciled_in_session(below: &[String], stem: &str) -> bool {
    let [first, deeper @ ..] = below else { return stem == "world" };
    if first != "subagents" {
        return false;
    }
    match stem.strip_prefix("agent-") {
        Some(id) => !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
        None => stem == "journal" && !deeper.is_empty(),
    }
}
