//! Visits every line of a source, on several cores when it is large.

use std::ops::Range;

use super::lines::{KEPT_PER_LINE, LINES_PER_MEMORY_CHECK};
use super::{Line, Lines, Parser, Source};
use crate::error::Result;
use crate::memory;
use crate::parallel::WorkerSet;

/// With a smaller part, waking a thread costs more time than it saves.
const SMALLEST_PART: u64 = 64 << 10;
/// This limits the number of parts, because a line that crosses a boundary is partly read twice, and lines with images
/// are long.
const MOST_PARTS: u64 = 48;
/// An estimate of the memory for one damaged line. However short the line is, it becomes a finding with a message and
/// fixes.
const KEPT_PER_DAMAGE: usize = 1 << 10;

/// Splits `source` into consecutive parts, and calls `visit` for each line with the state `S` of the line's part.
///
/// Returns the states in order, each with the number of lines before its part. The caller needs that number because a
/// line's `number` counts from the start of its part.
pub fn scan<S: Default + Send>(
    source: Source,
    visit: impl Fn(&mut S, &mut Parser, Line) + Sync,
) -> Result<Vec<(u32, S)>> {
    fold_parts(source, true, visit)
}

/// Works like `scan`, but claims no memory for each line. Use it when `visit` keeps almost nothing.
pub fn scan_without_claims<S: Default + Send>(
    source: Source,
    visit: impl Fn(&mut S, &mut Parser, Line) + Sync,
) -> Result<Vec<(u32, S)>> {
    fold_parts(source, false, visit)
}

fn fold_parts<S: Default + Send>(
    source: Source,
    claims_memory: bool,
    visit: impl Fn(&mut S, &mut Parser, Line) + Sync,
) -> Result<Vec<(u32, S)>> {
    let workers = WorkerSet::for_parts((source.len / SMALLEST_PART) as usize);
    let fold = |part: Range<u64>| -> Result<_> {
        let mut state = S::default();
        let mut parser = Parser::default();
        let mut lines = Lines::starting_in(source, part)?;
        lines.claims_memory = claims_memory;
        while let Some(line) = lines.next_line()? {
            visit(&mut state, &mut parser, line);
        }
        Ok((lines.count(), parser.salvaged, state))
    };
    let mut states = Vec::new();
    let mut all_lines = 0u32;
    let mut all_salvaged = 0;
    for folded in workers.map(parts(source.len, workers.size() as u64), fold) {
        let (lines, salvaged, state) = folded?;
        states.push((all_lines, state));
        all_lines = all_lines.saturating_add(lines);
        all_salvaged += salvaged;
    }
    // Each part claimed memory only for its own lines, but the caller will now work with all of them together.
    if claims_memory && all_lines as usize + all_salvaged >= LINES_PER_MEMORY_CHECK as usize {
        memory::claim(all_lines as usize * KEPT_PER_LINE + all_salvaged * KEPT_PER_DAMAGE);
    }
    Ok(states)
}

/// Splits `len` bytes into parts that get smaller towards the end, so that all threads finish at about the same time.
fn parts(len: u64, threads: u64) -> impl Iterator<Item = Range<u64>> {
    let smallest = if threads == 1 { len } else { SMALLEST_PART.max(len / MOST_PARTS) };
    let part_from = move |start: u64| start..len.min(start + smallest.max((len - start) / (threads + 1)));
    std::iter::successors(Some(part_from(0)), move |part| if part.end < len { Some(part_from(part.end)) } else { None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobContext;

    #[test]
    fn each_line_belongs_to_one_part_wherever_the_cuts_fall() {
        let text = "a\n\n\u{feff}long line\r\nb\nend".as_bytes();
        let job = JobContext::default();
        let source = Source::memory(text, &job);
        let len = text.len() as u64;
        for (first, second) in (0..=len).flat_map(|first| (first..=len).map(move |second| (first, second))) {
            let mut offsets = Vec::new();
            for part in [0..first, first..second, second..len] {
                let mut lines = Lines::starting_in(source, part).unwrap();
                while let Some(line) = lines.next_line().unwrap() {
                    offsets.push(line.offset..line.offset + line.bytes.len() as u64);
                }
            }
            assert_eq!(offsets, [0..1, 2..2, 6..16, 17..18, 19..22]);
        }
    }
}
