//! Separates the text that the user typed from the text that Claude Code adds to user messages, such as reminders and
//! command output. The client wraps most of its own text in XML-like tags.

use crate::agents::claude::{Record, RecordKind};
use crate::import::item::{Item, Items, Origin};
use crate::import::markup;
use crate::jsonl::Value;

/// Tags for model context or command output that the conversation does not depend on. An import drops their text.
const CONTEXT_TAGS: [&str; 5] =
    ["system-reminder", "local-command-caveat", "local-command-stdout", "local-command-stderr", "ide_opened_file"];
/// Tags for text that the client adds and that the conversation may depend on. An import keeps it as automation.
const INJECTED_TAGS: [&str; 8] = [
    "bash-input",
    "bash-stdout",
    "bash-stderr",
    "ide_selection",
    "task-notification",
    "teammate-message",
    "user-memory-input",
    "user-prompt-submit-hook",
];

/// Adds a text block of a record of the given origin.
pub fn add(items: &mut Items, origin: Origin, text: String) {
    if origin == Origin::Summary {
        return items.user(origin, text);
    }
    if let Some(command) = slash_command(&text) {
        if origin == Origin::Human {
            return items.push(Item::Command(command));
        }
        return items.user(origin, command);
    }
    let mut rest = text.as_str();
    while let Some(element) = markup::leading(rest) {
        if INJECTED_TAGS.contains(&element.name) {
            // Text after a notification is part of the notification. Text after any other tag is the prompt.
            let injected =
                if element.name == "task-notification" { rest } else { &rest[..rest.len() - element.rest.len()] };
            items.user(Origin::Automation, injected);
            rest = &rest[injected.len()..];
        } else if CONTEXT_TAGS.contains(&element.name) {
            items.has_context = true;
            rest = element.rest;
        } else {
            break;
        }
    }
    let is_context =
        rest.starts_with("[Image: source: ") || rest.starts_with("Caveat: The messages below were generated");
    if origin == Origin::Automation && is_context {
        items.has_context = true;
    } else if matches!(rest.trim(), "[Request interrupted by user]" | "[Request interrupted by user for tool use]") {
        items.user(Origin::Automation, text);
    } else {
        items.user(origin, if rest.len() == text.len() { text } else { rest.to_owned() });
    }
}

/// Returns `/name args` if `text` holds only the tags that a slash command is saved as.
fn slash_command(text: &str) -> Option<String> {
    let mut name = None;
    let mut args = "";
    let mut rest = text;
    while let Some(element) = markup::leading(rest).filter(|element| element.name.starts_with("command-")) {
        match element.name {
            "command-name" => name = Some(element.inner.trim().trim_start_matches('/')),
            "command-args" => args = element.inner.trim(),
            _ => {}
        }
        rest = element.rest;
    }
    if !rest.trim().is_empty() {
        return None;
    }
    Some(format!("/{} {args}", name?).trim_end().to_owned())
}

/// Finds the first prompt, skipping local commands such as `/clear`. Only the next records show a command's kind: a
/// command for the model is expanded or answered, while a local one is followed by its output or the next prompt.
#[derive(Default)]
pub struct Preview {
    command: Option<String>,
    follows_caveat: bool,
    /// The command's record starts with `<command-name>`, as a local command's does.
    looks_local: bool,
}

impl Preview {
    /// Looks at the next record, and returns the first prompt once it is known. `typed` returns the user's text in the
    /// record.
    pub fn next(&mut self, record: &Record, typed: impl FnOnce() -> Option<String>) -> Option<String> {
        let content = record.content.or(record.value.get("content"));
        let texts: Vec<_> =
            content.items().map(|block| block.get("text")).chain([content]).filter_map(Value::text).collect();
        let is_local = |text: &String| {
            tag_of(text).starts_with("local-command-") || text.starts_with("Caveat: The messages below")
        };
        if texts.iter().any(is_local) {
            self.follows_caveat = record.flags.is_meta;
            self.command = None;
        }
        match record.kind {
            RecordKind::Assistant if !record.flags.is_synthetic => self.command.take(),
            RecordKind::User if record.flags.is_meta => self.command.take(),
            RecordKind::User | RecordKind::Queued => {
                let follows_caveat = std::mem::take(&mut self.follows_caveat);
                let Some(command) = texts.iter().find(|text| slash_command(text).is_some()) else {
                    return typed().map(|prompt| self.finish().unwrap_or(prompt));
                };
                self.looks_local = tag_of(command) == "command-name";
                self.command = if follows_caveat { None } else { typed() };
                None
            }
            _ => None,
        }
    }

    /// Returns the last command, if no record has shown its kind and it does not look local.
    pub fn finish(&mut self) -> Option<String> {
        let command = self.command.take();
        if self.looks_local { None } else { command }
    }
}

fn tag_of(text: &str) -> &str {
    markup::leading(text).map_or("", |element| element.name)
}
