//! A session to import: a file, a compressed file, text, or a row in a database.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use memchr::memmem;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::error::{Error, Result};
use crate::jsonl::{self, Fault, Kind, Line, Lines, MAX_LINE, Parser, Source, Value};
use crate::os;
use crate::watch::Watch;

pub const BROKEN_DOCUMENT: Error = Error::UnknownFormat("it begins as indented JSON, but is cut short or is not valid");

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// A compressed file may expand to `FREE_EXPANSION` plus this many times its size. Rollouts shrink about tenfold.
const MOST_EXPANSION: u64 = 200;
const FREE_EXPANSION: u64 = 256 << 20;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// How much of each end of a file `records_at_ends` searches. An agent's own picker reads no more.
const END_BYTES: u64 = 64 << 10;

enum Medium<'a> {
    File {
        file: File,
        len: u64,
        is_compressed: bool,
    },
    Text(&'a [u8]),
    /// A SQLite database, which its reader opens by path.
    Database,
}

pub struct Input<'a> {
    medium: Medium<'a>,
    pub path: Option<PathBuf>,
    /// Which session, where the file holds many.
    pub session_id: Option<String>,
    pub watch: &'a Watch,
}

impl<'a> Input<'a> {
    /// # Errors
    /// When it is no readable, regular file.
    pub fn open(path: &Path, watch: &'a Watch) -> Result<Self> {
        let medium = if is_database_in_use(path)? { Medium::Database } else { Medium::of_file(path, watch)? };
        Ok(Self { medium, path: Some(path.to_owned()), session_id: None, watch })
    }

    #[must_use]
    pub fn with_session(self, session_id: Option<String>) -> Self {
        Self { session_id, ..self }
    }

    #[must_use]
    pub fn text(text: &'a [u8], watch: &'a Watch) -> Self {
        Self { medium: Medium::Text(text), path: None, session_id: None, watch }
    }

    #[must_use]
    pub fn is_compressed(&self) -> bool {
        matches!(self.medium, Medium::File { is_compressed: true, .. })
    }

    #[must_use]
    pub fn is_database(&self) -> bool {
        matches!(self.medium, Medium::Database)
    }

    /// The bytes as stored.
    pub fn source(&self) -> Source<'_> {
        match &self.medium {
            Medium::File { file, len, .. } => Source::file(file, *len, self.watch),
            Medium::Text(text) => Source::memory(text, self.watch),
            Medium::Database => Source::memory(&[], self.watch),
        }
    }

    fn reader(&self) -> Box<dyn Read + '_> {
        let source = self.source();
        let stored = source.reader(0..source.len);
        if !self.is_compressed() {
            return Box::new(stored);
        }
        let allowance = FREE_EXPANSION + source.len * MOST_EXPANSION;
        Box::new(Decompressed { input: Some(BufReader::new(stored)), frame: None, allowance, watch: self.watch })
    }

    /// The decompressed contents, or `None` if the input is not compressed.
    pub fn expanded(&self) -> Result<Option<Vec<u8>>> {
        let mut text = Vec::new();
        Ok(self.is_compressed().then(|| self.reader().read_to_end(&mut text)).transpose()?.map(|_| text))
    }

    /// Whether the first line is a lone brace, as in JSON that is spread over several lines.
    pub fn is_indented(&self) -> Result<bool> {
        let source = self.source();
        let start = source.read(0..source.len.min(256))?;
        let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start();
        Ok(start.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end() == b"{")
    }

    /// Shows `visit` the input, if all of it is one JSON object that is spread over several lines.
    pub fn document<T>(&self, visit: impl FnOnce(Value) -> T) -> Result<Option<T>> {
        let source = self.source();
        if !self.is_indented()? {
            return Ok(None);
        }
        if source.len > MAX_LINE as u64 {
            return Err(Error::UnknownFormat("it is indented JSON, and over the limit of 256 MiB for that"));
        }
        let json = source.read(0..source.len)?;
        Ok(Parser::default().parse(json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&json)).map(visit))
    }

    /// Like `records`, for formats that may also be one indented document.
    pub fn document_or_records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        self.document(&mut visit)?.map_or_else(|| self.records(visit), |_| Ok(0))
    }

    /// Shows `visit`, in order, the records near either end of the file that hold one of `words`.
    pub fn records_at_ends(&self, words: &[&str], mut visit: impl FnMut(Value)) -> Result<()> {
        let (source, mut parser) = (self.source(), Parser::default());
        let ends = match source.len.checked_sub(2 * END_BYTES) {
            Some(middle) => [0..END_BYTES, END_BYTES + middle..source.len],
            None => [0..source.len, 0..0],
        };
        for end in ends {
            let text = source.read(end)?;
            let mut hits: Vec<_> = words.iter().flat_map(|word| memmem::find_iter(&text, word)).collect();
            hits.sort_unstable();
            let mut line_end = 0;
            for hit in hits {
                if hit >= line_end {
                    let line_start = memchr::memrchr(b'\n', &text[..hit]).map_or(0, |newline| newline + 1);
                    line_end = memchr::memchr(b'\n', &text[hit..]).map_or(text.len(), |newline| hit + newline);
                    let line = &text[line_start..line_end];
                    parser.parse(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)).map(&mut visit);
                }
            }
        }
        Ok(())
    }

    /// Shows `visit` each record until it returns false. Returns how many lines could not be read.
    pub fn records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        self.records_with_lines(usize::MAX, |record, _| visit(record))
    }

    /// Like `records`, but also shows each record's line, and stops after `most_unreadable` unreadable lines.
    pub fn records_with_lines(
        &self,
        most_unreadable: usize,
        mut visit: impl FnMut(Value, Line) -> bool,
    ) -> Result<usize> {
        let (mut lines, mut parser, mut unreadable) = (Lines::new(self.reader(), 0), Parser::default(), 0);
        while unreadable < most_unreadable {
            let has_begun = lines.count() > 0;
            let line = match lines.next_line() {
                // The zstd stream is damaged from here on. The records so far are sound, so they are kept.
                Err(Error::UnknownFormat(_)) if has_begun => return Ok(unreadable + 1),
                line => line?,
            };
            let Some(line) = line else { break };
            if !records_in(line, &mut parser, &mut unreadable, |record| visit(record, line)) {
                break;
            }
        }
        Ok(unreadable)
    }

    /// Like `records`, on several cores: runs of records are folded apart, and handed to `take` in order.
    pub fn fold_records<S: Default + Send>(
        &self,
        add: impl Fn(&mut S, Value) + Sync,
        mut take: impl FnMut(S),
    ) -> Result<usize> {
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
        let runs = jsonl::scan(self.source(), |(state, unreadable): &mut (S, usize), parser, line| {
            records_in(line, parser, unreadable, |record| visit(state, record));
        })?;
        let unreadable = runs.iter().map(|(_, (_, unreadable))| unreadable).sum();
        for (_, (state, _)) in runs {
            take(state);
        }
        Ok(unreadable)
    }
}

