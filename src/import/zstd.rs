//! Decompresses sessions that are stored as zstd, with a limit on their size to guard against compression bombs.

use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::error::{Error, Result};
use crate::fs::Source;
use crate::job::JobContext;
use crate::memory;

pub const MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// A compressed file may expand to `FREE_EXPANSION` plus this many times its size. Sessions shrink about tenfold.
const MAX_EXPANSION: u64 = 200;
const FREE_EXPANSION: u64 = 256 << 20;

/// Reads all the frames of a zstd stream in turn. The underlying reader is in `frame` while a frame is being decoded,
/// and in `input` between frames.
pub struct Decompressed<'a, R: BufRead> {
    input: Option<R>,
    frame: Option<StreamingDecoder<R, FrameDecoder>>,
    allowance: u64,
    job: &'a JobContext,
}

impl<'a, R: BufRead> Decompressed<'a, R> {
    /// `len` is the compressed size.
    pub fn new(input: R, len: u64, job: &'a JobContext) -> Self {
        Self { input: Some(input), frame: None, allowance: FREE_EXPANSION + len * MAX_EXPANSION, job }
    }
}

/// Returns the decompressed contents, or `None` if `source` is not compressed.
pub fn expand(source: Source) -> Result<Option<Vec<u8>>> {
    if source.read_start(MAGIC.len() as u64)? != MAGIC {
        return Ok(None);
    }
    let mut text = Vec::new();
    // The buffer doubles as it grows, so the loop claims that memory from the budget before each read.
    let mut contents = Decompressed::new(BufReader::new(source.reader(0..source.len)), source.len, source.job);
    while (&mut contents).take(1 << 20).read_to_end(&mut text)? > 0 {
        memory::reserve(&mut text, 1 << 20);
    }
    Ok(Some(text))
}

impl<R: BufRead> Read for Decompressed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged =
            || io::Error::other(self.job.check().err().unwrap_or(Error::UnknownFormat("the zstd data is damaged")));
        loop {
            if let Some(frame) = &mut self.frame {
                let read = frame.read(buffer).map_err(|_| damaged())?;
                self.job.step_bytes(read)?;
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
