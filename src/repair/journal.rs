//! The undo journal: one file for each rewrite, holding the bytes that it replaced. docs/undo.md has the format.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Original, Source};
use crate::os;
use crate::watch::Watch;

const MAGIC: &[u8] = b"threadmend undo 1\n";
/// The magic, then the run.
const HEADER: u64 = MAGIC.len() as u64 + 8;
/// An edit's offset in the old file, its old length and its new length.
const EDIT_HEAD: u64 = 24;
/// The fingerprints of the old and the new file, then the checksum.
const TRAILER: u64 = 2 * 24 + CHECKSUM;
const CHECKSUM: u64 = 16;

/// When a repair began, in milliseconds since 1970. The files of a session that are repaired together share it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Run(u64);

pub struct Writer<'a> {
    output: BufWriter<File>,
    checksum: Xxh3Default,
    unfinished: PathBuf,
    finished: PathBuf,
    /// The folders that have gained an entry.
    unsynced: Vec<PathBuf>,
    watch: &'a Watch,
}

impl<'a> Writer<'a> {
    /// `file` is at `unfinished`, and is renamed to `finished` once it is whole.
    pub fn new(
        file: File,
        unfinished: PathBuf,
        finished: PathBuf,
        unsynced: Vec<PathBuf>,
        run: Run,
        watch: &'a Watch,
    ) -> Result<Self> {
        let output = BufWriter::new(file);
        let mut writer = Self { output, checksum: Xxh3Default::new(), unfinished, finished, unsynced, watch };
        writer.write(MAGIC)?;
        writer.write(&run.0.to_le_bytes())?;
        Ok(writer)
    }

    /// The old bytes are written next.
    pub fn start_edit(&mut self, old: &Range<u64>, new_len: u64) -> Result<()> {
        self.write([old.start, old.end - old.start, new_len].map(u64::to_le_bytes).as_flattened())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes).map_err(Error::at(&self.unfinished))
    }

    /// Once this returns, the journal survives a power cut.
    pub fn finish(mut self, before: Fingerprint, after: Fingerprint) -> Result<()> {
        for Fingerprint { len, hash } in [before, after] {
            self.write(&len.to_le_bytes())?;
            self.write(&hash.to_le_bytes())?;
        }
        self.write(&self.checksum.digest128().to_le_bytes())?;
        self.output.flush().and_then(|()| self.output.get_ref().sync_all()).map_err(Error::at(&self.unfinished))?;
        self.watch.step()?;
        fs::rename(&self.unfinished, &self.finished).map_err(Error::at(&self.finished))?;
        self.unsynced.iter().try_for_each(|folder| os::sync_folder(folder).map_err(Error::at(folder)))
    }
}

/// A journal whose checksum holds.
pub struct Journal {
    pub path: PathBuf,
    pub run: Run,
    pub before: Fingerprint,
    pub after: Fingerprint,
    file: Original,
}

impl Journal {
    pub fn open(path: PathBuf, watch: &Watch) -> Result<Self> {
        let file = Original::open(&path)?;
        let source = file.source(watch);
        if source.len < HEADER + TRAILER || source.read(0..MAGIC.len() as u64)? != MAGIC {
            return Err(Error::BadJournal(path));
        }
        let trailer = source.read(source.len - TRAILER..source.len)?;
        let fingerprint = |at: usize| Fingerprint {
            len: number(&trailer[at..at + 8]) as u64,
            hash: number(&trailer[at + 8..at + 24]),
        };
        if !(Fingerprint { len: source.len - CHECKSUM, hash: number(&trailer[48..]) }).is_start_of(source)? {
            return Err(Error::BadJournal(path));
        }
        let run = Run(number(&source.read(MAGIC.len() as u64..HEADER)?) as u64);
        Ok(Self { path, run, before: fingerprint(0), after: fingerprint(24), file })
    }

    /// Hands over each edit in turn: where its new bytes lie in the repaired file, and where its old ones lie in
    /// the journal's source.
    pub fn replay(
        &self,
        watch: &Watch,
        mut restore: impl FnMut(Range<u64>, Source, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let source = self.file.source(watch);
        let (mut at, mut old_end, mut new_end) = (HEADER, 0, 0);
        while at < source.len - TRAILER {
            let head = source.read(at..at + EDIT_HEAD)?;
            let [offset, old_len, new_len] = [0, 8, 16].map(|start| number(&head[start..start + 8]) as u64);
            if offset < old_end
                || [offset, old_len, new_len].iter().any(|&value| value > self.before.len + self.after.len)
            {
                return Err(Error::BadJournal(self.path.clone()));
            }
            let new_start = new_end + (offset - old_end);
            (old_end, new_end) = (offset + old_len, new_start + new_len);
            at += EDIT_HEAD + old_len;
            restore(new_start..new_end, source, at - old_len..at)?;
        }
        Ok(())
    }
}

fn number(little_endian: &[u8]) -> u128 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}
