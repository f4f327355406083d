//! Rules for tool calls and results that do not pair up. The API requires each call to have exactly one result, at the
//! start of the next message.

use crate::api_error::{ApiError, Cause};
use crate::conversation::{Conversation, RequestMessage};
use crate::error::Result;
use crate::jsonl::{Kind, Value, quote};
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{Finding, Fix, PartChange, Rule, RuleName, Site};

pub const PAIRING: &[Cause] = &[Cause::StrayResult, Cause::UnansweredCall, Cause::CallId];

/// Finds a tool result whose call is not in the previous message, which the API rejects with "unexpected
/// `tool_use_id`". The fix removes the result.
pub const ORPHAN_RESULT: Rule = Rule::new(RuleName::OrphanResult, PAIRING, |context| {
    let fault = "a tool result has no call in the message before it";
    let remove = |&block| {
        Finding::removal(context, block, fault, Placeholder::removed_because(Subject::Result, "its call is missing"))
    };
    Ok(context.pairs().orphans.iter().map(remove).collect())
});

/// Finds a second result for one tool call, which the API rejects with "each `tool_use` must have a single result". The
/// fix keeps the first result and removes the others.
pub const DUPLICATE_RESULT: Rule = Rule::new(RuleName::DuplicateResult, PAIRING, |context| {
    let fault = "a tool call has a second result";
    let remove = |&block| Finding::removal(context, block, fault, Placeholder::removed(Subject::RepeatedResult));
    Ok(context.pairs().surplus.iter().map(remove).collect())
});

/// Returns how many parts, from the start, to search for calls whose results are missing or misplaced.
///
/// Clients normally fix such calls themselves, so a transcript is searched only up to an active error. The saved error
/// does not name the call.
fn blamed_parts(conversation: &Conversation) -> usize {
    if conversation.is_direct_request {
        // If the last message is a reply, its calls have no results only because the host has not run them yet.
        let last = conversation.messages.last().filter(|last| last.is_assistant);
        return last.map_or(conversation.parts.len(), |last| last.parts.start);
    }
    let is_about_clients_call = |error: &&ApiError| !error.ids().any(|word| word.starts_with("srvtoolu_"));
    conversation.active_errors(Cause::UnansweredCall).find(is_about_clients_call).map_or(0, |error| error.parts)
}

/// Finds a tool call with no result, which the API rejects with "ids were found without `tool_result`". The fix adds an
/// error result if it can, because removing a call would invalidate the reply's thinking. Otherwise it removes the
/// call.
pub const UNANSWERED_CALL: Rule = Rule::new(RuleName::UnansweredCall, &[Cause::UnansweredCall], |context| {
    const FAULT: &str = "a tool call has no result";
    let parts = blamed_parts(context);
    let calls = context.pairs().calls.iter().take_while(|pair| pair.call.part < parts);
    let mut findings = Vec::new();
    for call in calls.filter(|pair| pair.result.is_none() && !pair.is_twin).map(|pair| pair.call) {
        let record = context.part_of(call).record;
        // Adding a result can change which records a client sends, so that another rule removes the result again. We
        // therefore try it only once for each record.
        let is_first_try = !context.progress.tried.contains(&(RuleName::UnansweredCall, record));
        let can_hold_it = |&part: &usize| context.parts[part].is_message && !context.parts[part].slots.is_empty();
        let next = context.messages.get(context.message_of(call.part) + 1);
        if is_first_try
            && let Some(part) = next.and_then(|next| next.parts.clone().find(can_hold_it))
            && let Some(answer) = context.read(call, answer_to)?
        {
            let fix = Fix::Part { part, change: PartChange::Prepend(answer) };
            findings.push(Finding::new(Site::Record(record), FAULT, "answers it with an error", vec![fix]));
        } else {
            findings.push(Finding::removal(context, call, FAULT, Placeholder::removed(Subject::InterruptedCall)));
        }
    }
    Ok(findings)
});

