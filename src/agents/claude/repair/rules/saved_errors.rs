//! Rules for records that the client generated and that cause problems themselves: saved errors and synthetic replies.

use super::Claude;
use super::media_facts::MediaFacts;
use crate::agents::claude::RecordKind;
use crate::api_error::Cause;
use crate::rules::{Finding, Findings, Harm, OwnRule, RecordChange, Rule, RuleContext, RuleName};

/// Finds an error marker whose cause is gone. A marker is a saved error that makes the client strip the nearest image
/// before it, even a valid one. That causes no API error, but the model never sees the image.
///
/// The fix removes the marker. It does so only if the cause is certainly gone, because the session would otherwise get
/// stuck again.
pub const MARKER: Rule = <Rule>::new(RuleName::ErrorMarker, &[], stale_marker).with_harm(Harm::MissingHistory);

fn stale_marker(context: &RuleContext) -> Findings {
    let mut findings = Vec::new();
    let mut sent = None;
    for error in context.errors.iter().filter(|error| error.is_marker) {
        let sent = sent.get_or_insert_with(|| MediaFacts::new(context));
        sent.extend_to(context, error)?;
        if let Some((record, _)) = error.saved
            && sent.has_or_had_media()
            && sent.lacks_cause_of(context, error)?
        {
            let fault = "a saved error makes the client drop a valid image on every load";
            findings.push(Finding::for_record(
                record,
                fault,
                "removes that error, because its cause is gone",
                RecordChange::Dismiss,
            ));
        }
    }
    Ok(findings)
}

/// Finds the replies that the client generated itself since the last real one, after an API error about
/// `previous_message_id`. Some clients send the id of such a reply in that field. The fix removes those replies.
pub const SYNTHETIC_REPLY: OwnRule<Claude> =
    OwnRule::new(RuleName::SyntheticReply, &[Cause::SyntheticReplyId], |claude, context| {
        if !context.has_active_error(Cause::SyntheticReplyId) {
            return Ok(Vec::new());
        }
        let trailing = claude
            .replay
            .so_far(claude)
            .iter()
            .rev()
            .copied()
            .take_while(|&record| !claude.entry(record).is_real_reply());
        let is_synthetic =
            |&record: &usize| matches!(claude.entry(record).kind, RecordKind::Assistant | RecordKind::SavedError);
        let fault = "the client generated a reply itself, and the API rejects its id";
        let remove = |record| Finding::for_record(record, fault, "removes it", RecordChange::Remove);
        Ok(trailing.filter(is_synthetic).filter(|&record| claude.is_removable(record)).map(remove).collect())
    });

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::invariants::examples::*;

    fn error(uuid: &str, parent: &str, message: &str) -> Value {
        with(record(uuid, Some(parent), &reply([text(message)])), "isApiErrorMessage", true)
    }

    #[test]
    fn a_marker_is_removed_only_after_its_cause() {
        let marker = with(error("b", "a", "removed"), "errorDetails", "image appears to be a image/png image");
        for (block, records_left) in [(png_block(8), 1), (image("image/gif", &png(8)), 2)] {
            let records = [record("a", None, &user([block])), marker.clone()];
            assert_eq!(transcript(RuleName::ErrorMarker, &records, None).len(), records_left);
        }
    }

    #[test]
    fn a_synthetic_leaf_leaves_a_placeholder_if_another_branch_would_take_over() {
        let prompt = |uuid, parent| record(uuid, parent, &user([text("q")]));
        let leaf = error("d", "b", "400 previous_message_id: must be the id of a response");
        let alone = [prompt("a", None), prompt("b", Some("a")), leaf.clone()];
        assert_eq!(transcript(RuleName::SyntheticReply, &alone, None), alone[..2]);
        let beside_another = [prompt("a", None), prompt("b", Some("a")), prompt("c", Some("a")), leaf];
        let last = &transcript(RuleName::SyntheticReply, &beside_another, None)[3];
        assert_eq!([&last["type"], &last["uuid"], &last["parentUuid"]], ["system", "d", "b"]);
    }
}
