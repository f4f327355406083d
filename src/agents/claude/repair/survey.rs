//! Outlines a transcript for the rules in one pass, and rejects the files that a repair would destroy.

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

/// Fails if the file is not a transcript, or if it has a pretty-printed record. The rules would treat those lines as
/// torn, and remove them all.
pub fn reject_unsupported_file(source: Source, outline: &Outline) -> Result<()> {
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
            "no line is a Claude Code or Codex record, and only those agents' sessions can be repaired"
        }));
    }
    Ok(())
}

/// Returns whether `text` starts with a brace, a line break and an indented key. A crash never leaves that pattern.
fn is_indented_object(text: &[u8]) -> bool {
    let next_line = text.strip_prefix(b"{\n").or_else(|| text.strip_prefix(b"{\r\n")).unwrap_or_default();
    matches!(next_line.first(), Some(b' ' | b'\t')) && next_line.trim_ascii_start().starts_with(b"\"")
}
