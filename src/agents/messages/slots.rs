//! Outlines a message's content as slots. A slot holds one block's byte span and shape, which is what the rules read
//! instead of the text.

use super::ContentBlock;
use crate::conversation::{Depth, Fill, Id, Media, Shape, Side, Slot, Slots};
use crate::fit::QUESTION_TOOLS;
use crate::image::Format;
use crate::jsonl::Value;

/// Returns one slot for each block of `content`. The blocks inside a tool result follow the result's own slot. A plain
/// string gives one text slot.
pub fn slots(content: Value, depth: Depth) -> Slots {
    if content.is_string() {
        return [Slot { span: content.span(), is_nested: false, shape: Shape::text(content) }].into();
    }
    let mut slots = Slots::new();
    for value in content.items() {
        let block = ContentBlock::new(value);
        slots.push(Slot { span: value.span(), is_nested: false, shape: shape(&block, depth) });
        let inner = match block {
            ContentBlock::Result { side: Side::Client, content, .. } => content,
            ContentBlock::Result { side: Side::Server, content, .. } => content.get("tool_references"),
            _ => continue,
        };
        slots.extend(inner.items().map(|value| {
            let shape = match shape(&ContentBlock::new(value), depth) {
                // These kinds belong directly in a message. Inside a result, they must not be paired or counted.
                Shape::Call { .. } | Shape::Result { .. } | Shape::Thinking { .. } | Shape::Summary => Shape::Unknown,
                shape => shape,
            };
            Slot { span: value.span(), is_nested: true, shape }
        }));
    }
    slots
}

/// Returns the slot for an image or a PDF that is not saved as a block, but that the client sends as one.
pub fn media_slot(holder: Value, is_image: bool, data: Value, media_type: Value, depth: Depth) -> Slot {
    let media = media(is_image, true, data, media_type, depth);
    Slot { span: holder.span(), is_nested: false, shape: Shape::Media(Box::new(media)) }
}

fn media(is_image: bool, is_inline: bool, data: Value, media_type: Value, depth: Depth) -> Media {
    let base64 = if is_inline { Some(data.bytes_or_empty()) } else { None };
    let declared = Format::ALL.into_iter().find(|format| media_type.is(format.media_type()));
    Media::new(is_image, data.span(), base64.as_deref(), declared, depth)
}

fn shape(block: &ContentBlock, depth: Depth) -> Shape {
    match *block {
        ContentBlock::Text { text, cache_control, citations } => Shape::Text {
            fill: Fill::from_text(text),
            is_cached: cache_control.is_present(),
            is_cited: citations.items().next().is_some(),
            is_bracketed: Shape::is_bracketed(text),
        },
        ContentBlock::Media { is_image, is_inline, source_type, media_type, data } => {
            let mut media = media(is_image, is_inline, data, media_type, depth);
            if is_inline && depth == Depth::Payloads {
                media.is_strict &= source_type.is("base64") && (is_image || media_type.is("application/pdf"));
            }
            Shape::Media(Box::new(media))
        }
        ContentBlock::Thinking { text, signature, is_redacted } => Shape::Thinking {
            is_signed: Fill::from_text(signature) == Fill::Filled,
            is_garbled: !is_redacted && (!text.is_string() || text.has_lone_surrogate()),
        },
        ContentBlock::Call { side, id, name, input, caller } => {
            let name_len = name.char_count();
            Shape::Call {
                side,
                id: Id::from_call(id),
                has_legal_id: id.is_plain_word(),
                name_len,
                has_legal_name: name_len > 0,
                has_legal_input: input.is_object(),
                is_question: name.is_any(&QUESTION_TOOLS),
                has_caller: caller.get("tool_id").is_present(),
            }
        }
        ContentBlock::Result { side, call_id, content, status, is_error } => {
            let is_empty = content.is_nullish()
                || content.raw() == b"\"\""
                || (content.is_array() && content.items().next().is_none());
            Shape::Result { side, id: Id::from_call(call_id), status, is_error, is_empty }
        }
        ContentBlock::ToolReference { name } => Shape::ToolReference { name: Id::from_value(name) },
        ContentBlock::Summary => Shape::Summary,
        ContentBlock::Malformed => Shape::Malformed,
        ContentBlock::Unknown => Shape::Unknown,
    }
}
