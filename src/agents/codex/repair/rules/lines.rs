//! Rules about the damaged lines that a crash leaves behind. A last line that is merely torn or lacks its newline needs
//! no rule, because Codex handles that itself.

use super::Codex;
use crate::agents::codex::repair::outline::DamagedLine;
use crate::api_error::Cause;
use crate::jsonl::Fault;
use crate::rules::{Finding, Findings, Fix, Harm, OwnRule, RecordChange, RuleContext, RuleName, Site};

/// Creates a rule about file damage. Such damage affects every thread that shares the file, so it is fixed in place.
pub const fn rule(name: RuleName, check: fn(&Codex, &RuleContext) -> Findings) -> OwnRule<Codex> {
    OwnRule::new(name, &[Cause::DamagedFile], check).universal()
}

/// Finds a partly written record that shares its line with a complete one, or that is not valid UTF-8. There is no API
/// error: Codex skips the line, so history goes missing. The fix overwrites the fragment with spaces.
pub const TORN: OwnRule<Codex> = rule(RuleName::TornLine, |codex, _| Ok(damaged_lines(codex, Fault::Torn)));
/// Finds complete records that share a line. Codex skips the line without an error, so history goes missing. The fix
/// puts each record on its own line.
pub const JOINED: OwnRule<Codex> = rule(RuleName::JoinedLines, |codex, _| Ok(damaged_lines(codex, Fault::Joined)));
/// Finds a line with NUL bytes, as a power cut can leave. Codex skips the line without an error, so history goes
/// missing. The fix overwrites the NUL bytes with spaces.
pub const NUL: OwnRule<Codex> = rule(RuleName::NulBytes, |codex, _| Ok(damaged_lines(codex, Fault::Nul)));

/// Returns a finding for each line with this `fault`. Its fixes overwrite everything but the intact records with
/// spaces, and put a newline between those records.
fn damaged_lines(codex: &Codex, fault: Fault) -> Vec<Finding> {
    let finding = |damage: &DamagedLine| {
        let blank = |range: std::ops::Range<u64>, ends_line: bool| {
            crate::memory::claim((range.end - range.start) as usize * 2);
            let mut with = vec![b' '; (range.end - range.start) as usize];
            if ends_line && let Some(last) = with.last_mut() {
                *last = b'\n';
            }
            Fix::Gap { file: damage.file, range, with }
        };
        let mut fixes = Vec::new();
        let mut start = damage.range.start;
        let mut previous = None;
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
            start = extent.offset + u64::from(extent.len);
            previous = Some((record, extent.len));
        }
        fixes.push(blank(start..damage.range.end, false));
        // Add the missing newline, so that the next turn starts on its own line. An undo can then restore the damage
        // without harming that turn.
        if !damage.has_newline {
            fixes.push(Fix::Gap { file: damage.file, range: damage.range.end..damage.range.end, with: "\n".into() });
        }
        let (fault, action) = match fault {
            Fault::Torn if damage.records.is_empty() => ("a line is not a complete record", "replaces it with spaces"),
            Fault::Torn => ("a record shares its line with a fragment of another", "replaces the fragment with spaces"),
            Fault::Joined => ("several records share a line", "puts each on its own line"),
            Fault::Nul => ("a line holds a run of NUL bytes", "replaces them with spaces"),
        };
        // A line with no intact record hides no history. It is listed for its invalid UTF-8, which stops older clients
        // from opening the file.
        let harm = if damage.records.is_empty() { None } else { Some(Harm::MissingHistory) };
        Finding { harm, ..Finding::new(Site::Line { file: damage.file, line: damage.line }, fault, action, fixes) }
    };
    codex.outline.damage.iter().filter(|damage| damage.fault == fault).map(finding).collect()
}

/// Finds records with invalid UTF-8. A single such byte makes older clients fail with `stream did not contain valid
/// UTF-8`. The fix replaces each invalid byte with `?`.
pub const INVALID_UTF8: OwnRule<Codex> = rule(RuleName::InvalidUtf8, |codex, context| {
    let mut findings = Vec::new();
    for (index, record) in codex.outline.records.iter().enumerate().filter(|(_, record)| !record.is_utf8) {
        let json = context.draft.read_record(record.extent)?;
        // Use one fix for the whole record, because a record can have millions of invalid bytes.
        let mut with = Vec::new();
        for chunk in json.utf8_chunks() {
            with.extend(chunk.valid().as_bytes());
            with.resize(with.len() + chunk.invalid().len(), b'?');
        }
        let change = RecordChange::Rewrite { span: 0..record.extent.len, with };
        let fault = "a record holds bytes that are not valid UTF-8";
        findings.push(Finding::for_record(index, fault, "replaces them with question marks", change));
    }
    Ok(findings)
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn damage_is_blanked_and_no_byte_moves() {
        let record = with(said("q"), "timestamp", "2026-01-01T00:00:00.000Z");
        for (rule, damage) in [(RuleName::TornLine, "{\"to"), (RuleName::NulBytes, "\0\0\0\0")] {
            assert_eq!(rollout_text(rule, format!("{damage}{record}\n").as_bytes()), format!("    {record}\n"));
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
