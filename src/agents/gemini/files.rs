//! Finds Gemini CLI's chats, which are saved as `tmp/<project>/chats/session-<time>-<start of id>.json[l]`, and works
//! out each project's working directory.

use std::collections::BTreeMap;
use std::path::Path;

use crate::agents::digest::sha256;
use crate::import::lenient;
use crate::import::reader::{Catalog, CatalogEntry};
use crate::job::JobContext;
use crate::jsonl::{self, Parser};

/// Lists the chats, without the subagents in deeper folders. A chat can have several copies, because resuming a `.json`
/// creates a `.jsonl`, and a hashed project folder is copied when it gets a name. The copy in the newest format is
/// listed, and among those the newest file.
pub fn catalog<'a>(home: &Path, job: &'a JobContext) -> Catalog<'a> {
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for project in lenient::children(&home.join("tmp"), job) {
        for chat in lenient::children(&project.path().join("chats"), job) {
            let name = chat.file_name().to_string_lossy().into_owned();
            let stem = name.strip_suffix(".jsonl").or(name.strip_suffix(".json"));
            if let Some(stem) = stem.filter(|stem| stem.starts_with("session-")) {
                copies.entry(stem.to_owned()).or_default().push(chat.path());
            }
        }
    }
    let rank = |path: &std::path::PathBuf| {
        let written = lenient::attempt(path, job, path.metadata().and_then(|file| file.modified()).map_err(Into::into));
        let is_hashed = project_of(path).and_then(Path::file_name).is_some_and(|name| name.len() == 64);
        (path.extension().is_some_and(|extension| extension == "jsonl"), !is_hashed, written)
    };
    let listed = |(stem, mut paths): (String, Vec<_>)| {
        paths.sort_by_cached_key(rank);
        paths.pop().map(|path| CatalogEntry::file(stem, path))
    };
    let sessions = copies.into_iter().filter_map(listed).collect();
    Catalog { is_filed_under, ..Catalog::from_files(sessions, job, &super::GeminiReader) }
}

fn project_of(chat: &Path) -> Option<&Path> {
    chat.ancestors().take(3).find(|folder| folder.ends_with("chats"))?.parent()
}

/// Returns whether the chat's project folder is named by the digest of `cwd`, as in older releases.
fn is_filed_under(chat: &Path, cwd: &Path) -> bool {
    project_of(chat).zip(cwd.to_str()).is_some_and(|(project, cwd)| project.ends_with(sha256(cwd)))
}

/// Returns a chat's working directory, which the chat itself does not save. It comes from the project's
/// `.project_root`, or else from `projects.json` in the home.
pub fn cwd_of(chat: &Path, job: &JobContext) -> Option<String> {
    let chat = lenient::attempt(chat, job, std::path::absolute(chat).map_err(Into::into))?;
    let project = project_of(&chat)?;
    if let Some(root) = lenient::side_file(&project.join(".project_root"), job).filter(|root| !jsonl::is_blank(root)) {
        return Some(jsonl::trim(&root).to_owned());
    }
    let name = project.file_name()?.to_str()?;
    let list = project.parent()?.with_file_name("projects.json");
    let list = lenient::side_file(&list, job)?;
    let mut parser = Parser::default();
    let mut projects = parser.parse(list.as_bytes())?.get("projects").fields();
    projects.find_map(|(cwd, folder)| cwd.text().filter(|cwd| folder.is(name) || sha256(cwd) == name))
}
