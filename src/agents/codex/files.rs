//! Rollout files, `rollout-<time>-<thread id>[_<rollout id>].jsonl[.zst]`, and how one inherits from another.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::record::RolloutLine;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::jsonl::Value;
use crate::os;
use crate::watch::Watch;

pub const SESSIONS: &str = "sessions";
/// The file in a Codex home that holds the threads' titles.
pub const TITLES: &str = "session_index.jsonl";
pub const ARCHIVED: &str = "archived_sessions";
pub const FOLDERS: [&str; 2] = [SESSIONS, ARCHIVED];
const UUID_LEN: usize = 36;

struct Name<'a> {
    thread: &'a str,
    /// The same as the thread's id, unless a rewind in Codex has started another file for the thread.
    rollout: &'a str,
}

impl<'a> Name<'a> {
    fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
        let stem = name.strip_suffix(".zst").unwrap_or(name).strip_suffix(".jsonl")?;
        let last_id = |text: &'a str| text.get(text.len().saturating_sub(UUID_LEN)..);
        Some(Self { thread: last_id(stem.split('_').next()?)?, rollout: last_id(stem)? })
    }
}

/// The thread that a rollout belongs to, going by its name.
pub fn thread_id(rollout: &Path) -> Option<&str> {
    Name::of(rollout).map(|name| name.thread)
}

/// The Codex home that a rollout lies in, going by its absolute path.
pub fn home_of(rollout: &Path) -> Option<&Path> {
    rollout.ancestors().find(|folder| folder.ends_with(SESSIONS) || folder.ends_with(ARCHIVED))?.parent()
}

pub struct Rollout {
    pub thread_id: String,
    pub path: PathBuf,
    /// The thread goes on in another file.
    pub is_superseded: bool,
}

/// The rollouts below a folder, none of them opened.
pub fn rollouts(folder: &Path, watch: &Watch) -> Result<Vec<Rollout>> {
    let paths = os::descendants(folder)?;
    watch.step()?;
    Ok(rollouts_among(paths))
}

pub fn rollouts_among(mut paths: Vec<PathBuf>) -> Vec<Rollout> {
    // Newest first by rollout id, which sorts by time. The time in a file's name is local, so it can jump back.
    paths.sort_by_cached_key(|path| {
        let rank = |name: Name| (name.rollout != name.thread, name.rollout.to_owned(), is_plain(path), path.clone());
        Reverse(Name::of(path).map(rank))
    });
    let mut threads = HashSet::default();
    let rollout = |path: PathBuf| {
        let thread_id = thread_id(&path)?.to_owned();
        Some(Rollout { is_superseded: !threads.insert(thread_id.clone()), thread_id, path })
    };
    paths.into_iter().filter_map(rollout).collect()
}

/// Of a plain and a compressed copy, Codex reads the plain one.
fn is_plain(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension != "zst")
}

/// What a rollout's first `session_meta` says. Any later `session_meta` was copied from a parent thread.
#[derive(Default)]
pub struct Header {
    pub cwd: Option<String>,
    /// A subagent's thread, or one that Codex runs for itself.
    pub is_internal: bool,
    pub base: Option<Base>,
}

impl Header {
    pub fn of(input: &Input) -> Result<Self> {
        let mut header = Self::default();
        input.records(|record| match RolloutLine::new(record) {
            RolloutLine::Meta(meta) => {
                let [cwd, source, base] = meta.pick(["cwd", "source", "history_base"]);
                let [rollout, offset, ordinal] = base.pick(["thread_id", "end_byte_offset", "end_ordinal_exclusive"]);
                let base = rollout.text().map(|rollout| Base {
                    rollout,
                    end_offset: offset.number(),
                    end_ordinal: ordinal.number(),
                });
                let is_internal = source.first_of(["subagent", "internal"]).is_present();
                header = Self { cwd: cwd.filled_text(), is_internal, base };
                false
            }
            RolloutLine::Response(_) => false,
            _ => true,
        })?;
        Ok(header)
    }
}

/// Whether a fork inherits more than the first `len` bytes of `rollout`. It may, if some rollout cannot be read.
pub fn may_be_inherited_past(rollout: &Path, len: u64, watch: &Watch) -> bool {
    let (Some(name), Some(home)) = (Name::of(rollout), home_of(rollout)) else { return false };
    let inherits = |other: &Rollout| {
        let is_past = |base: Base| base.rollout == name.rollout && base.end_offset > Some(len);
        let header = Input::open(&other.path, watch).and_then(|input| Header::of(&input));
        header.map_or(true, |header| header.base.is_some_and(is_past))
    };
    FOLDERS.iter().any(|folder| rollouts(&home.join(folder), watch).map_or(true, |all| all.iter().any(inherits)))
}

/// The first part of another rollout, which this rollout inherits as its history.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Base {
    pub rollout: String,
    pub end_offset: Option<u64>,
    end_ordinal: Option<u64>,
}

