//! Removes what we keep of transcripts that have been gone for days: it is part of a conversation that someone deleted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::debug;

use super::discard::forget;
use super::shelf::{Layout, Shelf};
use super::whereabouts::{Search, Whereabouts};
use crate::error::{Error, Result};
use crate::jsonl::Lock;
use crate::watch::Watch;
use crate::{memory, os};

/// How often one process sweeps one folder.
const INTERVAL: Duration = Duration::from_hours(1);
/// How long a transcript must have been gone.
const GRACE: Duration = Duration::from_hours(7 * 24);
/// How long a transcript that may be on an absent drive is waited for.
const GRACE_IN_DOUBT: Duration = Duration::from_hours(90 * 24);

/// Sweeps the root that `shelf` is below, unless that has just been done.
pub fn now_and_then(shelf: &Shelf, watch: &Watch) -> Result<()> {
    if !is_due(&shelf.root) {
        return Ok(());
    }
    // Where an agent's folder may not be written, journals are beside the transcripts in each project.
    if let Layout::Projects(projects) = &shelf.layout
        && !os::may_create(&shelf.root)
    {
        for project in os::children(projects).unwrap_or_default() {
            sweep(&Shelf::root_beside(&project.path()), watch)?;
        }
        return Ok(());
    }
    sweep(&shelf.with(PathBuf::new()), watch)
}

/// Clears what killed rewrites left in `folder` of files that are gone, unless that has just been done.
pub fn locks_now_and_then(folder: &Path, watch: &Watch) -> Result<()> {
    if !is_due(folder) {
        return Ok(());
    }
    or_warn(watch, || {
        for entry in os::children(folder)? {
            Lock::clear_if_orphaned(&entry.path(), watch)?;
        }
        Ok(())
    })
}

fn is_due(folder: &Path) -> bool {
    static SWEPT: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

    let mut swept = SWEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if swept.get(folder).is_some_and(|time| time.elapsed() < INTERVAL) {
        return false;
    }
    if swept.len().is_power_of_two() {
        swept.retain(|_, time| time.elapsed() < INTERVAL);
    }
    swept.insert(folder.to_owned(), Instant::now());
    true
}

/// Failing to sweep loses nothing, so it is only a warning and the repair goes on. What this user may not touch is
/// left to whoever may.
fn or_warn(watch: &Watch, work: impl FnOnce() -> Result<()>) -> Result<()> {
    if let Err(error) = memory::guard(work)
        && !os::is_forbidden(&error)
    {
        watch.check()?;
        watch.warn(error.code(), format!("old undo journals were not swept: {error}"));
    }
    Ok(())
}

fn sweep(root: &Shelf, watch: &Watch) -> Result<()> {
    or_warn(watch, || {
        let shelves = root.all_below()?;
        if shelves.is_empty() {
            return Ok(());
        }
        let search = Search::new(&root.layout, watch)?;
        for shelf in shelves {
            watch.step()?;
            or_warn(watch, || match sweep_shelf(&shelf, &search, watch) {
                // An undo has just removed the shelf.
                Err(error) if os::is_missing(&error) => Ok(()),
                result => result,
            })?;
        }
        Ok(())
    })
}

fn sweep_shelf(shelf: &Shelf, search: &Search, watch: &Watch) -> Result<()> {
    let (folder, mark) = (shelf.folder(), shelf.missed_mark());
    let owner = folder.metadata().map_err(Error::at(&folder))?;
    // Earlier releases left this out.
    os::hide_from_git(&owner, &folder, os::EVERYTHING).map_err(Error::at(&folder))?;
    if search.is_in_place(shelf)? {
        return os::remove_if_present(&mark);
    }
    let Some(marked) = os::if_present(mark.metadata()).map_err(Error::at(&mark))? else {
        os::open_for(&owner, &mark).map_err(Error::at(&mark))?;
        return Ok(());
    };
    let missed_for = marked.modified()?.elapsed().unwrap_or_default();
    if missed_for <= GRACE {
        return Ok(());
    }
    let whereabouts = search.look_further(shelf, watch)?;
    debug!(shelf = %folder.display(), ?whereabouts, ?missed_for, "its transcript is not where it was");
    match whereabouts {
        Whereabouts::Moved => os::remove_if_present(&mark)?,
        Whereabouts::InDoubt if missed_for <= GRACE_IN_DOUBT => {}
        Whereabouts::InDoubt | Whereabouts::Gone => {
            forget(shelf, watch)?;
        }
    }
    Ok(())
}
