//! Rules for messages and text blocks whose content is missing, empty or only whitespace.

use crate::api_error::Cause;
use crate::conversation::{Block, Field, Fill, RequestMessage, Shape};
use crate::jsonl::{self, Kind, Value};
use crate::placeholder::Placeholder;
use crate::rules::unknown_block::convert_to_text_or_remove;
use crate::rules::{BlockChange, Finding, PartChange, Rule, RuleName};

const EMPTY_CONTENT: &[Cause] = &[Cause::EmptyContent];

pub fn is_cached_blank(shape: &Shape) -> bool {
    matches!(shape, Shape::Text { fill: Fill::Empty | Fill::Blank, is_cached: true, .. })
}

/// Finds an empty or blank text block with `cache_control`, which the API rejects with "`cache_control` cannot be set
/// for empty text". The fix removes that field.
pub const CACHE_CONTROL: Rule = Rule::new(RuleName::CacheControl, EMPTY_CONTENT, |context| {
    let fault = "a blank text block has cache_control";
    let uncache = |block| Finding::for_block(context, block, fault, "removes that field", BlockChange::Uncache);
    Ok(context.blocks_where(is_cached_blank).map(uncache).collect())
});

/// Returns the text in a malformed value, or the value as JSON if it has no text. Returns `None` if there is nothing
/// worth keeping.
fn recover_text(value: Value) -> Option<String> {
    let is_void = value.is_nullish()
        || (value.kind() != Kind::Number && value.items().next().is_none() && value.fields().next().is_none());
    let content = match value.text().or_else(|| value.get("text").text()) {
        Some(content) => content,
        None if is_void => return None,
        None => value.to_compact_json(),
    };
    if jsonl::is_blank(&content) { None } else { Some(content) }
}

/// Finds a message with no usable content, which the API rejects with "must have non-empty content", and a block with
/// no type. The fix keeps any text as a text block. If there is none, it removes the block or the reply, or else writes
/// `[no content]`.
pub const MISSING_CONTENT: Rule = Rule::new(RuleName::MissingContent, EMPTY_CONTENT, |context| {
    let mut findings = Vec::new();
    for (index, part) in context.parts.iter().enumerate().filter(|(_, part)| part.is_message && part.slots.is_empty()) {
        let recover = |record: Value| recover_text((context.api.member)(record, Field::Content));
        let content = context.read_span(part, 0..part.extent.len, recover)?;
        let is_reply = context.messages[context.message_of(index)].is_assistant;
        let (fix, change) = match content {
            Some(content) => ("converts its content to a text block", PartChange::Fill(content)),
            // Clients leave an empty reply out, so removing it does not change the request.
            None if is_reply && part.is_removable => ("removes it", PartChange::Remove),
            None => ("adds placeholder text", PartChange::Fill(Placeholder::NoContent.to_string())),
        };
        findings.push(Finding::for_part(context, index, "a message has no usable content", fix, change));
    }
    for block in context.blocks_where(|shape| matches!(shape, Shape::Malformed)) {
        findings.push(convert_to_text_or_remove(
            context,
            block,
            context.read(block, recover_text)?,
            "a content block has no type",
        ));
    }
    Ok(findings)
});

/// Finds a text block whose text is empty, missing or not a string. The API answers "text content blocks must be
/// non-empty" or "text: Field required". The fix converts a value that is not a string, and removes an empty block. If
/// the last reply has thinking, an empty block in it becomes `...` instead.
pub const EMPTY: Rule = Rule::new(RuleName::EmptyText, EMPTY_CONTENT, |context| {
    let is_empty = |block: Block| matches!(block.shape(), Shape::Text { fill: Fill::Empty | Fill::Absent, .. });
    let is_thinking = |block: &Block| block.shape().is_thinking();
    let mut findings = Vec::new();
    if !context.blocks.iter().copied().any(is_empty) {
        return Ok(findings);
    }
    let last_reply = context.last_reply_part().unwrap_or(0);
    for message in &context.messages {
        let blocks = context.blocks_in(message);
        // The API compares the latest reply with what it sent, and notices a missing block if the reply has thinking.
        let is_checked = message.parts.contains(&last_reply) && blocks.iter().any(is_thinking);
        for &block in blocks.iter().filter(|&&block| is_empty(block)) {
            let fault = "a text block is empty";
            let recovered = context.read_field(block, Field::Text, recover_text)?;
            findings.push(if recovered.is_some() {
                convert_to_text_or_remove(context, block, recovered, "a text block holds no string")
            } else if is_checked {
                Finding::for_block(
                    context,
                    block,
                    fault,
                    "fills it with an ellipsis",
                    BlockChange::ToText("...".to_owned()),
                )
            } else {
                Finding::removal(context, block, fault, Placeholder::NoContent)
            });
        }
    }
    Ok(findings)
});

