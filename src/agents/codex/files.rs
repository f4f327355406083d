//! Rollout files, `rollout-<time>-<thread id>[_<rollout id>].jsonl[.zst]`, and how one inherits from another.

mod finder;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

pub use finder::Finder;

use super::record::RolloutLine;
use crate::error::{Error, Result};
use crate::fs::{self, Walk};
use crate::import::Input;
use crate::job::JobContext;
use crate::jsonl::Value;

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
    fn parse(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
        let stem = name.strip_suffix(".zst").unwrap_or(name).strip_suffix(".jsonl")?;
        let last_id = |text: &'a str| text.get(text.len().saturating_sub(UUID_LEN)..);
        Some(Self { thread: last_id(stem.split('_').next()?)?, rollout: last_id(stem)? })
    }
}

/// The thread that a rollout belongs to, going by its name.
pub fn thread_id(rollout: &Path) -> Option<&str> {
    Name::parse(rollout).map(|name| name.thread)
}

/// The Codex home that a rollout lies in, going by its absolute path.
pub fn home_of(rollout: &Path) -> Option<&Path> {
    rollout.ancestors().find(|folder| folder.ends_with(SESSIONS) || folder.ends_with(ARCHIVED))?.parent()
}

/// Returns the id and the current file of each thread below `folder`, without opening any.
pub fn threads_below(folder: &Path, walk: &mut Walk, job: &JobContext) -> Vec<(String, PathBuf)> {
    let mut paths = walk.descendants(folder, job);
    // Newest first by rollout id, which sorts by time. The time in a file's name is local, so it can jump back.
    paths.sort_by_cached_key(|path| {
        let rank = |name: Name| (name.rollout != name.thread, name.rollout.to_owned(), is_plain(path), path.clone());
        Reverse(Name::parse(path).map(rank))
    });
    let mut seen = HashSet::default();
    let threads = paths.into_iter().filter_map(|path| Some((thread_id(&path)?.to_owned(), path)));
    threads.filter(|(id, _)| seen.insert(id.clone())).collect()
}

/// Of a plain and a compressed copy, Codex reads the plain one.
pub fn is_plain(path: &Path) -> bool {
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
    pub fn read(input: &Input) -> Result<Self> {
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
pub fn may_be_inherited_past(rollout: &Path, len: u64, job: &JobContext) -> bool {
    let (Some(name), Some(home)) = (Name::parse(rollout), home_of(rollout)) else { return false };
    let inherits = |other: &PathBuf| {
        let is_past = |base: Base| base.rollout == name.rollout && base.end_offset > Some(len);
        match Input::open(other, job).and_then(|input| Header::read(&input)) {
            Ok(header) => header.base.is_some_and(is_past),
            Err(_) => true,
        }
    };
    FOLDERS.iter().any(|folder| match fs::descendants(&home.join(folder)) {
        Ok(all) => all.iter().filter(|path| thread_id(path).is_some()).any(inherits),
        Err(_) => true,
    })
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
    pub fn records(&self, path: &Path, job: &JobContext, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        let ancestor = Input::open(path, job)?;
        // Converting a file's line endings shifts its offsets. If the offset no longer starts a line, ordinals decide.
        let has_exact_offset = match self.end_offset {
            Some(offset) => ancestor.is_compressed() || ancestor.source().is_line_start(offset)?,
            None => false,
        };
        ancestor.records_with_lines(usize::MAX, |record, line| {
            let is_inherited = match record.get("ordinal").number::<u64>().zip(self.end_ordinal) {
                Some((ordinal, end)) if !has_exact_offset => ordinal < end,
                _ => self.end_offset.is_none_or(|end| line.offset < end),
            };
            is_inherited && visit(record)
        })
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
    pub fn read(input: &'a Input) -> Result<Self> {
        let own = Header::read(input)?;
        let (mut ancestors, mut next, mut is_cut) = (Vec::new(), own.base.clone(), false);
        if next.is_some()
            && let Some(path) = &input.path
        {
            let mut finder = Finder::around(path)?;
            let mut seen: HashSet<_> = Name::parse(path).map(|name| name.rollout.to_owned()).into_iter().collect();
            while let Some(base) = next.take_if(|base| seen.insert(base.rollout.clone())) {
                let Some(path) = finder.find(&base.rollout)? else {
                    is_cut = true;
                    break;
                };
                let Some((ancestor, header)) = open_ancestor(&path, input.job)? else {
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
            unreadable += base.records(path, self.input.job, |record| {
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
pub fn open_ancestor<'a>(path: &Path, job: &'a JobContext) -> Result<Option<(Input<'a>, Header)>> {
    match Input::open(path, job).and_then(|input| Ok((Header::read(&input)?, input))) {
        Ok((header, input)) => Ok(Some((input, header))),
        Err(Error::UnknownFormat(_)) => Ok(None),
        Err(Error::Io { source, .. }) => fs::if_present(Err(source)).map_err(Error::at(path)),
        Err(error) => Err(Error::about(path)(error)),
    }
}
