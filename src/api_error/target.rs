//! Works out whether an error is about the conversation or about a setting, from the request field that it names.

use super::parse::ParsedError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorTarget {
    Conversation,
    /// Any other field of the request. An error about a setting can be worded just like one about a message.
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

/// Returns the target of a field path such as `messages.3.content` or `tools[0].name`.
pub fn from_path(path: &str) -> Option<ErrorTarget> {
    let path = path.strip_prefix("body.").unwrap_or(path);
    let (root, below) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    let is_indexed = below.trim_start_matches(['.', '[']).starts_with(|first: char| first.is_ascii_digit());
    // Some relays put stars in place of whatever looks like a host's name.
    if (is_indexed && ["messages", "input"].contains(&root)) || (root == "***" && below.contains(".content.")) {
        return Some(ErrorTarget::Conversation);
    }
    let is_setting = SETTINGS.contains(&root) || ["reasoning.effort", "reasoning.summary"].contains(&path);
    is_setting.then_some(ErrorTarget::Setting)
}

/// Returns the error's target. The `param` field of the error's body takes precedence over fields that its message
/// names.
pub fn find(error: &ParsedError) -> Option<ErrorTarget> {
    if let Some(target) = error.param.as_deref().and_then(from_path) {
        return Some(target);
    }
    let mut target = None;
    for line in error.lowercase.lines() {
        let mut before = "";
        for word in line.split_whitespace() {
            let path = word.trim_matches(['\'', '"', '`', ':', ',', '.', '(', ')']);
            match from_path(path) {
                Some(ErrorTarget::Conversation) => return Some(ErrorTarget::Conversation),
                Some(ErrorTarget::Setting) if is_in_field_position(before, word, path) => {
                    target = Some(ErrorTarget::Setting);
                }
                _ => {}
            }
            before = word;
        }
    }
    target
}

/// Returns whether `word` stands where an error message would name a field. The position matters because most names of
/// settings, such as "model", are ordinary words too.
fn is_in_field_position(before: &str, word: &str, path: &str) -> bool {
    let opens_message = before.is_empty() || before.ends_with(':') || before.parse::<u16>().is_ok();
    let is_introduced = ["invalid", "parameter:", "parameter", "for"].contains(&before) && word.starts_with('\'');
    is_introduced || (word.ends_with(':') && (opens_message || path.contains(['.', '['])))
}
