//! Where a transcript's undo journals are kept, and for how long.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::journal::{Journal, Run, Writer};
use crate::agents::claude::Place;
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original, Source};
use crate::os;
use crate::watch::Watch;

const EXTENSION: &str = "undo";
const UNFINISHED: &str = "unfinished";
/// The folder beside a file that is in no config folder.
const BESIDE: &str = ".threadmend-undo";
/// How often calls that rewrite nothing look for journals whose transcript is gone.
const SWEEP_INTERVAL: Duration = Duration::from_mins(10);

/// The journals of one transcript. Below `root`, folders mirror the paths of transcripts below `transcripts`.
pub struct Journals {
    /// The transcript, with links resolved.
    pub target: PathBuf,
    pub place: Option<Place>,
    transcripts: PathBuf,
    root: PathBuf,
    folder: PathBuf,
}

impl Journals {
    pub fn of(path: &Path, config_dir: Option<&Path>) -> Result<Self> {
        let target = path.canonicalize()?;
        let known = config_dir.and_then(|config_dir| {
            let relative = path.strip_prefix(config_dir.join("projects")).ok()?.to_owned();
            Some(Place { config_dir: config_dir.to_owned(), relative })
        });
        let place = Place::of(&target).or(known).or_else(|| Place::of(&std::path::absolute(path).ok()?));
        let (transcripts, root, relative) = if let Some(Place { config_dir, relative }) = &place {
            (config_dir.join("projects"), config_dir.join("threadmend").join("undo"), relative.as_os_str())
        } else {
            let parent = target.parent().unwrap_or(&target);
            (parent.to_owned(), parent.join(BESIDE), target.file_name().unwrap_or_default())
        };
        let folder = root.join(relative);
        Ok(Self { target, place, transcripts, root, folder })
    }

    fn unfinished(&self) -> PathBuf {
        self.folder.join(UNFINISHED)
    }

