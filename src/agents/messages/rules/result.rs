//! Rules for tool results with content or fields that the API rejects.

use foldhash::HashSet;

use crate::api_error::{ApiError, Cause};
use crate::conversation::{Block, Id, Shape, Side, Status};
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{BlockChange, Finding, Rule, RuleName, stub_invalid};

/// Finds an error result that is empty or holds more than text, which the API rejects with "cannot be empty if
/// `is_error`" or "all content must be type `text`". The fix uses a placeholder for the missing text or the other
/// block.
///
/// The rule also finds a result that has both `status` and `is_error`, and removes one of the two fields.
pub const ERROR_RESULT: Rule = Rule::new(RuleName::ErrorResult, &[Cause::ErrorResult], |context| {
    const ONLY_TEXT: &str = "an error result may hold only text";
    let mut findings = Vec::new();
    for (index, &block) in context.blocks.iter().enumerate() {
        let Shape::Result { side: Side::Client, status, is_error, is_empty, .. } = *block.shape() else { continue };
        if status != Status::Unstated && context.read(block, |result| result.get("is_error").is_present())? {
            let redundant = if is_error && status == Status::Ended { "status" } else { "is_error" };
            let has_failed = context.read(block, |result| result.get("status").is("failed"))?;
            let change = BlockChange::Forget(vec![if has_failed { "is_error" } else { redundant }.to_owned()]);
            let fault = "a result has both a status and is_error";
            findings.push(Finding::for_block(context, block, fault, "keeps one of them", change));
            continue;
        }
        if !is_error {
            continue;
        }
        if is_empty {
            let change = BlockChange::Output(Placeholder::FailedSilently.to_string());
            findings.push(Finding::for_block(
                context,
                block,
                "an error result is empty",
                "adds placeholder text",
                change,
            ));
        }
        for &inner in context.blocks_inside(index) {
            if matches!(inner.shape(), Shape::Text { .. } | Shape::Malformed)
                || !context.is_strict_about(Cause::ErrorResult)
            {
                continue;
            }
            findings.push(if let Some(media) = inner.shape().media() {
                stub_invalid(context, inner, media, ONLY_TEXT)?
            } else {
                let change = BlockChange::ToText(Placeholder::removed_because(Subject::Block, ONLY_TEXT).to_string());
                Finding::for_block(context, inner, ONLY_TEXT, "replaces the block with a placeholder", change)
            });
        }
    }
    Ok(findings)
});

/// Finds a `tool_reference` to a tool that an active error reports as "not found in available tools". Also finds any
/// reference in the result of an async call, which may hold none. The fix removes the reference.
pub const TOOL_REFERENCE: Rule = Rule::new(RuleName::ToolReference, &[Cause::ToolReference], |context| {
    let mut findings = Vec::new();
    let named = context.active_errors(Cause::ToolReference).flat_map(ApiError::names);
    let gone: HashSet<_> = named.map(|name| Id::new(name.as_bytes())).collect();
    let late: HashSet<_> = context.pairs().late.iter().map(|late| (late.part, late.index)).collect();
    let is_async = |result: Block| {
        matches!(result.shape(), Shape::Result { status: Status::Running, .. })
            || late.contains(&(result.part, result.index))
    };
    let mut outer = None;
    for &block in &context.blocks {
        if !block.slot.is_nested {
            outer = Some(block);
        }
        let Shape::ToolReference { name } = block.shape() else { continue };
        let (fault, reason) = if name.is_some_and(|name| gone.contains(&name)) {
            ("a reference names a tool that is no longer available", "the tool is no longer available")
        } else if outer.is_some_and(is_async) {
            ("the result of an async tool call holds a tool reference", "this result may hold none")
        } else {
            continue;
        };
        findings.push(Finding::removal(
            context,
            block,
            fault,
            Placeholder::removed_because(Subject::Reference, reason),
        ));
    }
    Ok(findings)
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn an_empty_result_gets_text_whether_is_error_or_status_reports_the_failure() {
        for (key, value) in [("is_error", json!(true)), ("status", json!("failed"))] {
            let failed = |content| [user([with(result("a", content), key, value.clone())])];
            assert_eq!(request(RuleName::ErrorResult, &failed(""), None), failed("[the tool failed without output]"));
        }
    }

    #[test]
    fn a_result_says_only_once_how_its_call_ended() {
        let failed = with(result("a", "no"), "status", "failed");
        let given = [user([with(failed.clone(), "is_error", false)])];
        assert_eq!(request(RuleName::ErrorResult, &given, None), [user([failed])]);
    }

    #[test]
    fn only_the_reference_that_the_error_names_is_removed() {
        let [gone, kept] = ["Gone", "Kept"].map(|name| json!({"type": "tool_reference", "tool_name": name}));
        let given = [reply([call("a")]), user([result("a", json!([gone, kept]))])];
        let repaired = request(RuleName::ToolReference, &given, Some("400 Tool reference 'Gone' not found"));
        assert_eq!(repaired[1], user([result("a", json!([kept]))]));
    }
}
