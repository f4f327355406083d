//! Opens the folders and files below a home's `projects/` without following a link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;

use crate::fs::{self, Directory, EntryKind};

pub const PROJECTS: &str = "projects";

/// Opens folders below `projects/`. Only the most recent folder stays open, so a deep tree needs no more descriptors
/// than a flat one.
pub struct FolderTree<'a> {
    home: &'a Path,
    creates_folders: bool,
    current: Option<(Vec<OsString>, Rc<Directory>)>,
}

impl<'a> FolderTree<'a> {
    pub fn reading(home: &'a Path) -> Self {
        Self { home, creates_folders: false, current: None }
    }

    pub fn creating(home: &'a Path) -> Self {
        Self { home, creates_folders: true, current: None }
    }

    /// Opens the folder at `names` below `projects/`. Fails with `NotADirectory` if any of those folders is a link.
    pub fn folder(&mut self, names: &[OsString]) -> io::Result<Rc<Directory>> {
        if let Some((open, dir)) = &self.current
            && open == names
        {
            return Ok(Rc::clone(dir));
        }
        self.current = None;
        let mut dir = self.open_or_create(|| Directory::open(self.home), || fs::create_private_dirs(self.home))?;
        dir = self.enter(&dir, PROJECTS.as_ref())?;
        for name in names {
            dir = self.enter(&dir, name)?;
        }
        let dir = Rc::new(dir);
        self.current = Some((names.to_vec(), Rc::clone(&dir)));
        Ok(dir)
    }

    fn enter(&self, parent: &Directory, name: &OsStr) -> io::Result<Directory> {
        let entered = self.open_or_create(|| parent.open_folder(name), || parent.create_private_folder(name));
        if entered.is_err() && matches!(parent.kind_of(name), Ok(EntryKind::Link)) {
            let message = format!("{} is a link, which is never followed", name.display());
            return Err(io::Error::new(ErrorKind::NotADirectory, message));
        }
        entered
    }

    fn open_or_create(
        &self,
        open: impl Fn() -> io::Result<Directory>,
        create: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Directory> {
        match open() {
            Err(error) if error.kind() == ErrorKind::NotFound && self.creates_folders => match create() {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                _ => open(),
            },
            result => result,
        }
    }
}

/// Opens a regular file in `dir`. Fails for anything else, without following a link or waiting on a pipe.
pub fn open_regular(dir: &Directory, name: &OsStr) -> io::Result<(File, Metadata)> {
    let file = dir.open_file(name)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
}
