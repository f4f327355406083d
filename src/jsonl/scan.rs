//! Visits every line of a source, on several cores when it is large.

use std::ops::Range;

use super::{Line, MAX_LINE, Parser, Source};
use crate::error::Result;
use crate::parallel::Crew;

/// Below this, starting a thread costs more than it saves.
const BYTES_PER_THREAD: u64 = 256 << 10;

/// Folds consecutive parts of `source` into one `S` each, and returns them in order, each with the number of
/// lines before it: a line's `number` counts from the start of its part.
pub fn scan<S: Default + Send>(
    source: Source,
    visit: impl Fn(&mut S, &mut Parser, Line) + Sync,
) -> Result<Vec<(u32, S)>> {
    fold_parts(source, true, visit)
}

/// Like `scan`, for a visitor that keeps next to nothing.
pub fn sift<S: Default + Send>(
    source: Source,
    visit: impl Fn(&mut S, &mut Parser, Line) + Sync,
) -> Result<Vec<(u32, S)>> {
    fold_parts(source, false, visit)
}

fn fold_parts<S: Default + Send>(
    source: Source,
    is_kept: bool,
    visit: impl Fn(&mut S, &mut Parser, Line) + Sync,
) -> Result<Vec<(u32, S)>> {
    let crew = Crew::for_parts((source.len / BYTES_PER_THREAD) as usize);
    let parts = split(source, crew.size() as u64)?;
    let fold = |part: Range<u64>| -> Result<_> {
        let (mut state, mut parser, mut lines) = (S::default(), Parser::default(), source.lines(part));
        lines.is_kept = is_kept;
        while let Some(line) = lines.next_line()? {
            visit(&mut state, &mut parser, line);
        }
        Ok((lines.count(), state))
    };
    let mut total = 0u32;
    let number = |(count, state)| {
        let before = total;
        total = total.saturating_add(count);
        (before, state)
    };
    Ok(crew.map(parts, fold).into_iter().collect::<Result<Vec<_>>>()?.into_iter().map(number).collect())
}

/// Ranges of whole lines, about equal in size.
fn split(source: Source, count: u64) -> Result<Vec<Range<u64>>> {
    let mut parts = Vec::new();
    let mut start = 0;
    for index in 1..count {
        let Some(end) = next_line_start(source, start.max(source.len / count * index))? else { break };
        parts.push(start..end);
        start = end;
    }
    parts.push(start..source.len);
    Ok(parts)
}

fn next_line_start(source: Source, from: u64) -> Result<Option<u64>> {
    const WINDOW: u64 = 64 << 10;
    for start in (from..source.len.min(from + MAX_LINE as u64)).step_by(WINDOW as usize) {
        if let Some(index) = memchr::memchr(b'\n', &source.read(start..source.len.min(start + WINDOW))?) {
            return Ok(Some(start + index as u64 + 1));
        }
    }
    Ok(None)
}
