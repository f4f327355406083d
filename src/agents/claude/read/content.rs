//! Converts the content blocks of a Claude Code record to import items.

use super::{attachment, prompt};
use crate::agents::claude::{ContentBlock, Record, RecordKind, Side};
use crate::import::Options;
use crate::import::item::{Item, Items, Loss, Origin, Part, push_part};
use crate::jsonl::{Kind, Value};

pub fn record_items(record: &Record, options: Options) -> Vec<Item> {
    let mut flags = record.flags;
    if record.kind == RecordKind::Queued {
        // The client queues its own notifications too, and those must not count as the user's prompts.
        let [mode, is_meta] = record.body.pick(["commandMode", "isMeta"]);
        flags.is_meta |= is_meta.is_true() || !(mode.is_nullish() || mode.is("prompt"));
    }
    let content = record.content;
    let origin = match record.kind {
        RecordKind::Mention | RecordKind::NonMessage => return attachment::items(record, options),
        RecordKind::Assistant => None,
        _ if flags.is_summary => Some(Origin::Summary),
        _ if flags.is_meta => Some(Origin::Automation),
        _ => Some(Origin::Human),
    };
    let mut items = Items::new(options);
    let add_text = |items: &mut Items, text: Value| match (text.text(), origin) {
        (Some(text), Some(origin)) => prompt::add(items, origin, text),
        (Some(text), None) => items.assistant(text),
        (None, _) => {}
    };

    add_text(&mut items, content);
    for block in content.items() {
        match (ContentBlock::new(block), origin) {
            (ContentBlock::Text { text, .. }, _) => add_text(&mut items, text),
            (ContentBlock::Media { is_image, data, .. }, _) => {
                let media = if is_image { items.image(data) } else { items.document() };
                items.add(origin, media);
            }
            (ContentBlock::Thinking { text, .. }, None) => items.thinking(text),
            (ContentBlock::Call { side: Side::Client, id, name, input, .. }, None) => {
                items.call(id, name.text_or_empty(), input);
            }
            (ContentBlock::Result { side: Side::Client, call_id, content, is_error, .. }, _) => {
                let parts = result_parts(&mut items, content);
                items.result(call_id, parts, is_error);
            }
            // This is a server tool call. Its result is encrypted, or in a form that only the same API reads.
            (ContentBlock::Call { name, input, .. }, None) => {
                items.call_as_text(&name.text_or_empty(), input);
            }
            _ if block.get("type").is("redacted_thinking") => items.lose(Loss::Unmapped),
            _ => {
                let omitted = items.unmapped();
                items.add(origin, omitted);
            }
        }
    }
    if origin == Some(Origin::Human) {
        items.mark_lone_document();
    }
    items.finish_message()
}

/// Converts the content of a tool result. Cursor's reader uses this too, because its flat exports hold results of the
/// same shape.
pub fn result_parts(items: &mut Items, content: Value) -> Vec<Part> {
    let mut parts = Vec::new();
    match content.kind() {
        Kind::Missing | Kind::Null | Kind::Array => {}
        _ => parts.push(Part::Text(content.to_display_text())),
    }
    for block in content.items() {
        let part = match ContentBlock::new(block) {
            ContentBlock::Text { text, .. } => text.into(),
            ContentBlock::Media { is_image: true, data, .. } => items.image(data),
            ContentBlock::Media { .. } => items.document(),
            ContentBlock::Malformed if !block.is_nullish() => Part::Text(block.to_display_text()),
            _ => items.unmapped(),
        };
        push_part(&mut parts, part);
    }
    parts
}
