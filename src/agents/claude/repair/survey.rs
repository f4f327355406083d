//! The one pass over a transcript that outlines it for the rules.

use super::depth;
use crate::agents::claude::{Damage, Outline};
use crate::error::{Error, Result};
use crate::jsonl::{self, Source};
use crate::repair::Mode;

pub fn outline(source: Source, mode: Mode) -> Result<Outline> {
    let parts =
        jsonl::scan(source, |outline: &mut Outline, parser, line| outline.add_line(parser, line, depth(mode), |_| {}))?;
    let mut outline = Outline::default();
    for (lines_before, part) in parts {
        outline.append(lines_before, part);
    }
    Ok(outline)
}

/// Refuses a file that is no transcript, or that has a pretty-printed record. The rules would take those lines for
/// torn, and remove them all.
pub fn refuse_what_only_looks_torn(source: Source, outline: &Outline) -> Result<()> {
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
