//! Replaces a file atomically and durably, while clients that know nothing of us append to it.

use std::fs::{File, Metadata};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::Xxh3Default;

use super::{Lock, Source};
use crate::error::{Error, Result};
use crate::os;
use crate::watch::Watch;

/// How long a file must stand still before an unfinished last line counts as torn rather than in flight.
const QUIET: Duration = Duration::from_millis(25);
/// How long to wait for a writer that keeps the replaced file open. Clients hold it for a single write.
const PATIENCE: Duration = Duration::from_secs(2);
/// Flushing in steps keeps a huge file's fsync from looking like a hang.
const BYTES_PER_SYNC: u64 = 128 << 20;
/// The disk is set to work on each such part while the next is copied.
const BYTES_PER_WRITEBACK: u64 = 4 << 20;

/// A file as it was when opened.
pub struct Original {
    file: File,
    pub metadata: Metadata,
}

impl Original {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, metadata) = os::open_regular(path)?;
        Ok(Self { file, metadata })
    }

    pub fn source<'a>(&'a self, watch: &'a Watch) -> Source<'a> {
        Source::file(&self.file, self.metadata.len(), watch)
    }

    fn current_len(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub fn has_grown(&self) -> Result<bool> {
        Ok(self.current_len()? > self.metadata.len())
    }

    /// Whether the file has grown, or does so within a moment.
    pub fn is_growing(&self, watch: &Watch) -> Result<bool> {
        let is_recent = self.metadata.modified()?.elapsed().ok().is_none_or(|age| age < PATIENCE);
        if is_recent && !self.has_grown()? {
            watch.compute(|| std::thread::sleep(QUIET));
        }
        self.has_grown()
    }

    /// Whether `path` is still this file, with nothing done to it but appends.
    pub fn is_current(&self, path: &Path) -> Result<bool> {
        let (then, now) = (&self.metadata, self.file.metadata()?);
        Ok(os::is_at(&self.file, path)? && now.len() >= then.len())
    }
}

/// Identifies the first `len` bytes of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub len: u64,
    /// XXH3-128 with the default secret.
    pub hash: u128,
}

impl Fingerprint {
    pub fn is_start_of(self, source: Source) -> Result<bool> {
        if self.len > source.len {
            return Ok(false);
        }
        let mut running = Running::default();
        source.stream(0..self.len, |bytes| {
            running.add(bytes);
            Ok(())
        })?;
        Ok(running.fingerprint() == self)
    }
}

#[derive(Default)]
struct Running {
    len: u64,
    hasher: Xxh3Default,
}

impl Running {
    fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint { len: self.len, hash: self.hasher.digest128() }
    }
}

/// The new file, written front to back beside the original. Unless committed, it goes when the lock does.
pub struct Rewrite<'a> {
    lock: &'a Lock<'a>,
    original: &'a Original,
    output: BufWriter<File>,
    /// What has been taken from the original, whether copied or skipped.
    taken: Running,
    written: Running,
    sent_to_disk: u64,
    synced: u64,
    owes_newline: bool,
}

impl<'a> Rewrite<'a> {
    pub fn begin(lock: &'a Lock<'a>, original: &'a Original) -> Result<Self> {
        let path = lock.temporary();
        let file = os::private().create_new(true).open(&path).map_err(Error::at(&path))?;
        lock.watch.add_litter(path);
        os::copy_owner(&original.metadata, &file)?;
        file.set_permissions(original.metadata.permissions())?;
        let output = BufWriter::with_capacity(64 << 10, file);
        Ok(Self {
            lock,
            original,
            output,
            taken: Running::default(),
            written: Running::default(),
            sent_to_disk: 0,
            synced: 0,
            owes_newline: false,
        })
    }

    fn source(&self) -> Source<'a> {
        self.original.source(self.lock.watch)
    }

    pub fn copy_until(&mut self, end: u64) -> Result<()> {
        self.source().stream(self.taken.len..end, |bytes| {
            self.taken.add(bytes);
            self.write(bytes)
        })
    }

    /// Leaves the original out up to `end`, and hands those bytes to `keep`.
    pub fn skip_until(&mut self, end: u64, mut keep: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.source().stream(self.taken.len..end, |bytes| {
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

    pub fn sync(&mut self) -> Result<()> {
        self.output.flush()?;
        self.output.get_ref().sync_all()?;
        self.synced = self.written.len;
        self.lock.watch.step()
    }

    /// Copies the rest of the original, however it has grown, and renames the result over it.
    pub fn commit(mut self) -> Result<()> {
        let (watch, target) = (self.lock.watch, &self.lock.target);
        self.catch_up()?;
        // Pickers order sessions by this time, and a repair is not activity; a later time still shows as a change.
        let modified = self.original.file.metadata()?.modified()? + Duration::from_millis(1);
        let _ = self.output.get_ref().set_modified(modified);
        self.sync()?;
        self.catch_up()?;
        if !self.original.is_current(target)? {
            return Err(Error::FileChanged);
        }
        watch.commit()?;
        os::replace(&self.lock.temporary(), target)?;
        watch.keep_litter();

        // The file has been replaced, so nothing from here on may be reported as if it had not.
        if let Err(error) = self.finish() {
            tracing::warn!(
                code = error.code(),
                "the file was rewritten, but its last lines may not be on disk: {error}"
            );
        }
        Ok(())
    }

    /// Copies what has been appended, up to the end of a line unless the file stands still inside one.
    fn catch_up(&mut self) -> Result<()> {
        let mut still_since = Instant::now();
        loop {
            let len = self.original.current_len()?;
            if len < self.taken.len {
                return Err(Error::FileChanged);
            }
            if len > self.taken.len {
                self.copy_until(len)?;
                still_since = Instant::now();
            }
            let is_whole = Source::file(&self.original.file, len, self.lock.watch).is_line_start(len)?;
            if is_whole || len == self.original.metadata.len() || still_since.elapsed() >= QUIET {
                return Ok(self.output.flush()?);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Makes the rename durable, and carries over what clients that opened the old file before it still write there.
    fn finish(&mut self) -> Result<()> {
        let renamed = Instant::now();
        let mut pending = Vec::new();
        self.carry_over(&mut pending)?;
        let folder_synced = os::sync_folder(self.lock.target.parent().unwrap_or(&self.lock.target));
        loop {
            let writers = os::has_writers(&self.original.file);
            let wait = match writers {
                // An `open` that has found the old file may not count as its writer yet.
                Some(false) => QUIET / 2,
                None => QUIET * 2,
                Some(true) => PATIENCE,
            };
            let is_over = renamed.elapsed() >= wait;
            self.carry_over(&mut pending)?;
            if is_over {
                if writers == Some(true) {
                    tracing::warn!("a program keeps the replaced file open: what it writes there from now on is lost");
                }
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.write(&pending)?;
        if self.written.len > self.synced {
            self.sync()?;
        }
        Ok(folder_synced?)
    }

    /// Appends whole lines in a single write, so that they cannot interleave with a client's.
    fn carry_over(&mut self, pending: &mut Vec<u8>) -> Result<()> {
        let late = self.source().read(self.taken.len..self.original.current_len()?.max(self.taken.len))?;
        self.taken.add(&late);
        pending.extend(late);
        let whole = memchr::memrchr(b'\n', pending).map_or(0, |newline| newline + 1);
        self.write(pending.drain(..whole).as_slice())?;
        Ok(self.output.flush()?)
    }
}
