//! A message of opencode 2.x.

use super::replay::{Content, Replay, add_synthetic};
use crate::image::Payload;
use crate::import::item::{Items, Loss, Origin, Part, push_part};
use crate::jsonl::Value;

/// `parts` is a reply's content, where that is saved in a table of its own.
pub fn add<'a>(replay: &mut Replay<'a>, id: String, type_: &str, message: Value, parts: Option<Content<'a>>) {
    replay.begin_message(id);
    let has_parts = parts.is_some();
    let mut content = parts.unwrap_or_else(|| Content::new(replay.options));
    let [text, metadata] = message.pick(["text", "metadata"]);
    let items = &mut content.items;
    match type_ {
        "user" => add_prompt(items, text, message.get("files")),
        "assistant" if has_parts => {}
        "assistant" => {
            for part in message.get("content").items() {
                add_part(&mut content, &part.get("type").text().unwrap_or_default(), part.get("id"), part);
            }
        }
        "synthetic" | "skill" => add_synthetic(items, text),
        // A synthetic message repeats a command that ran in the background.
        "shell" if !metadata.get("background").is_true() => {
            let output = message.get("output");
            items.shell_command(message.get("command"), output.get("output").or(output));
        }
        "compaction" if message.get("status").is("completed") => {
            items.user_text(Origin::Summary, message.get("summary"));
            return replay.compact(metadata.get("keepID").text().as_deref(), content.take());
        }
        "shell" | "compaction" | "system" | "idle" => {}
        _ if type_.ends_with("-switched") => {}
        _ => items.lose(Loss::Unmapped),
    }
    replay.add(content.take());
}

fn add_prompt(items: &mut Items, text: Value, files: Value) {
    let is_text = |file: &Value| {
        let media_type = file.get("mime").text().unwrap_or_default();
        media_type.starts_with("text/") || media_type == "application/x-directory"
    };
    items.user_text(Origin::Human, text);
    for [media_type, data] in files.items().filter(|file| !is_text(file)).map(|file| file.pick(["mime", "data"])) {
        items.file(media_type, data).into_iter().for_each(|file| items.user(Origin::Human, file));
    }
    for [name, data] in files.items().filter(is_text).map(|file| file.pick(["name", "data"])) {
        let contents = Payload::unwrapped(&data.bytes().unwrap_or_default()).decode();
        let (name, contents) = (name.text().unwrap_or_default(), String::from_utf8_lossy(&contents));
        items.user(Origin::Automation, Part::Text(format!("[attached file: {name}]\n{contents}")));
    }
    items.mark_lone_document();
}

pub fn add_part(content: &mut Content, type_: &str, call_id: Value, part: Value) {
    let [text, name, state] = part.pick(["text", "name", "state"]);
    match type_ {
        "text" => content.items.assistant(Part::Text(text.text().unwrap_or_default())),
        "reasoning" => content.items.thinking(text),
        "tool" => content.add_tool(call_id, name, state, |items| output(items, state)),
        _ => content.items.lose(Loss::Unmapped),
    }
}

fn output(items: &mut Items, state: Value) -> Vec<Part> {
    let mut parts: Vec<_> = state.get("error").get("message").text().map(Part::Text).into_iter().collect();
    for [text, media_type, uri] in state.get("content").items().map(|part| part.pick(["text", "mime", "uri"])) {
        match text.text() {
            Some(text) if parts.is_empty() => parts.push(Part::Text(text)),
            Some(text) => push_part(&mut parts, Part::Text(text)),
            None => items.file(media_type, uri).into_iter().for_each(|file| push_part(&mut parts, file)),
        }
    }
    parts
}
