//! Parses the names of rollout files, and follows the links from a fork to the rollouts that it inherits from.
//!
//! A rollout is named `rollout-<time>-<thread id>[_<rollout id>].jsonl[.zst]`. A fork need not copy its parent's
//! history: its header can name the parent rollout and the byte offset at which the inherited part ends.

mod finder;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

pub use finder::RolloutFinder;
use foldhash::HashSet;

use super::record::RolloutLine;
use crate::error::{AtPath, Error, Result};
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

struct RolloutName<'a> {
    thread: &'a str,
    /// This equals the thread's id, unless a rewind in Codex has started another file for the thread.
    rollout: &'a str,
}

impl<'a> RolloutName<'a> {
    fn parse(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
        let stem = name.strip_suffix(".zst").unwrap_or(name).strip_suffix(".jsonl")?;
        let last_id = |text: &'a str| text.get(text.len().saturating_sub(UUID_LEN)..);
        Some(Self { thread: last_id(stem.split('_').next()?)?, rollout: last_id(stem)? })
    }
}

/// Returns the thread id in a rollout's file name.
pub fn thread_id(rollout: &Path) -> Option<&str> {
    RolloutName::parse(rollout).map(|name| name.thread)
}

/// Returns the Codex home that contains a rollout. The path must be absolute.
pub fn home_of(rollout: &Path) -> Option<&Path> {
    rollout.ancestors().find(|folder| folder.ends_with(SESSIONS) || folder.ends_with(ARCHIVED))?.parent()
}

/// Returns the id and the current file of each thread below `folder`, without opening any.
pub fn threads_below(folder: &Path, walk: &mut Walk, job: &JobContext) -> Vec<(String, PathBuf)> {
    let mut paths = walk.descendants(folder, job);
    // Sort newest first by rollout id, since ids are ordered by time. The time in the file name is local time, so it
    // can jump backwards.
    paths.sort_by_cached_key(|path| {
        let rank =
            |name: RolloutName| (name.rollout != name.thread, name.rollout.to_owned(), is_plain(path), path.clone());
        Reverse(RolloutName::parse(path).map(rank))
    });
    let mut seen = HashSet::default();
    let threads = paths.into_iter().filter_map(|path| Some((thread_id(&path)?.to_owned(), path)));
    threads.filter(|(id, _)| seen.insert(id.clone())).collect()
}

/// Returns whether a rollout is uncompressed. If both forms exist, Codex reads the uncompressed one.
pub fn is_plain(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension != "zst")
}

/// Fields of a rollout's first `session_meta` record. Any later `session_meta` was copied from a parent thread.
#[derive(Default)]
pub struct RolloutHeader {
    pub cwd: Option<String>,
    /// The model provider that the thread was started with.
    pub provider: Option<String>,
    /// Whether the thread belongs to a subagent, or is one that Codex runs for its own purposes.
    pub is_internal: bool,
    pub base: Option<HistoryBase>,
}

impl RolloutHeader {
    pub fn read(input: &Input) -> Result<Self> {
        let mut header = Self::default();
        input.records(|record| match RolloutLine::new(record) {
            RolloutLine::Meta(meta) => {
                let [cwd, provider, source, base] = meta.pick(["cwd", "model_provider", "source", "history_base"]);
                let [rollout, offset, ordinal] = base.pick(["thread_id", "end_byte_offset", "end_ordinal_exclusive"]);
                let base = rollout.text().map(|rollout| HistoryBase {
                    rollout,
                    end_offset: offset.number(),
                    end_ordinal: ordinal.number(),
                });
                let is_internal = source.first_of(["subagent", "internal"]).is_present();
                header = Self { cwd: cwd.non_empty_text(), provider: provider.non_empty_text(), is_internal, base };
                false
            }
            RolloutLine::Response(_) => false,
            _ => true,
        })?;
        Ok(header)
    }
}

/// Returns whether any fork inherits more than the first `len` bytes of `rollout`. To be safe, this also returns true
/// if another rollout cannot be read.
pub fn may_be_inherited_past(rollout: &Path, len: u64, job: &JobContext) -> bool {
    let (Some(name), Some(home)) = (RolloutName::parse(rollout), home_of(rollout)) else { return false };
    let inherits = |other: &PathBuf| {
        let is_past = |base: HistoryBase| base.rollout == name.rollout && base.end_offset > Some(len);
        match Input::open(other, job).and_then(|input| RolloutHeader::read(&input)) {
            Ok(header) => header.base.is_some_and(is_past),
            Err(_) => true,
        }
    };
    FOLDERS.iter().any(|folder| match fs::descendants(&home.join(folder)) {
        Ok(all) => all.iter().filter(|path| thread_id(path).is_some()).any(inherits),
        Err(_) => true,
    })
}

