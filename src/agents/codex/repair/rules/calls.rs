//! Rules about tool calls and outputs that apply only to the Responses API.

use super::{Codex, flawed};
use crate::agents::codex::repair::item::Flaw;
use crate::agents::codex::repair::order;
use crate::api_error::Cause;
use crate::conversation::{Field, Id, Shape};
use crate::fit;
use crate::jsonl::Parser;
use crate::limits::Limit;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, OwnRule, PartChange, Rule, RuleName, last_resort};

/// Finds a web search whose action Codex saved as `other`, which the API rejects with `Invalid value: 'other'`. The fix
/// removes the search. With a provider other than OpenAI, the rule runs only after that error.
pub const SEARCH_ACTION: OwnRule<Codex> =
    OwnRule::new(RuleName::SearchAction, &[Cause::ServerTool], |codex, context| {
        if !context.is_strict_about(Cause::ServerTool) {
            return Ok(Vec::new());
        }
        let fault = "a web search has an action that the API does not accept";
        let remove = |part| Finding::for_part(context, part, fault, "removes the search", PartChange::Remove);
        Ok(flawed(codex, Flaw::UnknownSearch).map(remove).collect())
    });

/// Finds tool outputs with no usable `call_id`, which cause errors such as `output requires call_id`. The fix removes a
/// tool search output whose id is empty, and turns an output with no id into a message.
///
/// Codex omits the id on purpose for a message from another thread, and OpenAI accepts that. So an output with no id is
/// changed only after an error.
pub const WITHOUT_CALL_ID: OwnRule<Codex> = OwnRule::new(RuleName::OrphanResult, ABOUT_CALL_ID, |codex, context| {
    let mut findings = Vec::new();
    // If a call has an empty id too, the output stays: `illegal-tool-id` gives both a new id.
    let has_empty_call =
        || context.blocks.iter().any(|block| matches!(block.shape(), Shape::Call { id, .. } if *id == Id::new(b"")));
    let searches: Vec<_> = flawed(codex, Flaw::SearchWithEmptyCallId).collect();
    if !searches.is_empty() && context.is_strict_about(Cause::CallId) && !has_empty_call() {
        let fault = "a tool search output has an empty call id";
        for part in searches {
            findings.push(Finding::for_part(context, part, fault, "removes it", PartChange::Remove));
        }
    }
    if !ABOUT_CALL_ID.iter().any(|&cause| context.has_active_error(cause)) {
        return Ok(findings);
    }
    for part in flawed(codex, Flaw::NoCallId) {
        let change = PartChange::ToMessage(last_resort::output_as_message(context, part)?);
        let fault = "a tool output has no call id";
        findings.push(Finding::for_part(context, part, fault, "turns it into a message", change));
    }
    Ok(findings)
});

const ABOUT_CALL_ID: &[Cause] = &[Cause::ResultWithoutId, Cause::CallId, Cause::StrayResult];

/// Finds items between a tool call and its output, after a provider has returned `No tool output found`. The fix
/// appends a history in which each output comes right after its call.
pub const ORDER: OwnRule<Codex> = OwnRule::new(RuleName::ResultOrder, &[Cause::UnansweredCall], |codex, context| {
    if codex.puts_outputs_first || !context.has_active_error(Cause::UnansweredCall) {
        return Ok(Vec::new());
    }
    let first_moved = order::with_outputs_first(codex).into_iter().enumerate().position(|(new, old)| new != old);
    let fault = "other items come between a tool call and its output";
    let action = "puts each output right after its call";
    let finding = |part| Finding::for_part(context, part, fault, action, PartChange::ResultsFirst);
    Ok(first_moved.map(finding).into_iter().collect())
});

/// Finds tool calls whose arguments are not valid JSON, and replaces the arguments with `{}`. OpenAI accepts whatever
/// its model wrote, but other providers parse the arguments. So the rule runs only after an error such as `invalid
/// function arguments`.
pub const ARGUMENTS: Rule = Rule::new(RuleName::ToolInput, &[Cause::ToolInput], |context| {
    let mut findings = Vec::new();
    if !context.has_active_error(Cause::ToolInput) {
        return Ok(findings);
    }
    for call in context.blocks_where(Shape::is_call) {
        let arguments = context.read(call, |call| call.get("arguments").text())?;
        if arguments.is_some_and(|text| Parser::default().parse(text.as_bytes()).is_none()) {
            let fault = "a tool call's arguments are not valid JSON";
            let change = BlockChange::Input("{}".to_owned());
            findings.push(Finding::for_block(context, call, fault, "replaces them with {}", change));
        }
    }
    Ok(findings)
});

/// Finds tool outputs that exceed the limit named in an `output': string too long` error. The fix keeps the start and
/// the end of each, with a placeholder between them. There is no default limit, because Codex shortens long outputs
/// itself.
pub const OUTPUT: Rule = Rule::new(RuleName::ToolOutput, &[Cause::Over(Limit::ToolOutput)], |context| {
    let limit = context.limits[Limit::ToolOutput];
    let mut findings = Vec::new();
    if limit == u64::MAX {
        return Ok(findings);
    }
    let placeholder = Placeholder::removed_because(Subject::MostOfOutput, "the API takes no more").to_string();
    for result in context.blocks_where(Shape::is_result) {
        if (result.slot.span.len() as u64).min(context.part_of(result).output_limit.into()) > limit
            && let Some(text) = context.read_field(result, Field::Output, |output| output.text())?
            && text.encode_utf16().count() as u64 > limit
        {
            let change = BlockChange::Output(fit::clip(&text, limit as usize / 2, &placeholder));
            let fault = "a tool's output is longer than the API accepts";
            findings.push(Finding::for_block(context, result, fault, "keeps its start and its end", change));
        }
    }
    Ok(findings)
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn only_a_search_with_an_unknown_action_is_removed() {
        let [unknown, known] =
            ["other", "search"].map(|type_| json!({"type": "web_search_call", "action": {"type": type_}}));
        assert_eq!(rollout(RuleName::SearchAction, &[item(&unknown), item(&known)], None), [known]);
    }

    #[test]
    fn an_output_with_no_call_id_becomes_a_message_after_an_error() {
        let output =
            json!({"type": "function_call_output", "name": "send_message_to_thread", "output": r#"["a removed"]"#});
        assert_eq!(rollout(RuleName::OrphanResult, &[item(&output)], None), std::slice::from_ref(&output));
        let repaired = rollout(RuleName::OrphanResult, &[item(&output)], Some("tool_call_id is missing"));
        assert_eq!(repaired, [said("[earlier tool result]\n[\"a removed\"]")["payload"].clone()]);
    }

    #[test]
    fn arguments_that_do_not_parse_are_emptied_after_an_error() {
        let call = item(&json!({"type": "function_call", "name": "a", "arguments": "{\"cut", "call_id": "c"}));
        assert_eq!(rollout(RuleName::ToolInput, &[call], Some("invalid function arguments"))[0]["arguments"], "{}");
    }

    #[test]
    fn an_output_is_cut_to_the_limit_that_an_error_names() {
        let output = item(&json!({"type": "function_call_output", "call_id": "c", "output": "x".repeat(2000)}));
        let error = Some("Invalid 'input[0].output': string too long. Expected a string with maximum length 900");
        let kept = rollout(RuleName::ToolOutput, &[output], error)[0]["output"].to_string().len();
        assert!((450..900).contains(&kept), "{kept}");
    }
}
