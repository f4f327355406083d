//! Reads the bytes of a transcript from a file or from memory. Several threads can read one source at once.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use crate::error::{Error, Result};
use crate::job::JobContext;
use crate::{fs, memory};

#[derive(Clone, Copy)]
enum Backing<'a> {
    File(&'a File),
    Memory(&'a [u8]),
}

/// A fixed number of bytes in a file or in memory. Every read reports progress to the job, and fails once the job has
/// been cancelled.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    backing: Backing<'a>,
    /// The number of bytes that can be read. Anything that is appended to the file later is ignored.
    pub len: u64,
    pub job: &'a JobContext,
}

impl<'a> Source<'a> {
    pub fn file(file: &'a File, len: u64, job: &'a JobContext) -> Self {
        Self { backing: Backing::File(file), len, job }
    }

    pub fn memory(bytes: &'a [u8], job: &'a JobContext) -> Self {
        Self { backing: Backing::Memory(bytes), len: bytes.len() as u64, job }
    }

    pub fn prefix(self, len: u64) -> Self {
        Self { len, ..self }
    }

    pub fn reader(self, range: Range<u64>) -> RangeReader<'a> {
        RangeReader { source: self, range }
    }

    pub fn read(self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes, range)?;
        Ok(bytes)
    }

    /// Reads the first `len` bytes, or all if there are fewer.
    pub fn read_start(self, len: u64) -> Result<Vec<u8>> {
        self.read(0..self.len.min(len))
    }

    /// Reads the last `len` bytes, or all if there are fewer.
    pub fn read_end(self, len: u64) -> Result<Vec<u8>> {
        self.read(self.len.saturating_sub(len)..self.len)
    }

    /// Reads all bytes as text, without a byte-order mark.
    pub fn read_text(self) -> Result<String> {
        Ok(encoding_rs::UTF_8.decode_with_bom_removal(&self.read(0..self.len)?).0.into_owned())
    }

    pub fn append_to(self, bytes: &mut Vec<u8>, range: Range<u64>) -> Result<()> {
        let start = bytes.len();
        memory::reserve(bytes, (range.end - range.start) as usize);
        bytes.resize(start + (range.end - range.start) as usize, 0);
        Ok(self.reader(range).read_exact(&mut bytes[start..])?)
    }

    /// Passes the bytes in `range` to `take` in pieces, so that a large range needs little memory.
    pub fn stream(self, range: Range<u64>, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut buffer = vec![0; (range.end - range.start).min(256 << 10) as usize];
        let mut reader = self.reader(range);
        loop {
            match reader.read(&mut buffer)? {
                0 => return Ok(()),
                read => take(&buffer[..read])?,
            }
        }
    }

    /// Returns whether the source starts with a UTF-16 byte-order mark, which would explain why no line can be parsed.
    pub fn is_utf16(self) -> Result<bool> {
        Ok(matches!(*self.read_start(2)?, [0xff, 0xfe] | [0xfe, 0xff]))
    }

    /// Returns the offset of the last line, which is `len` if the source ends with a newline.
    pub fn last_line_start(self) -> Result<u64> {
        let mut end = self.len;
        while end > 0 {
            let start = end.saturating_sub(64 << 10);
            if let Some(newline) = memchr::memrchr(b'\n', &self.read(start..end)?) {
                return Ok(start + newline as u64 + 1);
            }
            end = start;
        }
        Ok(0)
    }

    /// Returns whether a line starts at `offset`.
    pub fn is_line_start(self, offset: u64) -> Result<bool> {
        Ok(offset == 0 || (offset <= self.len && self.read(offset - 1..offset)? == b"\n"))
    }
}

/// Reads a range of a `Source`. Fails with `FileChanged` if the file ends before the range does.
pub struct RangeReader<'a> {
    source: Source<'a>,
    range: Range<u64>,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let buffer = &mut buffer[..wanted];
        let read = match self.source.backing {
            Backing::File(file) => fs::read_at(file, buffer, self.range.start)?,
            Backing::Memory(bytes) => bytes.get(self.range.start as usize..).unwrap_or_default().read(buffer)?,
        };
        self.source.job.step_bytes(read)?;
        if read == 0 {
            return Err(io::Error::other(Error::FileChanged));
        }
        self.range.start += read as u64;
        Ok(read)
    }
}
