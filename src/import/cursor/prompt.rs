//! Takes what a person typed out of the context that Cursor wraps around it.

use crate::import::item::{Items, Origin, Part};
use crate::import::{markup, time};
use crate::jsonl::Value;

const WRAPPERS: [&str; 21] = [
    "additional_data",
    "agent_skills",
    "agent_transcripts",
    "attached_files",
    "available_subagent_types",
    "context",
    "cursor_commands",
    "dynamic_tool_catalog",
    "external_links",
    "git_status",
    "image_files",
    "manually_attached_skills",
    "mcp_file_system",
    "open_and_recently_viewed_files",
    "rules",
    "system-communication",
    "system_reminder",
    "task_notification",
    "timestamp",
    "uploaded_documents",
    "user_info",
];

/// Prompts that Cursor sends itself, straight after the opening tag.
const INJECTED_OPENINGS: [&str; 2] =
    ["The above subagent result is already visible", "Briefly inform the user about the task result"];

/// Text that is not known to be Cursor's may be the person's, so then the whole of it is kept.
pub fn add(items: &mut Items, text: &str, time: &mut Option<i64>) {
    let mut images = 0;
    let rest = skip_wrappers(text, time, &mut images);
    let query = rest.strip_prefix("<user_query>").and_then(|query| query.rsplit_once("</user_query>"));
    if query.is_none() && !rest.is_empty() {
        return items.user(Origin::Human, Part::Text(text.to_owned()));
    }
    let (query, after) = query.unwrap_or_default();
    items.has_context |= rest.is_empty() && !text.trim().is_empty();
    for _ in 0..images {
        let placeholder = items.image(Value::default());
        items.user(Origin::Human, placeholder);
    }
    let is_injected = INJECTED_OPENINGS.iter().any(|opening| query.starts_with(opening));
    for typed in [query, skip_wrappers(after, time, &mut 0)] {
        items.user(if is_injected { Origin::Automation } else { Origin::Human }, Part::Text(typed.to_owned()));
    }
}

fn skip_wrappers<'a>(mut text: &'a str, time: &mut Option<i64>, images: &mut usize) -> &'a str {
    loop {
        text = text.trim_start();
        if let Some(rest) = text.strip_prefix("[Image]") {
            *images += 1;
            text = rest;
        } else if let Some(element) = markup::leading(text).filter(|element| WRAPPERS.contains(&element.name)) {
            if element.name == "timestamp" {
                *time = time.or_else(|| time::of_prose(element.inner.trim()));
            }
            text = element.rest;
        } else {
            return text;
        }
    }
}
