//! Codex's answers to `sessions/`.

use std::any::Any;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::files::{self, Lineage};
use super::notices::{self, Providers};
use super::process::{self, WriterLock};
use super::read::{Rollouts, titles_in};
use super::repair::CodexTranscript;
use crate::agents::keeper::{Ancestor, Description, Keeper, KeptFile, Lengths, Listing};
use crate::error::Result;
use crate::import::Input;
use crate::import::reader::Reader;
use crate::jsonl::{Original, Source};
use crate::os;
use crate::repair::{self, Plan, Purpose, Report};
use crate::undo::{Ending, Journals, Shelf};
use crate::watch::Watch;

pub fn new(home: PathBuf) -> Box<dyn Keeper> {
    Box::new(Home { path: home, settings: OnceLock::new() })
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
    providers: Option<Providers>,
}

impl Settings {
    fn of(home: &Path, watch: &Watch) -> Self {
        Self { titles: titles_in(home, watch), providers: Providers::of(home, watch) }
    }
}

impl Home {
    fn threads_in(&self, folder: &str, watch: &Watch) -> Result<Listing> {
        let mut listing = Listing::default();
        let (mut paths, mut folders) = (Vec::new(), vec![self.path.join(folder)]);
        while let Some(folder) = folders.pop() {
            watch.step()?;
            match os::children(&folder) {
                Err(error) => listing.failures.push(error),
                Ok(entries) => {
                    for entry in entries {
                        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                        if is_folder { &mut folders } else { &mut paths }.push(entry.path());
                    }
                }
            }
        }
        let current = files::rollouts_among(paths).into_iter().filter(|rollout| !rollout.is_superseded);
        listing.sessions = current.map(|rollout| (rollout.thread_id, rollout.path)).collect();
        Ok(listing)
    }
}

impl Keeper for Home {
    fn sessions(&self, watch: &Watch) -> Result<Listing> {
        self.threads_in(files::SESSIONS, watch)
    }

    fn strays(&self, watch: &Watch) -> Result<Listing> {
        self.threads_in(files::ARCHIVED, watch)
    }

    fn home_around(&self, path: &Path) -> Option<PathBuf> {
        home_of(path).map(Path::to_owned)
    }

    fn claims(&self, path: &Path) -> Result<bool> {
        Ok(files::thread_id(path).is_some())
    }

    fn known_path(&self, path: &Path) -> Result<PathBuf> {
        Ok(RolloutFile::at(path, os::real_path(path)?)?.known)
    }

    fn session_id(&self, known_path: &Path) -> String {
        let name = known_path.file_name().unwrap_or_default().to_string_lossy();
        files::thread_id(known_path).or(name.strip_suffix(".jsonl")).unwrap_or(&name).to_owned()
    }

