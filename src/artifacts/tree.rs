//! Opens the folders and files below a home's `projects/` without following a link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

use crate::os;

pub const PROJECTS: &str = "projects";

/// Keeps only the folder last asked for open, so a deep tree needs no more descriptors than a flat one.
pub struct FolderTree<'a> {
    home: &'a Path,
    creates_folders: bool,
    current: Option<(Vec<OsString>, Rc<Dir>)>,
}

impl<'a> FolderTree<'a> {
    pub fn reading(home: &'a Path) -> Self {
        Self { home, creates_folders: false, current: None }
    }

    pub fn creating(home: &'a Path) -> Self {
        Self { home, creates_folders: true, current: None }
    }

    /// The folder at `names` below `projects/`. A link on the way fails as `NotADirectory`.
    pub fn folder(&mut self, names: &[OsString]) -> io::Result<Rc<Dir>> {
        self.current.take_if(|(open, _)| open != names);
        if let Some((_, dir)) = &self.current {
            return Ok(Rc::clone(dir));
        }
        let home = self.open_or_create(
            || Dir::open_ambient_dir(self.home, cap_std::ambient_authority()),
            || os::create_private_dirs(self.home),
        )?;
        let mut path = std::iter::once(OsStr::new(PROJECTS)).chain(names.iter().map(OsString::as_os_str));
        let dir = Rc::new(path.try_fold(home, |parent, name| self.enter(&parent, name))?);
        self.current = Some((names.to_vec(), Rc::clone(&dir)));
        Ok(dir)
    }

    fn enter(&self, parent: &Dir, name: &OsStr) -> io::Result<Dir> {
        let create = || os::create_private_dir_in(parent, name);
        self.open_or_create(|| parent.open_dir_nofollow(name), create).map_err(|error| {
            if !parent.symlink_metadata(name).is_ok_and(|metadata| metadata.is_symlink()) {
                return error;
            }
            io::Error::new(ErrorKind::NotADirectory, format!("{} is a link, which is never followed", name.display()))
        })
    }

    fn open_or_create(
        &self,
        open: impl Fn() -> io::Result<Dir>,
        create: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Dir> {
        match open() {
            Err(error) if error.kind() == ErrorKind::NotFound && self.creates_folders => match create() {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                _ => open(),
            },
            result => result,
        }
    }
}

/// Opens a regular file of `dir`. Whatever else has taken the name is refused, without following or waiting for it.
pub fn open_regular(dir: &Dir, name: &OsStr) -> io::Result<(File, Metadata)> {
    let file = dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std();
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
}
