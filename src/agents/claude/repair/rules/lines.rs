//! Rules for lines that a crash has damaged. These cause no API error: the client skips the line and silently loses
//! history.

use super::Claude;
use crate::agents::claude::Damage;
use crate::jsonl::Fault;
use crate::rules::{Finding, Findings, Fix, Harm, OwnRule, RuleContext, RuleName, Site};

const fn rule(name: RuleName, check: fn(&Claude, &RuleContext) -> Findings) -> OwnRule<Claude> {
    OwnRule::new(name, &[], check).with_harm(Harm::MissingHistory)
}

/// Finds a line that holds part of a record, because a write was interrupted. The fix removes the fragment, and keeps
/// any whole record on the same line.
pub const TORN: OwnRule<Claude> = rule(RuleName::TornLine, |claude, _| Ok(fix_lines(claude, Fault::Torn)));
/// Finds several records on one line, which the client cannot parse. The fix gives each record its own line.
pub const JOINED: OwnRule<Claude> = rule(RuleName::JoinedLines, |claude, _| Ok(fix_lines(claude, Fault::Joined)));
/// Finds a line with a run of NUL bytes, as a power cut can leave. The fix removes those bytes.
pub const NUL: OwnRule<Claude> = rule(RuleName::NulBytes, |claude, _| Ok(fix_lines(claude, Fault::Nul)));

/// Rewrites each line that has `fault` so that only its intact records remain, one to a line.
fn fix_lines(claude: &Claude, fault: Fault) -> Vec<Finding> {
    let damaged = claude
        .outline
        .damage
        .iter()
        .filter(|damage| damage.fault == fault && !claude.fixed_lines.contains(&damage.line));
    let fix_line = |damage: &Damage| {
        let mut fixes = Vec::new();
        let mut start = damage.range.start;
        let mut separator = "";
        for record in &damage.records {
            let before = start..damage.range.start + u64::from(record.start);
            // An empty gap at the start of this line would be mistaken for the end of the previous line.
            if before.end > damage.range.start {
                fixes.push(Fix::Gap { file: 0, range: before, with: separator.into() });
            }
            start = damage.range.start + u64::from(record.end);
            separator = "\n";
        }
        fixes.push(Fix::Gap { file: 0, range: start..damage.range.end, with: separator.into() });
        let (fault, fix) = match fault {
            Fault::Torn if damage.records.is_empty() => ("a line is not a whole record", "removes it"),
            Fault::Torn => ("a torn fragment is joined to a record", "removes the fragment"),
            Fault::Joined => ("several records share a line", "puts each on its own line"),
            Fault::Nul => ("a line holds a run of NUL bytes", "removes them"),
        };
        // Removing a line with no intact record brings nothing back. `missing-parent` reports the broken link that the
        // lost record leaves.
        let harm = damage.records.is_empty().then_some(Harm::None);
        Finding { harm, ..Finding::new(Site::Line { file: 0, line: damage.line }, fault, fix, fixes) }
    };
    damaged.map(fix_line).collect()
}

/// Finds a last line that has no newline. Older clients append the next record to that same line, which makes both
/// records unreadable. The fix adds the newline.
pub const FINAL_NEWLINE: OwnRule<Claude> = rule(RuleName::FinalNewline, final_newline).with_harm(Harm::None);

fn final_newline(claude: &Claude, _: &RuleContext) -> Findings {
    let Some(line) = claude.outline.open_tail else { return Ok(Vec::new()) };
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
