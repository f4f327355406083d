//! Codex's `SessionBackend`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::config::Config;
use super::files::{self, Lineage};
use super::notices;
use super::process::{self, WriterLock};
use super::read::{Rollouts, titles_in};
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
    Box::new(Home { path: homes.home(Agent::Codex), settings: OnceLock::new() })
}

struct Home {
    path: PathBuf,
    /// Read when the first of its threads is described.
    settings: OnceLock<Settings>,
}

/// What a home says of all its threads.
struct Settings {
    /// By thread id.
    titles: HashMap<String, String>,
    /// `None` if the settings are not valid, so that nothing can be said.
    config: Option<Config>,
}

impl Settings {
    fn of(home: &Path, job: &JobContext) -> Self {
        Self { titles: titles_in(home, job), config: Config::read(home, job).ok() }
    }
}

impl SessionBackend for Home {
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
        let ancestors = ancestors.into_iter().map(|one| (one.path, one.base.end_offset.unwrap_or(u64::MAX))).collect();
        Ok(Relatives { subagents: Vec::new(), ancestors, is_incomplete })
    }

    /// Codex would write every later turn to the replaced file, so forcing does not apply.
    fn guard(&self, file: &SessionFile, _: bool, job: &JobContext) -> Result<ClientGuard> {
        let lock = match WriterLock::path_for(&file.path).map(|path| WriterLock::take(&path, job)).transpose() {
            Err(Error::CodexLive) => {
                return Err(process::daemon_error(&file.store.home, job).unwrap_or(Error::CodexLive));
            }
            lock => lock?,
        };
        // Older clients take no lock, and the open file is the only sign of them.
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
        let head = Rollouts.head(input)?;
        let of_other_home;
        let settings = match &file.store.home {
            _ if !file.is_in_home => None,
            home if *home == self.path => Some(self.settings.get_or_init(|| Settings::of(home, input.job))),
            home => {
                of_other_home = Settings::of(home, input.job);
                Some(&of_other_home)
            }
        };
        let title = settings.and_then(|settings| settings.titles.get(&file.id));
        let title = title.filter(|title| !title.is_empty()).cloned();
        let config = settings.and_then(|settings| settings.config.as_ref());
        let notices = notices::of(&file.path, input, &head, config)?;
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
