//! Rollout files, `rollout-<time>-<thread id>[_<rollout id>].jsonl[.zst]`, and how one inherits from another.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::Entry;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::import::format::Found;
use crate::jsonl::Value;
use crate::os;
use crate::watch::Watch;

const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
const UUID_LEN: usize = 36;

struct Name<'a> {
    thread: &'a str,
    /// The thread's id, until an undo starts another file for the thread.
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

/// Archived sessions are left out, as they are from Codex's own picker.
pub fn find(home: &Path, watch: &Watch) -> Result<Vec<Found>> {
    let mut paths = os::descendants(&home.join(FOLDERS[0]))?;
    watch.step()?;
    // Rollout ids sort by time. The time in a name is local, and goes back when the clocks do.
    paths.sort_by_cached_key(|path| {
        Reverse(Name::of(path).map(|name| (name.rollout != name.thread, name.rollout.to_owned(), path.clone())))
    });
    let mut threads = HashSet::default();
    let found = |path: PathBuf| {
        let id = Name::of(&path)?.thread.to_owned();
        Some(Found { is_superseded: !threads.insert(id.clone()), id, path })
    };
    Ok(paths.into_iter().filter_map(found).collect())
}

/// What a rollout's first `session_meta` says. A later one is a parent's, copied.
#[derive(Default)]
pub struct Header {
    pub cwd: Option<String>,
    pub is_subagent: bool,
    base: Option<Base>,
}

/// The start of another rollout, which this one continues.
struct Base {
    rollout: String,
    end_offset: Option<u64>,
    end_ordinal: Option<u64>,
}

impl Header {
    fn of(input: &Input) -> Result<Self> {
        let mut header = Self::default();
        input.records(|record| match Entry::new(record) {
            Entry::Meta(meta) => {
                let [cwd, source, base] = meta.pick(["cwd", "source", "history_base"]);
                let [rollout, offset, ordinal] = base.pick(["thread_id", "end_byte_offset", "end_ordinal_exclusive"]);
                let base = rollout.text().map(|rollout| Base {
                    rollout,
                    end_offset: offset.number(),
                    end_ordinal: ordinal.number(),
                });
                header = Self { cwd: cwd.filled_text(), is_subagent: source.get("subagent").is_present(), base };
                false
            }
            Entry::Response(_) => false,
            _ => true,
        })?;
        Ok(header)
    }
}

/// A rollout and the ones that its history starts in.
pub struct Lineage<'a> {
    input: &'a Input<'a>,
    pub own: Header,
    /// Newest first.
    ancestors: Vec<(PathBuf, Base)>,
    /// Some inherited history is out of reach.
    pub is_incomplete: bool,
}

impl<'a> Lineage<'a> {
    pub fn of(input: &'a Input, listed: &[Found]) -> Result<Self> {
        let mut own = Header::of(input)?;
        let (mut ancestors, mut next, mut is_cut) = (Vec::new(), own.base.take(), false);
        let mut seen: HashSet<_> =
            input.path.as_deref().and_then(Name::of).map(|name| name.rollout.to_owned()).into_iter().collect();
        let searched = std::cell::LazyCell::new(|| input.path.as_deref().map(neighbours).unwrap_or_default());
        while let Some(base) = next.take_if(|base| seen.insert(base.rollout.clone())) {
            let is_base = |path: &&PathBuf| Name::of(path).is_some_and(|name| name.rollout == base.rollout);
            let path = listed.iter().map(|found| &found.path).find(is_base).or_else(|| searched.iter().find(is_base));
            let ancestor = path.and_then(|path| Input::open(path, input.watch).ok());
            let header = ancestor.as_ref().and_then(|ancestor| Header::of(ancestor).ok());
            let (Some(path), Some(ancestor), Some(header)) = (path, ancestor, header) else {
                next = Some(base);
                break;
            };
            // It may lack its final newline, and no more.
            is_cut |= !ancestor.is_compressed && base.end_offset > Some(ancestor.source().len + 1);
            ancestors.push((path.clone(), base));
            next = header.base;
        }
        Ok(Self { input, own, ancestors, is_incomplete: is_cut || next.is_some() })
    }

    /// Like `Input::records`, from the oldest ancestor on.
    pub fn records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        let (mut unreadable, mut goes_on) = (0, true);
        for (path, base) in self.ancestors.iter().rev() {
            let ancestor = Input::open(path, self.input.watch)?;
            // Converting a file's line endings moves its offsets, and leaves its ordinals.
            let is_exact = |offset| Ok::<_, Error>(ancestor.is_compressed || ancestor.source().is_line_start(offset)?);
            let has_exact_offset = base.end_offset.map_or(Ok(false), is_exact)?;
            unreadable += ancestor.records_with_lines(usize::MAX, |record, line| {
                let is_inherited = match record.get("ordinal").number::<u64>().zip(base.end_ordinal) {
                    Some((ordinal, end)) if !has_exact_offset => ordinal < end,
                    _ => base.end_offset.is_none_or(|end| line.offset < end),
                };
                goes_on = !is_inherited || visit(record);
                is_inherited && goes_on
            })?;
            if !goes_on {
                return Ok(unreadable);
            }
        }
        Ok(unreadable + self.input.records(visit)?)
    }
}

/// The files of the Codex home that `rollout` is in; or, for a copy, those beside it.
fn neighbours(rollout: &Path) -> Vec<PathBuf> {
    let rollout = std::path::absolute(rollout).unwrap_or_default();
    let mut paths: Vec<_> =
        os::children(rollout.parent().unwrap_or(&rollout)).iter().flatten().map(std::fs::DirEntry::path).collect();
    if let Some(folder) = rollout.ancestors().find(|folder| FOLDERS.iter().any(|name| folder.ends_with(name))) {
        paths.extend(FOLDERS.iter().flat_map(|name| os::descendants(&folder.with_file_name(name))).flatten());
    }
    paths
}
