//! The scrub's first look at a transcript. It parses only the lines that could matter, and keeps nothing.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::conversation::is_poisoned;
use super::{ClaudeTranscript, depth, errors};
use crate::agents::claude::{Entry, FAILED_COMPACTION, Record};
use crate::agents::keeper::ScrubNeed;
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

pub fn first_look(source: Source, options: &Options) -> Result<ScrubNeed> {
    if [Limit::Tokens, Limit::Images, Limit::RequestBytes].into_iter().any(|limit| options.has_limit(limit)) {
        return Ok(ScrubNeed::FullRepair);
    }
    let parts = jsonl::sift(source, |seen: &mut Sighting, parser, line| {
        let is_suspect =
            (!seen.has_error && could_be_error(line.bytes)) || (!seen.has_poison && could_be_poisoned(line.bytes));
        if is_suspect && let Some(value) = parser.parse(line.bytes) {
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
    errors::read(&claude, &Draft::new(vec![source], false), 0..claude.thread.live.len(), options.error.as_deref())
}

/// Ranks bytes for the searcher, which scans for a needle's two rarest. By default it would stop at every `image` in
/// prose. With the quote ranked rarest, it stops only where the word ends a JSON string.
struct QuotesAreRare;

impl HeuristicFrequencyRank for QuotesAreRare {
    fn rank(&self, byte: u8) -> u8 {
        b"\"M_m0\\".iter().position(|&rare| rare == byte).map_or(u8::MAX, |rank| rank as u8)
    }
}

struct Finders {
    image: Finder<'static>,
    cache_control: Finder<'static>,
    escape: Finder<'static>,
    error: Finder<'static>,
    failed_compaction: Finder<'static>,
}

static FINDERS: LazyLock<Finders> = LazyLock::new(|| {
    let finder = |needle| FinderBuilder::new().build_forward_with_ranker(QuotesAreRare, needle);
    Finders {
        image: finder("mage\""),
        cache_control: finder("_control\""),
        escape: finder("\\u00"),
        error: finder("ErrorMessage\""),
        failed_compaction: Finder::new(FAILED_COMPACTION),
    }
});

fn could_be_error(line: &[u8]) -> bool {
    FINDERS.error.find(line).is_some() || FINDERS.failed_compaction.find(line).is_some()
}

/// Whether the line can hold an `"image"` or a `"cache_control"`, even spelt with escapes.
fn could_be_poisoned(line: &[u8]) -> bool {
    let Finders { image, cache_control, escape, .. } = &*FINDERS;
    image.find(line).is_some()
        || cache_control.find(line).is_some()
        || escape.find_iter(line).any(|at| matches!(line.get(at + 4), Some(b'5'..=b'7')))
}
