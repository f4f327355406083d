//! The scrub's first look at a transcript. It parses only the lines that could matter, and keeps nothing.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::conversation::is_poisoned;
use super::{ClaudeTranscript, depth, errors};
use crate::agents::claude::{Entry, Record};
use crate::api_error::ApiError;
use crate::error::Result;
use crate::jsonl::{self, Draft, Source};
use crate::limits::Limit;
use crate::repair::{Mode, Options};

#[derive(Default)]
struct Sighting {
    has_poison: bool,
    has_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScrubNeed {
    Nothing,
    /// The scrub's own rules, which judge one block at a time.
    Blocks,
    /// The session has an active error, or the caller has set a limit on its size. See `Options::is_for_scrub`.
    FullRepair,
}

pub fn first_look(source: Source, options: &Options) -> Result<ScrubNeed> {
    if [Limit::Tokens, Limit::Images, Limit::RequestBytes].into_iter().any(|limit| options.has_limit(limit)) {
        return Ok(ScrubNeed::FullRepair);
    }
    let parts = jsonl::sift(source, |seen: &mut Sighting, parser, line| {
        if is_suspect(line.bytes)
            && let Some(value) = parser.parse(line.bytes)
        {
            let entry = Entry::new(&Record::new(value), line, depth(Mode::Scrub));
            seen.has_error |= errors::is_error(&entry);
            seen.has_poison |= is_poisoned(&entry, options);
        }
    })?;
    let has_poison = parts.iter().any(|(_, seen)| seen.has_poison);
    let has_error = options.error.is_some() || parts.iter().any(|(_, seen)| seen.has_error);
    // If the scrub changes an image, a marker falls on another one. Only the full repair can remove a marker.
    let counts = |error: &ApiError| error.is_unhandled() || (has_poison && error.is_marker);
    let need = if has_error && read_errors(source, options)?.iter().any(counts) {
        ScrubNeed::FullRepair
    } else if has_poison {
        ScrubNeed::Blocks
    } else {
        ScrubNeed::Nothing
    };
    tracing::debug!(?need, has_poison, has_error, "the scrub's first look");
    Ok(need)
}

fn read_errors(source: Source, options: &Options) -> Result<Vec<ApiError>> {
    let claude = ClaudeTranscript::outlined(source, Mode::Scrub)?;
    errors::read(&claude, &Draft::new(vec![source], false), 0..claude.thread.live.len(), options.passed_events())
}

/// Ranks bytes for the searcher, which scans for a needle's two rarest. By default it would stop at every `image` in
/// prose. With the quote ranked rarest, it stops only where the word ends a JSON string.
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

/// Whether the line can hold an error, or an `"image"` or a `"cache_control"`, even spelt with escapes.
fn is_suspect(line: &[u8]) -> bool {
    let Finders { age, cache_control, escape, failed_compaction } = &*FINDERS;
    age.find_iter(line).any(|at| line[..at].ends_with(b"m") || line[..at].ends_with(b"ErrorMess"))
        || cache_control.find(line).is_some()
        || failed_compaction.find(line).is_some()
        || escape.find_iter(line).any(|at| matches!(line.get(at + 4), Some(b'5'..=b'7')))
}