/// Returns whether `visit` wants more.
fn records_in(line: Line, parser: &mut Parser, unreadable: &mut usize, mut visit: impl FnMut(Value) -> bool) -> bool {
    if let Some(record) = parser.parse(line.bytes).filter(|value| value.kind() == Kind::Object) {
        return visit(record);
    }
    let Some(salvage) = jsonl::salvage_also(parser, line.bytes, is_logged_record) else { return true };
    *unreadable += usize::from(salvage.fault == Fault::Torn || salvage.records.is_empty());
    salvage.records.iter().all(|span| visit(parser.parse(jsonl::slice(line.bytes, span)).unwrap_or_default()))
}

impl Medium<'_> {
    fn of_file(path: &Path, watch: &Watch) -> Result<Self> {
        let (file, metadata) = os::open_regular(path)?;
        let len = metadata.len();
        let magic = Source::file(&file, len, watch).read(0..len.min(SQLITE_MAGIC.len() as u64))?;
        let is_compressed = magic.starts_with(ZSTD_MAGIC);
        Ok(if magic == SQLITE_MAGIC { Self::Database } else { Self::File { file, len, is_compressed } })
    }
}

/// Decided without opening the file. Closing any descriptor of a file drops all this process's locks on it, and the
/// host or another of our calls may be in the middle of a transaction.
fn is_database_in_use(path: &Path) -> Result<bool> {
    let has_log = || os::exists(&path.with_extension("db-wal"));
    Ok(path.extension().is_some_and(|extension| extension == "db") && has_log()? && path.metadata()?.is_file())
}

/// Tells a whole record of a log from an object nested in a torn one: it is a dated event, or an operation on a list.
fn is_logged_record(value: Value) -> bool {
    value.pick(["type", "id", "timestamp"]).into_iter().all(Value::is_present)
        || value.first_of(["$set", "$patch", "$rewindTo"]).is_present()
}

/// Every frame of a zstd stream. Exactly one of `input` and `frame` holds the reader.
struct Decompressed<'a, R: BufRead> {
    input: Option<R>,
    frame: Option<StreamingDecoder<R, FrameDecoder>>,
    allowance: u64,
    watch: &'a Watch,
}

impl<R: BufRead> Read for Decompressed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged =
            || io::Error::other(self.watch.check().err().unwrap_or(Error::UnknownFormat("the zstd data is damaged")));
        loop {
            if let Some(frame) = &mut self.frame {
                let read = frame.read(buffer).map_err(|_| damaged())?;
                self.watch.step_over(read).map_err(io::Error::other)?;
                self.allowance =
                    self.allowance.checked_sub(read as u64).ok_or_else(|| io::Error::other(Error::CompressionBomb))?;
                if read > 0 {
                    return Ok(read);
                }
                self.input = self.frame.take().map(StreamingDecoder::into_inner);
            }
            let Some(mut input) = self.input.take() else { return Ok(0) };
            if input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.frame = Some(StreamingDecoder::new(input).map_err(|_| damaged())?);
        }
    }
}
