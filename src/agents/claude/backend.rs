//! Claude Code's `SessionBackend`, through which the agent-neutral code lists, locates, describes and repairs its
//! sessions.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::files::{self, SubagentsById};
use super::places::Places;
use super::read::ClaudeReader;
use super::repair::ClaudeTranscript;
use super::title::Title;
use super::{Record, RecordKind, notices, profile};
use crate::agents::backend::{
    ClientGuard, Description, Links, Listing, RecordClass, Relatives, SessionBackend, SessionFile,
};
use crate::agents::notice::NoticeKind;
use crate::agents::{Agent, Homes};
use crate::error::Result;
use crate::import::Input;
use crate::import::reader::Reader;
use crate::job::JobContext;
use crate::jsonl::{Draft, Source, Value};
use crate::repair::{self, Plan, RepairContext};

pub fn new(homes: &Homes) -> Box<dyn SessionBackend> {
    Box::new(ConfigFolder::new(homes.home(Agent::Claude), homes))
}

/// A Claude Code config folder, such as `~/.claude`.
pub struct ConfigFolder {
    pub(super) path: PathBuf,
    pub(super) pinned_project: Option<String>,
    /// Caches, for each project that has been listed, the subagent transcripts that are directly in the project folder.
    beside: Mutex<HashMap<PathBuf, Arc<SubagentsById>>>,
}

impl ConfigFolder {
    pub(super) fn new(path: PathBuf, homes: &Homes) -> Self {
        Self { path, pinned_project: profile::pinned_project(homes), beside: Mutex::default() }
    }

    /// Returns the session's subagent transcripts that are next to its own transcript, where clients before 2.1 put
    /// them.
    pub(super) fn subagents_beside(&self, session: &Path, job: &JobContext) -> Result<Vec<PathBuf>> {
        let (Some(id), Some(project)) = (files::transcript_name(session), session.parent()) else {
            return Ok(Vec::new());
        };
        let listed = || crate::job::lock(&self.beside);
        let known = listed().get(project).cloned();
        let by_id = if let Some(known) = known {
            known
        } else {
            let found = Arc::new(files::subagents_in(project, job)?);
            listed().insert(project.to_owned(), Arc::clone(&found));
            found
        };
        Ok(by_id.get(id).cloned().unwrap_or_default())
    }
}

impl SessionBackend for ConfigFolder {
    fn list(&self, home: &Path, job: &JobContext) -> Listing {
        files::sessions(home, job)
    }

    fn locate(&self, path: &Path, links: Links) -> Result<SessionFile> {
        let places = Places::new(path, &self.path)?;
        if links == Links::Search
            && let Some(linked) = places.path_through_link()?
        {
            return self.locate(&linked, Links::Ignore);
        }
        places.into_file(path)
    }

    fn relatives(&self, file: &SessionFile, with_subagents: bool, job: &JobContext) -> Result<Relatives> {
        let mut relatives = Relatives::default();
        if with_subagents && files::transcript_name(&file.path).is_some() && !files::is_subagent(&file.path) {
            relatives.subagents = files::subagents_below(&file.path)?;
            relatives.subagents.append(&mut self.subagents_beside(&file.path, job)?);
        }
        Ok(relatives)
    }

    fn guard(&self, file: &SessionFile, is_forced: bool, job: &JobContext) -> Result<ClientGuard> {
        match Places::new(&file.path, &self.path)?.fail_if_open(job) {
            Err(error) if !is_forced => Err(error),
            outcome => Ok(ClientGuard { is_client_open: outcome.is_err(), lock: None }),
        }
    }

    fn plan(&self, _: &Path, sources: Vec<Source>, repair_context: RepairContext) -> Result<Plan> {
        let transcript = ClaudeTranscript::survey(sources[0], repair_context.options.mode)?;
        repair::plan(transcript, Draft::new(sources, false), repair_context)
    }

    fn describe(&self, file: &SessionFile, input: &Input) -> Result<Description> {
        let mut head = ClaudeReader.head(input)?;
        let mut notices = Vec::new();
        if !files::is_subagent(&file.path) {
            notices = notices::from_content(input)?;
            // The picker reads a small file whole, so it can miss a title only in a large one.
            if input.source().len > 2 * notices::PICKER_READ_BYTES
                && let Some(title) = Title::read(input.source())?
                && head.title.as_ref() != Some(&title.text)
            {
                let detail = "The title is too far from both ends of the file, so the picker shows another name.";
                notices.push(NoticeKind::Title.because(detail));
                head.title = Some(title.text);
            }
            if file.is_in_home {
                notices.append(&mut notices::from_location(
                    &file.path,
                    &file.store.home,
                    head.cwd.as_deref(),
                    self.pinned_project.as_deref(),
                ));
            }
        }
        Ok(Description { title: head.title.or(head.preview), cwd: head.cwd, notices, ..Description::default() })
    }

    /// Recognises only a record that has both a message and a parent link. Logs of `claude -p` have messages without
    /// links, and other programs' rows can have links without a message.
    fn classify(&self, value: Value) -> RecordClass {
        let [type_, message, uuid, parent] = value.pick(["type", "message", "uuid", "parentUuid"]);
        let is_message = type_.is_any(&["user", "assistant"]) && message.is_object();
        if !(is_message && uuid.is_present() && parent.is_present()) {
            return RecordClass::Unknown;
        }
        let record = Record::new(value);
        if record.kind == RecordKind::Assistant && !record.flags.is_synthetic {
            RecordClass::Reply
        } else {
            RecordClass::Own
        }
    }
}
