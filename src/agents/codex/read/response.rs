//! Converts items of OpenAI's Responses API, as saved in a rollout, to the agent-neutral items that an import uses.

use super::prompt;
use crate::import::Options;
use crate::import::item::{Item, Items, Loss, Origin, Part, push_part};
use crate::jsonl::{Kind, Parser, Value};

/// The `Output:` line that ends a tool output's header must be among this many first lines.
const HEADER_LINES: usize = 8;

pub fn is_encrypted_summary(item: Value) -> bool {
    item.get("type").is_any(&["compaction", "context_compaction", "compaction_summary"])
}

pub fn items(item: Value, options: Options) -> Vec<Item> {
    let [type_, role, content, call_id] = item.pick(["type", "role", "content", "call_id"]);
    let mut items = Items::new(options);
    let result = |parts, is_error| Item::Result { call_id: call_id.text_or_empty(), parts, is_error, continues: true };
    match &*type_.bytes_or_empty() {
        b"message" if role.is("user") => {
            prompt::add(&mut items, item);
            return items.finish_message();
        }
        b"message" if role.is("assistant") => {
            for part in parts(&mut items, content) {
                items.assistant(part);
            }
            return items.finish_message();
        }
        b"agent_message" => return agent_message(content, options),
        b"function_call_output" if call_id.is_nullish() => return agent_message(item.get("output"), options),
        b"reasoning" => {
            let mut texts = Vec::new();
            for part in item.get("summary").items().chain(content.items()) {
                push_part(&mut texts, part.get("text").into());
            }
            match texts.pop() {
                Some(Part::Text(text)) => items.assistant(Part::Thinking(text)),
                _ => items.lose(Loss::Unmapped),
            }
        }
        b"function_call" => items.call(call_id, tool_name(item), item.get("arguments")),
        b"custom_tool_call" => items.call(call_id, tool_name(item), item.get("input")),
        b"local_shell_call" => {
            items.call(call_id.or(item.get("id")), "local_shell", item.get("action"));
        }
        b"tool_search_call" if call_id.is_nullish() => {
            items.call_as_text("tool_search", item.get("arguments"));
        }
        b"tool_search_call" => items.call(call_id, "tool_search", item.get("arguments")),
        b"web_search_call" => items.call_as_text("web_search", item.get("action")),
        b"function_call_output" | b"custom_tool_call_output" => {
            let (parts, is_error) = output(&mut items, item.get("output"));
            items.push(result(parts, is_error));
        }
        b"tool_search_output" if !call_id.is_nullish() => {
            items.push(result(vec![Part::Text(item.get("tools").to_compact_json())], false));
        }
        b"image_generation_call" => {
            items.call_as_text("image_generation", item.get("revised_prompt"));
            let image = items.image(item.get("result"));
            items.assistant(image);
        }
        // Codex's own instructions and state are not imported.
        b"message" if role.is_any(&["developer", "system"]) => {}
        b"additional_tools" | b"configuration_update" | b"compaction_trigger" | b"ghost_snapshot" | b"other" => {}
        _ if is_encrypted_summary(item) => items.lose(Loss::Summary),
        _ => items.unmapped_in_reply(),
    }
    items.all
}

/// Returns a call's tool name. Providers allow no dot in a name, so any namespace is joined with `__`, as in the names
/// of MCP tools.
fn tool_name(call: Value) -> String {
    let [namespace, name] = call.pick(["namespace", "name"]).map(Value::text_or_empty);
    if namespace.is_empty() { name } else { format!("{}__{name}", namespace.trim_end_matches('_')) }
}

/// Converts one content part of a message or a tool output.
pub fn part(items: &mut Items, part: Value) -> Part {
    let [type_, text, url] = part.pick(["type", "text", "image_url"]);
    match &*type_.bytes_or_empty() {
        b"input_text" | b"output_text" | b"text" => text.into(),
        b"refusal" => part.get("refusal").into(),
        b"input_image" | b"image" => items.image(url),
        b"input_file" => items.document(),
        _ => items.unmapped(),
    }
}

fn parts(items: &mut Items, content: Value) -> Vec<Part> {
    let mut parts = Vec::new();
    if let Some(text) = content.text() {
        push_part(&mut parts, Part::Text(text));
    }
    for value in content.items() {
        push_part(&mut parts, part(items, value));
    }
    parts
}

/// Converts the content of a message from another thread or agent.
pub fn agent_message(content: Value, options: Options) -> Vec<Item> {
    let mut items = Items::new(options);
    for part in parts(&mut items, content) {
        items.user(Origin::Automation, part);
    }
    if items.all.is_empty() {
        items.unmapped_in_prompt();
    }
    items.all
}

/// Returns whether the item is a message from another thread. The Codex app saves those as outputs with no call id.
pub fn is_thread_message(item: Value) -> bool {
    let [type_, call_id] = item.pick(["type", "call_id"]);
    type_.is("function_call_output") && call_id.is_nullish()
}

/// Returns a command's output without its header, which ends with the line `Output:`.
pub fn output_body(text: &str) -> &str {
    let mut end = 0;
    for line in text.split_inclusive('\n').take(HEADER_LINES) {
        end += line.len();
        if line == "Output:\n" {
            return &text[end..];
        }
    }
    text
}

/// Returns the parts of a tool output, and whether the call failed. Outputs have no error flag, so a failure is
/// inferred from the text.
fn output(items: &mut Items, output: Value) -> (Vec<Part>, bool) {
    let parts = match output.kind() {
        Kind::Missing | Kind::Null | Kind::Array => parts(items, output),
        _ => {
            let text = output.to_display_text();
            if let Some((inner, exit_code)) = unwrap_shell_output(&text) {
                return (vec![Part::Text(inner)], exit_code != 0);
            }
            vec![Part::Text(text)]
        }
    };
    let has_failed = matches!(parts.first(), Some(Part::Text(text)) if reports_failure(text));
    (parts, has_failed)
}

fn unwrap_shell_output(text: &str) -> Option<(String, i64)> {
    let mut parser = Parser::default();
    let [output, metadata] = parser.parse(text.as_bytes())?.pick(["output", "metadata"]);
    output.text().zip(metadata.get("exit_code").number())
}

/// Returns whether an output reports a failure. Only the header is searched for an exit code, because the command's own
/// output could contain anything.
fn reports_failure(text: &str) -> bool {
    let header = text.lines().take(HEADER_LINES).position(|line| line == "Output:").unwrap_or(0);
    let exit_code = |line: &str| {
        line.strip_prefix("Process exited with code ").or_else(|| line.strip_prefix("Exit code: "))?.parse::<i64>().ok()
    };
    text.strip_prefix("Script failed").is_some_and(|rest| rest.lines().next().is_none_or(str::is_empty))
        || text.starts_with("apply_patch verification failed")
        || text.lines().take(header).filter_map(exit_code).any(|code| code != 0)
}
