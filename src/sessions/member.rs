//! One file of a session: its journals, and the client that may have it open.

use std::path::{Path, PathBuf};

use super::Homes;
use crate::agents::claude::Places;
use crate::error::Result;
use crate::undo::Journals;
use crate::watch::Watch;

pub struct Member<'a> {
    /// As the caller named it.
    pub path: PathBuf,
    pub journals: Journals,
    places: Places<'a>,
}

impl<'a> Member<'a> {
    pub fn of(path: &Path, homes: &'a Homes) -> Result<Self> {
        Self::at(path, &path.canonicalize()?, homes)
    }

    /// `real` is `path` with its links resolved.
    pub fn at(path: &Path, real: &Path, homes: &'a Homes) -> Result<Self> {
        let places = Places::of(path, real, &homes.claude)?;
        Ok(Self { path: path.to_owned(), journals: places.journals(), places })
    }

    /// The path by which its agent knows it.
    pub fn known_path(&self) -> PathBuf {
        self.places.known_path().unwrap_or_else(|| self.path.clone())
    }

    pub fn session_name(&self) -> String {
        let path = self.known_path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_suffix(".jsonl").unwrap_or(&name).to_owned()
    }

    /// # Errors
    /// If a client has the file open.
    pub fn claim(&self, is_forced: bool, watch: &Watch) -> Result<()> {
        if is_forced { Ok(()) } else { self.places.refuse_if_live(watch) }
    }
}
