//! Saved errors and made-up replies that do harm of their own.

use super::Claude;
use super::media_facts::MediaFacts;
use crate::agents::claude::RecordKind;
use crate::api_error::Cause;
use crate::rules::{Finding, Findings, Harm, OwnRule, RecordChange, Rule, RuleContext, RuleName};

pub const MARKER: Rule = <Rule>::new(RuleName::ErrorMarker, &[], stale_marker).with_harm(Harm::MissingHistory);

/// A marker is a saved error that makes the client strip the nearest picture before it, even a healthy one. It is
/// removed only once its cause is surely gone, or the session would be stuck again.
fn stale_marker(context: &RuleContext) -> Findings {
    let (mut findings, mut sent) = (Vec::new(), None);
    for error in context.conversation.errors.iter().filter(|error| error.is_marker) {
        let sent = sent.get_or_insert_with(|| MediaFacts::new(context));
        sent.extend_to(error)?;
        if let Some((record, _)) = error.saved
            && sent.has_or_had_media()
            && sent.lacks_cause_of(error)?
        {
            let (fault, cure) =
                ("an error marker strips a healthy picture on every load", "removes it, now that its cause is gone");
            findings.push(Finding::of_record(record, fault, cure, RecordChange::Dismiss));
        }
    }
    Ok(findings)
}

pub const SYNTHETIC_REPLY: OwnRule<Claude> =
    OwnRule::new(RuleName::SyntheticReply, &[Cause::SyntheticReplyId], synthetic_reply);

/// Some clients send the id of a reply that they made up as `previous_message_id`.
fn synthetic_reply(claude: &Claude, context: &RuleContext) -> Findings {
    if !context.conversation.has_active_error(Cause::SyntheticReplyId) {
        return Ok(Vec::new());
    }
    let entry = |record: usize| &claude.outline.entries[record];
    let trailing =
        claude.replay.so_far(claude).iter().rev().copied().take_while(|&record| !entry(record).is_real_reply());
    let is_made_up = |&record: &usize| matches!(entry(record).kind, RecordKind::Assistant | RecordKind::SavedError);
    let fault = "the client has made up a reply, whose id the API refuses";
    let remove = |record| Finding::of_record(record, fault, "removes it", RecordChange::Remove);
    Ok(trailing.filter(is_made_up).filter(|&record| claude.is_removable(record)).map(remove).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::invariants::examples::*;

    fn error(uuid: &str, parent: &str, words: &str) -> Value {
        with(record(uuid, Some(parent), &reply([text(words)])), "isApiErrorMessage", true)
    }

    #[test]
    fn a_marker_goes_only_once_its_cause_has() {
        let marker = with(error("b", "a", "removed"), "errorDetails", "image appears to be a image/png image");
        for (block, records_left) in [(png_block(8), 1), (image("image/gif", &png(8)), 2)] {
            let records = [record("a", None, &user([block])), marker.clone()];
            assert_eq!(transcript(RuleName::ErrorMarker, &records, None).len(), records_left);
        }
    }

    #[test]
    fn a_made_up_leaf_leaves_a_placeholder_if_another_branch_would_take_over() {
        let prompt = |uuid, parent| record(uuid, parent, &user([text("q")]));
        let leaf = error("d", "b", "400 previous_message_id: must be the id of a response");
        let alone = [prompt("a", None), prompt("b", Some("a")), leaf.clone()];
        assert_eq!(transcript(RuleName::SyntheticReply, &alone, None), alone[..2]);
        let beside_another = [prompt("a", None), prompt("b", Some("a")), prompt("c", Some("a")), leaf];
        let last = &transcript(RuleName::SyntheticReply, &beside_another, None)[3];
        assert_eq!([&last["type"], &last["uuid"], &last["parentUuid"]], ["system", "d", "b"]);
    }
}
