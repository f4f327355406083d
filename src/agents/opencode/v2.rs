//! Converts a message of opencode 2.x into import items.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::replay::{Content, SessionReplay, add_synthetic};
use crate::image::Payload;
use crate::import::item::{Items, Origin, Part, is_image, push_part};
use crate::jsonl::Value;

/// Looks up, by hash, the bytes that the `experimental.media_blob` setting has moved out of a message.
pub type Blobs<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// Adds one message to `replay`. `parts` is a reply's content, if that was saved in a separate table.
pub fn add(replay: &mut SessionReplay, id: String, type_: &str, message: Value, parts: Option<Content>, blobs: Blobs) {
    replay.begin_message(id);
    let has_parts = parts.is_some();
    let mut content = parts.unwrap_or_else(|| Content::new(replay.options));
    let [text, metadata] = message.pick(["text", "metadata"]);
    let items = &mut content.items;
    match type_ {
        "user" => add_prompt(items, message, blobs),
        "assistant" if has_parts => {}
        "assistant" => {
            for part in message.get("content").items() {
                add_part(&mut content, &part.get("type").text_or_empty(), part.get("id"), part, blobs);
            }
        }
        "synthetic" | "skill" => add_synthetic(items, text),
        // A command that ran in the background is skipped, because a synthetic message repeats it.
        "shell" if !metadata.get("background").is_true() => {
            let output = message.get("output");
            items.shell_command(message.get("command"), output.get("output").or(output));
        }
        "compaction" if message.get("status").is("completed") => {
            let first_kept = metadata.get("keepID").text();
            items.user(Origin::Summary, message.get("summary"));
            // opencode also saves the kept turns as text. That text is needed only if their own messages are missing.
            if !items.all.is_empty() && !first_kept.as_deref().is_some_and(|id| replay.has_message(id)) {
                items.user(Origin::Summary, metadata.get("recent").or(message.get("recent")));
            }
            return replay.compact(first_kept.as_deref(), content.take());
        }
        "location-switched" => {
            if let Some(folder) = message.get("location").get("directory").non_empty_text() {
                items.user(Origin::Automation, format!("[new working folder: {folder}]"));
            }
        }
        "shell" | "compaction" | "system" | "idle" => {}
        _ if type_.ends_with("-switched") => {}
        _ => items.unmapped_in_prompt(),
    }
    replay.add(content.take());
}

fn add_prompt(items: &mut Items, message: Value, blobs: Blobs) {
    let [text, files, skills] = message.pick(["text", "files", "skills"]);
    let is_text = |file: &Value| {
        let media_type = file.get("mime").text_or_empty();
        media_type.starts_with("text/") || media_type == "application/x-directory"
    };
    for skill in skills.items() {
        items.user(Origin::Automation, skill.get("text"));
    }
    items.user(Origin::Human, text);
    for other in files.items().filter(|file| !is_text(file)) {
        let part = media(items, other, blobs);
        items.user(Origin::Human, part);
    }
    for file in files.items().filter(is_text) {
        if let Some(base64) = base64_of(file, blobs) {
            let contents = Payload::unwrapped(&base64).decode();
            items.attached_text(&file.get("name").text_or_empty(), &String::from_utf8_lossy(&contents));
        } else {
            items.document_in_prompt();
        }
    }
    items.mark_lone_document();
}

fn media(items: &mut Items, file: Value, blobs: Blobs) -> Part {
    if is_image(file.get("mime")) { items.image_with(|| base64_of(file, blobs)) } else { items.document() }
}

/// Returns a file's contents, as base64 or as a `data:` URL.
fn base64_of<'a>(file: Value<'a>, blobs: Blobs) -> Option<Cow<'a, [u8]>> {
    let saved = file.first_of(["data", "uri"]).bytes()?;
    match saved.strip_prefix(b"media:") {
        Some(hash) => Some(BASE64_STANDARD.encode(blobs(str::from_utf8(hash).ok()?)?).into_bytes().into()),
        None => Some(saved),
    }
}

pub fn add_part(content: &mut Content, type_: &str, call_id: Value, part: Value, blobs: Blobs) {
    let [text, name, state] = part.pick(["text", "name", "state"]);
    match type_ {
        "text" => content.items.assistant(text),
        "reasoning" => content.items.thinking(text),
        "tool" => content.add_tool(call_id, name, state, |items| output(items, state, blobs)),
        _ => content.items.unmapped_in_reply(),
    }
}

fn output(items: &mut Items, state: Value, blobs: Blobs) -> Vec<Part> {
    let mut parts: Vec<_> = state.get("error").get("message").text().map(Part::Text).into_iter().collect();
    for part in state.get("content").items() {
        match part.get("text").text() {
            Some(text) if parts.is_empty() => parts.push(Part::Text(text)),
            Some(text) => push_part(&mut parts, Part::Text(text)),
            None => push_part(&mut parts, media(items, part, blobs)),
        }
    }
    parts
}
