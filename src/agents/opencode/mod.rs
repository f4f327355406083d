//! Reads opencode sessions, from the database of 1.x or 2.x, or from the JSON that `opencode export` prints.
//!
//! `database` queries the rows, `v1` and `v2` convert each version's messages into items, and `replay` tracks undo and
//! compaction for both versions.

mod database;
mod replay;
#[cfg(test)]
mod tests;
mod v1;
mod v2;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use database::{Database, SessionRow};
use foldhash::HashMap;
use replay::SessionReplay;

use crate::agents::{Homes, Profile};
use crate::error::{Error, Result};
use crate::import::reader::{Catalog, CatalogEntry, Head, RawConversation, Reader};
use crate::import::{Input, Options, lenient, time};
use crate::job::JobContext;
use crate::jsonl::{Parser, Value};

pub static PROFILE: Profile = Profile {
    name: "opencode",
    title: "opencode",
    variables: &["XDG_DATA_HOME", "OPENCODE_DB"],
    places,
    reader: &OpencodeReader,
    target: None,
    backend: None,
};

fn places(homes: &Homes) -> Vec<PathBuf> {
    let data = homes.variables.get("XDG_DATA_HOME");
    let mut place = data.map_or_else(|| homes.user_home.join(".local").join("share"), PathBuf::from).join("opencode");
    place.extend(homes.variables.get("OPENCODE_DB"));
    vec![place]
}

struct OpencodeReader;

impl Reader for OpencodeReader {
    fn recognises(&self, record: Value) -> bool {
        is_export(record)
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        read_while(input, options, |_| true)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        Ok(read_while(input, Options::default(), |head| head.preview.is_none())?.head)
    }

    /// Lists the sessions in `home`, which is either one database, or the data folder with a database for each release
    /// channel.
    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        let is_file = lenient::attempt(home, job, home.metadata().map_err(Into::into)).map(|home| home.is_file());
        let paths = match is_file {
            Some(true) => vec![home.to_owned()],
            Some(false) => {
                let files = lenient::ending_in(".db", home, job).into_iter();
                files
                    .filter(|(name, _)| name == "opencode" || name.starts_with("opencode-"))
                    .map(|(_, path)| path)
                    .collect()
            }
            None => Vec::new(),
        };
        let mut listed = Vec::new();
        let mut databases = HashMap::default();
        for path in paths {
            let open = || {
                let database = Database::open(&path)?;
                Ok((database.top_level_sessions(job)?, database))
            };
            if let Some((sessions, database)) = lenient::attempt(&path, job, open()) {
                listed.extend(sessions.into_iter().map(|(id, at)| CatalogEntry {
                    id,
                    path: path.clone(),
                    modified_at: Some(at),
                }));
                databases.insert(path, Mutex::new(database));
            }
        }
        Catalog::new(listed, move |listed| {
            let database = crate::job::lock(&databases[&listed.path]);
            let session = database.session(&listed.id)?;
            Ok(read_session(&database, &session, Options::default(), job, |head| head.preview.is_none())?.head)
        })
    }
}

fn is_export(value: Value) -> bool {
    let [info, messages] = value.pick(["info", "messages"]);
    messages.is_array() && info.get("id").bytes().is_some_and(|id| id.starts_with(b"ses"))
}

/// Drops the placeholder `New session - <time>`, which opencode uses until it has generated a title.
fn real_title(title: Option<String>) -> Option<String> {
    title.filter(|title| !title.is_empty() && !title.starts_with("New session - "))
}

fn read_while(input: &Input, options: Options, should_continue: fn(&Head) -> bool) -> Result<RawConversation> {
    if input.is_database()
        && let Some(path) = &input.path
    {
        let database = Database::open(path)?;
        let session = database.session(input.session_id.as_deref().ok_or(Error::SessionIdRequired)?)?;
        return read_session(&database, &session, options, input.job, should_continue);
    }
    let mut export = None;
    let mut others = 0;
    let unreadable = input.document_or_records(|record| {
        if export.is_none() && is_export(record) {
            export = Some(read_export(record, options));
        } else {
            others += 1;
        }
        true
    })?;
    let mut gathered = export.unwrap_or_default();
    if let Some((asked, own)) = input.session_id.as_ref().zip(gathered.head.id.as_ref())
        && asked != own
    {
        return Err(Error::NoSuchSession(asked.clone()));
    }
    gathered.dropped.records += unreadable + others;
    Ok(gathered)
}

/// Reads a session from the database. Reading stops after any message for which `should_continue` returns false.
fn read_session(
    database: &Database,
    session: &SessionRow,
    options: Options,
    job: &JobContext,
    should_continue: fn(&Head) -> bool,
) -> Result<RawConversation> {
    let mut replay = SessionReplay::new(Parser::default().parse(&session.revert).unwrap_or_default(), options);
    replay.gathered.head.id = Some(session.id.clone());
    database.replay(session, &mut replay, job, should_continue)?;
    Ok(replay.finish(session.directory.clone(), real_title(session.title.clone()), session.created_at))
}

fn read_export(export: Value, options: Options) -> RawConversation {
    let [info, messages] = export.pick(["info", "messages"]);
    let [revert, directory, location, title, times] = info.pick(["revert", "directory", "location", "title", "time"]);
    let id_of = |value: Value| value.get("id").text_or_empty();
    let mut replay = SessionReplay::new(revert, options);
    replay.gathered.head.id = info.get("id").text();
    for message in messages.items() {
        let [info, parts, type_] = message.pick(["info", "parts", "type"]);
        if info.is_present() {
            let mut message = v1::MessageReader::new(&mut replay, id_of(info), info);
            for part in parts.items() {
                message.add(&id_of(part), part);
            }
            message.finish();
        } else {
            v2::add(&mut replay, id_of(message), &type_.text_or_empty(), message, None, &|_| None);
        }
    }
    let cwd = directory.or(location.get("directory")).non_empty_text();
    replay.finish(cwd, real_title(title.text()), time::parse(times.get("created")))
}
