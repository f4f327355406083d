//! Replaces a file atomically and durably, without losing lines that a client appends in the meantime. Clients do not
//! know about our lock, so they can append at any moment.
//!
//! 1. The caller holds `.<name>.threadmend.lock`. The new file is written in `.<name>.tmp-threadmend/`, with the old
//!    file's owner, mode, access list and extended attributes.
//! 2. The undo journal is flushed. Lines that were appended in the meantime are copied, and the new file is flushed.
//! 3. The rewrite fails if the old file has been overwritten, or if a program keeps it open for writing for 2 s.
//! 4. The new file is renamed over the old one.
//! 5. A client may have opened the old file just before the rename, so what it writes there is copied over too: on
//!    Linux until no writer has it open, for 2 s at most, and elsewhere for 50 ms.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tracing::debug;

use super::fingerprint::FingerprintHasher;
use super::lock::NEW_FILE;
use super::original::{QUIET_PERIOD, WRITER_TIMEOUT};
use super::{Fingerprint, Lock, Original, Source};
use crate::error::{Error, Result};
use crate::{fs, memory};

/// The new file is flushed after this many bytes, because one flush of a huge file would look like a hang.
const BYTES_PER_SYNC: u64 = 128 << 20;
/// After this many bytes, the kernel is asked to start writing them, so that the disk works while we copy more.
const BYTES_PER_WRITEBACK: u64 = 4 << 20;
/// The pause between attempts doubles from 2 ms, so another program has about two seconds to close the file.
const RENAME_ATTEMPTS: u32 = 10;

/// The new version of a file, written from start to end next to the original. Unless it is committed, it is removed
/// when the lock is dropped.
pub struct Rewrite<'a> {
    lock: &'a Lock<'a>,
    path: PathBuf,
    output: BufWriter<File>,
    /// The fingerprint of the bytes read from the original so far, whether they were copied or skipped.
    taken: FingerprintHasher,
    written: FingerprintHasher,
    sent_to_disk: u64,
    synced: u64,
    /// True if a newline must be written before any further bytes.
    needs_newline: bool,
}

