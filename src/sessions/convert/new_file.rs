//! Writes a file that appears whole or not at all, and never in the place of another.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::os;
use crate::watch::Watch;

pub fn write(path: &Path, watch: &Watch, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::Internal("a new session has no file name".to_owned()));
    };
    // No client takes a file with this ending for a session.
    let draft = path.with_extension("threadmend-tmp");
    let place = || {
        watch.step().map_err(io::Error::other)?;
        os::create_private_dirs(folder)?;
        let file = os::private().write(true).create_new(true).open(&draft)?;
        watch.add_litter(draft.clone());
        let mut out = BufWriter::with_capacity(256 << 10, Watched { file: &file, watch });
        contents(&mut out)?;
        out.flush()?;
        drop(out);
        os::sync_file(&file)?;
        drop(file);
        let handle = os::Directory::open(folder)?;
        watch.commit().map_err(io::Error::other)?;
        handle.rename_new(draft.file_name().unwrap_or_default(), name)
    };
    if let Err(error) = place() {
        watch.remove_litter();
        return watch.check().and(Err(Error::at(folder)(error)));
    }
    watch.keep_litter();
    if let Err(error) = os::sync_folder(folder).map_err(Error::at(folder)) {
        watch.warn(error.code(), format!("the session was written, but may not outlast a power cut: {error}"));
    }
    Ok(())
}

/// Every write counts as progress, and fails once the call has been given up.
struct Watched<'a> {
    file: &'a std::fs::File,
    watch: &'a Watch,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.watch.step().map_err(io::Error::other)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
