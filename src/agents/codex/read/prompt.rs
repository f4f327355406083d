//! Tells what a person typed from what Codex sends in their name. One message can hold both, so each part is judged.

use super::response;
use crate::import::item::{Items, Origin, Part};
use crate::import::markup;
use crate::jsonl::Value;

const CONTEXT_TAGS: [&str; 3] = ["environment_context", "user_instructions", "recommended_plugins"];
const CONTEXT_OPENINGS: [&str; 3] = [
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec processes",
    "Warning: Your account was flagged",
];
const INJECTED_TAGS: [&str; 8] = [
    "agent_message_board_notification",
    "codex_internal_context",
    "hook_prompt",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_action",
    "user_shell_command",
];
const SUMMARY_OPENING: &str = "Another language model started to solve this problem";

/// The app and editors put what is attached or open before one of these headings, and what was typed after it.
const REQUEST_HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];

pub fn add(items: &mut Items, message: Value) {
    let [content, metadata] = message.pick(["content", "internal_chat_message_metadata_passthrough"]);
    let is_image = |part: Value| part.get("type").is("input_image");
    let has_image = content.items().any(is_image);
    let mut labels = metadata.get("content_item_kinds").items();
    if let Some(text) = content.text() {
        add_text(items, text, None);
    }
    for value in content.items() {
        let label = labels.next().and_then(Value::text);
        match response::part(items, value) {
            Some(part) if !value.get("text").is_present() => items.user(Origin::Human, part),
            Some(Part::Text(text)) if !(has_image && is_image_tag(&text)) => add_text(items, text, label.as_deref()),
            _ => {}
        }
    }
}

fn is_image_tag(text: &str) -> bool {
    text == "</image>" || text == "<image>" || (text.starts_with("<image name=") && text.ends_with('>'))
}

fn add_text(items: &mut Items, text: String, label: Option<&str>) {
    let origin = match label {
        Some(label) if label.starts_with("user.") => Some(Origin::Human),
        Some("compaction.summary") => Some(Origin::Summary),
        Some(label) if label.starts_with("agents_md.") || label.starts_with("environments.") => None,
        Some("unknown") | None => origin_by_shape(&text),
        Some(_) => origin_by_shape(&text).map(|_| Origin::Automation),
    };
    match (origin, (origin == Some(Origin::Human)).then(|| split_request(&text)).flatten()) {
        (_, Some((attachments, typed))) if !typed.trim().is_empty() => {
            items.user(Origin::Automation, Part::Text(attachments.to_owned()));
            items.user(Origin::Human, Part::Text(typed.to_owned()));
        }
        (Some(origin), _) => items.user(origin, Part::Text(text)),
        (None, _) => items.has_context = true,
    }
}

/// What is attached, and what was typed. The attachments open with a heading such as `# Diff comments:`, or with an
/// element such as `<in-app-browser-context>`. Their names keep changing, so only that form is looked for.
fn split_request(text: &str) -> Option<(&str, &str)> {
    let first_line = text.trim_start().lines().next()?.trim_end();
    let is_section = first_line.starts_with("# ") && first_line.ends_with(':');
    (is_section || markup::leading(text).is_some()).then_some(())?;
    let splits = REQUEST_HEADINGS.iter().filter_map(|heading| text.split_once(&format!("\n{heading}")));
    splits.min_by_key(|(attachments, _)| attachments.len())
}

/// Who wrote `text`, judged by its form. `None` for context that the harness added, which is not imported.
fn origin_by_shape(text: &str) -> Option<Origin> {
    let (text, tag) = (text.trim(), markup::whole(text).unwrap_or_default());
    let is_agents_md = text.starts_with("# AGENTS.md instructions") && text.ends_with("</INSTRUCTIONS>");
    if is_agents_md || CONTEXT_TAGS.contains(&tag) || CONTEXT_OPENINGS.iter().any(|opening| text.starts_with(opening)) {
        None
    } else if INJECTED_TAGS.contains(&tag) || tag.starts_with("external_") {
        Some(Origin::Automation)
    } else if text.starts_with(SUMMARY_OPENING) {
        Some(Origin::Summary)
    } else {
        Some(Origin::Human)
    }
}
