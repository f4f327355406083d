//! Replaces a file atomically and durably, while clients that know nothing of us append to it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tracing::debug;

use super::fingerprint::Running;
use super::lock::NEW_FILE;
use super::original::{PATIENCE, QUIET};
use super::{Fingerprint, Lock, Original, Source};
use crate::error::{Error, Result};
use crate::{fs, memory};

/// Flushing in steps keeps a huge file's fsync from looking like a hang.
const BYTES_PER_SYNC: u64 = 128 << 20;
/// The disk is set to work on each such part while the next is copied.
const BYTES_PER_WRITEBACK: u64 = 4 << 20;
/// With pauses that double from 2 ms, a file that is held open gets about two seconds.
const RENAME_ATTEMPTS: u32 = 10;

/// The new file, written front to back beside the original. Unless committed, it goes when the lock does.
pub struct Rewrite<'a> {
    lock: &'a Lock<'a>,
    path: PathBuf,
    output: BufWriter<File>,
    /// What has been taken from the original, whether copied or skipped.
    taken: Running,
    written: Running,
    sent_to_disk: u64,
    synced: u64,
    owes_newline: bool,
}

/// The old file after the rename. A client may still have written to it.
enum Replaced {
    Open(Original),
    Linked(PathBuf),
}

impl Replaced {
    fn open(self) -> Result<Original> {
        match self {
            Self::Open(original) => Ok(original),
            Self::Linked(path) => Original::open(&path),
        }
    }
}

impl<'a> Rewrite<'a> {
    pub fn begin(lock: &'a Lock<'a>, original: &Original) -> Result<Self> {
        let folder = lock.scratch_folder();
        lock.provisional().folder(&folder, fs::EVERYTHING)?;
        let (file, path) = lock.provisional().temporary(&folder, NEW_FILE)?;
        fs::copy_owner_and_rights(&original.file, &file)?;
        Ok(Self {
            lock,
            path,
            output: BufWriter::with_capacity(64 << 10, file),
            taken: Running::default(),
            written: Running::default(),
            sent_to_disk: 0,
            synced: 0,
            owes_newline: false,
        })
    }

    pub fn copy_until(&mut self, original: Source, end: u64) -> Result<()> {
        original.stream(self.taken.len..end, |bytes| {
            self.taken.add(bytes);
            self.write(bytes)
        })
    }

