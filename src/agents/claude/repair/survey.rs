//! The one pass over a transcript that outlines it for the rules.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::conversation::is_poisoned;
use super::depth;
use crate::agents::claude::{Damage, Entry, Outline, Record};
use crate::error::{Error, Result};
use crate::jsonl::{self, Source};
use crate::repair::{Mode, Options};

pub fn outline(source: Source, mode: Mode) -> Result<Outline> {
    let parts =
        jsonl::scan(source, |outline: &mut Outline, parser, line| outline.add_line(parser, line, depth(mode), |_| {}))?;
    let mut outline = Outline::default();
    for (lines_before, part) in parts {
        outline.append(lines_before, part);
    }
    if mode == Mode::Full {
        refuse_what_only_looks_torn(source, &outline)?;
    }
    Ok(outline)
}

/// Refuses a file that is no transcript, or that has a pretty-printed record. The rules would take those lines for
/// torn, and remove them all.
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
            "no line is a record of Claude Code's or of Codex's, and only their sessions can be repaired"
        }));
    }
    Ok(())
}

/// No crash leaves a brace, a line break and then an indented key.
fn is_indented_object(text: &[u8]) -> bool {
    let next_line = text.strip_prefix(b"{\n").or_else(|| text.strip_prefix(b"{\r\n")).unwrap_or_default();
    matches!(next_line.first(), Some(b' ' | b'\t')) && next_line.trim_ascii_start().starts_with(b"\"")
}

/// The scrub's first look. It parses only the lines that could be poisoned, and keeps nothing.
pub fn needs_scrub(source: Source, options: &Options) -> Result<bool> {
    let parts = jsonl::sift(source, |is_found: &mut bool, parser, line| {
        if !*is_found
            && could_be_poisoned(line.bytes)
            && let Some(value) = parser.parse(line.bytes)
        {
            *is_found = is_poisoned(&Entry::new(&Record::new(value), line, depth(Mode::Scrub)), options);
        }
    })?;
    Ok(parts.into_iter().any(|(_, is_found)| is_found))
}

/// Ranks bytes for the searcher, which scans for a needle's two rarest. By default it would stop at every `image` in
/// prose. With the quote ranked rarest, it stops only where the word ends a JSON string.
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
