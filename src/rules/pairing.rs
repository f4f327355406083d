//! Calls and results that do not pair up one to one.

use super::{Case, Finding, Findings, Fix, PartChange, Site};
use crate::conversation::{Block, Cause, Conversation, Member, Message, Refusal, Shape, Side, Slot};
use crate::error::Result;
use crate::jsonl::{Kind, Value};

const INTERRUPTED: &str = "[the call was interrupted: no result was recorded]";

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
    for (call, id) in open.map(|pair| (pair.call, pair.id)) {
        let record = conversation.part_of(call).record;
        // An answer can change which records a client sends, so that another rule takes it out again.
        let is_first_try = case.progress.answered_calls.borrow_mut().insert((record, id));
        let next = conversation.messages.get(conversation.message_of(call.part as usize) + 1).filter(|_| is_first_try);
        let can_hold_it =
            |&part: &usize| conversation.parts[part].is_message && !conversation.parts[part].slots.is_empty();
        findings.push(match next.and_then(|next| next.parts.clone().find(can_hold_it)) {
            Some(part) => {
                let id = conversation.read_member(call, Member::CallId, |id| id.to_json())?;
                let change = PartChange::Prepend(format!(
                    r#"{{"type":"tool_result","tool_use_id":{id},"is_error":true,"content":"{INTERRUPTED}"}}"#
                ));
                Finding::new(
                    Site::Record(record),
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

const LATE_RESULT: &str = "a tool result is not at the start of its message";

fn is_result(slot: &Slot) -> bool {
    matches!(slot.shape, Shape::Result { side: Side::Client, .. })
}

/// The API looks for results only at the start of a message. Old clients send a record's blocks as they stand.
pub fn result_order(case: &Case) -> Findings {
    let conversation = case.conversation;
    let mut findings = Vec::new();
    // A client puts a message's records in order itself.
    for message in
        conversation.messages.iter().filter(|message| conversation.is_sent_as_it_is && message.parts.len() > 1)
    {
        findings.extend(join_before_late_result(conversation, message)?);
    }
    if !findings.is_empty() {
        return Ok(findings);
    }
    let has_late_result = |&part: &usize| {
        let own = conversation.parts[part].slots.iter().filter(|slot| !slot.is_nested);
        conversation.parts[part].is_message && own.skip_while(|slot| is_result(slot)).any(is_result)
    };
    let hoist = |part| Finding::of_part(conversation, part, LATE_RESULT, "moves it there", PartChange::ResultsFirst);
    Ok((0..blamed_parts(conversation)).filter(has_late_result).map(hoist).collect())
}

/// The API joins neighbouring user messages, so text in one stands before a result in the next. This joins them too,
/// which lets the next round move the result to the front.
fn join_before_late_result(conversation: &Conversation, message: &Message) -> Result<Option<Finding>> {
    let own = || conversation.blocks_in(message).iter().filter(|block| !block.slot.is_nested);
    let (Some(first), Some(last)) =
        (own().find(|block| !is_result(block.slot)), own().rfind(|block| is_result(block.slot)))
    else {
        return Ok(None);
    };
    let (earlier, part) = (first.part as usize..last.part as usize, last.part as usize);
    if message.is_assistant || earlier.is_empty() {
        return Ok(None);
    }
    let mut fixes: Vec<_> = earlier.clone().map(|part| Fix::Part { part, change: PartChange::Remove }).collect();
    let as_block = |value: Value| match value.kind() {
        Kind::String => format!(r#"{{"type":"text","text":{}}}"#, value.to_json()),
        _ => value.to_json(),
    };
    for &block in own().filter(|block| earlier.contains(&(block.part as usize))) {
        fixes.push(Fix::Part { part, change: PartChange::Prepend(conversation.read(block, as_block)?) });
    }
    let site = Site::Record(conversation.parts[part].record);
    Ok(Some(Finding::new(site, "a message stands between a tool call and its result", "joins the two messages", fixes)))
}
