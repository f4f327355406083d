//! Claude Code's answers to `sessions/`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::files::{self, SubagentsById};
use super::places::{Places, config_dir_around};
use super::read::Transcripts;
use super::repair::{ClaudeTranscript, first_look};
use super::title::Title;
use super::{notices, process};
use crate::agents::keeper::{Description, Keeper, KeptFile, Listing, NoticeKind, ScrubNeed};
use crate::agents::picker::Picker;
use crate::error::Result;
use crate::import::Input;
use crate::import::reader::Reader;
use crate::jsonl::{Draft, Kind, Source};
use crate::os;
use crate::repair::{self, Options, Plan, Purpose, Report};
use crate::undo::{Journals, Shelf};
use crate::watch::Watch;

pub fn new(config_dir: PathBuf) -> Box<dyn Keeper> {
    Box::new(ConfigFolder { path: config_dir, beside: Mutex::default() })
}

pub struct ConfigFolder {
    path: PathBuf,
    /// For each project that has been listed, the subagents that lie beside its sessions.
    beside: Mutex<HashMap<PathBuf, Arc<SubagentsById>>>,
}

impl ConfigFolder {
    /// The session's subagents that lie beside it, and not in its own folder.
    pub(super) fn subagents_beside(&self, session: &Path, watch: &Watch) -> Result<Vec<PathBuf>> {
        let (Some(id), Some(project)) = (files::transcript_name(session), session.parent()) else {
            return Ok(Vec::new());
        };
        let listed = || self.beside.lock().unwrap_or_else(PoisonError::into_inner);
        let known = listed().get(project).cloned();
        let by_id = if let Some(known) = known {
            known
        } else {
            let found = Arc::new(files::subagents_in(project, watch)?);
            listed().insert(project.to_owned(), Arc::clone(&found));
            found
        };
        Ok(by_id.get(id).cloned().unwrap_or_default())
    }

    fn places(&self, path: &Path) -> Result<Places<'_>> {
        Places::of(path, os::real_path(path)?, &self.path)
    }

    /// Like `places`, for a file that may have been deleted.
    fn former_places(&self, path: &Path) -> Result<Places<'_>> {
        let real = match os::if_present(os::real_path(path))? {
            Some(real) => real,
            None => std::path::absolute(path)?,
        };
        Places::of(path, real, &self.path)
    }
}

impl Keeper for ConfigFolder {
    fn sessions(&self, watch: &Watch) -> Result<Listing> {
        files::sessions(&self.path, watch)
    }

    /// A session that lies one folder too deep has a home too.
    fn home_around(&self, path: &Path) -> Option<PathBuf> {
        config_dir_around(path, &self.path).or_else(|| config_dir_around(path.parent()?, &self.path))
    }

    fn claims(&self, path: &Path) -> Result<bool> {
        Ok(self.places(path)?.known_path()?.is_some())
    }

    /// Logs of `claude -p` have messages that are not chained, and other programs' rows can be chained with no message.
    fn recognises_surely(&self, input: &Input) -> Result<bool> {
        let mut is_found = false;
        input.records(|record| {
            let [type_, message, uuid, parent] = record.pick(["type", "message", "uuid", "parentUuid"]);
            let is_message = (type_.is("user") || type_.is("assistant")) && message.kind() == Kind::Object;
            is_found = is_message && uuid.is_present() && parent.is_present();
            !is_found
        })?;
        Ok(is_found)
    }

    fn known_path(&self, path: &Path) -> Result<PathBuf> {
        Ok(self.places(path)?.known_path()?.unwrap_or_else(|| path.to_owned()))
    }

    fn session_id(&self, known_path: &Path) -> String {
        let name = known_path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_suffix(".jsonl").unwrap_or(&name).to_owned()
    }

    fn file(&self, path: &Path) -> Result<Box<dyn KeptFile + '_>> {
        let places = self.places(path)?;
        Ok(Box::new(TranscriptFile { journals: places.journals(), places }))
    }

    fn subagents(&self, known_path: &Path, watch: &Watch) -> Result<Vec<PathBuf>> {
        if files::transcript_name(known_path).is_none() || files::is_subagent(known_path) {
            return Ok(Vec::new());
        }
        Ok([files::subagents_below(known_path)?, self.subagents_beside(known_path, watch)?].concat())
    }

    fn plan(&self, _: &Path, sources: Vec<Source>, purpose: Purpose) -> Result<Plan> {
        let transcript = ClaudeTranscript::survey(sources[0], purpose.options.mode)?;
        repair::plan(transcript, Draft::new(sources, false), purpose)
    }

    fn report_if_healthy(&self, _: &Path, sources: Vec<Source>, purpose: Purpose) -> Result<Option<Report>> {
        let transcript = ClaudeTranscript::survey(sources[0], purpose.options.mode)?;
        repair::report_if_healthy(transcript, Draft::new(sources, false), purpose)
    }

    fn scrub_need(&self, source: Source, options: &Options) -> Result<ScrubNeed> {
        first_look(source, options)
    }

    fn describe(&self, known_path: &Path, input: &Input) -> Result<Description> {
        let mut head = Transcripts.head(input)?;
        let mut notices = Vec::new();
        if !files::is_subagent(known_path) {
            notices = notices::of_marks(input)?;
            if let Some(title) = Title::of_large(input.source())?
                && head.title.as_ref() != Some(&title.text)
            {
                let detail = "Its title lies too far from the file's ends, so the picker shows it under another name.";
                notices.push(NoticeKind::Title.because(detail));
                head.title = Some(title.text);
            }
            if let Some(home) = self.home_around(known_path) {
                notices.append(&mut notices::of_place(known_path, &home, head.cwd.as_deref()));
            }
        }
        Ok(Description { title: head.title.or(head.preview), cwd: head.cwd, notices })
    }

    fn discard(&self, path: &Path, watch: &Watch) -> Result<usize> {
        let path = &self.former_places(path)?.known_path()?.unwrap_or_else(|| path.to_owned());
        let mut count = self.former_places(path)?.journals().discard(watch)?;
        for subagent in self.subagents(path, watch)? {
            count += self.places(&subagent)?.journals().discard(watch)?;
        }
        // The journals of subagents that have already been deleted are found below the session's name. A copy such as
        // `<id>.jsonl.bak` has no such folder: without its ending, it names the session itself.
        let folder = path.with_extension("");
        if files::transcript_name(path).is_some() && files::transcript_name(&folder).is_none() && !folder.is_file() {
            count += Places::of(&folder, folder.clone(), &self.path)?.journals().discard_below()?;
        }
        Ok(count)
    }

    fn discard_by_id(&self, id: &str, watch: &Watch) -> Result<usize> {
        let mut count = 0;
        for transcript in Shelf::transcripts_in_projects(&self.path, &format!("{id}.jsonl"))? {
            count += self.discard(&transcript, watch)?;
        }
        Ok(count)
    }

    fn picker(&self) -> Option<&dyn Picker> {
        Some(self)
    }
}

struct TranscriptFile<'a> {
    places: Places<'a>,
    journals: Journals,
}

impl KeptFile for TranscriptFile<'_> {
    fn journals(&self) -> &Journals {
        &self.journals
    }

    fn refuse_if_running(&self, watch: &Watch) -> Result<()> {
        process::refuse_if_any(self.places.clients(watch)?)
    }
}
