//! Visits every line of a source, on several cores when it is large.

use std::ops::Range;

use super::lines::{KEPT_PER_LINE, LINES_PER_MEMORY_CHECK};
use super::{Line, Lines, Parser, Source};
use crate::error::Result;
use crate::memory;
use crate::parallel::WorkerSet;

/// Below this, waking a thread costs more than it saves.
const SMALLEST_PART: u64 = 64 << 10;
/// Each cut between parts reads part of a line twice, and a line with a picture is long.
const MOST_PARTS: u64 = 48;
/// However short a damaged line is, it becomes a finding with its words and its fixes.
const KEPT_PER_DAMAGE: usize = 1 << 10;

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
    let workers = WorkerSet::for_parts((source.len / SMALLEST_PART) as usize);
    let fold = |part: Range<u64>| -> Result<_> {
        let (mut state, mut parser, mut lines) = (S::default(), Parser::default(), Lines::starting_in(source, part)?);
        lines.is_kept = is_kept;
        while let Some(line) = lines.next_line()? {
            visit(&mut state, &mut parser, line);
        }
        Ok((lines.count(), parser.salvaged, state))
    };
    let (mut states, mut all_lines, mut all_salvaged) = (Vec::new(), 0u32, 0);
    for folded in workers.map(parts(source.len, workers.size() as u64), fold) {
        let (lines, salvaged, state) = folded?;
        states.push((all_lines, state));
        all_lines = all_lines.saturating_add(lines);
        all_salvaged += salvaged;
    }
    // Each part has asked only for its own lines, and the caller goes on to build on all of them.
    if is_kept && all_lines as usize + all_salvaged >= LINES_PER_MEMORY_CHECK as usize {
        memory::claim(all_lines as usize * KEPT_PER_LINE + all_salvaged * KEPT_PER_DAMAGE);
    }
    Ok(states)
}

/// They get smaller towards the end, so that all threads finish at about the same time.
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
        let (text, job) = ("a\n\n\u{feff}long line\r\nb\nend".as_bytes(), JobContext::default());
        let (source, len) = (Source::memory(text, &job), text.len() as u64);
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
