//! The scrub's first look at a transcript. It parses only the lines that could matter, and keeps nothing.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::conversation::is_poisoned;
use super::{ClaudeTranscript, depth, errors};
use crate::agents::claude::{Entry, Record, RecordKind};
use crate::agents::keeper::ScrubNeed;
use crate::error::Result;
use crate::jsonl::{self, Draft, Parser, Source};
use crate::refusal::{Cause, Refusal, Standing};
use crate::repair::{Mode, Options, Purpose};

#[derive(Default)]
struct Sighting {
    has_poison: bool,
    /// Where the last saved error starts.
    last_error: Option<u64>,
}

pub fn first_look(source: Source, options: &Options) -> Result<ScrubNeed> {
    let parts = jsonl::sift(source, |seen: &mut Sighting, parser, line| {
        let is_suspect =
            FINDERS.error.find(line.bytes).is_some() || (!seen.has_poison && could_be_poisoned(line.bytes));
        if is_suspect && let Some(value) = parser.parse(line.bytes) {
            let record = Record::new(value);
            if record.kind == RecordKind::SavedError {
                seen.last_error = Some(line.offset);
            }
            seen.has_poison |= is_poisoned(&Entry::new(&record, line, depth(Mode::Scrub)), options);
        }
    })?;
    let has_poison = parts.iter().any(|(_, seen)| seen.has_poison);
    let last_error = parts.iter().filter_map(|(_, seen)| seen.last_error).max();

    let is_caught =
        options.error.as_ref().is_some_and(|text| Refusal::caught(0, text.clone()).cause != Cause::Unrelated);
    let is_refused = match last_error {
        _ if is_caught => true,
        Some(offset) if has_poison || !has_reply_after(source, offset)? => has_refusal(source, options, has_poison)?,
        _ => false,
    };
    let need = match (is_refused, has_poison) {
        (true, _) => ScrubNeed::FullRepair,
        (false, true) => ScrubNeed::Blocks,
        (false, false) => ScrubNeed::Nothing,
    };
    tracing::debug!(?need, has_poison, has_saved_error = last_error.is_some(), "the scrub's first look");
    Ok(need)
}

/// Most saved errors are outages that the session has got past, which shows within a few lines.
fn has_reply_after(source: Source, offset: u64) -> Result<bool> {
    let (mut lines, mut parser) = (source.lines(offset..source.len), Parser::default());
    while let Some(line) = lines.next_line()? {
        let record = Record::new(parser.parse(line.bytes).unwrap_or_default());
        if record.kind == RecordKind::Assistant && !record.flags.is_synthetic && !record.flags.is_sidechain {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A marker counts if the scrub is about to change a picture: it would fall on another one, and only the full repair
/// can tell whether it may go.
fn has_refusal(source: Source, options: &Options, with_markers: bool) -> Result<bool> {
    let claude = ClaudeTranscript::outlined(source, Mode::Scrub)?;
    let draft = Draft::new(vec![source], false);
    // This takes any client for gone, so that the full repair gets to look at the errors of one that was open.
    let errors = errors::of(&claude, &claude.thread.live, &draft, Purpose::in_memory(options))?;
    let may_count =
        |refusal: &Refusal| refusal.is_proof() || (refusal.standing == Standing::Spent && errors.has_old_client_exited);
    Ok(errors.refusals.iter().any(|refusal| may_count(refusal) || (with_markers && refusal.is_marker)))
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
}

static FINDERS: LazyLock<Finders> = LazyLock::new(|| {
    let finder = |needle| FinderBuilder::new().build_forward_with_ranker(QuotesAreRare, needle);
    Finders {
        image: finder("mage\""),
        cache_control: finder("_control\""),
        escape: finder("\\u00"),
        error: finder("ErrorMessage\""),
    }
});

/// Whether the line can hold an `"image"` or a `"cache_control"`, even spelt with escapes.
fn could_be_poisoned(line: &[u8]) -> bool {
    let Finders { image, cache_control, escape, .. } = &*FINDERS;
    image.find(line).is_some()
        || cache_control.find(line).is_some()
        || escape.find_iter(line).any(|at| matches!(line.get(at + 4), Some(b'5'..=b'7')))
}