    /// Starts the journal of a rewrite. It goes with the lock, unless that rewrite is committed.
    pub fn begin<'a>(&self, lock: &'a Lock, owner: &Metadata, run: Run) -> Result<Writer<'a>> {
        let unfinished = self.unfinished();
        let created = missing(&self.folder);
        let create = || {
            os::create_private_dirs(&self.folder)?;
            let _ = fs::remove_file(&unfinished);
            os::private().create_new(true).open(&unfinished)
        };
        // A sweep may remove an empty folder above ours at the wrong moment.
        let file = create().or_else(|_| create()).map_err(Error::at(&self.folder))?;
        let number = numbered(&self.folder).last().map_or(1, |(number, _)| number + 1);
        let finished = self.folder.join(format!("{number:06}.{EXTENSION}"));
        for path in [&*unfinished, &finished].into_iter().chain(created.iter().copied()) {
            lock.watch.add_litter(path.to_owned());
        }
        for path in created.iter().copied().chain([&*unfinished]) {
            os::hand_over(owner, path).map_err(Error::at(path))?;
        }
        let unsynced = self.folder.ancestors().take(created.len() + 1).map(Path::to_owned).collect();
        Writer::new(file, unfinished, finished, unsynced, run, lock.watch)
    }

    /// The journal of the last repair that `transcript` still shows. Those of rewrites that were killed before
    /// their rename, or that have been undone, are removed on the way.
    pub fn last(&self, transcript: Source) -> Result<Option<Journal>> {
        for (_, path) in numbered(&self.folder).into_iter().rev() {
            let journal = Journal::open(path, transcript.watch)?;
            let (is_before, is_after) =
                (journal.before.is_start_of(transcript)?, journal.after.is_start_of(transcript)?);
            // Where one is the start of the other, the longer match is the true one.
            if is_after && (!is_before || journal.after.len > journal.before.len) {
                return Ok(Some(journal));
            }
            if !is_before {
                return Err(Error::UndoConflict(journal.path));
            }
            self.remove(journal)?;
        }
        Ok(None)
    }

    /// Whether or not the transcript still shows it.
    pub fn newest(&self, watch: &Watch) -> Result<Option<Journal>> {
        numbered(&self.folder).pop().map(|(_, path)| Journal::open(path, watch)).transpose()
    }

    pub fn count(&self) -> usize {
        numbered(&self.folder).len()
    }

    pub fn remove(&self, journal: Journal) -> Result<()> {
        let Journal { path, .. } = journal;
        fs::remove_file(&path).map_err(Error::at(&path))?;
        self.remove_empty(&self.folder);
        Ok(())
    }

    fn remove_empty(&self, folder: &Path) {
        // A config folder keeps its root, by which it is recognised.
        let is_ours = |folder: &&Path| folder.starts_with(&self.root) && (self.place.is_none() || *folder != self.root);
        let _ = folder.ancestors().take_while(is_ours).try_for_each(fs::remove_dir);
    }

    /// Clears what a killed rewrite left behind, and now and then sweeps.
    pub fn tidy(&self, watch: &Watch) -> Result<()> {
        static SWEPT: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

        if let Some(_lock) = Lock::abandoned(&self.target, watch) {
            let _ = fs::remove_file(self.unfinished());
            // Looking is what removes a journal that never took effect. A conflict is for an undo to report.
            let _ = self.last(Original::open(&self.target)?.source(watch));
            self.remove_empty(&self.folder);
        }
        if self.root.is_dir() {
            let mut swept = SWEPT.lock().unwrap_or_else(PoisonError::into_inner);
            swept.retain(|_, time| time.elapsed() < SWEEP_INTERVAL);
            if !swept.contains_key(&self.root) {
                swept.insert(self.root.clone(), Instant::now());
                drop(swept);
                self.sweep(watch);
            }
        }
        watch.step()
    }

    /// Removes the journals of transcripts that are gone: they hold parts of a conversation that someone deleted.
    /// Those of a transcript that has only moved follow it.
    pub fn sweep(&self, watch: &Watch) {
        let mut files = os::descendants(&self.root).unwrap_or_default();
        files.retain(|path| path.extension().is_some_and(|ending| ending == EXTENSION) || path.ends_with(UNFINISHED));
        let by_transcript = files.chunk_by(|first, second| first.parent() == second.parent());
        // With the whole folder gone or unmounted, there is no telling what has been deleted.
        for journals in by_transcript.take_while(|_| self.transcripts.is_dir()) {
            let Some(folder) = journals[0].parent().filter(|_| watch.step().is_ok()) else { return };
            let relative = folder.strip_prefix(&self.root).unwrap_or(folder);
            if self
                .transcripts
                .join(relative)
                .symlink_metadata()
                .is_err_and(|error| error.kind() == ErrorKind::NotFound)
            {
                // After an error they stay for the next sweep.
                if let Ok(false) = self.follow_move(relative, watch) {
                    let _ = journals.iter().try_for_each(fs::remove_file);
                    self.remove_empty(folder);
                }
            }
        }
    }

    /// People who rename a repository rename its project folder too. Returns whether the transcript that was at
    /// `relative` is now in another project, and has its journals again.
    fn follow_move(&self, relative: &Path, watch: &Watch) -> Result<bool> {
        let from = self.root.join(relative);
        let Some((_, newest)) = numbered(&from).pop().filter(|_| self.place.is_some()) else { return Ok(false) };
        let in_project: PathBuf = relative.iter().skip(1).collect();
        for project in os::children(&self.transcripts)? {
            let to = self.root.join(project.file_name()).join(&in_project);
            if let Ok(namesake) = Original::open(&project.path().join(&in_project))
                && !to.exists()
                && Journal::open(newest.clone(), watch)?.after.is_start_of(namesake.source(watch))?
            {
                let parent = to.parent().unwrap_or(&self.root);
                let created = missing(parent);
                os::create_private_dirs(parent)?;
                created.into_iter().try_for_each(|folder| os::hand_over(&namesake.metadata, folder))?;
                fs::rename(&from, &to)?;
                self.remove_empty(from.parent().unwrap_or(&self.root));
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The journals in `folder`, oldest first.
fn numbered(folder: &Path) -> Vec<(u64, PathBuf)> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse().ok();
    let paths = os::children(folder).into_iter().flatten().map(|entry| entry.path());
    let mut journals: Vec<_> = paths.filter_map(|path| Some((number(&path)?, path))).collect();
    journals.sort();
    journals
}

/// The folders that creating `folder` would add.
fn missing(folder: &Path) -> Vec<&Path> {
    folder.ancestors().take_while(|folder| !folder.exists()).collect()
}
