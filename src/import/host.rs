//! Reads messages that the host program supplies. They have the same shape as the result of an import, and
//! `js/import/create.ts` has already checked that shape.

use super::item::{Item, Items, Origin, Part, push_part};
use super::reader::RawConversation;
use super::{Input, Options};
use crate::error::Result;
use crate::jsonl::Value;

pub fn read(input: &Input, options: Options) -> Result<RawConversation> {
    let mut gathered = RawConversation::default();
    gathered.dropped.records = input.records(|message| {
        let mut items = message_items(message, options);
        gathered.head.observe(&items);
        gathered.items.append(&mut items);
        true
    })?;
    Ok(gathered)
}

fn message_items(message: Value, options: Options) -> Vec<Item> {
    let mut items = Items::new(options);
    let [role, content, provenance] = message.pick(["role", "content", "provenance"]);
    let origin = match provenance.get("kind").text().as_deref() {
        None | Some("prompt") => Origin::Human,
        Some("compaction_summary") => Origin::Summary,
        Some(_) => Origin::Automation,
    };
    for block in content.items() {
        match block.get("type").text().as_deref() {
            Some("thinking") => items.thinking(block.get("text")),
            Some("tool_call") => {
                let name = block.get("name").text_or_empty();
                items.call(block.get("id"), name, block.get("args"));
            }
            Some("tool_result") => {
                let mut parts = Vec::new();
                for inner in block.get("content").items() {
                    push_part(&mut parts, text_or_image(&mut items, inner));
                }
                items.result(block.get("toolCallId"), parts, block.get("isError").is_true());
            }
            _ => {
                let part = text_or_image(&mut items, block);
                items.add(role.is("user").then_some(origin), part);
            }
        }
    }
    items.finish_message()
}

fn text_or_image(items: &mut Items, block: Value) -> Part {
    if block.get("type").is("image") {
        return items.image(block.get("data"));
    }
    block.get("text").into()
}
