//! Imports the content that a user attaches to a prompt, with `@` or by selecting it in an editor. Claude Code saves
//! each attachment as a separate record.

use crate::agents::claude::{Record, RecordKind};
use crate::import::Options;
use crate::import::item::{Item, Items, Origin};
use crate::jsonl::Value;

/// The attachment types that come from the user. All other types are context that the client adds.
const ATTACHED: [&str; 5] = ["directory", "file", "mcp_resource", "pdf_reference", "selected_lines_in_ide"];

pub fn is_attached(record: &Record) -> bool {
    if !matches!(record.kind, RecordKind::Mention | RecordKind::NonMessage) {
        return false;
    }
    let type_ = record.value.get("attachment").get("type");
    type_.is_any(&ATTACHED)
}

pub fn items(record: &Record, options: Options) -> Vec<Item> {
    let attachment = record.value.get("attachment");
    let [type_, content] = attachment.pick(["type", "content"]);
    let name = attachment.first_of(["filename", "path", "uri"]).text_or_empty();
    let mut items = Items::new(options);
    match &*type_.bytes_or_empty() {
        b"file" => add_file(&mut items, &name, content),
        b"mcp_resource" => {
            for resource in content.get("contents").items() {
                add_text(&mut items, &name, resource.get("text"));
            }
        }
        b"pdf_reference" => items.document_in_prompt(),
        _ => add_text(&mut items, &name, content),
    }
    items.all
}

/// Adds an attached file. `content` is the output of the client's `Read` tool for that file.
fn add_file(items: &mut Items, name: &str, content: Value) {
    let [type_, file] = content.pick(["type", "file"]);
    match &*type_.bytes_or_empty() {
        b"text" => add_text(items, name, file.get("content")),
        b"notebook" => add_notebook(items, name, file.get("cells")),
        b"image" => {
            let image = items.image(file.get("base64"));
            items.push(Item::Attachment(image));
        }
        b"pdf" => items.document_in_prompt(),
        _ => items.unmapped_in_prompt(),
    }
}

fn add_notebook(items: &mut Items, name: &str, cells: Value) {
    items.attached_text(name, "");
    for cell in cells.items() {
        items.user(Origin::Automation, cell.get("source"));
        for output in cell.get("outputs").items() {
            let [text, image] = output.pick(["text", "image"]);
            items.user(Origin::Automation, text);
            if !image.is_nullish() {
                let image = items.image(image.get("image_data"));
                items.user(Origin::Automation, image);
            }
        }
    }
}

fn add_text(items: &mut Items, name: &str, text: Value) {
    match text.text() {
        Some(text) => items.attached_text(name, &text),
        None => items.unmapped_in_prompt(),
    }
}
