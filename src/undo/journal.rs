//! Reads and writes one journal, which holds the bytes that a rewrite replaced.
//!
//! This release writes format 2, and every later release must read formats 1 and 2. Numbers are unsigned and
//! little-endian. Hashes are XXH3 with the default secret, of 64 or 128 bits.
//!
//! | Bytes | Field |
//! |---|---|
//! | 18 | `threadmend undo 2` or `threadmend undo 1`, and a newline |
//! | 8 | The operation's number |
//! | 8 | Format 2 only: the hash of the repaired session's id |
//! | 8 | Format 2 only: a length _s_, which this release writes as 0 |
//! | 8 | Format 2 only: the hash of the fields above |
//! | _s_ | Format 2 only: a list of side files from earlier releases, which is skipped |
//! | 3 × 8 | For each edit, in file order: its offset in the old file, its old length _n_, and its new length |
//! | _n_ | For each edit: the old bytes |
//! | 2 × (8 + 16) | The length and hash of the old file and of the new one, up to where the repair's scan ended |
//! | 16 | The hash of everything before this field |
//!
//! A journal is named `unfinished` while it is written, `000001.pending` just before the transcript is replaced, and
//! `000001.undo` afterwards. A format 1 journal was named `.undo` before the rewrite, so only the old file's hash shows
//! whether that rewrite took place.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::operation::{Operation, millis};
use crate::error::{AtPath, Error, Result};
use crate::fs::{self, Fingerprint, Original};
use crate::job::JobContext;
use crate::jsonl::Source;

const MAGIC_1: &[u8; 18] = b"threadmend undo 1\n";
const MAGIC_2: &[u8; 18] = b"threadmend undo 2\n";
/// The length of a format 1 header: the magic string and the operation's number.
const HEADER_1: u64 = 18 + 8;
/// The length of a format 2 header: the magic string, the operation's number, its session, the length of a list that we
/// always write empty, and a hash of all those.
const HEADER_2: u64 = 18 + 4 * 8;
/// The length of an edit's header: its offset in the old file, its old length and its new length.
const EDIT_HEAD: u64 = 24;
/// The length of the trailer: the fingerprints of the old and the new file, and the journal's checksum.
const TRAILER: u64 = 2 * 24 + CHECKSUM;
const CHECKSUM: u64 = 16;

/// Returns the journal's operation and the offset of its first edit, or `None` if the header is damaged or of a later
/// format.
fn read_header(source: Source) -> Result<Option<(Operation, u64)>> {
    let bytes = source.read_start(HEADER_2)?;
    let field = |index: usize| bytes.get(18 + index * 8..)?.first_chunk().copied().map(u64::from_le_bytes);
    let parse = || {
        if bytes.starts_with(MAGIC_1) {
            return Some((Operation { number: field(0)?, session: 0 }, HEADER_1));
        }
        if !bytes.starts_with(MAGIC_2) || field(3)? != xxh3_64(&bytes[..18 + 3 * 8]) {
            return None;
        }
        Some((Operation { number: field(0)?, session: field(1)? }, HEADER_2.checked_add(field(2)?)?))
    };
    Ok(parse())
}

/// Reads the operation from a journal's header. If the header is damaged, the journal's modification time is used as
/// the operation's number, so that an undo reports the damage and does not skip to an older operation.
pub fn read_operation(path: &Path, job: &JobContext) -> Result<Operation> {
    let file = Original::open(path).at(path)?;
    Ok(match read_header(file.source(job))? {
        Some((operation, _)) => operation,
        None => Operation { number: millis(file.metadata.modified()?), session: 0 },
    })
}

pub struct JournalWriter {
    output: BufWriter<File>,
    checksum: Xxh3Default,
    path: PathBuf,
}

impl JournalWriter {
    pub fn new(file: File, path: PathBuf, operation: Operation) -> Result<Self> {
        let mut writer = Self { output: BufWriter::new(file), checksum: Xxh3Default::new(), path };
        let fields = [operation.number, operation.session, 0].map(u64::to_le_bytes);
        let header = [MAGIC_2, fields.as_flattened()].concat();
        writer.write(&header)?;
        writer.write(&xxh3_64(&header).to_le_bytes())?;
        Ok(writer)
    }

    /// Writes the header of an edit. The caller must then write the edit's old bytes.
    pub fn start_edit(&mut self, old: &Range<u64>, new_len: u64) -> Result<()> {
        self.write([old.start, old.end - old.start, new_len].map(u64::to_le_bytes).as_flattened())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes).at(&self.path)
    }

    /// Writes the trailer and flushes the journal to disk. Returns its path.
    pub fn finish(mut self, before: Fingerprint, after: Fingerprint) -> Result<PathBuf> {
        for Fingerprint { len, hash } in [before, after] {
            self.write(&len.to_le_bytes())?;
            self.write(&hash.to_le_bytes())?;
        }
        self.write(&self.checksum.digest128().to_le_bytes())?;
        self.output.flush().and_then(|()| fs::sync_file(self.output.get_ref())).at(&self.path)?;
        Ok(self.path)
    }
}

/// A journal whose checksum has been verified. It keeps no file open, because an operation may have thousands of
/// journals.
pub struct Journal {
    pub path: PathBuf,
    pub before: Fingerprint,
    pub after: Fingerprint,
    first_edit: u64,
}

impl Journal {
    pub fn open(path: &Path, job: &JobContext) -> Result<Self> {
        let file = Original::open(path).at(path)?;
        let source = file.source(job);
        let damaged = || Error::BadJournal(path.to_owned());
        let (_, first_edit) = read_header(source)?.ok_or_else(damaged)?;
        if first_edit.saturating_add(TRAILER) > source.len {
            return Err(damaged());
        }
        let trailer = source.read(source.len - TRAILER..source.len)?;
        let fingerprint = |at: usize| Fingerprint {
            len: number(&trailer[at..at + 8]) as u64,
            hash: number(&trailer[at + 8..at + 24]),
        };
        if !(Fingerprint { len: source.len - CHECKSUM, hash: number(&trailer[48..]) }).is_start_of(source)? {
            return Err(damaged());
        }
        Ok(Self { path: path.to_owned(), before: fingerprint(0), after: fingerprint(24), first_edit })
    }

    pub fn is_format_1(&self) -> bool {
        self.first_edit == HEADER_1
    }

    /// Calls `restore` for each edit with three arguments: the range of the new bytes in the repaired file, the
    /// journal's content, and the range of the old bytes in the journal.
    pub fn replay(
        &self,
        job: &JobContext,
        mut restore: impl FnMut(Range<u64>, Source, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let file = Original::open(&self.path).at(&self.path)?;
        let source = file.source(job);
        let mut at = self.first_edit;
        let mut old_end = 0;
        let mut new_end = 0;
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
