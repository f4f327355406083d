//! Reads pi sessions. A session is a tree of entries, and pi resumes from the entry that was written last.
//!
//! `message` converts each entry into items, and `tree` works out which entries pi would send.

mod message;
mod tree;

use std::path::{Path, PathBuf};

use tree::Tree;

use crate::agents::{Homes, Profile};
use crate::error::Result;
use crate::import::reader::{Catalog, CatalogEntry, Head, RawConversation, Reader};
use crate::import::{Input, Options, lenient, time};
use crate::job::JobContext;
use crate::jsonl::{Parser, Value};

pub static PROFILE: Profile = Profile {
    name: "pi",
    title: "pi",
    variables: &["PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"],
    places,
    reader: &PiReader,
    target: None,
    backend: None,
};

fn places(homes: &Homes) -> Vec<PathBuf> {
    let expanded = |variable| homes.variables.get(variable).map(|path| homes.expand(path.as_ref()));
    let mut places = vec![expanded("PI_CODING_AGENT_DIR").unwrap_or_else(|| homes.user_home.join(".pi").join("agent"))];
    places.extend(expanded("PI_CODING_AGENT_SESSION_DIR"));
    places
}

struct PiReader;

impl Reader for PiReader {
    /// Recognises pi only by its header or by a field that is unique to it, because other agents also write linked
    /// `message` entries.
    fn recognises(&self, record: Value) -> bool {
        let [type_, id, cwd, message] = record.pick(["type", "id", "cwd", "message"]);
        let is_own_message = message.get("role").is("toolResult") || message.get("stopReason").is_present();
        (type_.is("session") && id.is_present() && cwd.is_present()) || (type_.is("message") && is_own_message)
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        let mut gathered = RawConversation::default();
        let mut tree = Tree::new(options);
        gathered.dropped.records += input.records(|record| {
            observe(&mut gathered.head, record);
            time::keep_earliest(&mut gathered.started_at, time::parse(record.get("timestamp")));
            if record.get("type").is_string() {
                let items = message::entry_items(record, options);
                gathered.head.observe(&items);
                tree.add(record, items);
            } else {
                gathered.dropped.records += 1;
            }
            true
        })?;

        tree.into_ledger().finish(options.history, &mut gathered);
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        let mut head = Head::default();
        input.records(|record| {
            observe(&mut head, record);
            head.observe(&message::entry_items(record, Options::default()));
            head.preview.is_none()
        })?;
        input.records_at_ends(&["\"session_info\""], |record| observe(&mut head, record))?;
        Ok(head)
    }

    /// Lists `sessions/<project>/<time>_<id>.jsonl`. Sessions can also be directly in a configured folder, or directly
    /// in the home, where pi 0.30.0 wrote them. Extensions keep their subagents in deeper folders, which are not
    /// listed.
    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        let projects = lenient::children(&home.join("sessions"), job).into_iter().map(|project| project.path());
        let folders = projects.chain([home.to_owned()]).chain(configured_folder(home, job));
        let files = folders.flat_map(|folder| lenient::ending_in(".jsonl", &folder, job));
        let listed =
            |(name, path): (String, _)| CatalogEntry::file(name.split_once('_').map_or(&*name, |(_, id)| id), path);
        Catalog::from_files(files.map(listed).collect(), job, &Self)
    }
}

/// Updates `head` from the session's header, or from an entry that names the session.
fn observe(head: &mut Head, record: Value) {
    let [type_, id, cwd, name] = record.pick(["type", "id", "cwd", "name"]);
    if type_.is("session") && head.id.is_none() {
        head.id = id.non_empty_text();
        head.cwd = cwd.non_empty_text();
    } else if type_.is("session_info") {
        head.title = name.non_empty_text();
    }
}

/// Returns the folder in the `sessionDir` setting. A relative path is ignored, because it means a different folder in
/// each project.
fn configured_folder(home: &Path, job: &JobContext) -> Option<PathBuf> {
    let settings = lenient::side_file(&home.join("settings.json"), job)?;
    let folder = PathBuf::from(Parser::default().parse(settings.as_bytes())?.get("sessionDir").text()?);
    match folder.strip_prefix("~") {
        Ok(below_home) => Some(std::env::home_dir()?.join(below_home)),
        Err(_) if folder.is_absolute() => Some(folder),
        Err(_) => None,
    }
}
