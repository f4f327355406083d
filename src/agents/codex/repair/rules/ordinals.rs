//! Rules about ordinals. Newer clients give each record of a rollout such a sequence number, and use the numbers to
//! display the thread.

use super::Codex;
use super::lines::rule;
use crate::agents::codex::repair::append;
use crate::agents::codex::repair::outline::OutlineKind;
use crate::rules::{Finding, Findings, Fix, Harm, OwnRule, RecordChange, RuleContext, RuleName, Site};

/// Finds an ordinal that repeats or decreases, as happens when Codex resumes a thread after a crash. Codex then
/// displays less than the file holds, and some releases cannot fork the thread (`expected ordinal 34, got 33`).
///
/// The fix renumbers the records from that point on. A `token_count` record among them is blanked instead, which frees
/// its ordinal. The renumbering therefore soon ends, and later records keep the ordinals that forks and Codex's
/// database refer to.
pub const ORDER: OwnRule<Codex> = rule(RuleName::OrdinalOrder, out_of_order).with_harm(Harm::MissingHistory);

fn out_of_order(codex: &Codex, context: &RuleContext) -> Findings {
    let outline = &codex.outline;
    let mut findings: Vec<Finding> = Vec::new();
    if !outline.facts.has_disorder {
        return Ok(findings);
    }
    let mut next = 0;
    let mut was_in_order = true;
    for (index, record) in outline.records.iter().enumerate().filter(|(_, record)| record.extent.file == 0) {
        let Some(ordinal) = record.ordinal else { continue };
        if ordinal >= next {
            next = ordinal.saturating_add(1);
            was_in_order = true;
            continue;
        }
        let (span, is_count) = outline.read(context.draft, index, |record| {
            (record.get("ordinal").span(), record.get("payload").get("type").is("token_count"))
        })?;
        let change = if is_count && record.kind != OutlineKind::Mark {
            RecordChange::Remove
        } else {
            let with = next.to_string().into_bytes();
            next = next.saturating_add(1);
            RecordChange::Rewrite { span, with }
        };
        if was_in_order {
            let fault = "a record's ordinal repeats or decreases, so Codex may display less than the file holds";
            findings.push(Finding::for_record(index, fault, "puts the ordinals in order", change));
        } else if let Some(finding) = findings.last_mut() {
            finding.fixes.push(Fix::Record { record: index, change });
        }
        was_in_order = false;
    }
    Ok(findings)
}

/// Finds a last record without an ordinal, which an older client has appended to a newer client's rollout. The newer
/// client then fails to open the file with `is missing an ordinal`. The fix appends an empty record that has one.
pub const LAST: OwnRule<Codex> = rule(RuleName::LastOrdinal, |codex, context| {
    let facts = &codex.outline.facts;
    let draft = context.draft;
    if !facts.is_paginated || facts.last_has_ordinal || draft.appended().len() > "\n".len() {
        return Ok(Vec::new());
    }
    let end = draft.sources[0].len;
    let with = append::lines(&codex.outline, draft, &[("event_msg", append::EMPTY_EVENT)]);
    let fixes = vec![Fix::Gap { file: 0, range: end..end, with }];
    let site = Site::Line { file: 0, line: facts.lines };
    Ok(vec![Finding::new(site, "the last record has no ordinal", "adds an empty record that has one", fixes)])
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_last_record_without_an_ordinal_is_followed_by_one_with_the_next() {
        let text = format!("{}\n{}", with(said("q"), "ordinal", 4), said("r"));
        let repaired = rollout_text(RuleName::LastOrdinal, text.as_bytes());
        assert!(
            repaired.starts_with(&text) && repaired.lines().nth(2).unwrap().contains(r#""ordinal":5"#),
            "{repaired}"
        );
    }
}