    fn file(&self, path: &Path) -> Result<Box<dyn KeptFile + '_>> {
        Ok(Box::new(RolloutFile::at(path, os::real_path(path)?)?))
    }

    fn ancestors(&self, path: &Path, watch: &Watch) -> Result<Vec<Ancestor>> {
        let ancestors = Lineage::of(&Input::open(path, watch)?)?.ancestors.into_iter();
        Ok(ancestors.map(|one| Ancestor { path: one.path, end: one.base.end_offset.unwrap_or(u64::MAX) }).collect())
    }

    fn lacks_history(&self, input: &Input) -> Result<bool> {
        Ok(Lineage::of(input)?.is_incomplete)
    }

    fn expand(&self, path: &Path, watch: &Watch) -> Result<Option<Vec<u8>>> {
        Input::open(path, watch)?.expanded()
    }

    fn plan(&self, path: &Path, sources: Vec<Source>, purpose: Purpose) -> Result<Plan> {
        let draft = CodexTranscript::draft(sources);
        repair::plan(CodexTranscript::survey(path, &draft)?, draft, purpose)
    }

    fn report_if_healthy(&self, path: &Path, sources: Vec<Source>, purpose: Purpose) -> Result<Option<Report>> {
        let draft = CodexTranscript::draft(sources);
        repair::report_if_healthy(CodexTranscript::survey(path, &draft)?, draft, purpose)
    }

    fn describe(&self, known_path: &Path, input: &Input) -> Result<Description> {
        let head = Rollouts.head(input)?;
        let of_other_home;
        let settings = match home_of(known_path) {
            None => None,
            Some(home) if home == self.path => Some(self.settings.get_or_init(|| Settings::of(home, input.watch))),
            Some(home) => {
                of_other_home = Settings::of(home, input.watch);
                Some(&of_other_home)
            }
        };
        let title = settings.and_then(|settings| settings.titles.get(files::thread_id(known_path)?));
        let title = title.filter(|title| !title.is_empty()).cloned();
        let providers = settings.and_then(|settings| settings.providers.as_ref());
        let notices = notices::of(known_path, input, &head, providers)?;
        Ok(Description { title: title.or(head.title).or(head.preview), cwd: head.cwd, notices })
    }

    /// A thread that has been rewound has several files.
    fn discard(&self, path: &Path, watch: &Watch) -> Result<usize> {
        let real = match os::if_present(os::real_path(path))? {
            Some(real) => real,
            None => std::path::absolute(path)?,
        };
        let rollout = RolloutFile::at(path, real)?;
        let mut count = rollout.journals.discard(watch)?;
        if let (Some(home), Some(id)) = (home_of(&rollout.known), files::thread_id(&rollout.known)) {
            count += discard_thread(home, id, watch)?;
        }
        Ok(count)
    }

    fn discard_by_id(&self, id: &str, watch: &Watch) -> Result<usize> {
        discard_thread(&self.path, id, watch)
    }
}

/// The home that a file lies in, if it is named as a rollout is.
fn home_of(path: &Path) -> Option<&Path> {
    files::thread_id(path).and(files::home_of(path))
}

fn discard_thread(home: &Path, id: &str, watch: &Watch) -> Result<usize> {
    let mut count = 0;
    for name in Shelf::names(home)? {
        if files::thread_id(name.as_ref()) == Some(id) {
            let path = home.join(files::SESSIONS).join(name);
            count += RolloutFile::at(&path, path.clone())?.journals.discard(watch)?;
        }
    }
    Ok(count)
}

struct RolloutFile {
    /// Its absolute path in a Codex home, or else its real path.
    known: PathBuf,
    journals: Journals,
}

impl RolloutFile {
    /// `real` is `path` with its links resolved.
    fn at(path: &Path, real: PathBuf) -> Result<Self> {
        let (mut known, mut shelves) = (None, Vec::new());
        for name in [std::path::absolute(path)?, real.clone()] {
            let Some(home) = home_of(&name) else { continue };
            // Journals are filed by the plain file's name alone, since Codex archives and compresses rollouts.
            shelves.push(Shelf::named(home, &files::FOLDERS, plain_name(&name)));
            known.get_or_insert(name);
        }
        Ok(Self { known: known.unwrap_or_else(|| real.clone()), journals: Journals::new(real, shelves, None) })
    }
}

fn plain_name(rollout: &Path) -> &OsStr {
    if files::is_plain(rollout) { rollout.file_name() } else { rollout.file_stem() }.unwrap_or_default()
}

impl KeptFile for RolloutFile {
    fn journals(&self) -> &Journals {
        &self.journals
    }

    fn lock_out_client(&self, watch: &Watch) -> Result<Option<Box<dyn Any>>> {
        let Some(path) = WriterLock::path_for(&self.known) else { return Ok(None) };
        Ok(Some(Box::new(WriterLock::take(&path, watch)?)))
    }

    fn last_look(&self, original: &Original) -> Result<()> {
        process::refuse_if_open(&self.journals.target, original)
    }

    fn ending(&self, lengths: Lengths, watch: &Watch) -> Ending {
        let Lengths { before_repair, after_repair, now } = lengths;
        if after_repair > before_repair
            && (now > after_repair || files::may_be_inherited_past(&self.known, before_repair, watch))
        {
            return Ending::Padded;
        }
        Ending::AsItWas
    }
}
