//! Decides which saved items Codex sends, as of release 0.177.4.
//!
//! Codex skips a record that it cannot parse, and filters out some items from the other records. Compactions work
//! differently: one item that Codex cannot parse makes it skip the whole compaction, and it does not filter a
//! compaction's items.

use crate::jsonl::Value;

/// The types of content parts, each with the field that must hold a string.
type PartTypes = &'static [(&'static str, &'static str)];

const IN_MESSAGE: PartTypes = &[
    ("input_text", "text"),
    ("output_text", "text"),
    ("input_image", "image_url"),
    ("input_image", "file_id"),
    ("input_audio", "audio_url"),
];
const IN_OUTPUT: PartTypes = &[
    ("input_text", "text"),
    ("input_image", "image_url"),
    ("input_image", "file_id"),
    ("input_audio", "audio_url"),
    ("encrypted_content", "encrypted_content"),
];
const IN_AGENT_MESSAGE: PartTypes = &[("input_text", "text"), ("encrypted_content", "encrypted_content")];
const IN_SUMMARY: PartTypes = &[("summary_text", "text")];
const IN_REASONING: PartTypes = &[("reasoning_text", "text"), ("text", "text")];

fn is_list_of(list: Value, types: PartTypes) -> bool {
    let is_known =
        |part: Value| types.iter().any(|&(type_, field)| part.get("type").is(type_) && has_strings(part, &[field]));
    list.is_array() && list.items().all(is_known)
}

fn has_strings(object: Value, strings: &[&str]) -> bool {
    strings.iter().all(|key| object.get(key).is_string())
}

/// Returns whether Codex can parse the item, or `None` if Codex does not send items of that type.
pub fn is_parsable(item: Value) -> Option<bool> {
    let [type_, id, content, output] = item.pick(["type", "id", "content", "output"]);
    let has_output = || output.is_string() || is_list_of(output, IN_OUTPUT);
    let has_fields = match &*type_.bytes()? {
        b"message" => {
            let phase = item.get("phase");
            let has_known_phase = phase.is_nullish() || phase.is_any(&["commentary", "final_answer"]);
            has_strings(item, &["role"]) && is_list_of(content, IN_MESSAGE) && has_known_phase
        }
        b"agent_message" => has_strings(item, &["author", "recipient"]) && is_list_of(content, IN_AGENT_MESSAGE),
        b"reasoning" => {
            is_list_of(item.get("summary"), IN_SUMMARY) && (content.is_nullish() || is_list_of(content, IN_REASONING))
        }
        b"function_call" => has_strings(item, &["call_id", "name", "arguments"]),
        b"function_call_output" => has_output(),
        b"custom_tool_call" => has_strings(item, &["call_id", "name", "input"]),
        b"custom_tool_call_output" => has_strings(item, &["call_id"]) && has_output(),
        b"local_shell_call" => has_strings(item, &["status"]) && item.get("action").get("type").is("exec"),
        b"tool_search_call" => has_strings(item, &["execution"]) && item.get("arguments").is_present(),
        b"tool_search_output" => has_strings(item, &["status", "execution"]) && item.get("tools").is_array(),
        b"image_generation_call" => has_strings(item, &["status", "result"]),
        b"compaction" | b"compaction_summary" => has_strings(item, &["encrypted_content"]),
        b"additional_tools" => has_strings(item, &["role"]) && item.get("tools").is_array(),
        b"web_search_call" | b"context_compaction" | b"configuration_update" => true,
        _ => return None,
    };
    Some(has_fields && (id.is_nullish() || id.is_string()) && !item.has_lone_surrogate())
}

/// Returns whether Codex sends the item of a `response_item` record that has this `metadata`.
pub fn is_sent(item: Value, metadata: Value) -> bool {
    let [type_, role] = item.pick(["type", "role"]);
    let is_filtered = (type_.is("message") && role.is("system"))
        || (type_.is("configuration_update") && !metadata.get("harness_authored_configuration").is_true());
    !is_filtered && is_parsable(item) == Some(true)
}
