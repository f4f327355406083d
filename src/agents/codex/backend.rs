//! Implements `SessionBackend` for Codex. The shared repair and undo code uses it to find, lock and describe rollouts.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::config::Config;
use super::files::{self, Lineage};
use super::notices;
use super::process::{self, WriterLock};
use super::read::{CodexReader, read_titles};
use super::record::RolloutLine;
use super::repair::CodexTranscript;
use crate::agents::backend::{
    ClientGuard, Description, Links, Listing, RecordClass, Relatives, SessionBackend, SessionFile,
};
use crate::agents::{Agent, Homes};
use crate::error::{Error, Result};
use crate::fs::{self, Original, Walk};
use crate::import::Input;
use crate::import::reader::Reader;
use crate::job::JobContext;
use crate::jsonl::{Source, Value};
use crate::repair::{self, Plan, RepairContext};
use crate::undo::{Ending, Journal, Journals, Store};

pub fn new(homes: &Homes) -> Box<dyn SessionBackend> {
    Box::new(CodexBackend { path: homes.home(Agent::Codex), info: OnceLock::new() })
}

struct CodexBackend {
    path: PathBuf,
    /// The titles and settings in `path`, which are read when the first thread is described.
    info: OnceLock<HomeInfo>,
}

/// The titles and settings that apply to all threads in one Codex home.
struct HomeInfo {
    /// Maps a thread's id to its title.
    titles: HashMap<String, String>,
    /// This is `None` if config.toml is unreadable or invalid. The notices that depend on it are then skipped.
    config: Option<Config>,
}

impl HomeInfo {
    fn read(home: &Path, job: &JobContext) -> Self {
        Self { titles: read_titles(home, job), config: Config::read(home, job).ok() }
    }
}

impl SessionBackend for CodexBackend {
    fn list(&self, home: &Path, job: &JobContext) -> Listing {
        let mut walk = Walk::default();
        let [sessions, archived] =
            files::FOLDERS.map(|folder| files::threads_below(&home.join(folder), &mut walk, job));
        Listing { sessions, archived, walk }
    }

    fn locate(&self, path: &Path, _: Links) -> Result<SessionFile> {
        let real = fs::real_or_absolute(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut known = None;
        let mut places = Vec::new();
        for spelling in [std::path::absolute(path)?, real.clone()] {
            let (Some(id), Some(home)) = (files::thread_id(&spelling), files::home_of(&spelling)) else { continue };
            let store = Agent::Codex.store(home.to_owned());
            if known.as_ref().is_none_or(|(_, first): &(PathBuf, Store)| first.home != store.home) {
                // Journals are filed under the plain file's name, since Codex compresses rollouts.
                let plain = if files::is_plain(&spelling) { spelling.clone() } else { spelling.with_extension("") };
                places.push((store.session(id), plain));
            }
            known.get_or_insert((spelling, store));
        }
        let is_in_home = known.is_some();
        let (known, store) = known.unwrap_or_else(|| (real.clone(), Agent::Codex.store(self.path.clone())));
        Ok(SessionFile {
            id: files::thread_id(&known).or(name.strip_suffix(".jsonl")).unwrap_or(&name).to_owned(),
            path: known,
            store,
            is_in_home,
            is_claimed: files::thread_id(path).is_some(),
            is_subagent: false,
            side_folder: None,
            journals: Journals::new(real, places),
        })
    }

    fn relatives(&self, file: &SessionFile, _: bool, job: &JobContext) -> Result<Relatives> {
        let input = Input::open(&file.path, job)?;
        let Lineage { ancestors, is_incomplete, .. } = Lineage::read(&input)?;
        let ancestors = ancestors
            .into_iter()
            .map(|ancestor| (ancestor.path, ancestor.base.end_offset.unwrap_or(u64::MAX)))
            .collect();
        Ok(Relatives { subagents: Vec::new(), ancestors, is_incomplete })
    }

    /// Takes Codex's lock on the thread, and fails if Codex has the thread open. Forcing does not skip this check,
    /// because Codex would write every later turn to the old, deleted file.
    fn guard(&self, file: &SessionFile, _: bool, job: &JobContext) -> Result<ClientGuard> {
        let lock = match WriterLock::path_for(&file.path).map(|path| WriterLock::take(&path, job)).transpose() {
            Err(Error::CodexLive) => {
                return Err(process::daemon_error(&file.store.home, job).unwrap_or(Error::CodexLive));
            }
            lock => lock?,
        };
        // Older clients take no lock, so also check that no process has the file open for writing.
        let target = &file.journals.target;
        if !Original::open(target)?.wait_for_writers(target, job)? {
            return Err(Error::CodexLive);
        }
        Ok(ClientGuard { is_client_open: false, lock: Some(Box::new(lock)) })
    }

    fn plan(&self, path: &Path, sources: Vec<Source>, repair_context: RepairContext) -> Result<Plan> {
        let draft = CodexTranscript::draft(sources);
        repair::plan(CodexTranscript::survey(path, &draft)?, draft, repair_context)
    }

    fn describe(&self, file: &SessionFile, input: &Input) -> Result<Description> {
        let head = CodexReader.head(input)?;
        let other_home;
        let info = match &file.store.home {
            _ if !file.is_in_home => None,
            home if *home == self.path => Some(self.info.get_or_init(|| HomeInfo::read(home, input.job))),
            home => {
                other_home = HomeInfo::read(home, input.job);
                Some(&other_home)
            }
        };
        let title = info.and_then(|info| info.titles.get(&file.id));
        let title = title.filter(|title| !title.is_empty()).cloned();
        let config = info.and_then(|info| info.config.as_ref());
        let notices = notices::collect(&file.path, input, &head, config)?;
        let configured_model = config.and_then(Config::model).map(str::to_owned);
        let configured_provider = config.map(|config| config.provider().to_owned());
        Ok(Description {
            title: title.or(head.title).or(head.preview),
            cwd: head.cwd,
            notices,
            configured_model,
            configured_provider,
        })
    }

    fn classify(&self, record: Value) -> RecordClass {
        match RolloutLine::new(record) {
            RolloutLine::Response(item) if item.get("role").is("assistant") || item.get("name").is_present() => {
                RecordClass::Reply
            }
            RolloutLine::Unknown => RecordClass::Unknown,
            _ => RecordClass::Own,
        }
    }

    fn ending(&self, file: &SessionFile, journal: &Journal, len: u64, job: &JobContext) -> Ending {
        let Journal { before, after, .. } = journal;
        if after.len > before.len && (len > after.len || files::may_be_inherited_past(&file.path, before.len, job)) {
            return Ending::Padded;
        }
        Ending::AsItWas
    }
}
