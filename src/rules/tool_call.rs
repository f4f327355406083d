//! Calls and results that are malformed in themselves.

use foldhash::HashSet;

use super::{BlockChange, Case, Finding, Findings};
use crate::conversation::{Block, Cause, Id, Limit, Member, Refusal, Shape, Side};
use crate::fit;
use crate::jsonl::{Kind, Parser, Value, quote};

/// How many bytes are kept of an input that is too long.
const START_OF_INPUT: usize = 400;

pub fn name(case: &Case) -> Findings {
    let (conversation, limit) = (case.conversation, case.limits[Limit::ToolName]);
    let is_strict = case.is_strict_about(Cause::ToolName) || case.is_strict_about(Cause::Over(Limit::ToolName));
    let is_refused = |shape: &Shape| match *shape {
        Shape::Call { side: Side::Client, name_len, has_legal_name, .. } => {
            name_len == 0 || (is_strict && (!has_legal_name || u64::from(name_len) > limit))
        }
        _ => false,
    };
    let rename = |call: Block| {
        let old = conversation.read_member(call, Member::Name, |name| name.filled_text())?;
        let is_legal = matches!(call.shape(), Shape::Call { has_legal_name: true, .. });
        let legal = |c: char| if is_legal || c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let name = old.as_deref().unwrap_or("unknown").chars().map(legal).take(limit as usize).collect();
        let (fault, cure) = match old {
            None => ("a tool call has no name".to_owned(), "gives it one"),
            Some(_) if is_legal => (format!("a tool's name is over {limit} characters"), "shortens it"),
            Some(_) => ("a tool's name has characters that the API refuses".to_owned(), "replaces them"),
        };
        Ok(Finding::of_block(conversation, call, &fault, cure, BlockChange::Name(name)))
    };
    conversation.blocks_where(is_refused).map(rename).collect()
}

pub fn input(case: &Case) -> Findings {
    let (conversation, limit) = (case.conversation, case.limits[Limit::ToolInput]);
    let is_strict = case.is_strict_about(Cause::Over(Limit::ToolInput));
    let mut findings = Vec::new();
    for &call in &conversation.blocks {
        let Shape::Call { has_legal_input, .. } = *call.shape() else { continue };
        let may_be_long = is_strict && call.slot.span.len() as u64 > limit;
        if has_legal_input && !may_be_long {
            continue;
        }
        findings.extend(conversation.read_member(call, Member::Input, |input| {
            let (fault, cure, json) = match input.text().filter(|text| text.encode_utf16().count() as u64 > limit) {
                Some(text) => {
                    let note = format!("[{} characters removed: the API takes only {limit}]", text.len());
                    let json =
                        format!(r#"{{"raw":{}}}"#, quote(&format!("{} {note}", fit::head(&text, START_OF_INPUT))));
                    ("a tool call's input is longer than the API takes", "keeps only its start", json)
                }
                None if has_legal_input => return None,
                None => ("a tool call's input is not an object that the API takes", "makes it one", as_object(input)),
            };
            Some(Finding::of_block(conversation, call, fault, cure, BlockChange::Input(json)))
        })?);
    }
    Ok(findings)
}

/// Makes `input` an object: a string of JSON is parsed, and any other value is wrapped as `{"raw": ...}`. An input that
/// is an object already was refused for an overlong key, so only its start is kept.
fn as_object(input: Value) -> String {
    let text = input.text().unwrap_or_default();
    match Parser::default().parse(text.as_bytes()) {
        Some(parsed) if parsed.kind() == Kind::Object => parsed.to_json(),
        _ if input.is_nullish() => "{}".to_owned(),
        _ if input.kind() == Kind::Object => format!(r#"{{"raw":{}}}"#, quote(fit::head(&input.to_json(), 100))),
        _ => format!(r#"{{"raw":{}}}"#, input.to_json()),
    }
}

/// Clients cut long outputs themselves, so there is a limit only once an error has named one.
pub fn output(case: &Case) -> Findings {
    let (conversation, limit) = (case.conversation, case.limits[Limit::ToolOutput]);
    let mut findings = Vec::new();
    let results = conversation.blocks_where(|shape| limit < u64::MAX && matches!(shape, Shape::Result { .. }));
    for result in results.filter(|result| result.slot.span.len() as u64 > limit) {
        let text = conversation.read_member(result, Member::Output, |output| output.text())?;
        findings.extend(text.filter(|text| text.encode_utf16().count() as u64 > limit).map(|text| {
            let change = BlockChange::Output(fit::clip(&text, limit as usize / 2, "[cut: the API takes no more]"));
            let fault = "a tool's output is longer than the API takes";
            Finding::of_block(conversation, result, fault, "keeps its start and its end", change)
        }));
    }
    Ok(findings)
}

/// A failed call's result must hold text, and nothing but text.
pub fn error_result(case: &Case) -> Findings {
    const ONLY_TEXT: &str = "an error result may hold only text";
    let (conversation, is_strict) = (case.conversation, case.is_strict_about(Cause::ErrorResult));
    let (mut findings, mut is_in_error) = (Vec::new(), false);
    for &block in &conversation.blocks {
        is_in_error &= block.slot.is_nested;
        match *block.shape() {
            Shape::Result { side: Side::Client, is_error: true, is_empty, .. } => {
                is_in_error = is_strict;
                findings.extend(is_empty.then(|| {
                    let change = BlockChange::Output("[the tool failed without output]".to_owned());
                    Finding::of_block(conversation, block, "an error result is empty", "gives it a text", change)
                }));
            }
            _ if !is_in_error => {}
            Shape::Text { .. } | Shape::Malformed => {}
            Shape::Media(_) => findings.push(Finding::stub(conversation, block, ONLY_TEXT)),
            _ => {
                let change = BlockChange::ToText(format!("[block removed: {ONLY_TEXT}]"));
                findings.push(Finding::of_block(
                    conversation,
                    block,
                    ONLY_TEXT,
                    "puts a note in the block's place",
                    change,
                ));
            }
        }
    }
    Ok(findings)
}

pub fn stale_reference(case: &Case) -> Findings {
    let conversation = case.conversation;
    let quoted = conversation.current(Cause::ToolReference).flat_map(Refusal::quoted);
    let blamed: HashSet<_> = quoted.map(|name| Id::new(name.as_bytes())).collect();
    let is_blamed = |shape: &Shape| matches!(shape, Shape::ToolReference { name: Some(name) } if blamed.contains(name));
    let (fault, note) = (
        "a reference names a tool that is no longer available",
        "[reference removed: the tool is no longer available]",
    );
    Ok(conversation.blocks_where(is_blamed).map(|block| Finding::removal(conversation, block, fault, note)).collect())
}
