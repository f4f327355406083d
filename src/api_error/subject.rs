//! Which part of a request an error points at, by the field that it names.

use super::parse::ParsedError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Conversation,
    /// Anything else that a request holds. The same words can be about it as about a message.
    Setting,
}

const SETTINGS: [&str; 25] = [
    "anthropic_beta",
    "betas",
    "container",
    "context_management",
    "include",
    "instructions",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "mcp_servers",
    "metadata",
    "model",
    "output_config",
    "output_format",
    "prompt_cache_key",
    "reasoning_effort",
    "service_tier",
    "stop_sequences",
    "system",
    "temperature",
    "thinking",
    "tool_choice",
    "tools",
    "top_k",
    "top_p",
];

/// For a path such as `messages.3.content` or `tools[0].name`.
pub fn from_path(path: &str) -> Option<Subject> {
    let path = path.strip_prefix("body.").unwrap_or(path);
    let (root, below) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    let is_indexed = below.trim_start_matches(['.', '[']).starts_with(|first: char| first.is_ascii_digit());
    // Some relays put stars in place of whatever looks like a host's name.
    if (is_indexed && ["messages", "input"].contains(&root)) || (root == "***" && below.contains(".content.")) {
        return Some(Subject::Conversation);
    }
    let is_setting = SETTINGS.contains(&root) || ["reasoning.effort", "reasoning.summary"].contains(&path);
    if is_setting { Some(Subject::Setting) } else { None }
}

/// The `param` in the error's body comes before any field that its message names.
pub fn find(error: &ParsedError) -> Option<Subject> {
    if let Some(subject) = error.param.as_deref().and_then(from_path) {
        return Some(subject);
    }
    let mut subject = None;
    for line in error.words.lines() {
        let mut before = "";
        for word in line.split_whitespace() {
            let path = word.trim_matches(['\'', '"', '`', ':', ',', '.', '(', ')']);
            match from_path(path) {
                Some(Subject::Conversation) => return Some(Subject::Conversation),
                Some(Subject::Setting) if is_pointed_at(before, word, path) => subject = Some(Subject::Setting),
                _ => {}
            }
            before = word;
        }
    }
    subject
}

/// Most settings' names are ordinary words too, so one counts only where an error would put a field.
fn is_pointed_at(before: &str, word: &str, path: &str) -> bool {
    let opens_message = before.is_empty() || before.ends_with(':') || before.parse::<u16>().is_ok();
    let is_introduced = ["invalid", "parameter:", "parameter", "for"].contains(&before) && word.starts_with('\'');
    is_introduced || (word.ends_with(':') && (opens_message || path.contains(['.', '['])))
}
