//! Converts an entry of a pi session into import items.

use crate::import::item::{Item, Items, Loss, Origin, Part, push_part};
use crate::import::{Options, markup};
use crate::jsonl::Value;

/// Says who wrote an entry's content. An edit replaces an entry's content and keeps its role.
pub enum EntryRole {
    User,
    /// An extension's message.
    Injected,
    Assistant,
    Result {
        call_id: String,
        is_error: bool,
    },
}

impl EntryRole {
    pub fn from_entry(entry: Value) -> Option<Self> {
        let [type_, message] = entry.pick(["type", "message"]);
        let [role, call_id, is_error] = message.pick(["role", "toolCallId", "isError"]);
        match &*if type_.is("message") { role } else { type_ }.bytes()? {
            b"user" => Some(Self::User),
            b"custom" if !type_.is("message") => None,
            b"custom" | b"hookMessage" | b"custom_message" => Some(Self::Injected),
            b"assistant" => Some(Self::Assistant),
            b"toolResult" => Some(Self::Result { call_id: call_id.text_or_empty(), is_error: is_error.is_true() }),
            _ => None,
        }
    }

    pub fn items(&self, content: Value, options: Options) -> Vec<Item> {
        let mut items = Items::new(options);
        let mut result = Vec::new();
        let mut add = |items: &mut Items, part| match (self, part) {
            (Self::User, Part::Text(text)) => add_prompt(items, &text),
            (Self::User, part) => items.user(Origin::Human, part),
            (Self::Injected, part) => items.user(Origin::Automation, part),
            (Self::Assistant, part) => items.assistant(part),
            (Self::Result { .. }, part) => push_part(&mut result, part),
        };
        if let Some(text) = content.text() {
            add(&mut items, Part::Text(text));
        }
        for block in content.items() {
            match (&*block.get("type").bytes_or_empty(), self) {
                (b"text", _) => add(&mut items, block.get("text").into()),
                (b"image", _) => {
                    let image = items.image(block.get("data"));
                    add(&mut items, image);
                }
                (b"thinking", _) if block.get("redacted").is_true() => items.lose(Loss::Unmapped),
                (b"thinking", Self::Assistant) => items.thinking(block.get("thinking")),
                (b"toolCall", Self::Assistant) => {
                    let [id, name, arguments] = block.pick(["id", "name", "arguments"]);
                    items.call(id, name.text_or_empty(), arguments);
                }
                _ => {
                    let omitted = items.unmapped();
                    add(&mut items, omitted);
                }
            }
        }
        if let Self::Result { call_id, is_error } = self {
            items.push(Item::Result { call_id: call_id.clone(), parts: result, is_error: *is_error, continues: false });
        }
        items.finish_message()
    }
}

/// Returns whether the entry is a reply that failed or was stopped. pi never sends such a reply, even if it has
/// content.
pub fn is_failed_reply(entry: Value) -> bool {
    let reason = entry.get("message").get("stopReason");
    reason.is_any(&["error", "aborted"])
}

pub fn entry_items(entry: Value, options: Options) -> Vec<Item> {
    let [type_, message] = entry.pick(["type", "message"]);
    let body = message.or(entry);
    if let Some(role) = EntryRole::from_entry(entry) {
        let mut items = role.items(body.get("content"), options);
        items.pop_if(|last| *last == Item::Lost(Loss::EmptyMessage) && is_failed_reply(entry));
        return items;
    }
    let mut items = Items::new(options);
    match &*body.get("role").or(type_).bytes_or_empty() {
        b"compaction" | b"compactionSummary" => items.user(Origin::Summary, body.get("summary")),
        b"branch_summary" | b"branchSummary" => items.user(Origin::Automation, body.get("summary")),
        b"bashExecution" if body.get("excludeFromContext").is_true() => {}
        b"bashExecution" => {
            items.shell_command(body.get("command"), body.get("output"));
            add_shell_status(&mut items, body);
        }
        b"system" => {}
        _ if type_.is("message") => items.unmapped_in_prompt(),
        _ => {}
    }
    items.all
}

/// Adds what pi tells the model about how a shell command ended.
fn add_shell_status(items: &mut Items, run: Value) {
    let [code, is_cancelled, is_truncated, path] = run.pick(["exitCode", "cancelled", "truncated", "fullOutputPath"]);
    let mut tell = |text: String| items.user(Origin::Automation, text);
    if is_cancelled.is_true() {
        tell("[cancelled]".to_owned());
    } else if let Some(code) = code.number::<i64>().filter(|&code| code != 0) {
        tell(format!("[exit code {code}]"));
    }
    if is_truncated.is_true()
        && let Some(path) = path.non_empty_text()
    {
        tell(format!("[the whole output: {path}]"));
    }
}

/// Adds a prompt, separating what the user typed from the attached files or skill text that pi puts before it.
fn add_prompt(items: &mut Items, text: &str) {
    let mut typed = text;
    while let Some((file, is_empty)) = leading_file(typed) {
        // The element for an image is empty, because the image is in a separate block.
        if !is_empty {
            items.user(Origin::Automation, file);
        }
        typed = &typed[file.len()..];
    }
    let skill = typed.strip_prefix("<skill name=\"").and_then(|rest| rest.split_once("\" location=\""));
    match skill.zip(typed.split_once("\n</skill>")) {
        Some(((name, _), (_, arguments))) => {
            items.user(Origin::Automation, &typed[..typed.len() - arguments.len()]);
            items.user(Origin::Human, format!("/skill:{name} {}", arguments.trim_start()));
        }
        None => items.user(Origin::Human, typed),
    }
}

/// Returns the `<file name="…">` element that `text` starts with, and whether it is empty.
fn leading_file(text: &str) -> Option<(&str, bool)> {
    const CLOSE: &str = "\n</file>";
    if !text.trim_start().starts_with("<file name=\"") {
        return None;
    }
    let element = markup::leading(text)?;
    // A text file's contents may include the closing tag, so look for the tag at the start of a line.
    let end =
        if element.inner.starts_with('\n') { text.find(CLOSE)? + CLOSE.len() } else { text.len() - element.rest.len() };
    Some((&text[..end], element.inner.is_empty()))
}
