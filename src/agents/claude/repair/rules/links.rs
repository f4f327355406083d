//! Rules for breaks in the chain of parents. A break usually causes no API error: the client silently loses history.

use super::Claude;
use crate::agents::claude::{Link, RecordKind, stranded};
use crate::api_error::Cause;
use crate::rules::{Finding, Findings, Harm, OwnRule, RecordChange, RuleContext, RuleName};

/// Builds a rule for a broken link. A break between a tool call and its result sends one without the other, so these
/// rules also fix the errors about unpaired calls and results.
const fn rule(name: RuleName, check: fn(&Claude, &RuleContext) -> Findings) -> OwnRule<Claude> {
    OwnRule::new(name, &[Cause::StrayResult, Cause::UnansweredCall], check).with_harm(Harm::MissingHistory)
}

/// Finds a record whose parent is not in the file, so that clients lose all the history before it. The fix links it to
/// the previous record, unless that record was rewound or compacted.
pub const MISSING_PARENT: OwnRule<Claude> =
    rule(RuleName::MissingParent, |claude, _| Ok(relink(claude, &[Link::Bridged, Link::BridgedOverTear])));
/// Finds parent links that form a cycle, which makes a resume hang. The fix gives the cycle's oldest record another
/// parent.
pub const CYCLE: OwnRule<Claude> = rule(RuleName::ParentCycle, |claude, _| Ok(relink(claude, &[Link::Cut])));

/// Returns findings that write the parents that `Thread` inferred into the file, for links of the given kinds.
fn relink(Claude { outline, thread, .. }: &Claude, links: &[Link]) -> Vec<Finding> {
    let is_wanted = |&(_, (_, link)): &(usize, (Option<usize>, Link))| links.contains(&link);
    let mut broken: Vec<_> =
        thread.live.iter().filter_map(|&record| Some((record, thread.parent(record)?))).filter(is_wanted).collect();
    // An abandoned branch is fixed too if a torn line shows its parent, since that line is about to be removed.
    if !outline.damage.is_empty() {
        let abandoned = thread
            .all_with_parents()
            .filter(|&(record, (_, link))| link == Link::BridgedOverTear && thread.place(record).is_none());
        broken.extend(abandoned.filter(is_wanted));
    }
    let mut findings = Vec::new();
    let mut last_break = 0;
    for (record, (parent, link)) in broken {
        let entry = &outline.entries[record];
        let can_be_named = entry.uuid.is_some() && parent.is_none_or(|parent| outline.entries[parent].uuid.is_some());
        // A client never follows the link of a compaction boundary, or the links of the records that it preserves. It
        // orders those records by the boundary's own list.
        let is_followed =
            entry.kind != RecordKind::Boundary && (!thread.is_preserved(record) || entry.flags.is_summary);
        // A link that is not followed can still decide which record is the leaf. If only a torn line shows that link,
        // we write it now, because the line is about to be removed.
        let is_over_tear = link == Link::BridgedOverTear;
        if !can_be_named || !(is_followed || is_over_tear) {
            continue;
        }
        let place = thread.place(record);
        let above = place.map_or(&[][..], |place| &thread.live[std::mem::replace(&mut last_break, place)..place]);
        let (fault, fix) = match (link, stranded::count_messages(above.iter().map(|&lost| &outline.entries[lost]))) {
            (Link::Cut, _) => ("records name each other as parents", "cuts the cycle".to_owned()),
            (_, 0) => ("a record's parent is missing", "links it to the history before it".to_owned()),
            (_, count) => (
                "a record's parent is missing",
                format!("links it to the history before it, and {}", brings_back(count)),
            ),
        };
        let change = RecordChange::Relink { parent, is_after_loss: is_over_tear && is_followed && place.is_some() };
        let harm = place.is_none().then_some(Harm::None);
        findings.push(Finding { harm, ..Finding::for_record(record, fault, &fix, change) });
    }
    findings
}

fn brings_back(messages: usize) -> String {
    format!("brings {messages} message{} back", if messages == 1 { "" } else { "s" })
}

/// Finds turns that clients lose because a late record put them on a side branch (see `stranded.rs`). The fix links the
/// next prompt to the last of those turns.
pub const STRANDED: OwnRule<Claude> = rule(RuleName::StrandedTurns, |claude, _| {
    let finding = |stranded::Relink { record, parent, messages }| {
        let change = RecordChange::Relink { parent: Some(parent), is_after_loss: false };
        Finding::for_record(
            record,
            "a record that was written late has cut off earlier turns",
            &brings_back(messages),
            change,
        )
    };
    Ok(stranded::find(&claude.outline, &claude.thread).into_iter().map(finding).collect())
});

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::invariants::examples::*;

    fn parents(rule: RuleName, records: &[Value]) -> Vec<Value> {
        transcript(rule, records, None).iter().map(|record| record["parentUuid"].clone()).collect()
    }

    fn prompt(uuid: &str, parent: Option<&str>) -> Value {
        record(uuid, parent, &user([text("q")]))
    }

    fn answer(uuid: &str, parent: &str) -> Value {
        record(uuid, Some(parent), &reply([text("a")]))
    }

    #[test]
    fn a_record_whose_parent_is_missing_is_linked_to_the_one_before() {
        assert_eq!(parents(RuleName::MissingParent, &[prompt("a", None), answer("b", "gone")])[1], "a");
    }

    #[test]
    fn a_cycle_is_cut_above_its_oldest_record() {
        assert_eq!(
            parents(RuleName::ParentCycle, &[prompt("a", Some("b")), answer("b", "a")]),
            [json!(null), json!("a")]
        );
    }

    #[test]
    fn a_prompt_behind_a_late_notice_is_linked_to_the_stranded_reply() {
        let late = json!({"type": "system", "subtype": "api_error", "uuid": "late", "parentUuid": "a"});
        let records = [prompt("a", None), answer("b", "a"), late, prompt("c", Some("late"))];
        assert_eq!(parents(RuleName::StrandedTurns, &records)[3], "b");
    }

    #[test]
    fn a_prompt_behind_copies_of_compacted_turns_is_linked_to_the_turn_before_them() {
        let boundary = json!({"type": "system", "subtype": "compact_boundary", "uuid": "c", "parentUuid": null});
        let compacted = [prompt("a", None), answer("b", "a")];
        let since = [boundary, prompt("d", Some("c")), answer("e", "d")];
        let records = [&compacted[..], &since, &compacted, &[prompt("f", Some("b"))]].concat();
        assert_eq!(parents(RuleName::StrandedTurns, &records)[7], "e");
    }
}
