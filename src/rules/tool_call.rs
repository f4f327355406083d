//! Rules for tool calls that have an invalid name or input.

use super::{BlockChange, Finding, Rule, RuleName};
use crate::api_error::Cause;
use crate::conversation::{Block, Field, Shape, Side};
use crate::fit;
use crate::jsonl::{Parser, Value, quote};
use crate::limits::Limit;
use crate::placeholder::{Placeholder, Subject};

/// The number of bytes that are kept from the start of an input that is too long.
const START_OF_INPUT: usize = 400;

/// Finds tool calls whose name is missing, too long or has invalid characters, which cause errors such as
/// `tool_use.name: String should have at most 200 characters`. The fix shortens the name and replaces invalid
/// characters with `_`. A missing name becomes "unknown".
pub const NAME: Rule = Rule::new(RuleName::ToolName, &[Cause::ToolName, Cause::Over(Limit::ToolName)], |context| {
    let limit = context.limits[Limit::ToolName];
    let is_strict = context.is_strict_about(Cause::ToolName) || context.is_strict_about(Cause::Over(Limit::ToolName));
    let is_invalid = |shape: &Shape| match *shape {
        Shape::Call { side: Side::Client, name_len, has_legal_name, .. } => {
            name_len == 0 || (is_strict && (!has_legal_name || u64::from(name_len) > limit))
        }
        _ => false,
    };
    let rename = |call: Block| {
        let old = context.read_field(call, Field::Name, |name| name.non_empty_text())?;
        let is_legal = matches!(call.shape(), Shape::Call { has_legal_name: true, .. });
        let legal = |c: char| if is_legal || c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let name = old.as_deref().unwrap_or("unknown").chars().map(legal).take(limit as usize).collect();
        let (fault, action) = match old {
            None => ("a tool call has no name".to_owned(), "names it \"unknown\""),
            Some(_) if is_legal => (format!("a tool's name is over {limit} characters"), "shortens it"),
            Some(_) => ("a tool's name has characters that the API rejects".to_owned(), "replaces them"),
        };
        Ok(Finding::for_block(context, call, &fault, action, BlockChange::Name(name)))
    };
    context.blocks_where(is_invalid).map(rename).collect()
});

/// Finds tool inputs that are not a valid object or are too long, which cause "Input should be a valid dictionary" or
/// "string too long". The fix converts the input to an object, and keeps only the start of one that is too long.
pub const INPUT: Rule = Rule::new(RuleName::ToolInput, &[Cause::ToolInput, Cause::Over(Limit::ToolInput)], |context| {
    let limit = context.limits[Limit::ToolInput];
    let is_strict = context.is_strict_about(Cause::Over(Limit::ToolInput));
    let mut findings = Vec::new();
    for &call in &context.blocks {
        let Shape::Call { has_legal_input, .. } = *call.shape() else { continue };
        let may_be_long = is_strict && call.slot.span.len() as u64 > limit;
        if has_legal_input && !may_be_long {
            continue;
        }
        findings.extend(context.read_field(call, Field::Input, |input| {
            let (fault, action, json) = match input.text().filter(|text| text.encode_utf16().count() as u64 > limit) {
                Some(text) => {
                    let placeholder = Placeholder::removed_because(
                        Subject::MostOfText,
                        &format!("the API takes only {limit} characters"),
                    );
                    let json = format!(
                        r#"{{"raw":{}}}"#,
                        quote(&format!("{} {placeholder}", fit::head(&text, START_OF_INPUT)))
                    );
                    ("a tool call's input is longer than the API allows", "keeps only its start", json)
                }
                None if has_legal_input => return None,
                None => ("a tool call's input is not a valid object", "converts it to one", as_object(input)),
            };
            Some(Finding::for_block(context, call, fault, action, BlockChange::Input(json)))
        })?);
    }
    Ok(findings)
});

/// Converts `input` to an object: a string of JSON is parsed, and any other value is wrapped as `{"raw": ...}`. If the
/// input is already an object, its fault is an overlong key, so only the start of its JSON is kept.
fn as_object(input: Value) -> String {
    let text = input.text_or_empty();
    match Parser::default().parse(text.as_bytes()) {
        Some(parsed) if parsed.is_object() => parsed.to_json(),
        _ if input.is_nullish() => "{}".to_owned(),
        _ if input.is_object() => format!(r#"{{"raw":{}}}"#, quote(fit::head(&input.to_json(), 100))),
        _ => format!(r#"{{"raw":{}}}"#, input.to_json()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    fn repaired(rule: RuleName, name: &str, input: &serde_json::Value) -> serde_json::Value {
        let given = [reply([json!({"type": "tool_use", "id": "a", "name": name, "input": input})])];
        request(rule, &given, None)[0]["content"][0].clone()
    }

    #[test]
    fn a_long_name_is_shortened_and_a_missing_one_supplied() {
        assert_eq!(repaired(RuleName::ToolName, &"n".repeat(201), &json!({}))["name"], "n".repeat(200));
        assert_eq!(repaired(RuleName::ToolName, "", &json!({}))["name"], "unknown");
    }

    #[test]
    fn any_input_becomes_an_object_that_holds_it() {
        for (input, object) in [(json!(r#"{"a":1}"#), json!({"a": 1})), (json!([1]), json!({"raw": [1]}))] {
            assert_eq!(repaired(RuleName::ToolInput, "Read", &input)["input"], object);
        }
    }
}
