//! Gives readers one way to access a session, whether it is a plain file, a zstd file, text in memory or a SQLite
//! database.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::zstd::{self, Decompressed};
use crate::error::{Error, Result};
use crate::fs;
use crate::job::JobContext;
use crate::jsonl::{self, Fault, Line, Lines, Parser, Source, Value};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// `records_at_ends` searches this many bytes at each end of a file. The agents' own session pickers read no more.
const END_BYTES: u64 = 64 << 10;
/// `find_last` first reads this many bytes from the end, then four times as many each round, up to `LAST_TAIL_BYTES`.
const FIRST_TAIL_BYTES: u64 = 16 << 10;
const LAST_TAIL_BYTES: u64 = 16 << 20;

enum Storage<'a> {
    File {
        file: File,
        len: u64,
        is_compressed: bool,
    },
    Text(&'a [u8]),
    /// A SQLite database. The agent's reader opens it by its path.
    Database,
}

pub struct Input<'a> {
    storage: Storage<'a>,
    pub path: Option<PathBuf>,
    /// Selects one session in a file that holds many.
    pub session_id: Option<String>,
    pub job: &'a JobContext,
}

impl<'a> Input<'a> {
    /// Opens the session file at `path`.
    ///
    /// # Errors
    /// Fails if the path is not a readable regular file.
    pub fn open(path: &Path, job: &'a JobContext) -> Result<Self> {
        let storage = if is_database_by_name(path)? { Storage::Database } else { Storage::from_file(path, job)? };
        Ok(Self { storage, path: Some(path.to_owned()), session_id: None, job })
    }

    pub fn with_session(self, session_id: Option<String>) -> Self {
        Self { session_id, ..self }
    }

    pub fn text(text: &'a [u8], job: &'a JobContext) -> Self {
        Self { storage: Storage::Text(text), path: None, session_id: None, job }
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.storage, Storage::File { is_compressed: true, .. })
    }

    pub fn is_database(&self) -> bool {
        matches!(self.storage, Storage::Database)
    }

    /// Returns the bytes as they are stored, without decompressing them.
    pub fn source(&self) -> Source<'_> {
        match &self.storage {
            Storage::File { file, len, .. } => Source::file(file, *len, self.job),
            Storage::Text(text) => Source::memory(text, self.job),
            Storage::Database => Source::memory(&[], self.job),
        }
    }

    fn reader(&self) -> Box<dyn Read + '_> {
        let source = self.source();
        let stored = source.reader(0..source.len);
        if !self.is_compressed() {
            return Box::new(stored);
        }
        Box::new(Decompressed::new(BufReader::new(stored), source.len, self.job))
    }

    pub fn lines(&self) -> Lines<impl Read + '_> {
        Lines::new(self.reader(), 0)
    }

    /// Searches backwards through the records that contain one of `words`, and returns the first `Some` that `find`
    /// gives. Only the last `LAST_TAIL_BYTES` are searched, and a compressed file is not searched at all.
    pub fn find_last<T>(&self, words: &[&str], find: impl Fn(Value) -> Option<T>) -> Result<Option<T>> {
        if self.is_compressed() {
            return Ok(None);
        }
        let source = self.source();
        let mut parser = Parser::default();
        let mut reach = FIRST_TAIL_BYTES;
        loop {
            let text = source.read_end(reach)?;
            for line in lines_with(words, &text).into_iter().rev() {
                if let Some(found) = parser.parse(line).and_then(&find) {
                    return Ok(Some(found));
                }
            }
            if reach >= source.len.min(LAST_TAIL_BYTES) {
                return Ok(None);
            }
            reach *= 4;
        }
    }

    /// Calls `visit`, in file order, with each record that is near the start or the end and contains one of `words`.
    pub fn records_at_ends(&self, words: &[&str], mut visit: impl FnMut(Value)) -> Result<()> {
        let source = self.source();
        let mut parser = Parser::default();
        let ends = match source.len.checked_sub(2 * END_BYTES) {
            Some(middle) => [0..END_BYTES, END_BYTES + middle..source.len],
            None => [0..source.len, 0..0],
        };
        for end in ends {
            let text = source.read(end)?;
            for line in lines_with(words, &text) {
                if let Some(record) = parser.parse(line) {
                    visit(record);
                }
            }
        }
        Ok(())
    }

    /// Calls `visit` with each record until it returns false. Returns how many lines could not be read.
    pub fn records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<u32> {
        self.records_with_lines(u32::MAX, |record, _| visit(record))
    }

    /// Works like `records`, but also passes each record's line, and stops after `max_unreadable` unreadable lines.
    pub fn records_with_lines(&self, max_unreadable: u32, mut visit: impl FnMut(Value, Line) -> bool) -> Result<u32> {
        let mut lines = self.lines();
        let mut parser = Parser::default();
        let mut unreadable = 0;
        while unreadable < max_unreadable {
            let has_begun = lines.count() > 0;
            let line = match lines.next_line() {
                // The zstd stream is damaged from here on. The records before the damage are intact, so they are kept.
                Err(Error::UnknownFormat(_)) if has_begun => return Ok(unreadable + 1),
                line => line?,
            };
            let Some(line) = line else { break };
            if !records_in(line.bytes, &mut parser, &mut unreadable, |record| visit(record, line)) {
                break;
            }
        }
        Ok(unreadable)
    }

    /// Works like `records`, but on several cores. `add` folds each run of consecutive records into a state of its own,
    /// and `take` receives those states in file order.
    pub fn fold_records<S: Default + Send>(
        &self,
        add: impl Fn(&mut S, Value) + Sync,
        mut take: impl FnMut(S),
    ) -> Result<u32> {
        let visit = |state: &mut S, record: Value| {
            add(state, record);
            true
        };
        if self.is_compressed() {
            let mut state = S::default();
            let unreadable = self.records(|record| visit(&mut state, record))?;
            take(state);
            return Ok(unreadable);
        }
        let runs = jsonl::scan(self.source(), |(state, unreadable): &mut (S, u32), parser, line| {
            records_in(line.bytes, parser, unreadable, |record| visit(state, record));
        })?;
        let unreadable = runs.iter().map(|(_, (_, unreadable))| unreadable).sum();
        for (_, (state, _)) in runs {
            take(state);
        }
        Ok(unreadable)
    }
}

