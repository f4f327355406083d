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
const INJECTED_TAGS: [&str; 9] = [
    "agent_message_board_notification",
    "codex_delegation",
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
    // The tags around a picture stay when a repair takes the picture out.
    let has_image_tags = content.items().any(|part| part.get("type").is("input_image"))
        || content.items().skip(1).any(|part| part.get("text").is("</image>"));
    let mut labels = metadata.get("content_item_kinds").items();
    if let Some(text) = content.text() {
        add_text(items, text, None);
    }
    for value in content.items() {
        let label = labels.next().and_then(Value::text);
        match response::part(items, value) {
            part if !value.get("text").is_present() => items.user(Origin::Human, part),
            Part::Text(text) if !(has_image_tags && is_image_tag(&text)) => add_text(items, text, label.as_deref()),
            _ => {}
        }
    }
    items.mark_lone_document();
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
        Some(_) if origin_by_shape(&text).is_none() => None,
        Some(_) => Some(Origin::Automation),
    };
    let request = if origin == Some(Origin::Human) { split_request(&text) } else { None };
    match (origin, request) {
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
    let is_section =
        first_line.starts_with('#') && first_line.trim_start_matches('#').starts_with(' ') && first_line.ends_with(':');
    if !is_section && markup::leading(text).is_none() {
        return None;
    }
    let splits = REQUEST_HEADINGS.iter().filter_map(|heading| text.split_once(&format!("\n{heading}")));
    splits.min_by_key(|(attachments, _)| attachments.len())
}

/// The prompt that this event displays, if its item has been taken for context.
pub fn typed_like_context(event: Value) -> Option<String> {
    let [type_, kind, message] = event.pick(["type", "kind", "message"]);
    // Early releases have such an event for their context too, with another kind.
    if !type_.is("user_message") || !(kind.is_nullish() || kind.is("plain")) {
        return None;
    }
    message.text().filter(|text| origin_by_shape(text).is_none())
}

/// Who wrote `text`, judged by its form. `None` for context that the harness added, which is not imported.
fn origin_by_shape(text: &str) -> Option<Origin> {
    let (text, tag) = (text.trim(), markup::whole(text).unwrap_or_default());
    let is_agents_md = text.starts_with("# AGENTS.md instructions") && text.ends_with("</INSTRUCTIONS>");
    // Codex's own warnings are one line each. More is a person asking about one.
    let is_warning = CONTEXT_OPENINGS.iter().any(|opening| text.starts_with(opening)) && !text.contains('\n');
    if is_agents_md || is_warning || CONTEXT_TAGS.contains(&tag) {
        None
    } else if INJECTED_TAGS.contains(&tag) || tag.starts_with("external_") {
        Some(Origin::Automation)
    } else if text.starts_with(SUMMARY_OPENING) {
        Some(Origin::Summary)
    } else {
        Some(Origin::Human)
    }
}
