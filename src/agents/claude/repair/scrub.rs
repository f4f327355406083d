//! Decides quickly whether a transcript needs a scrub. A vectorised search picks out the lines that could matter, and
//! only those are parsed, so a healthy file costs one fast pass and almost no memory.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::conversation::needs_scrub;
use super::{ClaudeTranscript, depth, errors};
use crate::agents::claude::{Record, TranscriptEntry};
use crate::api_error::ApiError;
use crate::error::Result;
use crate::jsonl::{self, Draft, Source};
use crate::limits::Limit;
use crate::repair::{Mode, RuleSettings};

#[derive(Default)]
struct PrescanResult {
    has_bad_block: bool,
    has_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScrubNeed {
    Nothing,
    /// The file needs only the scrub's own rules, which check one block at a time.
    Blocks,
    /// The session has an active error, or the caller has set a limit on its size. See `RuleSettings::is_for_scrub`.
    FullRepair,
}

/// Returns how much repair the transcript needs before a resume.
pub fn check_scrub_need(source: Source, options: &RuleSettings) -> Result<ScrubNeed> {
    if [Limit::Tokens, Limit::Images, Limit::RequestBytes].into_iter().any(|limit| options.has_limit(limit)) {
        return Ok(ScrubNeed::FullRepair);
    }
    let parts = jsonl::scan_without_claims(source, |seen: &mut PrescanResult, parser, line| {
        if is_suspect(line.bytes)
            && let Some(value) = parser.parse(line.bytes)
        {
            let entry = TranscriptEntry::new(&Record::new(value), line, depth(Mode::Scrub));
            seen.has_error |= errors::is_error(&entry);
            seen.has_bad_block |= needs_scrub(&entry, options);
        }
    })?;
    let has_bad_block = parts.iter().any(|(_, seen)| seen.has_bad_block);
    let has_error = options.error.is_some() || parts.iter().any(|(_, seen)| seen.has_error);
    // If the scrub replaces an image, an error marker would strip another one instead. Only the full repair can remove
    // a marker.
    let counts = |error: &ApiError| error.is_unhandled() || (has_bad_block && error.is_marker);
    let need = if has_error && read_errors(source, options)?.iter().any(counts) {
        ScrubNeed::FullRepair
    } else if has_bad_block {
        ScrubNeed::Blocks
    } else {
        ScrubNeed::Nothing
    };
    tracing::debug!(?need, has_bad_block, has_error, "the scrub's first look");
    Ok(need)
}

fn read_errors(source: Source, options: &RuleSettings) -> Result<Vec<ApiError>> {
    let claude = ClaudeTranscript::outlined(source, Mode::Scrub)?;
    errors::read(&claude, &Draft::new(vec![source], false), 0..claude.thread.live.len(), options.passed_events())
}

/// Ranks bytes for the searcher, which scans for the two rarest bytes of a needle. By default it would stop at every
/// `image` in prose. With the quote ranked rarest, it stops only where the word ends a JSON string.
struct QuotesAreRare;

impl HeuristicFrequencyRank for QuotesAreRare {
    fn rank(&self, byte: u8) -> u8 {
        b"\"<_g0\\".iter().position(|&rare| rare == byte).map_or(u8::MAX, |rank| rank as u8)
    }
}

struct Finders {
    /// The end of both `"image"` and `"isApiErrorMessage"`, so that one pass over a line finds either.
    age: Finder<'static>,
    cache_control: Finder<'static>,
    escape: Finder<'static>,
    failed_compaction: Finder<'static>,
}

static FINDERS: LazyLock<Finders> = LazyLock::new(|| {
    let finder = |needle| FinderBuilder::new().build_forward_with_ranker(QuotesAreRare, needle);
    Finders {
        age: finder("age\""),
        cache_control: finder("_control\""),
        escape: finder("\\u00"),
        failed_compaction: finder("\"<local-command-stderr>"),
    }
});

/// Returns whether the line could hold an error, an `"image"` or a `"cache_control"`, even if spelt with `\u` escapes.
fn is_suspect(line: &[u8]) -> bool {
    let Finders { age, cache_control, escape, failed_compaction } = &*FINDERS;
    age.find_iter(line).any(|at| line[..at].ends_with(b"m") || line[..at].ends_with(b"ErrorMess"))
        || cache_control.find(line).is_some()
        || failed_compaction.find(line).is_some()
        || escape.find_iter(line).any(|at| matches!(line.get(at + 4), Some(b'5'..=b'7')))
}
