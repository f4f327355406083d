//! Calls and results that do not pair up one to one.

use super::{Case, Finding, Findings, Fix, PartChange, Site};
use crate::conversation::{Block, Cause, Conversation, Member, Refusal, Shape, Side, Slot};

pub fn orphan_result(case: &Case) -> Findings {
    let fault = "a tool result has no call in the message before it";
    let remove = |&block: &Block| {
        Finding::removal(case.conversation, block, fault, "[tool result removed: its call is missing]")
    };
    Ok(case.pairs().orphans.iter().map(remove).collect())
}

pub fn duplicate_result(case: &Case) -> Findings {
    let fault = "a tool call has a second result";
    let remove = |&block: &Block| Finding::removal(case.conversation, block, fault, "[repeated tool result removed]");
    Ok(case.pairs().surplus.iter().map(remove).collect())
}

/// How many of the first parts to search for calls whose results are missing or misplaced. Clients mend such calls
/// themselves, so a transcript is searched only up to a current error. The saved error does not name the call.
fn blamed_parts(conversation: &Conversation) -> usize {
    if conversation.is_sent_as_it_is {
        // The calls of a last message have yet to be run.
        let last = conversation.messages.last().filter(|last| last.is_assistant);
        return last.map_or(conversation.parts.len(), |last| last.parts.start);
    }
    let is_about_clients_call = |refusal: &&Refusal| !refusal.words().any(|word| word.starts_with("srvtoolu_"));
    conversation.current(Cause::UnansweredCall).find(is_about_clients_call).map_or(0, |refusal| refusal.parts)
}

/// Answers the call if possible, since removing a call from a reply would invalidate that reply's thinking.
pub fn unanswered(case: &Case) -> Findings {
    let (conversation, parts) = (case.conversation, blamed_parts(case.conversation));
    let calls = case.pairs().calls.iter().take_while(|pair| (pair.call.part as usize) < parts);
    let open = calls.filter(|pair| pair.result.is_none() && !pair.is_twin);
    let mut findings = Vec::new();
    for call in open.map(|pair| pair.call) {
        let next = conversation.messages.get(conversation.message_of(call.part as usize) + 1);
        let can_hold_it =
            |&part: &usize| conversation.parts[part].is_message && !conversation.parts[part].slots.is_empty();
        findings.push(match next.and_then(|next| next.parts.clone().find(can_hold_it)) {
            Some(part) => {
                let change = PartChange::Answer(conversation.read_member(call, Member::CallId, |id| id.to_json())?);
                let site = Site::Record(conversation.part_of(call).record);
                Finding::new(
                    site,
                    "a tool call has no result",
                    "answers it with an error",
                    vec![Fix::Part { part, change }],
                )
            }
            None => {
                Finding::removal(conversation, call, "a tool call has no result", "[interrupted tool call removed]")
            }
        });
    }
    Ok(findings)
}

/// The API looks for results only at the start of a message. Old clients send a record's blocks as they stand.
pub fn result_order(case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_result = |slot: &Slot| matches!(slot.shape, Shape::Result { side: Side::Client, .. });
    let has_late_result = |&part: &usize| {
        let own = conversation.parts[part].slots.iter().filter(|slot| !slot.is_nested);
        conversation.parts[part].is_message && own.skip_while(|slot| is_result(slot)).any(is_result)
    };
    let fault = "a tool result is not at the start of its message";
    let hoist = |part| Finding::of_part(conversation, part, fault, "moves it there", PartChange::ResultsFirst);
    Ok((0..blamed_parts(conversation)).filter(has_late_result).map(hoist).collect())
}
