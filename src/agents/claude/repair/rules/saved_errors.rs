//! Saved errors and made-up replies that do harm of their own.

use super::Claude;
use crate::agents::claude::RecordKind;
use crate::agents::claude::repair::errors;
use crate::refusal::{Cause, Standing};
use crate::rules::cause_gone::MediaFacts;
use crate::rules::{Case, Finding, Findings, Harm, OwnRule, RecordChange, Rule, RuleName};

pub const MARKER: Rule = <Rule>::new(RuleName::ErrorMarker, &[], stale_marker).with_harm(Harm::MissingHistory);

/// A marker is a saved error that makes the client strip the nearest picture before it, even a healthy one. It is
/// removed only once its cause is surely gone, or the session would be stuck again.
fn stale_marker(case: &Case) -> Findings {
    let (mut findings, mut sent) = (Vec::new(), None);
    for refusal in case.conversation.refusals.iter().filter(|refusal| refusal.is_marker) {
        let sent = sent.get_or_insert_with(|| MediaFacts::new(case));
        sent.extend_to(refusal)?;
        if let Some((record, _)) = refusal.saved
            && sent.has_or_had_media()
            && sent.lacks_cause_of(refusal)?
        {
            let (fault, cure) =
                ("an error marker strips a healthy picture on every load", "removes it, now that its cause is gone");
            findings.push(Finding::of_record(record, fault, cure, RecordChange::Dismiss));
        }
    }
    Ok(findings)
}

pub const REPEATED: OwnRule<Claude> =
    OwnRule::<Claude>::new(RuleName::RepeatedError, &[], repeated_error).with_harm(Harm::None);

/// Once the client that was open during a repair has exited, the next error must count again.
fn repeated_error(claude: &Claude, case: &Case) -> Findings {
    let is_unmarked =
        |saved: Option<(usize, u32)>| saved.is_none_or(|(record, _)| !claude.outline.entries[record].flags.is_marked);
    let conversation = case.conversation;
    if !conversation.has_old_client_exited
        || !conversation
            .refusals
            .iter()
            .any(|refusal| refusal.standing == Standing::Spent && is_unmarked(refusal.saved))
    {
        return Ok(Vec::new());
    }
    let fault = "a client that may not have loaded the last repair has failed again";
    let change = RecordChange::Mark { while_open_at: None };
    let finding = |last| Finding::of_record(last, fault, "marks that error as answered", change);
    Ok(errors::last_turn(claude).map(finding).into_iter().collect())
}

pub const SYNTHETIC_REPLY: OwnRule<Claude> =
    OwnRule::new(RuleName::SyntheticReply, &[Cause::SyntheticReplyId], synthetic_reply);

/// Some clients send the id of a reply that they made up as `previous_message_id`.
fn synthetic_reply(claude: &Claude, case: &Case) -> Findings {
    if !case.conversation.has_proof(Cause::SyntheticReplyId) {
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
    use crate::agents::claude::MARK;
    use crate::invariants::examples::*;

    fn error(uuid: &str, parent: &str, words: &str) -> Value {
        with(record(uuid, Some(parent), &reply([text(words)])), "isApiErrorMessage", true)
    }

    #[test]
    fn a_marker_goes_only_once_its_cause_has() {
        let marker = with(error("b", "a", "removed"), "errorDetails", "image appears to be a image/png image");
        for (block, records_left) in [(picture(8), 1), (image("image/gif", &png(8)), 2)] {
            let records = [record("a", None, &user([block])), marker.clone()];
            assert_eq!(transcript(RuleName::ErrorMarker, &records, None).len(), records_left);
        }
    }

    #[test]
    fn the_last_error_of_a_client_that_has_exited_is_marked() {
        let first = with(error("b", "a", "400 no"), MARK, 1000);
        let records = [record("a", None, &user([text("q")])), first, error("c", "b", "400 no")];
        assert_eq!(transcript(RuleName::RepeatedError, &records, None)[2][MARK], true);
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