/// A header's `history_base`: it names another rollout, and says where the part inherited from it ends.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HistoryBase {
    pub rollout: String,
    pub end_offset: Option<u64>,
    end_ordinal: Option<u64>,
}

impl HistoryBase {
    /// Visits the inherited records of the rollout at `path`, as `Input::records` does for a whole file.
    pub fn records(&self, path: &Path, job: &JobContext, mut visit: impl FnMut(Value) -> bool) -> Result<u32> {
        let ancestor = Input::open(path, job)?;
        // Converting a file's line endings shifts its offsets. If the saved offset is no longer the start of a line,
        // compare the records' ordinals (sequence numbers) instead.
        let has_exact_offset = match self.end_offset {
            Some(offset) => ancestor.is_compressed() || ancestor.source().is_line_start(offset)?,
            None => false,
        };
        ancestor.records_with_lines(u32::MAX, |record, line| {
            let is_inherited = match record.get("ordinal").number::<u64>().zip(self.end_ordinal) {
                Some((ordinal, end)) if !has_exact_offset => ordinal < end,
                _ => self.end_offset.is_none_or(|end| line.offset < end),
            };
            is_inherited && visit(record)
        })
    }
}

/// A rollout that a fork inherits history from, directly or through other forks.
pub struct Ancestor {
    pub path: PathBuf,
    /// Says where the inherited part of the file ends.
    pub base: HistoryBase,
}

/// A rollout together with all the rollouts that it inherits history from.
pub struct Lineage<'a> {
    input: &'a Input<'a>,
    pub header: RolloutHeader,
    /// The parent comes first, and the oldest ancestor last.
    pub ancestors: Vec<Ancestor>,
    /// Whether some of the inherited history is missing or truncated.
    pub is_incomplete: bool,
}

impl<'a> Lineage<'a> {
    /// Finds the ancestors of `input`. A missing ancestor sets `is_incomplete`, but an unreadable one is an error.
    pub fn read(input: &'a Input) -> Result<Self> {
        let header = RolloutHeader::read(input)?;
        let mut ancestors = Vec::new();
        let mut next = header.base.clone();
        let mut is_truncated = false;
        if next.is_some()
            && let Some(path) = &input.path
        {
            let mut finder = RolloutFinder::around(path)?;
            let mut seen: HashSet<_> =
                RolloutName::parse(path).map(|name| name.rollout.to_owned()).into_iter().collect();
            while let Some(base) = next.take_if(|base| seen.insert(base.rollout.clone())) {
                let Some(path) = finder.find(&base.rollout)? else {
                    is_truncated = true;
                    break;
                };
                let Some((ancestor, header)) = open_ancestor(&path, input.job)? else {
                    is_truncated = true;
                    break;
                };
                // The ancestor may be one byte short because it lacks its final newline. If it is shorter still,
                // history has been lost.
                is_truncated |= !ancestor.is_compressed() && base.end_offset > Some(ancestor.source().len + 1);
                ancestors.push(Ancestor { path, base });
                next = header.base;
            }
        }
        Ok(Self { input, header, ancestors, is_incomplete: is_truncated || next.is_some() })
    }

    /// Visits every record of the thread, starting with the oldest ancestor. Returns the number of unreadable lines.
    pub fn records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<u32> {
        let mut unreadable = 0;
        let mut should_continue = true;
        for Ancestor { path, base } in self.ancestors.iter().rev() {
            unreadable += base.records(path, self.input.job, |record| {
                should_continue = visit(record);
                should_continue
            })?;
            if !should_continue {
                return Ok(unreadable);
            }
        }
        Ok(unreadable + self.input.records(visit)?)
    }
}

/// Opens an ancestor and reads its header. Returns `None` if the file is missing, or if it is compressed and even its
/// start cannot be decompressed.
pub fn open_ancestor<'a>(path: &Path, job: &'a JobContext) -> Result<Option<(Input<'a>, RolloutHeader)>> {
    match Input::open(path, job).and_then(|input| Ok((RolloutHeader::read(&input)?, input))) {
        Ok((header, input)) => Ok(Some((input, header))),
        Err(Error::UnknownFormat(_)) => Ok(None),
        Err(Error::Io { source, .. }) => fs::if_present(Err(source)).at(path),
        Err(error) => Err(error.about(path)),
    }
}
