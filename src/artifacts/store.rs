//! The store's side: its folders, and copies that appear whole or not at all and never replace anything.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions};

use super::walk::{PROJECTS, open_regular};
use crate::os;
use crate::watch::Watch;

/// With `.tmp-` in it, a store passes over it.
const TEMPORARY: &str = ".tmp-threadmend-";
/// Progress is reported after each such part of a copy.
const COPY_STEP: u64 = 32 << 20;

/// Keeps the folders down to the current one open.
pub struct Store<'a> {
    home: &'a Path,
    /// `projects` first.
    open: Vec<(OsString, Dir)>,
}

impl<'a> Store<'a> {
    pub fn new(home: &'a Path) -> Self {
        Self { home, open: Vec::new() }
    }

    /// The folder at `names` below `projects/`, created if need be.
    pub fn folder(&mut self, names: &[OsString]) -> io::Result<&Dir> {
        let path = || std::iter::once(OsStr::new(PROJECTS)).chain(names.iter().map(OsString::as_os_str));
        let shared = self.open.iter().zip(path()).take_while(|((open, _), name)| open == name).count();
        self.open.truncate(shared);
        for name in path().skip(shared) {
            let dir = if let Some((_, parent)) = self.open.last() {
                enter(parent, name)?
            } else {
                os::create_private_dirs(self.home)?;
                enter(&Dir::open_ambient_dir(self.home, cap_std::ambient_authority())?, name)?
            };
            self.open.push((name.to_owned(), dir));
        }
        Ok(&self.open[names.len()].1)
    }
}

fn enter(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    let opened = parent.open_dir_nofollow(name).or_else(|error| match error.kind() {
        ErrorKind::NotFound => match os::create_private_dir_in(parent, name) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => parent.open_dir_nofollow(name),
        },
        _ => Err(error),
    });
    opened.map_err(|error| match parent.symlink_metadata(name) {
        Ok(metadata) if metadata.is_symlink() => {
            io::Error::other(format!("{} is a link, which is never followed", name.display()))
        }
        _ => error,
    })
}

/// Removes the copies that killed runs left unfinished. A live run holds a lock on its own.
pub fn clear_leftovers(dir: &Dir) {
    for name in dir.entries().into_iter().flatten().flatten().map(|entry| entry.file_name()) {
        if name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes())
            && let Ok((file, _)) = open_regular(dir, &name)
            && file.try_lock().is_ok()
        {
            let _ = dir.remove_file(name);
        }
    }
}

/// A copy under a temporary name, which it keeps only until it is dropped.
pub struct Staged<'a> {
    dir: &'a Dir,
    name: Option<OsString>,
    file: File,
}

impl<'a> Staged<'a> {
    pub fn copy(source: &File, metadata: &Metadata, dir: &'a Dir, watch: &Watch) -> io::Result<Self> {
        let staged = Self::create(dir)?;
        os::copy_access(metadata, &staged.file)?;
        while io::copy(&mut source.take(COPY_STEP), &mut &staged.file)? == COPY_STEP {
            staged.file.sync_data()?;
            watch.step().map_err(io::Error::other)?;
        }
        os::start_writeback(&staged.file, 0);
        Ok(staged)
    }

    fn create(dir: &'a Dir) -> io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let name = OsString::from(format!("{TEMPORARY}{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed)));
            let file = match dir.open_with(&name, OpenOptions::new().write(true).create_new(true)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                file => file?.into_std(),
            };
            // Where locks do not work, `clear_leftovers` cannot take one either.
            let _ = file.lock();
            // Another run may have taken it for a leftover before it was locked.
            if dir.symlink_metadata(&name).is_ok() {
                return Ok(Self { dir, name: Some(name), file });
            }
        }
    }

    /// Fails with `AlreadyExists` if `name` has been taken meanwhile.
    pub fn publish(mut self, name: &OsStr) -> io::Result<()> {
        // Were a power cut to leave the name without the data, no later run could mend it.
        self.file.sync_data()?;
        os::rename_new(self.dir, self.name.as_deref().unwrap_or_default(), name)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = self.dir.remove_file(name);
        }
    }
}
