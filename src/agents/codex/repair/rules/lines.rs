//! The rules about the damaged lines that crashes leave. Codex copes with a last line that is torn or has no newline.

use super::Codex;
use crate::agents::codex::repair::outline::Damage;
use crate::api_error::Cause;
use crate::jsonl::Fault;
use crate::rules::{Finding, Findings, Fix, Harm, OwnRule, RecordChange, RuleContext, RuleName, Site};

pub const fn rule(name: RuleName, check: fn(&Codex, &RuleContext) -> Findings) -> OwnRule<Codex> {
    OwnRule::new(name, &[Cause::DamagedFile], check).universal()
}

pub const TORN: OwnRule<Codex> = rule(RuleName::TornLine, |codex, _| Ok(mend(codex, Fault::Torn)));
pub const JOINED: OwnRule<Codex> = rule(RuleName::JoinedLines, |codex, _| Ok(mend(codex, Fault::Joined)));
pub const NUL: OwnRule<Codex> = rule(RuleName::NulBytes, |codex, _| Ok(mend(codex, Fault::Nul)));

/// Writes spaces over all but the intact records of each such line, and a newline between those.
fn mend(codex: &Codex, fault: Fault) -> Vec<Finding> {
    let finding = |damage: &Damage| {
        let blank = |range: std::ops::Range<u64>, ends_line: bool| {
            crate::memory::claim((range.end - range.start) as usize * 2);
            let mut with = vec![b' '; (range.end - range.start) as usize];
            if ends_line && let Some(last) = with.last_mut() {
                *last = b'\n';
            }
            Fix::Gap { file: damage.file, range, with }
        };
        let (mut fixes, mut start, mut previous) = (Vec::new(), damage.range.start, None);
        for record in damage.records.clone() {
            let extent = codex.outline.records[record].extent;
            match previous {
                Some((record, len)) if start == extent.offset => {
                    fixes.push(Fix::Record {
                        record,
                        change: RecordChange::Rewrite { span: len..len, with: "\n".into() },
                    });
                }
                _ if start < extent.offset => fixes.push(blank(start..extent.offset, previous.is_some())),
                _ => {}
            }
            (start, previous) = (extent.offset + u64::from(extent.len), Some((record, extent.len)));
        }
        fixes.push(blank(start..damage.range.end, false));
        // Ends the line, so that the next turn starts its own, and an undo can restore the damage without harming it.
        if !damage.has_newline {
            fixes.push(Fix::Gap { file: damage.file, range: damage.range.end..damage.range.end, with: "\n".into() });
        }
        let (fault, cure) = match fault {
            Fault::Torn if damage.records.is_empty() => ("a line is not a whole record", "blanks it"),
            Fault::Torn => ("a torn fragment is joined to a record", "blanks the fragment"),
            Fault::Joined => ("records share a line", "gives each its own"),
            Fault::Nul => ("a line holds a run of NUL bytes", "blanks them"),
        };
        // A line with no record is here for its invalid UTF-8, which keeps older clients from opening the file.
        let harm = if damage.records.is_empty() { None } else { Some(Harm::MissingHistory) };
        Finding { harm, ..Finding::new(Site::Line { file: damage.file, line: damage.line }, fault, cure, fixes) }
    };
    codex.outline.damage.iter().filter(|damage| damage.fault == fault).map(finding).collect()
}

pub const INVALID_UTF8: OwnRule<Codex> = rule(RuleName::InvalidUtf8, invalid_utf8);

/// Older clients refuse to open a file that has even one byte of invalid UTF-8.
fn invalid_utf8(codex: &Codex, context: &RuleContext) -> Findings {
    let mut findings = Vec::new();
    for (index, record) in codex.outline.records.iter().enumerate().filter(|(_, record)| !record.is_utf8) {
        let json = context.conversation.draft.read(record.extent, 0..record.extent.len)?;
        // One fix for the whole record, since it can have millions of such bytes.
        let mut with = Vec::new();
        for chunk in json.utf8_chunks() {
            with.extend(chunk.valid().as_bytes());
            with.resize(with.len() + chunk.invalid().len(), b'?');
        }
        let change = RecordChange::Rewrite { span: 0..record.extent.len, with };
        let fixes = vec![Fix::Record { record: index, change }];
        findings.push(Finding::new(
            Site::Record(index),
            "a record holds bytes that are not UTF-8",
            "puts question marks in their place",
            fixes,
        ));
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn debris_is_blanked_and_no_byte_moves() {
        let record = with(said("q"), "timestamp", "2026-01-01T00:00:00.000Z");
        for (rule, debris) in [(RuleName::TornLine, "{\"to"), (RuleName::NulBytes, "\0\0\0\0")] {
            assert_eq!(rollout_text(rule, format!("{debris}{record}\n").as_bytes()), format!("    {record}\n"));
        }
    }

    #[test]
    fn joined_records_make_room_for_their_newline() {
        let record = with(said("q"), "timestamp", "2026-01-01T00:00:00.000Z");
        let joined = format!("{record}{record}\n");
        let repaired = rollout_text(RuleName::JoinedLines, joined.as_bytes());
        assert_eq!((repaired.len(), repaired.lines().count()), (joined.len(), 2));
    }

    #[test]
    fn bytes_that_are_not_utf8_become_question_marks() {
        let latin1: Vec<_> =
            format!("{}\n", said("caf~")).bytes().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect();
        assert_eq!(rollout_text(RuleName::InvalidUtf8, &latin1), format!("{}\n", said("caf?")));
    }
}