/// Finds a message that holds only whitespace, which the API rejects with "must contain non-whitespace text". A
/// whitespace block next to other content is valid. The fix writes `[no content]`, or removes the block if the message
/// is a prefill.
pub const BLANK_MESSAGE: Rule = Rule::new(RuleName::BlankMessage, EMPTY_CONTENT, |context| {
    let is_blank = |block: &Block| matches!(block.shape(), Shape::Text { fill: Fill::Blank, .. });
    if !context.blocks.iter().any(is_blank) {
        return Ok(Vec::new());
    }
    // Clients differ in which user records they merge into one message, so each user record is judged alone.
    let units = |message: &'_ RequestMessage| {
        let is_assistant = message.is_assistant;
        context.blocks_in(message).chunk_by(move |first, second| is_assistant || first.part == second.part)
    };
    let blank = context.messages.iter().flat_map(units).filter(|blocks| blocks.iter().all(is_blank));
    let fill = |blocks: &[Block]| {
        let fault = "a message is only whitespace";
        let placeholder = Placeholder::NoContent;
        if context.part_of(blocks[0]).is_prefill {
            return Finding::removal(context, blocks[0], fault, placeholder);
        }
        Finding::for_block(
            context,
            blocks[0],
            fault,
            "adds placeholder text",
            BlockChange::ToText(placeholder.to_string()),
        )
    };
    Ok(blank.filter(|blocks| context.part_of(blocks[0]).is_message).map(fill).collect())
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn only_blank_text_loses_its_cache_control() {
        let cached = |content| with(text(content), "cache_control", json!({"type": "ephemeral"}));
        let repaired = request(RuleName::CacheControl, &[user([cached(" "), cached("q")])], None);
        assert_eq!(repaired, [user([text(" "), cached("q")])]);
    }

    #[test]
    fn malformed_content_keeps_its_text() {
        let given = [json!({"role": "user", "content": {"text": "a"}}), user([json!("b")]), user([])];
        let expected = [user([text("a")]), user([text("b")]), user([text("[no content]")])];
        assert_eq!(request(RuleName::MissingContent, &given, None), expected);
    }

    #[test]
    fn empty_text_is_removed_unless_the_api_would_miss_it() {
        let given = [user([text(""), text("q")]), reply([thinking("sig"), text(""), text("a")]), user([text("q")])];
        let expected = [user([text("q")]), reply([thinking("sig"), text("..."), text("a")])];
        assert_eq!(request(RuleName::EmptyText, &given, None)[..2], expected);
    }

    #[test]
    fn text_that_is_not_a_string_is_converted() {
        let given = [user([json!({"type": "text", "text": 42}), json!({"type": "text", "text": {"a": "b"}})])];
        assert_eq!(request(RuleName::EmptyText, &given, None), [user([text("42"), text(r#"{"a":"b"}"#)])]);
    }

    #[test]
    fn whitespace_is_filled_only_where_it_is_alone() {
        let given = [user([text(" ")]), reply([text(" "), text("a")]), user([text("q")])];
        assert_eq!(
            request(RuleName::BlankMessage, &given, None)[..2],
            [user([text("[no content]")]), given[1].clone()]
        );
    }

    #[test]
    fn no_text_is_put_into_a_prefill() {
        for (rule, content) in [(RuleName::EmptyText, ""), (RuleName::BlankMessage, " ")] {
            assert_eq!(request(rule, &[user([text("q")]), reply([text(content)])], None)[1], reply([]));
        }
    }
}
