//! One journal: the bytes that a rewrite replaced, and the side files that it relies on.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::run::Run;
use super::side_files::Listed;
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Original, Source};
use crate::os;
use crate::watch::Watch;

const MAGIC_1: &[u8; 18] = b"threadmend undo 1\n";
const MAGIC_2: &[u8; 18] = b"threadmend undo 2\n";
/// The magic, then the run's number.
const HEADER_1: u64 = 18 + 8;
/// The magic, the run's number and session, the length of the list of side files, and a hash of those.
const HEADER_2: u64 = 18 + 4 * 8;
/// An edit's offset in the old file, its old length and its new length.
const EDIT_HEAD: u64 = 24;
/// The fingerprints of the old and the new file, then the checksum.
const TRAILER: u64 = 2 * 24 + CHECKSUM;
const CHECKSUM: u64 = 16;

/// A journal's header, which can be read without verifying the whole journal's checksum.
pub struct JournalHeader {
    pub run: Run,
    /// Format 2's header has a hash of its own, so its run can be trusted even if the rest is damaged.
    pub is_verified: bool,
    side_files: Range<u64>,
}

impl JournalHeader {
    /// `None` if the header is damaged, or of a later format.
    pub fn of(path: &Path, watch: &Watch) -> Result<Option<Self>> {
        Self::read(Original::open(path).map_err(Error::about(path))?.source(watch))
    }

    fn read(source: Source) -> Result<Option<Self>> {
        Ok(Self::parse(&source.read(0..source.len.min(HEADER_2))?))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let field = |index: usize| bytes.get(18 + index * 8..)?.first_chunk().copied().map(u64::from_le_bytes);
        if bytes.starts_with(MAGIC_1) {
            let run = Run { number: field(0)?, session: 0 };
            return Some(Self { run, is_verified: false, side_files: HEADER_1..HEADER_1 });
        }
        if !bytes.starts_with(MAGIC_2) || field(3)? != xxh3_64(&bytes[..18 + 3 * 8]) {
            return None;
        }
        let run = Run { number: field(0)?, session: field(1)? };
        Some(Self { run, is_verified: true, side_files: HEADER_2..HEADER_2.checked_add(field(2)?)? })
    }
}

pub struct JournalWriter {
    output: BufWriter<File>,
    checksum: Xxh3Default,
    path: PathBuf,
}

impl JournalWriter {
    /// `side_files` is the list that `side_files::list` makes.
    pub fn new(file: File, path: PathBuf, run: Run, side_files: &[u8]) -> Result<Self> {
        let mut writer = Self { output: BufWriter::new(file), checksum: Xxh3Default::new(), path };
        let fields = [run.number, run.session, side_files.len() as u64].map(u64::to_le_bytes);
        let header = [MAGIC_2, fields.as_flattened()].concat();
        for part in [&header[..], &xxh3_64(&header).to_le_bytes(), side_files] {
            writer.write(part)?;
        }
        Ok(writer)
    }

    /// The old bytes are written next.
    pub fn start_edit(&mut self, old: &Range<u64>, new_len: u64) -> Result<()> {
        self.write([old.start, old.end - old.start, new_len].map(u64::to_le_bytes).as_flattened())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes).map_err(Error::at(&self.path))
    }

    /// Ends the journal and flushes it. Returns its path.
    pub fn finish(mut self, before: Fingerprint, after: Fingerprint) -> Result<PathBuf> {
        for Fingerprint { len, hash } in [before, after] {
            self.write(&len.to_le_bytes())?;
            self.write(&hash.to_le_bytes())?;
        }
        self.write(&self.checksum.digest128().to_le_bytes())?;
        self.output.flush().and_then(|()| os::sync_file(self.output.get_ref())).map_err(Error::at(&self.path))?;
        Ok(self.path)
    }
}

/// A journal whose checksum holds. It keeps no file open, since a session may have hundreds.
pub struct Journal {
    pub path: PathBuf,
    pub header: JournalHeader,
    pub before: Fingerprint,
    pub after: Fingerprint,
}

impl Journal {
    pub fn open(path: PathBuf, watch: &Watch) -> Result<Self> {
        let file = Original::open(&path).map_err(Error::about(&path))?;
        let source = file.source(watch);
        let header = match JournalHeader::read(source)? {
            Some(header) if header.side_files.end.saturating_add(TRAILER) <= source.len => header,
            _ => return Err(Error::BadJournal(path)),
        };
        let trailer = source.read(source.len - TRAILER..source.len)?;
        let fingerprint = |at: usize| Fingerprint {
            len: number(&trailer[at..at + 8]) as u64,
            hash: number(&trailer[at + 8..at + 24]),
        };
        if !(Fingerprint { len: source.len - CHECKSUM, hash: number(&trailer[48..]) }).is_start_of(source)? {
            return Err(Error::BadJournal(path));
        }
        Ok(Self { path, header, before: fingerprint(0), after: fingerprint(24) })
    }

    /// `None` if it is damaged.
    pub fn open_if_sound(path: PathBuf, watch: &Watch) -> Result<Option<Self>> {
        match Self::open(path, watch) {
            Ok(journal) => Ok(Some(journal)),
            Err(Error::BadJournal(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn side_files(&self, watch: &Watch) -> Result<Vec<Listed>> {
        if self.header.side_files.is_empty() {
            return Ok(Vec::new());
        }
        Ok(Listed::parse(&Original::open(&self.path)?.source(watch).read(self.header.side_files.clone())?))
    }

    /// Hands over each edit in turn: where its new bytes lie in the repaired file, and where its old ones lie in
    /// the journal's source.
    pub fn replay(
        &self,
        watch: &Watch,
        mut restore: impl FnMut(Range<u64>, Source, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let file = Original::open(&self.path).map_err(Error::about(&self.path))?;
        let source = file.source(watch);
        let (mut at, mut old_end, mut new_end) = (self.header.side_files.end, 0, 0);
        while at + TRAILER < source.len {
            let head = source.read(at..at + EDIT_HEAD)?;
            let [offset, old_len, new_len] = [0, 8, 16].map(|start| number(&head[start..start + 8]) as u64);
            if offset < old_end || offset.max(old_len) > self.before.len || new_len > self.after.len {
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