    /// Leaves the original out up to `end`, and hands those bytes to `keep`.
    pub fn skip_until(&mut self, original: Source, end: u64, mut keep: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        original.stream(self.taken.len..end, |bytes| {
            self.taken.add(bytes);
            keep(bytes)
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() && std::mem::take(&mut self.owes_newline) {
            self.write(b"\n")?;
        }
        self.written.add(bytes);
        self.output.write_all(bytes)?;
        if self.written.len - self.sent_to_disk >= BYTES_PER_WRITEBACK {
            fs::start_writeback(self.output.get_ref(), std::mem::replace(&mut self.sent_to_disk, self.written.len));
        }
        if self.written.len - self.synced >= BYTES_PER_SYNC {
            self.sync()?;
        }
        Ok(())
    }

    /// What has been taken from the original so far, and what has been written.
    pub fn fingerprints(&self) -> (Fingerprint, Fingerprint) {
        (self.taken.fingerprint(), self.written.fingerprint())
    }

    /// If what has been written ends inside a line, and anything is written after it, a newline comes first.
    pub fn start_line_before_more(&mut self) -> Result<()> {
        self.output.flush()?;
        let len = self.written.len;
        self.owes_newline = !Source::file(self.output.get_ref(), len, self.lock.job).is_line_start(len)?;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.output.flush()?;
        fs::sync_file(self.output.get_ref())?;
        self.synced = self.written.len;
        self.lock.job.step()
    }

    /// Copies the rest of the original, however it has grown, and renames the result over it. `check_before_rename` comes
    /// after all that is slow, and can still call the rewrite off.
    pub fn commit(
        mut self,
        original: Original,
        check_before_rename: impl FnOnce(&Original) -> Result<()>,
    ) -> Result<()> {
        let job = self.lock.job;
        self.catch_up(&original)?;
        // Pickers order sessions by this time, and a repair is not activity; a later time still shows as a change.
        // A file system that cannot set it only costs the session its place in that order.
        let _ = self.output.get_ref().set_modified(original.file.metadata()?.modified()? + Duration::from_millis(1));
        self.sync()?;
        let verified_at = original.file.metadata()?.modified()?;
        self.verify(&original)?;
        // A program that keeps the file open would write all its later lines to the replaced one.
        let had_writer = original.has_writer(&self.lock.target, job);
        if had_writer && !original.wait_for_writers(&self.lock.target, job)? {
            return Err(Error::KeptOpen);
        }
        // Looking for writers can be slow enough for another program to overwrite the file.
        if had_writer || original.file.metadata()?.modified()? != verified_at {
            self.verify(&original)?;
        }
        check_before_rename(&original)?;
        self.catch_up(&original)?;
        if !fs::is_at(&original.file, &self.lock.target)? {
            return Err(Error::FileChanged);
        }
        job.commit()?;
        let replaced = self.rename(original)?;
        job.keep_temporary_files();

        // The file has been replaced, so nothing from here on may be reported as if it had not.
        if let Err(error) = memory::guard(|| self.finish(&replaced.open()?)) {
            job.warn(error.code(), format!("the file was rewritten, but its last lines may not be on disk: {error}"));
        }
        if let Err(error) = fs::remove_all(&self.lock.scratch_folder()) {
            job.warn(error.code(), format!("the file was rewritten, but a temporary folder is left: {error}"));
        }
        Ok(())
    }

    /// A program that writes the file in place keeps its inode, and perhaps its length. Only the bytes tell.
    fn verify(&self, original: &Original) -> Result<()> {
        let before = original.file.metadata()?;
        let is_same = self.taken.fingerprint().is_start_of(original.current(self.lock.job)?)?;
        let after = original.file.metadata()?;
        // An append in flight changes the time a moment before the length.
        let was_overwritten = after.modified()? != before.modified()? && {
            std::thread::sleep(QUIET);
            original.file.metadata()?.len() <= before.len()
        };
        if is_same && !was_overwritten { Ok(()) } else { Err(Error::FileChanged) }
    }

    fn rename(&self, original: Original) -> Result<Replaced> {
        match std::fs::rename(&self.path, &self.lock.target) {
            Ok(()) => Ok(Replaced::Open(original)),
            Err(error) if fs::is_held_open(&error) => Ok(Replaced::Linked(self.rename_over_closed(original)?)),
            // Where there are no locks, another rewrite has cleared our temporary file away.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::FileChanged),
            Err(error) => Err(error.into()),
        }
    }

    /// SMB, and Windows volumes without POSIX semantics, rename over no file that is open, even by us. A client's whole
    /// append can then fall between our last look and the rename, so the old file is kept under a second name, which
    /// this returns. An indexer or a virus scanner lets go soon.
    fn rename_over_closed(&self, original: Original) -> Result<PathBuf> {
        let (target, link) = (&self.lock.target, self.path.with_extension("old"));
        debug!(file = %target.display(), "it cannot be replaced while open, so it is closed and linked");
        drop(original);
        let mut is_linked = false;
        let mut failure = io::ErrorKind::ResourceBusy.into();
        for attempt in 0..RENAME_ATTEMPTS {
            std::thread::sleep(Duration::from_millis(2 << attempt));
            self.lock.job.step()?;
            if target.metadata()?.len() != self.taken.len {
                return Err(Error::FileChanged);
            }
            if !is_linked {
                if let Err(error) = fs::link_for_now(target, &link) {
                    failure = error;
                    continue;
                }
                self.lock.job.add_temporary_file(link.clone());
                is_linked = true;
            }
            match std::fs::rename(&self.path, target) {
                Ok(()) => return Ok(link),
                Err(error) if fs::is_held_open(&error) => failure = error,
                Err(error) => return Err(error.into()),
            }
        }
        Err(explain_refused_rename(&failure, is_linked).into())
    }

    /// Copies what has been appended, up to the end of a line unless the file stands still inside one.
    fn catch_up(&mut self, original: &Original) -> Result<()> {
        let mut still_since = Instant::now();
        loop {
            let source = original.current(self.lock.job)?;
            if source.len < self.taken.len {
                return Err(Error::FileChanged);
            }
            if source.len > self.taken.len {
                self.copy_until(source, source.len)?;
                still_since = Instant::now();
            }
            let is_whole = source.is_line_start(source.len)?;
            if is_whole || source.len == original.metadata.len() || still_since.elapsed() >= QUIET {
                return Ok(self.output.flush()?);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Makes the rename durable, and carries over what clients that opened the old file before it still write there.
    fn finish(&mut self, replaced: &Original) -> Result<()> {
        let (renamed, mut pending) = (Instant::now(), Vec::new());
        self.carry_over(replaced, &mut pending)?;
        let folder_synced = fs::sync_folder(fs::parent(&self.lock.target));
        self.outwait_writers(replaced, renamed, &mut pending)?;
        self.write(&pending)?;
        if self.written.len > self.synced {
            self.sync()?;
        }
        Ok(folder_synced?)
    }

    fn outwait_writers(&mut self, replaced: &Original, renamed: Instant, pending: &mut Vec<u8>) -> Result<()> {
        loop {
            let writers = fs::has_writers(&replaced.file);
            let wait = match writers {
                // An `open` that has found the old file may not count as its writer yet.
                Some(false) => QUIET / 2,
                None => QUIET * 2,
                Some(true) => PATIENCE,
            };
            let is_over = renamed.elapsed() >= wait;
            self.carry_over(replaced, pending)?;
            if is_over && writers == Some(true) {
                let message = "a program keeps the replaced file open: what it writes there from now on is lost";
                self.lock.job.warn("ERR_SESSION_LIVE", message);
            }
            if is_over {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Appends whole lines in a single write, so that they cannot interleave with a client's.
    fn carry_over(&mut self, replaced: &Original, pending: &mut Vec<u8>) -> Result<()> {
        let (source, known) = (replaced.current(self.lock.job)?, pending.len());
        source.append_to(pending, self.taken.len..source.len.max(self.taken.len))?;
        self.taken.add(&pending[known..]);
        let whole = memchr::memrchr(b'\n', pending).map_or(0, |newline| newline + 1);
        self.write(pending.drain(..whole).as_slice())?;
        Ok(self.output.flush()?)
    }
}

fn explain_refused_rename(cause: &io::Error, could_link: bool) -> io::Error {
    let message = if could_link || fs::is_held_open(cause) {
        "another program holds the file open, so it cannot be replaced; close that program and try again"
    } else {
        "this disk can neither replace an open file nor link to one, so an appended line could be lost; repair a copy \
         on another disk"
    };
    io::Error::new(io::ErrorKind::ResourceBusy, format!("{message} ({cause})"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::job::JobContext;

    #[test]
    fn carries_over_a_line_from_a_writer_that_opened_the_file_just_before_the_rename() {
        let (folder, job) = (tempfile::tempdir().unwrap(), JobContext::default());
        let path = folder.path().join("session.jsonl");
        std::fs::write(&path, "old\n").unwrap();
        let (lock, original) = (Lock::acquire(&path, &job).unwrap(), Original::open(&path).unwrap());
        let mut rewrite = Rewrite::begin(&lock, &original).unwrap();
        rewrite.skip_until(original.source(&job), 4, |_| Ok(())).unwrap();
        rewrite.write(b"new\n").unwrap();
        std::thread::scope(|scope| {
            let open_late = |_: &Original| {
                let (mut writer, path) = (File::options().append(true).open(&path)?, &path);
                scope.spawn(move || {
                    while fs::is_at(&writer, path).unwrap() {
                        std::thread::yield_now();
                    }
                    writer.write_all(b"late\n").unwrap();
                });
                Ok(())
            };
            rewrite.commit(original, open_late).unwrap();
        });
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "new\nlate\n");
    }
}
