//! Splits a stream into lines inside one reused buffer.

use std::cell::Cell;
use std::io::Read;
use std::ops::Range;

use super::Source;
use crate::error::{Error, Result};
use crate::fs::RangeReader;
use crate::memory;

pub const MAX_LINE: usize = 256 << 20;

/// Each read stays in the processor's cache while it is searched.
const LARGEST_READ: usize = 256 << 10;
/// Reads start small and double, so that a caller that wants the first lines reads little more.
const FIRST_READ: usize = 8 << 10;
/// Most lines that cross the end of a part end within this.
const OVERLAP: u64 = 4 << 10;

/// About the most that a reader keeps for one line besides its text, with a vector's doubling and the graph over them.
pub(super) const KEPT_PER_LINE: usize = 320;
pub(super) const LINES_PER_MEMORY_CHECK: u32 = 1 << 14;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

thread_local! {
    /// The buffer of this thread's last reader. A new one would have to be zeroed, and is not in the cache.
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}
/// A buffer that a long line has grown past this is given back.
const LARGEST_SPARE: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// Without the newline, and without byte-order marks. One may open any line of a concatenated file, and a line
    /// that is removed leaves its mark to the next.
    pub bytes: &'a [u8],
    /// Where `bytes` starts in the stream.
    pub offset: u64,
    /// Counted from 1, from where the reader started.
    pub number: u32,
    pub has_newline: bool,
}

pub struct Lines<R> {
    reader: R,
    /// `buffer[start..end]` has been read and not yet returned. It grows only when one line fills it.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Where `buffer[start]` lies in the stream.
    offset: u64,
    /// Lines that start here or later are left to another reader.
    limit: u64,
    count: u32,
    read_size: usize,
    max_line: usize,
    /// The caller keeps something of most lines, so there must be memory for that.
    pub(super) is_kept: bool,
}

impl<'a> Source<'a> {
    pub fn lines(self, range: Range<u64>) -> Lines<RangeReader<'a>> {
        Lines::new(self.reader(range.clone()), range.start)
    }
}

impl<'a> Lines<RangeReader<'a>> {
    /// The lines that start in `part`, each of them whole.
    pub fn starting_in(source: Source<'a>, part: Range<u64>) -> Result<Self> {
        let start = part.start.saturating_sub(1);
        let mut lines = Self::new(source.reader(start..source.len), start);
        (lines.limit, lines.read_size) = (part.end, LARGEST_READ);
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
    /// `reader` starts at `offset` of the stream, at the start of a line.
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
            is_kept: true,
        }
    }

    /// How many lines have been returned.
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
        if self.is_kept && self.count.is_multiple_of(LINES_PER_MEMORY_CHECK) {
            memory::claim(self.count as usize * KEPT_PER_LINE);
        }
        Ok(Some(Line { bytes, offset, number: self.count, has_newline }))
    }

    fn fill(&mut self) -> Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= std::mem::take(&mut self.start);
        }
        // Reads get smaller towards the limit, and double past it until the last line ends.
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
    fn refuses_a_line_past_the_limit() {
        for text in ["ok\n12345\n", "ok\n12345"] {
            assert!(matches!(read_all(text, 2, 4), Err(Error::LineTooLong { offset: 3 })));
        }
    }
}
