//! Calls and outputs that only the Responses API has, or refuses.

use super::{Codex, flawed};
use crate::agents::codex::repair::item::Flaw;
use crate::agents::codex::repair::order;
use crate::api_error::Cause;
use crate::conversation::{Id, Member, Shape};
use crate::fit;
use crate::jsonl::Parser;
use crate::limits::Limit;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, Findings, OwnRule, PartChange, Rule, RuleContext, RuleName, last_resort};

pub const SEARCH_ACTION: OwnRule<Codex> = OwnRule::new(RuleName::SearchAction, &[Cause::ServerTool], unknown_search);

fn unknown_search(codex: &Codex, context: &RuleContext) -> Findings {
    if !context.is_strict_about(Cause::ServerTool) {
        return Ok(Vec::new());
    }
    let fault = "a web search has an action that the API does not take";
    let remove = |part| Finding::of_part(context.conversation, part, fault, "removes the search", PartChange::Remove);
    Ok(flawed(codex, Flaw::UnknownSearch).map(remove).collect())
}

pub const WITHOUT_CALL_ID: OwnRule<Codex> = OwnRule::new(RuleName::OrphanResult, ABOUT_CALL_ID, output_without_call_id);

const ABOUT_CALL_ID: &[Cause] = &[Cause::ResultWithoutId, Cause::CallId, Cause::StrayResult];

/// Codex omits an output's `call_id` on purpose for a message from another thread, and OpenAI accepts that. So such an
/// output is changed only after an error.
fn output_without_call_id(codex: &Codex, context: &RuleContext) -> Findings {
    let (conversation, mut findings) = (context.conversation, Vec::new());
    // If a call has an empty id too, the output stays: `illegal-tool-id` gives both a new id.
    let has_empty_call = || {
        conversation.blocks.iter().any(|block| matches!(block.shape(), Shape::Call { id, .. } if *id == Id::new(b"")))
    };
    let searches: Vec<_> = flawed(codex, Flaw::SearchWithEmptyCallId).collect();
    if !searches.is_empty() && context.is_strict_about(Cause::CallId) && !has_empty_call() {
        let fault = "a tool search's output names no call";
        findings.extend(
            searches
                .into_iter()
                .map(|part| Finding::of_part(conversation, part, fault, "removes it", PartChange::Remove)),
        );
    }
    if !ABOUT_CALL_ID.iter().any(|&cause| conversation.has_active_error(cause)) {
        return Ok(findings);
    }
    for part in flawed(codex, Flaw::NoCallId) {
        let change = PartChange::ToMessage(last_resort::output_as_message(context, part)?);
        findings.push(Finding::of_part(conversation, part, "an output names no call", "makes it a message", change));
    }
    Ok(findings)
}

/// Finds items that stand between a call and its output, after a provider has answered "No tool output found". The fix
/// moves them out of the way.
pub const ORDER: OwnRule<Codex> = OwnRule::new(RuleName::ResultOrder, &[Cause::UnansweredCall], split_pairs);

fn split_pairs(codex: &Codex, context: &RuleContext) -> Findings {
    if codex.puts_outputs_first || !context.conversation.has_active_error(Cause::UnansweredCall) {
        return Ok(Vec::new());
    }
    let first_moved = order::with_outputs_first(codex).into_iter().enumerate().position(|(new, old)| new != old);
    let fault = "other items stand between a tool call and its output";
    let cure = "puts each output right after its call";
    let finding = |part| Finding::of_part(context.conversation, part, fault, cure, PartChange::ResultsFirst);
    Ok(first_moved.map(finding).into_iter().collect())
}

pub const ARGUMENTS: Rule = Rule::new(RuleName::ToolInput, &[Cause::ToolInput], arguments_not_json);

/// OpenAI accepts whatever arguments its model wrote. Other providers parse them, so this waits for an error.
fn arguments_not_json(context: &RuleContext) -> Findings {
    let (conversation, mut findings) = (context.conversation, Vec::new());
    if !conversation.has_active_error(Cause::ToolInput) {
        return Ok(findings);
    }
    for call in conversation.blocks_where(|shape| matches!(shape, Shape::Call { .. })) {
        let arguments = conversation.read(call, |call| call.get("arguments").text())?;
        if arguments.is_some_and(|text| Parser::default().parse(text.as_bytes()).is_none()) {
            let (fault, change) = ("a tool call's arguments are not JSON", BlockChange::Input("{}".to_owned()));
            findings.push(Finding::of_block(conversation, call, fault, "empties them", change));
        }
    }
    Ok(findings)
}

pub const OUTPUT: Rule = Rule::new(RuleName::ToolOutput, &[Cause::Over(Limit::ToolOutput)], long_output);

/// Clients cut long outputs themselves, so there is a limit only once an error has named one.
fn long_output(context: &RuleContext) -> Findings {
    let (conversation, limit, mut findings) = (context.conversation, context.limits[Limit::ToolOutput], Vec::new());
    if limit == u64::MAX {
        return Ok(findings);
    }
    let placeholder = Placeholder::removed_because(Subject::MostOfOutput, "the API takes no more").to_string();
    for result in conversation.blocks_where(|shape| matches!(shape, Shape::Result { .. })) {
        if (result.slot.span.len() as u64).min(conversation.part_of(result).output_limit.into()) > limit
            && let Some(text) = conversation.read_member(result, Member::Output, |output| output.text())?
            && text.encode_utf16().count() as u64 > limit
        {
            let change = BlockChange::Output(fit::clip(&text, limit as usize / 2, &placeholder));
            let fault = "a tool's output is longer than the API takes";
            findings.push(Finding::of_block(conversation, result, fault, "keeps its start and its end", change));
        }
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn only_a_search_with_an_unknown_action_goes() {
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
