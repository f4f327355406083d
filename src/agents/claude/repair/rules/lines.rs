//! Lines that a crash has damaged, which make a client silently lose history.

use super::Claude;
use crate::agents::claude::Damage;
use crate::jsonl::Fault;
use crate::rules::{Finding, Findings, Fix, Harm, OwnRule, RuleContext, RuleName, Site};

const fn rule(name: RuleName, check: fn(&Claude, &RuleContext) -> Findings) -> OwnRule<Claude> {
    OwnRule::new(name, &[], check).with_harm(Harm::MissingHistory)
}

pub const TORN: OwnRule<Claude> = rule(RuleName::TornLine, |claude, _| Ok(mend_lines(claude, Fault::Torn)));
pub const JOINED: OwnRule<Claude> = rule(RuleName::JoinedLines, |claude, _| Ok(mend_lines(claude, Fault::Joined)));
pub const NUL: OwnRule<Claude> = rule(RuleName::NulBytes, |claude, _| Ok(mend_lines(claude, Fault::Nul)));

/// Rewrites each line that has `fault` so that only its intact records remain, one to a line.
fn mend_lines(claude: &Claude, fault: Fault) -> Vec<Finding> {
    let damaged =
        claude.outline.damage.iter().filter(|damage| damage.fault == fault && !claude.mended.contains(&damage.line));
    let mend = |damage: &Damage| {
        let (mut fixes, mut start, mut separator) = (Vec::new(), damage.range.start, "");
        for record in &damage.records {
            let before = start..damage.range.start + u64::from(record.start);
            // An empty gap at the start of this line would be taken for the end of the line before it.
            if before.end > damage.range.start {
                fixes.push(Fix::Gap { file: 0, range: before, with: separator.into() });
            }
            (start, separator) = (damage.range.start + u64::from(record.end), "\n");
        }
        fixes.push(Fix::Gap { file: 0, range: start..damage.range.end, with: separator.into() });
        let (fault, cure) = match fault {
            Fault::Torn if damage.records.is_empty() => ("a line is not a whole record", "removes it"),
            Fault::Torn => ("a torn fragment is joined to a record", "removes the fragment"),
            Fault::Joined => ("records share a line", "gives each its own"),
            Fault::Nul => ("a line holds a run of NUL bytes", "removes them"),
        };
        // What a line has destroyed, no repair brings back. The break that it leaves is `missing-parent`.
        let harm = if damage.records.is_empty() { Some(Harm::None) } else { None };
        Finding { harm, ..Finding::new(Site::Line { file: 0, line: damage.line }, fault, cure, fixes) }
    };
    damaged.map(mend).collect()
}

pub const FINAL_NEWLINE: OwnRule<Claude> = rule(RuleName::FinalNewline, final_newline).with_harm(Harm::None);

/// Older clients append straight onto an unfinished last line, which makes both records unreadable.
fn final_newline(claude: &Claude, _: &RuleContext) -> Findings {
    let Some((line, _)) = claude.outline.open_tail else { return Ok(Vec::new()) };
    let fix = Fix::Gap { file: 0, range: claude.len..claude.len, with: "\n".into() };
    Ok(vec![Finding::new(Site::Line { file: 0, line }, "the last line has no newline", "adds one", vec![fix])])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn each_intact_record_is_left_on_a_line_of_its_own() {
        let [first, second] =
            [("a", None), ("b", Some("a"))].map(|(uuid, parent)| record(uuid, parent, &user([text("q")])));
        for (rule, damaged) in [
            (RuleName::TornLine, format!("{first}\n{{\"torn{second}\n")),
            (RuleName::JoinedLines, format!("{first}{second}\n")),
            (RuleName::NulBytes, format!("{first}\n\0\0{second}\n")),
            (RuleName::FinalNewline, format!("{first}\n{second}")),
        ] {
            assert_eq!(transcript_text(rule, &damaged), format!("{first}\n{second}\n"), "{rule}");
        }
    }

    #[test]
    fn the_byte_order_marks_of_removed_lines_make_no_new_damage() {
        let whole = record("a", None, &user([text("q")]));
        let damaged = format!("\u{feff}{{\"torn\n\u{feff}{{\"torn\n\u{feff}{whole}\n");
        crate::invariants::assert_repair_settles(damaged.as_bytes());
    }
}
