//! Content that is missing, empty, blank, not Unicode, or of a type that the API does not know.

use foldhash::HashSet;

use super::{BlockChange, Case, Finding, Findings, PartChange};
use crate::conversation::{Block, Cause, Fill, Member, Message, Shape, Side};
use crate::jsonl::{self, Kind, Value};

const NO_CONTENT: &str = "[no content]";

pub fn is_cached_blank(shape: &Shape) -> bool {
    matches!(shape, Shape::Text { fill: Fill::Empty | Fill::Blank, is_cached: true })
}

pub fn cache_control(case: &Case) -> Findings {
    let uncache = |block| {
        Finding::of_block(
            case.conversation,
            block,
            "blank text has cache_control",
            "takes that off",
            BlockChange::Uncache,
        )
    };
    Ok(case.conversation.blocks_where(is_cached_blank).map(uncache).collect())
}

/// Whatever words a misshapen value holds.
fn words_in(value: Value) -> Option<String> {
    let is_void = value.is_nullish()
        || (value.kind() != Kind::Number && value.items().next().is_none() && value.members().next().is_none());
    let words =
        value.text().or_else(|| value.get("text").text()).or_else(|| (!is_void).then(|| value.to_compact_json()));
    words.filter(|words| !jsonl::is_blank(words))
}

pub fn missing_content(case: &Case) -> Findings {
    let conversation = case.conversation;
    let mut findings = Vec::new();
    for (index, part) in
        conversation.parts.iter().enumerate().filter(|(_, part)| part.is_message && part.slots.is_empty())
    {
        let content = |record: Value| words_in((conversation.api.member)(record, Member::Content));
        let words = conversation.read_span(part, 0..part.extent.len, content)?;
        let is_reply = conversation.messages[conversation.message_of(index)].is_assistant;
        let fault = "a message has no usable content";
        findings.push(match words {
            Some(words) => {
                Finding::of_part(conversation, index, fault, "makes its words a text", PartChange::Fill(words))
            }
            // Clients leave an empty reply out, so removing it does not change the request.
            None if is_reply && part.is_removable => {
                Finding::of_part(conversation, index, fault, "removes it", PartChange::Remove)
            }
            None => {
                Finding::of_part(conversation, index, fault, "gives it a text", PartChange::Fill(NO_CONTENT.to_owned()))
            }
        });
    }
    for block in conversation.blocks_where(|shape| matches!(shape, Shape::Malformed)) {
        findings.push(as_text_or_nothing(
            case,
            block,
            conversation.read(block, words_in)?,
            "a content block has no type",
        ));
    }
    Ok(findings)
}

fn as_text_or_nothing(case: &Case, block: Block, words: Option<String>, fault: &str) -> Finding {
    match words {
        Some(words) => {
            Finding::of_block(case.conversation, block, fault, "makes it a text", BlockChange::ToText(words))
        }
        None => Finding::removal(case.conversation, block, fault, NO_CONTENT),
    }
}

/// New types appear all the time, so only an error shows that one is refused.
pub fn unknown_block(case: &Case) -> Findings {
    let conversation = case.conversation;
    // Only the first quoted name is the refused type. The error goes on to list the types that are allowed.
    let refused: HashSet<_> = conversation
        .current(Cause::UnknownBlock)
        .filter_map(|refusal| refusal.quoted_after(&["Input tag ", "unknown variant "]))
        .collect();
    let is_basic = |shape: &Shape| {
        matches!(
            shape,
            Shape::Text { .. } | Shape::Call { side: Side::Client, .. } | Shape::Result { side: Side::Client, .. }
        )
    };
    let mut findings = Vec::new();
    for block in conversation.blocks_where(|shape| !refused.is_empty() && !is_basic(shape)) {
        let (type_, words) = conversation
            .read(block, |value| ((conversation.api.member)(value, Member::Type).text(), value.get("text").text()))?;
        match type_.filter(|type_| refused.contains(type_.as_str())) {
            Some(_) if block.shape().media().is_some() => {
                findings.push(Finding::stub(conversation, block, "this endpoint takes none"));
            }
            Some(_) => {
                let words = words.filter(|words| !jsonl::is_blank(words));
                findings.push(as_text_or_nothing(case, block, words, "a block is of a type that the API refuses"));
            }
            None => {}
        }
    }
    Ok(findings)
}

pub fn empty(case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_empty = |block: Block| matches!(block.shape(), Shape::Text { fill: Fill::Empty | Fill::Absent, .. });
    let is_thinking = |block: &Block| matches!(block.shape(), Shape::Thinking { .. });
    let mut findings = Vec::new();
    if !conversation.blocks.iter().copied().any(is_empty) {
        return Ok(findings);
    }
    let last_reply = conversation.parts.iter().rposition(|part| part.is_real_reply).unwrap_or(0);
    for message in &conversation.messages {
        let blocks = conversation.blocks_in(message);
        // The API compares the latest reply with what it sent, and notices a missing block if the reply has thinking.
        let is_checked = message.parts.contains(&last_reply) && blocks.iter().any(is_thinking);
        for &block in blocks.iter().filter(|&&block| is_empty(block)) {
            let fault = "a text block is empty";
            findings.push(if is_checked {
                Finding::of_block(
                    conversation,
                    block,
                    fault,
                    "fills it with an ellipsis",
                    BlockChange::ToText("...".to_owned()),
                )
            } else {
                Finding::removal(conversation, block, fault, NO_CONTENT)
            });
        }
    }
    Ok(findings)
}

/// The API accepts a whitespace block as long as the message holds something else too.
pub fn blank_message(case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_blank = |block: &Block| matches!(block.shape(), Shape::Text { fill: Fill::Blank, .. });
    if !conversation.blocks.iter().any(is_blank) {
        return Ok(Vec::new());
    }
    // Clients differ in which user records they merge into one message, so each user record is judged alone.
    let units = |message: &'_ Message| {
        let is_assistant = message.is_assistant;
        conversation.blocks_in(message).chunk_by(move |first, second| is_assistant || first.part == second.part)
    };
    let blank = conversation.messages.iter().flat_map(units).filter(|blocks| blocks.iter().all(is_blank));
    let fill = |blocks: &[Block]| {
        let change = BlockChange::ToText(NO_CONTENT.to_owned());
        Finding::of_block(conversation, blocks[0], "a message is only whitespace", "gives it a text", change)
    };
    Ok(blank.filter(|blocks| conversation.part_of(blocks[0]).is_message).map(fill).collect())
}

pub fn lone_surrogate(case: &Case) -> Findings {
    let conversation = case.conversation;
    let (fault, cure) = ("text holds half of a character, left by a cut through an emoji", "writes U+FFFD for it");
    let affected = (0..conversation.parts.len()).filter(|&part| conversation.parts[part].has_lone_surrogate);
    Ok(affected.map(|part| Finding::of_part(conversation, part, fault, cure, PartChange::MendSurrogates)).collect())
}