/// Returns the JSON of an error result for `call`, or `None` if the call has no id. If the call belongs to a toolset,
/// the result must repeat the toolset's name.
fn answer_to(call: Value) -> Option<String> {
    let [id, toolset] = call.pick(["id", "toolset_name"]);
    let id = quote(&id.text()?);
    let content = quote(&Placeholder::Interrupted.to_string());
    let toolset = toolset.text().map(|name| format!(r#","toolset_name":{}"#, quote(&name))).unwrap_or_default();
    Some(format!(r#"{{"type":"tool_result","tool_use_id":{id}{toolset},"is_error":true,"content":{content}}}"#))
}

const LATE_RESULT: &str = "a tool result is not at the start of its message";

/// Finds a tool result that comes after other content in its message. The API looks for results only at the start, and
/// answers "ids were found without `tool_result`". Old clients send a record's blocks without reordering them. The fix
/// moves the results to the start.
pub const RESULT_ORDER: Rule = Rule::new(RuleName::ResultOrder, &[Cause::UnansweredCall], |context| {
    let mut findings = Vec::new();
    // Only a request needs its messages joined, because a client sorts the records of a message itself.
    if context.is_direct_request {
        for message in context.messages.iter().filter(|message| message.parts.len() > 1) {
            findings.extend(join_before_late_result(context, message)?);
        }
    }
    if !findings.is_empty() {
        return Ok(findings);
    }
    let has_late_result = |&part: &usize| {
        let own = context.parts[part].slots.iter().filter(|slot| !slot.is_nested);
        context.parts[part].is_message
            && own
                .map(|slot| slot.shape.is_client_result())
                .skip_while(|&is_result| is_result)
                .any(|is_result| is_result)
    };
    let hoist = |part| Finding::for_part(context, part, LATE_RESULT, "moves it there", PartChange::ResultsFirst);
    Ok((0..blamed_parts(context)).filter(has_late_result).map(hoist).collect())
});

/// Returns a finding that joins adjacent user messages, if one has other content and a later one has a result. The API
/// joins them too, which puts that content before the result. Once they are joined, the next pass of the rule can move
/// the result to the start.
fn join_before_late_result(conversation: &Conversation, message: &RequestMessage) -> Result<Option<Finding>> {
    let own = || conversation.blocks_in(message).iter().filter(|block| !block.slot.is_nested);
    let (Some(first), Some(last)) =
        (own().find(|block| !block.shape().is_client_result()), own().rfind(|block| block.shape().is_client_result()))
    else {
        return Ok(None);
    };
    let part = last.part;
    let earlier = first.part..part;
    if message.is_assistant || earlier.is_empty() {
        return Ok(None);
    }
    let mut fixes: Vec<_> = earlier.clone().map(|part| Fix::Part { part, change: PartChange::Remove }).collect();
    let as_block = |value: Value| match value.kind() {
        Kind::String => format!(r#"{{"type":"text","text":{}}}"#, value.to_json()),
        _ => value.to_json(),
    };
    for &block in own().filter(|block| earlier.contains(&block.part)) {
        fixes.push(Fix::Part { part, change: PartChange::Prepend(conversation.read(block, as_block)?) });
    }
    let site = Site::Record(conversation.parts[part].record);
    Ok(Some(Finding::new(site, "a message comes between a tool call and its result", "joins the two messages", fixes)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_result_after_the_final_one_is_an_orphan_and_a_late_one_is_not() {
        let running = with(result("a", "started"), "status", "running");
        let mut given = vec![reply([call("a")]), user([running]), reply([text("1")]), user([result("a", "done")])];
        given.extend([reply([text("2")]), user([text("q")])]);
        let expected = given.clone();
        given[5] = user([result("a", "again"), text("q")]);
        assert_eq!(request(RuleName::OrphanResult, &given, None), expected);
    }

    #[test]
    fn the_first_of_two_results_is_kept() {
        let given = [reply([call("a")]), user([result("a", "1"), result("a", "2")])];
        assert_eq!(request(RuleName::DuplicateResult, &given, None)[1], user([result("a", "1")]));
    }

    #[test]
    fn an_answer_names_the_calls_toolset() {
        let given = [reply([with(call("a"), "toolset_name", "computer")]), user([text("stop")])];
        let answer = &request(RuleName::UnansweredCall, &given, None)[1]["content"][0];
        assert_eq!([&answer["tool_use_id"], &answer["toolset_name"]], ["a", "computer"]);
    }

    #[test]
    fn a_call_with_no_id_cannot_be_answered() {
        let given = [reply([text("a"), json!({"type": "tool_use", "name": "Read", "input": {}})]), user([text("q")])];
        assert_eq!(request(RuleName::UnansweredCall, &given, None), [reply([text("a")]), user([text("q")])]);
    }

    #[test]
    fn a_result_moves_before_the_text_of_an_earlier_message() {
        let given = [reply([call("a")]), user([text("q")]), user([result("a", "ok")])];
        assert_eq!(request(RuleName::ResultOrder, &given, None)[1..], [user([result("a", "ok"), text("q")])]);
    }
}
