//! Splits a stream into lines. All lines share one reused buffer, so reading a line allocates nothing.

use std::cell::Cell;
use std::io::Read;
use std::ops::Range;

use super::{Parser, Source, Value};
use crate::error::{Error, Result};
use crate::fs::RangeReader;
use crate::memory;

pub const MAX_LINE: usize = 256 << 20;

/// A read of this size stays in the processor's cache while it is searched.
const LARGEST_READ: usize = 256 << 10;
/// Reads start at this size and double, so that a caller that needs only the first lines reads little more than those.
const FIRST_READ: usize = 8 << 10;
/// How far to read past the end of a part. Most lines that cross that boundary end within this distance.
const OVERLAP: u64 = 4 << 10;

/// An estimate of the most memory that a caller keeps for one line, apart from its text. It allows for a vector's spare
/// capacity and for the links between records.
pub(super) const KEPT_PER_LINE: usize = 320;
pub(super) const LINES_PER_MEMORY_CHECK: u32 = 1 << 14;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

thread_local! {
    /// The buffer of this thread's previous reader. It is reused, because a new buffer would have to be zeroed and
    /// would not be in the processor's cache.
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}
/// A buffer that has grown larger than this is freed instead of reused.
const LARGEST_SPARE: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The line without its newline and without leading byte-order marks. A mark can start any line of a concatenated
    /// file. A line can have several, because removing a line leaves its mark in front of the next.
    pub bytes: &'a [u8],
    /// The offset of `bytes` in the stream.
    pub offset: u64,
    /// The line number, counted from 1 at the position where the reader started.
    pub number: u32,
    pub has_newline: bool,
}

pub struct Lines<R> {
    reader: R,
    /// `buffer[start..end]` has been read but not yet returned. The buffer grows only when one line fills it.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The offset of `buffer[start]` in the stream.
    offset: u64,
    /// Lines that start at or after this offset are left to another reader.
    limit: u64,
    count: u32,
    read_size: usize,
    max_line: usize,
    /// True if the caller keeps data for most lines. The reader then claims memory for that data as it goes.
    pub(super) claims_memory: bool,
}

impl<'a> Source<'a> {
    pub fn lines_from(self, offset: u64) -> Lines<RangeReader<'a>> {
        Lines::new(self.reader(offset..self.len), offset)
    }

    /// Returns the first `Some` that `find` gives for a record from `offset` on.
    pub fn find_record<T>(self, offset: u64, find: impl Fn(Value) -> Option<T>) -> Result<Option<T>> {
        let mut lines = self.lines_from(offset);
        let mut parser = Parser::default();
        while let Some(line) = lines.next_line()? {
            if let Some(found) = parser.parse(line.bytes).and_then(&find) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

impl<'a> Lines<RangeReader<'a>> {
    /// Returns a reader for the lines that start in `part`. The last line is read in full, even if it ends after
    /// `part`.
    pub fn starting_in(source: Source<'a>, part: Range<u64>) -> Result<Self> {
        let start = part.start.saturating_sub(1);
        let mut lines = Self::new(source.reader(start..source.len), start);
        lines.limit = part.end;
        lines.read_size = LARGEST_READ;
        let mut is_at_line_start = part.start == 0;
        while !is_at_line_start && lines.offset < lines.limit && lines.fill()? > 0 {
            let newline = memchr::memchr(b'\n', &lines.buffer[..lines.end]);
            lines.start = newline.map_or(lines.end, |index| index + 1);
            lines.offset += lines.start as u64;
            is_at_line_start = newline.is_some();
        }
        Ok(lines)
    }
}

impl<R: Read> Lines<R> {
    /// Creates a line reader. `reader` must be at the start of a line, and `offset` is that line's offset in the
    /// stream.
    pub fn new(reader: R, offset: u64) -> Self {
        Self {
            reader,
            buffer: SPARE_BUFFER.take(),
            start: 0,
            end: 0,
            offset,
            limit: u64::MAX,
            count: 0,
            read_size: FIRST_READ,
            max_line: MAX_LINE,
            claims_memory: true,
        }
    }

    /// Returns how many lines have been read so far.
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        if self.offset >= self.limit {
            return Ok(None);
        }
        let mut searched = 0;
        let (length, has_newline) = loop {
            let newline = memchr::memchr(b'\n', &self.buffer[self.start + searched..self.end]);
            searched = newline.map_or(self.end - self.start, |index| searched + index);
            if searched > self.max_line {
                return Err(Error::LineTooLong { offset: self.offset });
            }
            if newline.is_some() || self.fill()? == 0 {
                break (searched, newline.is_some());
            }
        };
        if length == 0 && !has_newline {
            return Ok(None);
        }
        let mut bytes = &self.buffer[self.start..][..length];
        while let Some(rest) = bytes.strip_prefix(BYTE_ORDER_MARK) {
            bytes = rest;
        }
        let offset = self.offset + (length - bytes.len()) as u64;
        let taken = length + usize::from(has_newline);
        self.start += taken;
        self.offset += taken as u64;
        self.count = self.count.saturating_add(1);
        if self.claims_memory && self.count.is_multiple_of(LINES_PER_MEMORY_CHECK) {
            memory::claim(self.count as usize * KEPT_PER_LINE);
        }
        Ok(Some(Line { bytes, offset, number: self.count, has_newline }))
    }

    fn fill(&mut self) -> Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= std::mem::take(&mut self.start);
        }
        // Reads shrink as they approach the limit. Past the limit, they double until the last line ends.
        let wanted = (self.offset + self.end as u64).abs_diff(self.limit).saturating_add(OVERLAP);
        let room = self.end..self.end + wanted.min(self.read_size as u64) as usize;
        if self.buffer.len() < room.end {
            let more = room.end - self.buffer.len();
            memory::reserve(&mut self.buffer, more);
            self.buffer.resize(room.end, 0);
        }
        let read = self.reader.read(&mut self.buffer[room])?;
        self.end += read;
        if read == self.read_size {
            self.read_size = LARGEST_READ.min(read * 2);
        }
        Ok(read)
    }
}

impl<R> Drop for Lines<R> {
    fn drop(&mut self) {
        if self.buffer.capacity() <= LARGEST_SPARE {
            SPARE_BUFFER.set(std::mem::take(&mut self.buffer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(text: &str, read_size: usize, max_line: usize) -> Result<Vec<(String, u64, bool)>> {
        let mut lines = Lines::new(text.as_bytes(), 0);
        (lines.read_size, lines.max_line) = (read_size, max_line);
        let mut all = Vec::new();
        while let Some(line) = lines.next_line()? {
            all.push((String::from_utf8_lossy(line.bytes).into_owned(), line.offset, line.has_newline));
        }
        Ok(all)
    }

    #[test]
    fn gives_the_same_lines_through_any_buffer() {
        let expected = [("a\r", 3, true), ("", 6, true), ("long line", 7, true), ("end", 17, false)];
        for read_size in 1..24 {
            let lines = read_all("\u{feff}a\r\n\nlong line\nend", read_size, 9).unwrap();
            assert_eq!(lines, expected.map(|(text, offset, newline)| (text.to_owned(), offset, newline)));
        }
    }

    #[test]
    fn rejects_a_line_past_the_limit() {
        for text in ["ok\n12345\n", "ok\n12345"] {
            assert!(matches!(read_all(text, 2, 4), Err(Error::LineTooLong { offset: 3 })));
        }
    }
}
