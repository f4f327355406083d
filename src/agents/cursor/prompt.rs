//! Separates the text that the user typed from the context that Cursor wraps around it.

use crate::import::item::{Items, Origin};
use crate::import::markup;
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

/// A prompt that Cursor sends itself has one of these texts directly after `<user_query>`.
const INJECTED_OPENINGS: [&str; 2] =
    ["The above subagent result is already visible", "Briefly inform the user about the task result"];

/// The contents of consecutive wrapper elements, and the text that follows them.
#[derive(Default)]
struct Wrapped<'a> {
    rest: &'a str,
    time: Option<i64>,
    images: usize,
    documents: usize,
    notifications: Vec<&'a str>,
}

/// Adds a prompt to `items`. If `text` is not in Cursor's known form, the user may have typed any of it, so all of it
/// is kept.
pub fn add(items: &mut Items, text: &str, time: &mut Option<i64>) {
    let before = unwrap(text);
    *time = time.or(before.time);
    let query = before.rest.strip_prefix("<user_query>").and_then(split_query);
    if query.is_none() && !before.rest.is_empty() {
        return items.user(Origin::Human, text);
    }
    let (query, after) = query.unwrap_or_default();
    *time = time.or(after.time);
    items.has_context |= before.rest.is_empty() && !text.trim().is_empty();
    for notification in before.notifications {
        items.user(Origin::Automation, notification);
    }
    for _ in 0..before.documents {
        items.document_in_prompt();
    }
    for _ in 0..before.images {
        let omitted = items.image(Value::default());
        items.user(Origin::Human, omitted);
    }
    let is_injected = INJECTED_OPENINGS.iter().any(|opening| query.starts_with(opening));
    for typed in [query, after.rest] {
        items.user(if is_injected { Origin::Automation } else { Origin::Human }, typed);
    }
}

/// Splits `text` at the first `</user_query>` if only wrappers follow it, and otherwise at the last. Both the query and
/// the wrappers may quote that tag.
fn split_query(text: &str) -> Option<(&str, Wrapped<'_>)> {
    const CLOSE: &str = "</user_query>";
    let (first, last) = text.split_once(CLOSE).zip(text.rsplit_once(CLOSE))?;
    let (query, after) = if unwrap(first.1).rest.is_empty() { first } else { last };
    Some((query, unwrap(after)))
}

fn unwrap(text: &str) -> Wrapped<'_> {
    let mut wrapped = Wrapped { rest: text, ..Wrapped::default() };
    loop {
        let text = wrapped.rest.trim_start();
        if let Some(rest) = text.strip_prefix("[Image]") {
            wrapped.images += 1;
            wrapped.rest = rest;
        } else if let Some(element) = markup::leading(text).filter(|element| WRAPPERS.contains(&element.name)) {
            match element.name {
                "timestamp" => wrapped.time = wrapped.time.or_else(|| super::timestamp::parse(element.inner.trim())),
                "uploaded_documents" => wrapped.documents += 1,
                "task_notification" => wrapped.notifications.push(&text[..text.len() - element.rest.len()]),
                _ => {}
            }
            wrapped.rest = element.rest;
        } else {
            return Wrapped { rest: text, ..wrapped };
        }
    }
}