/// The old file after the rename. We still read it, because a client may have appended to it at the last moment.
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
        lock.temporary_files().folder(&folder, fs::EVERYTHING)?;
        let (file, path) = lock.temporary_files().temporary(&folder, NEW_FILE)?;
        fs::copy_owner_and_rights(&original.file, &file)?;
        Ok(Self {
            lock,
            path,
            output: BufWriter::with_capacity(64 << 10, file),
            taken: FingerprintHasher::default(),
            written: FingerprintHasher::default(),
            sent_to_disk: 0,
            synced: 0,
            needs_newline: false,
        })
    }

    /// Copies the original to the new file, up to offset `end`.
    pub fn copy_until(&mut self, original: Source, end: u64) -> Result<()> {
        original.stream(self.taken.len..end, |bytes| {
            self.taken.add(bytes);
            self.write(bytes)
        })
    }

    /// Skips the original up to offset `end`, and passes the skipped bytes to `keep` instead of copying them.
    pub fn skip_until(&mut self, original: Source, end: u64, mut keep: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        original.stream(self.taken.len..end, |bytes| {
            self.taken.add(bytes);
            keep(bytes)
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() && std::mem::take(&mut self.needs_newline) {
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

    /// Returns the fingerprints of the bytes read from the original so far, and of the bytes written.
    pub fn fingerprints(&self) -> (Fingerprint, Fingerprint) {
        (self.taken.fingerprint(), self.written.fingerprint())
    }

    /// Makes the next write start on a new line, if the output ends in the middle of one. No newline is added if
    /// nothing more is written.
    pub fn start_line_before_more(&mut self) -> Result<()> {
        self.output.flush()?;
        let len = self.written.len;
        self.needs_newline = !Source::file(self.output.get_ref(), len, self.lock.job).is_line_start(len)?;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.output.flush()?;
        fs::sync_file(self.output.get_ref())?;
        self.synced = self.written.len;
        self.lock.job.step()
    }

    /// Copies the rest of the original, including anything appended to it, and renames the new file over it.
    ///
    /// `check_before_rename` runs after all the slow steps, and can still cancel the rewrite by returning an error. If
    /// this function fails, the original has not been replaced.
    pub fn commit(
        mut self,
        original: Original,
        check_before_rename: impl FnOnce(&Original) -> Result<()>,
    ) -> Result<()> {
        let job = self.lock.job;
        self.catch_up(&original)?;
        // Session pickers sort by modification time, and a repair should not move a session to the top. The extra
        // millisecond still lets programs detect the change. If the time cannot be set, only the order is affected.
        let _ = self.output.get_ref().set_modified(original.file.metadata()?.modified()? + Duration::from_millis(1));
        self.sync()?;
        let verified_at = original.file.metadata()?.modified()?;
        self.verify(&original)?;
        // A program that keeps the file open would write all its later lines to the replaced one.
        let had_writer = original.has_writer(&self.lock.target, job);
        if had_writer && !original.wait_for_writers(&self.lock.target, job)? {
            return Err(Error::KeptOpen);
        }
        // The search for writers can be slow, so another program may have overwritten the file in the meantime.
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

        // The file has been replaced. Later failures are only warnings, because an error would mean that it had not.
        if let Err(error) = memory::guard(|| self.finish(&replaced.open()?)) {
            job.warn_that("the file was rewritten, but its last lines may not be on disk", &error);
        }
        if let Err(error) = fs::remove_all(&self.lock.scratch_folder()) {
            job.warn_that("the file was rewritten, but a temporary folder could not be removed", &error);
        }
        Ok(())
    }

    /// Fails if the original no longer starts with the bytes that we read. We compare the content, because a program
    /// that overwrites the file in place keeps its inode, and perhaps its length.
    fn verify(&self, original: &Original) -> Result<()> {
        let before = original.file.metadata()?;
        let is_same = self.taken.fingerprint().is_start_of(original.current(self.lock.job)?)?;
        let after = original.file.metadata()?;
        // An append changes the modification time just before the length, so we wait to see whether the file grows.
        let was_overwritten = after.modified()? != before.modified()? && {
            std::thread::sleep(QUIET_PERIOD);
            original.file.metadata()?.len() <= before.len()
        };
        if is_same && !was_overwritten { Ok(()) } else { Err(Error::FileChanged) }
    }

    fn rename(&self, original: Original) -> Result<Replaced> {
        match std::fs::rename(&self.path, &self.lock.target) {
            Ok(()) => Ok(Replaced::Open(original)),
            Err(error) if fs::is_held_open(&error) => Ok(Replaced::Linked(self.rename_over_closed(original)?)),
            // On a file system without locks, another rewrite can remove our temporary file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::FileChanged),
            Err(error) => Err(error.into()),
        }
    }

    /// Closes the original, renames the new file over it, and returns the path of a hard link to the old file.
    ///
    /// SMB, and Windows volumes without POSIX semantics, cannot replace a file that any process has open, including
    /// ours. Once we have closed the file, a client could append between our last check and the rename, so the link
    /// lets us read those lines afterwards. The rename is retried, because an indexer or a virus scanner closes the
    /// file soon.
    fn rename_over_closed(&self, original: Original) -> Result<PathBuf> {
        let target = &self.lock.target;
        let link = self.path.with_extension("old");
        debug!(file = %target.display(), "the file cannot be replaced while open, so it is closed and linked");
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
                if let Err(error) = fs::create_temporary_link(target, &link) {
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
        Err(explain_failed_rename(&failure, is_linked).into())
    }

    /// Copies the rest of the original, including appended bytes. If an append has stopped in the middle of a line,
    /// this waits up to `QUIET_PERIOD` for the remainder.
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
            if is_whole || source.len == original.metadata.len() || still_since.elapsed() >= QUIET_PERIOD {
                return Ok(self.output.flush()?);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Makes the rename durable, and copies any lines that clients still write to the old file because they opened it
    /// before the rename.
    fn finish(&mut self, replaced: &Original) -> Result<()> {
        let renamed = Instant::now();
        let mut pending = Vec::new();
        self.copy_late_lines(replaced, &mut pending)?;
        let folder_synced = fs::sync_folder(fs::parent(&self.lock.target));
        self.drain_replaced_file(replaced, renamed, &mut pending)?;
        self.write(&pending)?;
        if self.written.len > self.synced {
            self.sync()?;
        }
        Ok(folder_synced?)
    }

    /// Keeps copying lines from the replaced file until it has no more writers. Warns if a writer keeps it open too
    /// long.
    fn drain_replaced_file(&mut self, replaced: &Original, renamed: Instant, pending: &mut Vec<u8>) -> Result<()> {
        loop {
            let writers = fs::has_writers(&replaced.file);
            let wait = match writers {
                // A client's `open` may have found the old file without being counted as a writer yet.
                Some(false) => QUIET_PERIOD / 2,
                None => QUIET_PERIOD * 2,
                Some(true) => WRITER_TIMEOUT,
            };
            let is_over = renamed.elapsed() >= wait;
            self.copy_late_lines(replaced, pending)?;
            if is_over && writers == Some(true) {
                let message =
                    "a program still has the replaced file open, so anything more that it writes will be lost";
                self.lock.job.warn("ERR_SESSION_LIVE", message);
            }
            if is_over {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Copies new lines from the replaced file to the new one. Whole lines are appended in a single write, so that they
    /// cannot interleave with a client's. An unfinished line stays in `pending`.
    fn copy_late_lines(&mut self, replaced: &Original, pending: &mut Vec<u8>) -> Result<()> {
        let source = replaced.current(self.lock.job)?;
        let known = pending.len();
        source.append_to(pending, self.taken.len..source.len.max(self.taken.len))?;
        self.taken.add(&pending[known..]);
        let whole = memchr::memrchr(b'\n', pending).map_or(0, |newline| newline + 1);
        self.write(pending.drain(..whole).as_slice())?;
        Ok(self.output.flush()?)
    }
}

fn explain_failed_rename(cause: &io::Error, could_link: bool) -> io::Error {
    let message = if could_link || fs::is_held_open(cause) {
        "another program holds the file open, so it cannot be replaced; close that program and try again"
    } else {
        "this file system cannot replace an open file or create a hard link, so an appended line could be lost; repair \
         a copy on another disk"
    };
    io::Error::new(io::ErrorKind::ResourceBusy, format!("{message} ({cause})"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::job::JobContext;

    #[test]
    fn carries_over_a_line_from_a_writer_that_opened_the_file_just_before_the_rename() {
        let folder = tempfile::tempdir().unwrap();
        let job = JobContext::default();
        let path = folder.path().join("session.jsonl");
        std::fs::write(&path, "old\n").unwrap();
        let lock = Lock::acquire(&path, &job).unwrap();
        let original = Original::open(&path).unwrap();
        let mut rewrite = Rewrite::begin(&lock, &original).unwrap();
        rewrite.skip_until(original.source(&job), 4, |_| Ok(())).unwrap();
        rewrite.write(b"new\n").unwrap();
        std::thread::scope(|scope| {
            let open_late = |_: &Original| {
                let mut writer = File::options().append(true).open(&path)?;
                let path = &path;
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