/// Returns the lines of `text` that contain one of `words`, in order.
fn lines_with<'a>(words: &[&str], text: &'a [u8]) -> Vec<&'a [u8]> {
    let mut hits: Vec<_> = words.iter().flat_map(|word| memmem::find_iter(text, word)).collect();
    hits.sort_unstable();
    let mut lines = Vec::new();
    let mut line_end = 0;
    for hit in hits {
        if hit >= line_end {
            let line_start = memchr::memrchr(b'\n', &text[..hit]).map_or(0, |newline| newline + 1);
            line_end = memchr::memchr(b'\n', &text[hit..]).map_or(text.len(), |newline| hit + newline);
            lines.push(without_bom(&text[line_start..line_end]));
        }
    }
    lines
}

pub(super) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Calls `visit` with each complete record in `line`, and increments `unreadable` if the line is damaged. Returns false
/// as soon as `visit` does.
pub fn records_in(
    line: &[u8],
    parser: &mut Parser,
    unreadable: &mut u32,
    mut visit: impl FnMut(Value) -> bool,
) -> bool {
    if let Some(record) = parser.parse(line).filter(|value| value.is_object()) {
        return visit(record);
    }
    let Some(salvage) = jsonl::salvage_also(parser, line, is_logged_record) else { return true };
    *unreadable += u32::from(salvage.fault == Fault::Torn || salvage.records.is_empty());
    salvage.records.iter().all(|span| visit(parser.parse(jsonl::slice(line, span)).unwrap_or_default()))
}

impl Storage<'_> {
    fn from_file(path: &Path, job: &JobContext) -> Result<Self> {
        let (file, metadata) = fs::open_regular(path)?;
        let len = metadata.len();
        let magic = Source::file(&file, len, job).read_start(SQLITE_MAGIC.len() as u64)?;
        let is_compressed = magic.starts_with(zstd::MAGIC);
        Ok(if magic == SQLITE_MAGIC { Self::Database } else { Self::File { file, len, is_compressed } })
    }
}

/// Decides whether `path` is a SQLite database without opening it. Closing any descriptor of a file releases all of
/// this process's locks on that file, and the host or another of our calls may be in the middle of a transaction.
fn is_database_by_name(path: &Path) -> Result<bool> {
    let extension = path.extension().unwrap_or_default();
    if ["jsonl", "json", "zst"].iter().any(|text| extension == *text) || !path.metadata()?.is_file() {
        return Ok(false);
    }
    Ok(extension == "db" || fs::exists(&write_ahead_log(&fs::real_path(path)?))?)
}

/// Returns the path of a database's `-wal` file. `database` must have its symlinks resolved, because SQLite keeps the
/// log beside the real file.
pub fn write_ahead_log(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

/// Distinguishes a complete log record from an object that was nested inside a truncated one. A record is either an
/// event with a type, an id and a timestamp, or one of Gemini CLI's list operations.
fn is_logged_record(value: Value) -> bool {
    value.pick(["type", "id", "timestamp"]).into_iter().all(Value::is_present)
        || value.first_of(["$set", "$patch", "$rewindTo"]).is_present()
}
