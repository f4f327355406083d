//! Visits every line of a source, on several cores when it is large.

use std::ops::Range;

use super::{Line, MAX_LINE, Parser, Source};
use crate::error::Result;
use crate::parallel::Crew;

/// Below this, waking a thread costs more than it saves.
const SMALLEST_PART: u64 = 64 << 10;
/// Each cut between parts reads part of a line twice, and a line with a picture is long.
const MOST_PARTS: u64 = 48;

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
    let crew = Crew::for_parts((source.len / SMALLEST_PART) as usize);
    let fold = |part: Result<Range<u64>>| -> Result<_> {
        let (mut state, mut parser, mut lines) =
            (S::default(), Parser::default(), source.lines(part?).in_large_reads());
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
    let folded = crew.map(parts(source, crew.size() as u64), fold);
    Ok(folded.into_iter().collect::<Result<Vec<_>>>()?.into_iter().map(number).collect())
}

/// Ranges of whole lines. They get smaller towards the end, so that all threads finish at about the same time.
fn parts(source: Source, threads: u64) -> impl Iterator<Item = Result<Range<u64>>> {
    let smallest = if threads == 1 { source.len } else { SMALLEST_PART.max(source.len / MOST_PARTS) };
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next.take()?;
        let size = smallest.max((source.len - start) / (threads + 1));
        Some(next_line_start(source, start + size).map(|end| {
            next = end.filter(|&end| end < source.len);
            start..next.unwrap_or(source.len)
        }))
    })
}

fn next_line_start(source: Source, from: u64) -> Result<Option<u64>> {
    let (mut start, end) = (from, source.len.min(from + MAX_LINE as u64));
    while start < end {
        let window = start..end.min(start + (start - from).clamp(4 << 10, 64 << 10));
        if let Some(index) = memchr::memchr(b'\n', &source.read(window.clone())?) {
            return Ok(Some(start + index as u64 + 1));
        }
        start = window.end;
    }
    Ok(None)
}
