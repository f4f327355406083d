//! Replaces a file atomically and durably, while clients that know nothing of us append to it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use super::fingerprint::Running;
use super::original::QUIET;
use super::{Fingerprint, Lock, Original, Source};
use crate::error::{Error, Result};
use crate::{memory, os};

/// How long to wait for a writer that keeps the replaced file open. Clients hold it for a single write.
const PATIENCE: Duration = Duration::from_secs(2);
/// Flushing in steps keeps a huge file's fsync from looking like a hang.
const BYTES_PER_SYNC: u64 = 128 << 20;
/// The disk is set to work on each such part while the next is copied.
const BYTES_PER_WRITEBACK: u64 = 4 << 20;
/// With pauses that double from 2 ms, a file that is held open gets about two seconds.
const RENAME_ATTEMPTS: u32 = 10;

/// The new file, written front to back beside the original. Unless committed, it goes when the lock does.
pub struct Rewrite<'a> {
    lock: &'a Lock<'a>,
    output: BufWriter<File>,
    /// What has been taken from the original, whether copied or skipped.
    taken: Running,
    written: Running,
    sent_to_disk: u64,
    synced: u64,
    owes_newline: bool,
}

impl<'a> Rewrite<'a> {
    pub fn begin(lock: &'a Lock<'a>, original: &Original) -> Result<Self> {
        let path = lock.temporary();
        let file = os::private().create_new(true).open(&path).map_err(Error::at(&path))?;
        lock.watch.add_litter(path);
        os::copy_owner_and_mode(&original.metadata, &file)?;
        Ok(Self {
            lock,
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
            os::start_writeback(self.output.get_ref(), std::mem::replace(&mut self.sent_to_disk, self.written.len));
        }
        if self.written.len - self.synced >= BYTES_PER_SYNC { self.sync() } else { Ok(()) }
    }

    /// What has been taken from the original so far, and what has been written.
    pub fn fingerprints(&self) -> (Fingerprint, Fingerprint) {
        (self.taken.fingerprint(), self.written.fingerprint())
    }

    /// If what has been written ends inside a line, and anything is written after it, a newline comes first.
    pub fn start_line_before_more(&mut self) -> Result<()> {
        self.output.flush()?;
        let len = self.written.len;
        self.owes_newline = !Source::file(self.output.get_ref(), len, self.lock.watch).is_line_start(len)?;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.output.flush()?;
        os::sync_file(self.output.get_ref())?;
        self.synced = self.written.len;
        self.lock.watch.step()
    }

    /// Copies the rest of the original, however it has grown, and renames the result over it. `last_look` comes
    /// after all that is slow, and can still call the rewrite off.
    pub fn commit(mut self, original: Original, last_look: impl FnOnce(&Original) -> Result<()>) -> Result<()> {
        let watch = self.lock.watch;
        self.catch_up(&original)?;
        // Pickers order sessions by this time, and a repair is not activity; a later time still shows as a change.
        // A file system that cannot set it only costs the session its place in that order.
        let _ = self.output.get_ref().set_modified(original.file.metadata()?.modified()? + Duration::from_millis(1));
        self.sync()?;
        self.verify(&original)?;
        last_look(&original)?;
        self.catch_up(&original)?;
        if !os::is_at(&original.file, &self.lock.target)? {
            return Err(Error::FileChanged);
        }
        watch.commit()?;
        let replaced = self.rename(original)?;
        watch.keep_litter();

        // The file has been replaced, so nothing from here on may be reported as if it had not.
        if let Err(error) = memory::guard(|| self.finish(replaced.as_ref())) {
            watch.warn(error.code(), format!("the file was rewritten, but its last lines may not be on disk: {error}"));
        }
        Ok(())
    }

    /// A program that writes the file in place keeps its inode, and perhaps its length. Only the bytes tell.
    fn verify(&self, original: &Original) -> Result<()> {
        let before = original.file.metadata()?;
        let is_same = self.taken.fingerprint().is_start_of(original.current(self.lock.watch)?)?;
        let after = original.file.metadata()?;
        // An append in flight changes the time a moment before the length.
        let was_overwritten = after.modified()? != before.modified()? && {
            std::thread::sleep(QUIET);
            original.file.metadata()?.len() <= before.len()
        };
        if is_same && !was_overwritten { Ok(()) } else { Err(Error::FileChanged) }
    }

    /// Returns the replaced file, unless it had to be closed.
    ///
    /// SMB, and Windows volumes without POSIX semantics, rename over no file that is open, even by us. Nor can a
    /// client then have it open, so there is nothing to carry over. An indexer or a virus scanner lets go soon.
    fn rename(&self, original: Original) -> Result<Option<Original>> {
        let (temporary, target) = (self.lock.temporary(), &self.lock.target);
        let mut original = Some(original);
        for attempt in 0.. {
            match fs::rename(&temporary, target) {
                Err(error) if os::is_held_open(&error) && attempt < RENAME_ATTEMPTS => original = None,
                result => {
                    result?;
                    break;
                }
            }
            std::thread::sleep(Duration::from_millis(2 << attempt));
            if target.metadata()?.len() != self.taken.len {
                return Err(Error::FileChanged);
            }
        }
        Ok(original)
    }

    /// Copies what has been appended, up to the end of a line unless the file stands still inside one.
    fn catch_up(&mut self, original: &Original) -> Result<()> {
        let mut still_since = Instant::now();
        loop {
            let source = original.current(self.lock.watch)?;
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
    fn finish(&mut self, replaced: Option<&Original>) -> Result<()> {
        let (renamed, mut pending) = (Instant::now(), Vec::new());
        replaced.map_or(Ok(()), |replaced| self.carry_over(replaced, &mut pending))?;
        let folder_synced = os::sync_folder(self.lock.target.parent().unwrap_or(&self.lock.target));
        if let Some(replaced) = replaced {
            self.outwait_writers(replaced, renamed, &mut pending)?;
        }
        self.write(&pending)?;
        if self.written.len > self.synced {
            self.sync()?;
        }
        Ok(folder_synced?)
    }

    fn outwait_writers(&mut self, replaced: &Original, renamed: Instant, pending: &mut Vec<u8>) -> Result<()> {
        loop {
            let writers = replaced.has_writers();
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
                self.lock.watch.warn("ERR_SESSION_LIVE", message);
            }
            if is_over {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Appends whole lines in a single write, so that they cannot interleave with a client's.
    fn carry_over(&mut self, replaced: &Original, pending: &mut Vec<u8>) -> Result<()> {
        let (source, known) = (replaced.current(self.lock.watch)?, pending.len());
        source.append_to(pending, self.taken.len..source.len.max(self.taken.len))?;
        self.taken.add(&pending[known..]);
        let whole = memchr::memrchr(b'\n', pending).map_or(0, |newline| newline + 1);
        self.write(pending.drain(..whole).as_slice())?;
        Ok(self.output.flush()?)
    }
}
