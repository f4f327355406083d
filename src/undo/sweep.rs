//! Removes the journals of transcripts that have surely been gone for days: they hold parts of a conversation that
//! someone deleted. Any doubt keeps them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::shelf::{Layout, Shelf};
use crate::error::{Error, Result};
use crate::os;
use crate::watch::Watch;

/// How often one process sweeps one root.
const INTERVAL: Duration = Duration::from_hours(1);
/// How long a transcript must have been gone.
const GRACE: Duration = Duration::from_hours(7 * 24);
/// An empty file among a transcript's journals, made when a sweep first misses the transcript.
pub const MISSED: &str = "missed";

/// Sweeps the root that `shelf` is below, unless that has just been done.
pub fn now_and_then(shelf: &Shelf, watch: &Watch) -> Result<()> {
    static SWEPT: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());
    let swept = || SWEPT.lock().unwrap_or_else(PoisonError::into_inner);

    if swept().get(&shelf.root).is_some_and(|time| time.elapsed() < INTERVAL) || !os::exists(&shelf.root)? {
        return Ok(());
    }
    let mut swept = swept();
    if swept.len().is_power_of_two() {
        swept.retain(|_, time| time.elapsed() < INTERVAL);
    }
    swept.insert(shelf.root.clone(), Instant::now());
    drop(swept);
    sweep(shelf, watch)
}

fn sweep(any: &Shelf, watch: &Watch) -> Result<()> {
    let files = os::descendants(&any.root)?;
    let mut names = None;
    for journals in files.chunk_by(|first, second| first.parent() == second.parent()) {
        watch.step()?;
        let Some(relative) = journals[0].parent().and_then(|folder| folder.strip_prefix(&any.root).ok()) else {
            continue;
        };
        let Some(name) = relative.file_name() else { continue };
        let shelf = any.with(relative.to_owned());
        let is_gone = !shelf.transcript().map_or(Ok(false), |transcript| os::exists(&transcript))? && {
            if names.is_none() {
                names = Some(transcript_names(&any.layout, watch)?);
            }
            names.iter().flatten().any(|names| !names.contains(name)) && !is_unmounted(&shelf)?
        };
        let mark = shelf.folder().join(MISSED);
        match (is_gone, journals.contains(&mark)) {
            (false, true) => os::remove_if_present(&mark)?,
            (true, false) => drop(os::private().create(true).open(&mark).map_err(Error::at(&mark))?),
            (true, true) if mark.metadata()?.modified()?.elapsed().is_ok_and(|age| age > GRACE) => {
                shelf.clear()?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// The names of all transcripts in the layout's folders, so that a moved or compressed one is not taken for gone.
/// `None` if a folder is out of reach, as behind a link to a drive that is not plugged in.
fn transcript_names(layout: &Layout, watch: &Watch) -> Result<Option<HashSet<OsString>>> {
    let folders = match layout {
        Layout::Beside(_) => return Ok(Some(HashSet::default())),
        Layout::Projects(projects) => os::children(projects)?.iter().map(std::fs::DirEntry::path).collect(),
        Layout::Named(folders) => folders.clone(),
    };
    let mut names = HashSet::default();
    for folder in folders {
        watch.step()?;
        if os::exists(&folder)? && os::if_present(folder.metadata())?.is_none() {
            return Ok(None);
        }
        for path in os::descendants(&folder)? {
            // Links further down are not followed, so what they lead to is unknown.
            if matches!(layout, Layout::Named(_)) && path.is_symlink() && !path.is_file() {
                return Ok(None);
            }
            let is_compressed = path.extension().is_some_and(|ending| ending == "zst");
            names.extend(if is_compressed { path.file_stem() } else { path.file_name() }.map(OsString::from));
        }
    }
    Ok(Some(names).filter(|names| !names.is_empty()))
}

/// A project's folder that is there and empty could be where a drive is mounted at other times.
fn is_unmounted(shelf: &Shelf) -> Result<bool> {
    let (Layout::Projects(projects), Some(project)) = (&shelf.layout, shelf.relative.iter().next()) else {
        return Ok(false);
    };
    let project: &Path = &projects.join(project);
    Ok(os::if_present(project.read_dir())?.is_some_and(|mut entries| entries.next().is_none()))
}
