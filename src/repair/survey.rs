//! The one pass over a transcript that outlines it for the rules.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::{Limits, Mode, Options, rules};
use crate::agents::claude::{Damage, Depth, Entry, Outline, Record};
use crate::error::{Error, Result};
use crate::jsonl::{self, Line, Parser, Source};

pub fn survey(source: Source, options: &Options) -> Result<Outline> {
    let parts = jsonl::scan(source, |outline: &mut Outline, parser, line| match options.mode {
        Mode::Scrub if could_be_poisoned(line.bytes) => add_if_poisoned(outline, parser, line, &options.limits),
        Mode::Scrub => {}
        Mode::Full | Mode::Store => outline.add_line(parser, line, Depth::Payloads, |_| {}),
    })?;
    let mut outline = Outline::default();
    for (lines_before, part) in parts {
        outline.append(lines_before, part);
    }
    if options.mode == Mode::Full {
        refuse_what_only_looks_torn(source, &outline)?;
    }
    Ok(outline)
}

/// The rules would remove every line of some other file, or of a record that someone has pretty-printed.
fn refuse_what_only_looks_torn(source: Source, outline: &Outline) -> Result<()> {
    for Damage { line, range, .. } in &outline.damage {
        let could_be_a_lone_brace = range.end - range.start <= "{\r\n".len() as u64;
        if could_be_a_lone_brace && is_indented_object(&source.read(range.start..source.len.min(range.end + 32))?) {
            return Err(Error::IndentedRecord { line: *line });
        }
    }
    if !outline.has_claude_records && (outline.has_other_records || !outline.damage.is_empty()) {
        return Err(Error::UnknownFormat(if source.is_utf16()? {
            "the file is UTF-16; save it as UTF-8"
        } else {
            "no line is a Claude Code record, and only Claude Code's transcripts can be repaired"
        }));
    }
    Ok(())
}

/// No crash leaves a brace, a line break and then an indented key.
fn is_indented_object(text: &[u8]) -> bool {
    let next_line = text.strip_prefix(b"{\n").or_else(|| text.strip_prefix(b"{\r\n")).unwrap_or_default();
    matches!(next_line.first(), Some(b' ' | b'\t')) && next_line.trim_ascii_start().starts_with(b"\"")
}

/// Keeping only the poisoned records makes a scrub's memory independent of the file's size.
pub fn add_if_poisoned(outline: &mut Outline, parser: &mut Parser, line: Line, limits: &Limits) {
    let Some(value) = parser.parse(line.bytes) else { return };
    let entry = Entry::new(&Record::new(value), line, Depth::Labels);
    if entry.slots.iter().any(|slot| rules::concerns_scrub(&slot.shape, limits)) {
        if !line.has_newline {
            outline.open_tail = Some((line.number, line.offset));
        }
        outline.entries.push(entry);
    }
}

/// The searcher looks for a needle's two rarest bytes. With its own guess it would stop at every `image` in prose;
/// a bare quote beside the right letter occurs only where the word is a whole JSON string.
struct QuotesAreRare;

impl HeuristicFrequencyRank for QuotesAreRare {
    fn rank(&self, byte: u8) -> u8 {
        b"\"m_0\\".iter().position(|&rare| rare == byte).map_or(u8::MAX, |rank| rank as u8)
    }
}

/// Whether the line can hold an `"image"` or a `"cache_control"`, even spelt with escapes.
fn could_be_poisoned(line: &[u8]) -> bool {
    static FINDERS: LazyLock<[Finder; 3]> = LazyLock::new(|| {
        ["mage\"", "_control\"", "\\u00"]
            .map(|needle| FinderBuilder::new().build_forward_with_ranker(QuotesAreRare, needle))
    });
    let [image, cache_control, escape] = &*FINDERS;
    image.find(line).is_some()
        || cache_control.find(line).is_some()
        || escape.find_iter(line).any(|at| matches!(line.get(at + 4), Some(b'5'..=b'7')))
}
