//! Separates the user's prompts from text that Codex injects with the user role. One message can hold both, so each
//! content part is classified separately.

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

/// The Codex app and editor extensions put attachments and open files before one of these headings, and the user's
/// prompt after it.
const REQUEST_HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];

/// Adds the parts of a message with the user role to `items`, each with its origin.
pub fn add(items: &mut Items, message: Value) {
    let [content, metadata] = message.pick(["content", "internal_chat_message_metadata_passthrough"]);
    // Also look for a closing tag, because the `<image>` tags stay when a repair removes the image between them.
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
            items.user(Origin::Automation, attachments);
            items.user(Origin::Human, typed);
        }
        (Some(origin), _) => items.user(origin, text),
        (None, _) => items.has_context = true,
    }
}

/// Splits a message into its attachments and the user's prompt. The attachments start with a heading such as `# Diff
/// comments:`, or with an element such as `<in-app-browser-context>`. Those names change between releases, so any
/// heading or element is accepted.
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

/// Returns the prompt in a `user_message` event, if its text looks like injected context. The event proves that the
/// user wrote it, although the matching item may have been skipped as context.
pub fn prompt_resembling_context(event: Value) -> Option<String> {
    let [type_, kind, message] = event.pick(["type", "kind", "message"]);
    // Early releases also write this event for injected context, but with a different `kind`.
    if !type_.is("user_message") || !(kind.is_nullish() || kind.is("plain")) {
        return None;
    }
    message.text().filter(|text| origin_by_shape(text).is_none())
}

/// Guesses from its form who wrote `text`. Returns `None` for context that Codex added, which is not imported.
fn origin_by_shape(text: &str) -> Option<Origin> {
    let tag = markup::whole(text).unwrap_or_default();
    let text = text.trim();
    let is_agents_md = text.starts_with("# AGENTS.md instructions") && text.ends_with("</INSTRUCTIONS>");
    // Each of Codex's warnings is a single line. A longer text is a user asking about the warning.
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