impl Base {
    /// Like `Input::records`, for the inherited part of the rollout at `path`.
    pub fn records(&self, path: &Path, watch: &Watch, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        let ancestor = Input::open(path, watch)?;
        // Converting a file's line endings shifts its offsets. If the offset no longer starts a line, ordinals decide.
        let is_exact = |offset| Ok::<_, Error>(ancestor.is_compressed() || ancestor.source().is_line_start(offset)?);
        let has_exact_offset = self.end_offset.map_or(Ok(false), is_exact)?;
        ancestor.records_with_lines(usize::MAX, |record, line| {
            let is_inherited = match record.get("ordinal").number::<u64>().zip(self.end_ordinal) {
                Some((ordinal, end)) if !has_exact_offset => ordinal < end,
                _ => self.end_offset.is_none_or(|end| line.offset < end),
            };
            is_inherited && visit(record)
        })
    }
}

/// Finds rollouts by their id. Each folder is listed at most once, and only if the earlier folders lack the rollout.
pub struct Finder {
    /// The folders still to list, the next one last, each with whether to search its subfolders.
    places: Vec<(PathBuf, bool)>,
    known: HashMap<String, PathBuf>,
    /// Why a place could not be listed.
    failure: Option<Error>,
}

impl Finder {
    pub fn in_home(home: &Path) -> Self {
        let places = vec![(home.join(ARCHIVED), true), (home.join(SESSIONS), true)];
        Self { places, known: HashMap::default(), failure: None }
    }

    /// Looks beside `rollout`, which may be a copy, and then in its Codex home.
    fn around(rollout: &Path) -> Result<Self> {
        let rollout = std::path::absolute(rollout)?;
        let nowhere = || Self { places: Vec::new(), known: HashMap::default(), failure: None };
        let mut finder = home_of(&rollout).map_or_else(nowhere, Self::in_home);
        finder.places.extend(rollout.parent().map(|folder| (folder.to_owned(), false)));
        Ok(finder)
    }

    /// Fails if the rollout was not found and a folder could not be listed.
    pub fn find(&mut self, rollout: &str) -> Result<Option<PathBuf>> {
        while !self.known.contains_key(rollout) {
            let Some((folder, is_deep)) = self.places.pop() else { return self.failure.take().map_or(Ok(None), Err) };
            if let Err(error) = self.list(&folder, is_deep) {
                self.failure = Some(error);
            }
        }
        Ok(self.known.get(rollout).cloned())
    }

    fn list(&mut self, folder: &Path, is_deep: bool) -> Result<()> {
        // In name order, a plain file comes before its compressed copy.
        for entry in os::children(folder)? {
            let path = entry.path();
            if let Some(name) = Name::of(&path) {
                self.known.entry(name.rollout.to_owned()).or_insert(path);
            } else if is_deep && os::if_present(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                self.places.push((path, true));
            }
        }
        Ok(())
    }
}

/// A rollout that holds the start of another's history.
pub struct Ancestor {
    pub path: PathBuf,
    /// How much of it is inherited.
    pub base: Base,
}

/// A rollout and the ones that its history starts in.
pub struct Lineage<'a> {
    input: &'a Input<'a>,
    pub own: Header,
    /// Newest first.
    pub ancestors: Vec<Ancestor>,
    /// Some inherited history is missing or cut short.
    pub is_incomplete: bool,
}

impl<'a> Lineage<'a> {
    /// An ancestor that is there and cannot be read is an error.
    pub fn of(input: &'a Input) -> Result<Self> {
        let own = Header::of(input)?;
        let (mut ancestors, mut next, mut is_cut) = (Vec::new(), own.base.clone(), false);
        if let Some(path) = input.path.as_deref().filter(|_| next.is_some()) {
            let mut finder = Finder::around(path)?;
            let mut seen: HashSet<_> = Name::of(path).map(|name| name.rollout.to_owned()).into_iter().collect();
            while let Some(base) = next.take_if(|base| seen.insert(base.rollout.clone())) {
                let path = finder.find(&base.rollout)?;
                let opened = path.as_deref().map(|path| open_ancestor(path, input.watch)).transpose()?.flatten();
                let (Some(path), Some((ancestor, header))) = (path, opened) else {
                    is_cut = true;
                    break;
                };
                // The ancestor may be one byte short, for a missing final newline. Any shorter, and history has been
                // lost.
                is_cut |= !ancestor.is_compressed() && base.end_offset > Some(ancestor.source().len + 1);
                ancestors.push(Ancestor { path, base });
                next = header.base;
            }
        }
        Ok(Self { input, own, ancestors, is_incomplete: is_cut || next.is_some() })
    }

    /// Like `Input::records`, from the oldest ancestor on.
    pub fn records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        let (mut unreadable, mut goes_on) = (0, true);
        for Ancestor { path, base } in self.ancestors.iter().rev() {
            unreadable += base.records(path, self.input.watch, |record| {
                goes_on = visit(record);
                goes_on
            })?;
            if !goes_on {
                return Ok(unreadable);
            }
        }
        Ok(unreadable + self.input.records(visit)?)
    }
}

/// `None` if the file is gone, or is compressed and damaged from its start.
pub fn open_ancestor<'a>(path: &Path, watch: &'a Watch) -> Result<Option<(Input<'a>, Header)>> {
    match Input::open(path, watch).and_then(|input| Ok((Header::of(&input)?, input))) {
        Ok((header, input)) => Ok(Some((input, header))),
        Err(Error::UnknownFormat(_)) => Ok(None),
        Err(Error::Io { source, .. }) => os::if_present(Err(source)).map_err(Error::at(path)),
        Err(error) => Err(Error::about(path)(error)),
    }
}
