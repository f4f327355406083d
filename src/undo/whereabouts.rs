//! Looks for the transcript that a shelf of journals belongs to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::journal::Journal;
use super::mentions::open_if_transcript;
use super::shelf::{Layout, Shelf};
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Source};
use crate::os;
use crate::watch::Watch;

#[derive(Debug)]
pub enum Whereabouts {
    Moved,
    /// It could be on a drive that is not there at present.
    InDoubt,
    Gone,
}

/// What one walk over the transcripts' folders has found. Only shelves that go by name alone need one.
#[derive(Default)]
pub struct Search {
    names: HashSet<OsString>,
    has_unfollowed_link: bool,
}

impl Search {
    /// The walk also clears what killed rewrites left of the files that are gone.
    pub fn new(layout: &Layout, watch: &Watch) -> Result<Self> {
        let mut search = Self::default();
        let Layout::Named(folders) = layout else { return Ok(search) };
        for folder in folders {
            watch.step()?;
            search.has_unfollowed_link |= leads_nowhere(folder);
            for path in os::descendants(folder)? {
                Lock::clear_if_orphaned(&path, watch)?;
                search.has_unfollowed_link |= path.is_symlink() && !path.is_file();
                let is_compressed = path.extension().is_some_and(|ending| ending == "zst");
                let name = if is_compressed { path.file_stem() } else { path.file_name() };
                search.names.extend(name.map(OsString::from));
            }
        }
        Ok(search)
    }

    pub fn is_in_place(&self, shelf: &Shelf) -> Result<bool> {
        if let Some(path) = shelf.transcript() {
            return Ok(os::if_present(path.metadata()).map_err(Error::at(&path))?.is_some());
        }
        Ok(self.names.contains(shelf.relative.as_os_str()))
    }

    /// For a transcript that is not in place.
    pub fn look_further(&self, shelf: &Shelf, watch: &Watch) -> Result<Whereabouts> {
        match &shelf.layout {
            Layout::Named(_) if self.has_unfollowed_link || self.names.is_empty() => Ok(Whereabouts::InDoubt),
            Layout::Named(_) => Ok(Whereabouts::Gone),
            Layout::Projects(projects) => look_in_projects(projects, &shelf.relative),
            Layout::Beside(folder) => look_in_folder(folder, shelf, watch),
        }
    }
}

fn leads_nowhere(path: &Path) -> bool {
    path.is_symlink() && !path.exists()
}

/// A folder that is there and empty could be where a drive is mounted at other times.
fn could_be_unmounted(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

/// A transcript keeps its name when it moves to another project.
fn look_in_projects(projects: &Path, relative: &Path) -> Result<Whereabouts> {
    let within: PathBuf = relative.iter().skip(1).collect();
    let mut is_in_doubt = false;
    for project in os::children(projects)? {
        match os::if_present(project.path().join(&within).metadata()) {
            Ok(Some(_)) => return Ok(Whereabouts::Moved),
            Ok(None) => is_in_doubt |= leads_nowhere(&project.path()),
            Err(_) => is_in_doubt = true,
        }
    }
    // The transcript's place, and each folder up to `projects`.
    for path in projects.join(relative).ancestors().take(relative.iter().count() + 1) {
        is_in_doubt |= leads_nowhere(path) || could_be_unmounted(path);
    }
    Ok(if is_in_doubt { Whereabouts::InDoubt } else { Whereabouts::Gone })
}

/// A file outside an agent's folder can take any name, so it is known by its bytes.
fn look_in_folder(folder: &Path, shelf: &Shelf, watch: &Watch) -> Result<Whereabouts> {
    if os::exists(&folder.join(&shelf.relative).with_added_extension("zst"))? {
        return Ok(Whereabouts::Moved);
    }
    let mut journals = sound_journals(shelf, watch)?;
    // Every file starts with no bytes.
    journals.retain(|journal| journal.after.len > 0);
    let Some(oldest) = journals.first() else { return Ok(Whereabouts::Gone) };
    for entry in os::children(folder)? {
        let Some(file) = open_if_transcript(&entry.path(), watch)? else { continue };
        if shows_any(file.source(watch), &journals)? {
            return Ok(Whereabouts::Moved);
        }
        // It may have been repaired again under its new name.
        let mut later = sound_journals(&Shelf::beside(&entry.path()), watch)?;
        later.retain(|journal| journal.header.run > oldest.header.run);
        if !later.is_empty() && showed_any(file.source(watch), &later, &journals)? {
            return Ok(Whereabouts::Moved);
        }
    }
    Ok(Whereabouts::Gone)
}

fn sound_journals(shelf: &Shelf, watch: &Watch) -> Result<Vec<Journal>> {
    let mut journals = Vec::new();
    for (_, path) in shelf.journals()? {
        journals.extend(Journal::open_if_sound(path, watch)?);
    }
    Ok(journals)
}

/// Whether `transcript` starts with what one of `journals` left.
fn shows_any(transcript: Source, journals: &[Journal]) -> Result<bool> {
    for journal in journals.iter().rev() {
        if journal.after.is_start_of(transcript)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Like `shows_any`, for the transcript as it was before the `later` rewrites.
fn showed_any(transcript: Source, later: &[Journal], journals: &[Journal]) -> Result<bool> {
    let watch = transcript.watch;
    let mut text = transcript.read(0..transcript.len)?;
    for journal in later.iter().rev() {
        let repaired = Source::memory(&text, watch);
        if !journal.after.is_start_of(repaired)? {
            return Ok(false);
        }
        let (mut earlier, mut copied) = (Vec::new(), 0);
        journal.replay(watch, |new, saved, old| {
            repaired.append_to(&mut earlier, copied..new.start)?;
            copied = new.end;
            saved.append_to(&mut earlier, old)
        })?;
        repaired.append_to(&mut earlier, copied..repaired.len)?;
        text = earlier;
    }
    shows_any(Source::memory(&text, watch), journals)
}
