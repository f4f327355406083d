//! A transcript to import: a file, a compressed file, or text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::error::{Error, Result};
use crate::jsonl::{self, Fault, Kind, Line, Lines, Parser, Source, Value};
use crate::os;
use crate::watch::Watch;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// A compressed file may expand to `FREE_EXPANSION` plus this many times its size. Rollouts shrink about tenfold.
const MOST_EXPANSION: u64 = 200;
const FREE_EXPANSION: u64 = 256 << 20;

enum Store<'a> {
    File { file: File, len: u64 },
    Text(&'a [u8]),
}

pub struct Input<'a> {
    store: Store<'a>,
    pub path: Option<PathBuf>,
    is_compressed: bool,
    pub watch: &'a Watch,
}

impl<'a> Input<'a> {
    /// # Errors
    /// When it is no readable, regular file.
    pub fn open(path: &Path, watch: &'a Watch) -> Result<Self> {
        let (file, metadata) = os::open_regular(path)?;
        let len = metadata.len();
        let is_compressed = Source::file(&file, len, watch).read(0..len.min(4))? == ZSTD_MAGIC;
        Ok(Self { store: Store::File { file, len }, path: Some(path.to_owned()), is_compressed, watch })
    }

    #[must_use]
    pub fn text(text: &'a [u8], watch: &'a Watch) -> Self {
        Self { store: Store::Text(text), path: None, is_compressed: false, watch }
    }

    #[must_use]
    pub fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// The bytes as stored.
    pub fn source(&self) -> Source<'_> {
        match &self.store {
            Store::File { file, len } => Source::file(file, *len, self.watch),
            Store::Text(text) => Source::memory(text, self.watch),
        }
    }

    /// Shows `visit` each record until it returns false. Returns how many lines could not be read.
    pub fn records(&self, mut visit: impl FnMut(Value) -> bool) -> Result<usize> {
        self.records_with_lines(usize::MAX, |record, _| visit(record))
    }

    /// It also stops after `most_unreadable` lines that cannot be read.
    pub fn records_with_lines(
        &self,
        most_unreadable: usize,
        mut visit: impl FnMut(Value, Line) -> bool,
    ) -> Result<usize> {
        let source = self.source();
        let stored = source.reader(0..source.len);
        let reader: Box<dyn Read> = if self.is_compressed {
            let allowance = FREE_EXPANSION + source.len * MOST_EXPANSION;
            Box::new(Decompressed { input: Some(BufReader::new(stored)), frame: None, allowance, watch: self.watch })
        } else {
            Box::new(stored)
        };
        let (mut lines, mut parser, mut unreadable) = (Lines::new(reader, 0), Parser::default(), 0);
        while unreadable < most_unreadable {
            let has_begun = lines.count() > 0;
            let line = match lines.next_line() {
                // What a damaged zstd stream has given so far is sound.
                Err(Error::UnknownFormat(_)) if has_begun => return Ok(unreadable + 1),
                line => line?,
            };
            let Some(line) = line else { break };
            if let Some(record) = parser.parse(line.bytes).filter(|value| value.kind() == Kind::Object) {
                if !visit(record, line) {
                    break;
                }
            } else if let Some(salvage) = jsonl::salvage(&mut parser, line.bytes) {
                unreadable += usize::from(salvage.fault == Fault::Torn || salvage.records.is_empty());
                let mut records = salvage.records.iter().map(|span| jsonl::slice(line.bytes, span));
                if !records.all(|record| visit(parser.parse(record).unwrap_or_default(), line)) {
                    break;
                }
            }
        }
        Ok(unreadable)
    }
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
                self.watch.step().map_err(io::Error::other)?;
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
