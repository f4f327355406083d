//! Converts a Gemini CLI message into import items.

use std::hash::Hash;

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use crate::conversation::Id;
use crate::import::item::{Item, Items, Loss, Origin, Part, push_part};
use crate::import::{History, Options, markup};
use crate::jsonl::{self, Kind, Parser, Value};

const CONTEXT_OPENINGS: [&str; 2] =
    ["Here is the user's editor context", "Here is a summary of changes in the user's editor"];
const SHELL_OPENING: &str = "I ran the following shell command:\n";
/// This line separates a prompt from the contents of the files that it names with `@`.
const REFERENCED_FILES: &str = "--- Content from referenced files ---";
const CLIENT_REPLIES: [&str; 3] = [
    "Got it. Thanks for the additional context!",
    "Got it. Thanks for the context!",
    "[The previous response was interrupted before it completed.]",
];

/// Gemini CLI saves a result twice: with its call, and again in a user message. This maps the id of each answered call
/// to the number of parts in the first copy, so that the second copy can be skipped.
pub type Answered = HashMap<Id, usize>;

/// A message's JSON, with the changes that later records have made to it.
pub struct SavedMessage {
    json: Vec<u8>,
    content: Option<Vec<u8>>,
    /// The updated result of each call, by call id.
    results: HashMap<Id, Vec<u8>>,
    pub is_summary: bool,
}

/// Returns the parts of `content`, which may be a string, a single part, or a list of either.
fn parts_of(content: Value<'_>) -> impl Iterator<Item = Value<'_>> + Clone {
    let is_one = matches!(content.kind(), Kind::String | Kind::Object);
    let parts = if is_one { vec![content] } else { content.items().collect() };
    parts.into_iter()
}

fn text_of(part: Value) -> Option<String> {
    part.get("text").or(part).text()
}

/// Returns whether `text` is a compaction summary. The model may write other text before the summary, and a user may
/// mention the tag, so the test is that the text ends with the closing tag.
fn is_summary(text: &str) -> bool {
    let text = jsonl::trim(text).trim_end_matches("```").trim_end();
    text.contains("<state_snapshot>") && text.ends_with("</state_snapshot>")
}

/// Returns the first workspace folder that the message's `<session_context>` names.
pub fn context_cwd(message: Value) -> Option<String> {
    let text = parts_of(message.get("content")).find_map(text_of)?;
    let (_, folders) = text.strip_prefix("<session_context>")?.split_once("**Workspace Directories:**\n")?;
    Some(folders.lines().next()?.trim().strip_prefix("- ")?.to_owned())
}

impl SavedMessage {
    pub fn new(message: Value) -> Self {
        let [type_, content] = message.pick(["type", "content"]);
        let is_summary =
            type_.is("user") && parts_of(content).next().and_then(text_of).is_some_and(|text| is_summary(&text));
        Self { json: message.raw().to_vec(), content: None, results: HashMap::default(), is_summary }
    }

    pub fn update(&mut self, update: Value) {
        let [content, calls] = update.pick(["content", "toolCalls"]);
        if content.is_present() {
            self.content = Some(content.raw().to_vec());
        }
        for [id, result] in calls.items().map(|call| call.pick(["id", "result"])) {
            if result.is_present()
                && let Some(id) = Id::from_value(id)
            {
                self.results.insert(id, result.raw().to_vec());
            }
        }
    }

    /// Returns a hash that is the same for a message and its rewritten copy, although the copy holds its thoughts and
    /// calls inside its content.
    pub fn content_hash(&self) -> u64 {
        let mut hasher = Xxh3::new();
        let mut parser = Parser::default();
        let message = parser.parse(&self.json).unwrap_or_default();
        let [type_, content, calls] = message.pick(["type", "content", "toolCalls"]);
        type_.raw().hash(&mut hasher);
        let prompt_parts = parts_of(content).filter(|part| !part.get("thought").is_true()).filter_map(text_of);
        prompt_parts.collect::<String>().trim().hash(&mut hasher);
        let in_content = parts_of(content).map(|part| part.first_of(["functionCall", "functionResponse"]));
        in_content.chain(calls.items()).find_map(|call| call.get("id").text()).hash(&mut hasher);
        hasher.digest()
    }

    pub fn items(&self, answered: &mut Answered, options: Options) -> Vec<Item> {
        let mut parser = Parser::default();
        let mut content_parser = Parser::default();
        let message = parser.parse(&self.json).unwrap_or_default();
        let content =
            self.content.as_ref().and_then(|json| content_parser.parse(json)).unwrap_or(message.get("content"));
        let mut items = Items::new(options);
        match &*message.get("type").bytes_or_empty() {
            b"user" => add_user_message(&mut items, content, message.get("displayContent"), answered),
            b"gemini" => self.add_reply(&mut items, message, content, answered, options.history),
            _ => return Vec::new(),
        }
        items.finish_message()
    }

    fn add_reply(&self, items: &mut Items, message: Value, content: Value, answered: &mut Answered, history: History) {
        let [thoughts, calls] = message.pick(["thoughts", "toolCalls"]);
        // A resume copies the thoughts and the calls into the content. The originals stay, and must not be read twice.
        let is_whole =
            parts_of(content).any(|part| part.get("functionCall").is_present() || part.get("thought").is_true());
        let [thoughts, unread_calls] = if is_whole { [Value::default(); 2] } else { [thoughts, calls] };
        for thought in thoughts.items() {
            let [subject, description] = thought.pick(["subject", "description"]).map(Value::text_or_empty);
            items.assistant(Part::Thinking(if subject.is_empty() {
                description
            } else {
                format!("**{subject}** {description}")
            }));
        }
        let mut asked = foldhash::HashSet::default();
        let mut add_call = |items: &mut Items, call: Value| {
            let [id, name, args] = call.pick(["id", "name", "args"]);
            if let Some(id) = Id::from_value(id) {
                answered.remove(&id);
                asked.insert(id);
            }
            items.call(id, name.text_or_empty(), args);
        };
        for part in parts_of(content) {
            match text_of(part) {
                _ if part.get("functionCall").is_present() => add_call(items, part.get("functionCall")),
                Some(text) if part.get("thought").is_true() => items.assistant(Part::Thinking(text)),
                Some(text) if text.is_empty() || CLIENT_REPLIES.contains(&text.as_str()) => items.has_context = true,
                None if part.get("thoughtSignature").is_present() && part.fields().count() == 1 => {
                    items.lose(Loss::Unmapped);
                }
                _ => {
                    let part = plain_part(items, part);
                    items.assistant(part);
                }
            }
        }
        for call in unread_calls.items() {
            add_call(items, call);
        }
        let mut parser = Parser::default();
        for [id, status, result] in calls.items().map(|call| call.pick(["id", "status", "result"])) {
            let Some(key) = Id::from_value(id).filter(|key| asked.remove(key)) else { continue };
            let result = match self.results.get(&key).and_then(|json| parser.parse(json)) {
                // A patch that makes a result shorter has pruned it.
                Some(patched) if patched.to_compact_json().len() >= result.to_compact_json().len() => patched,
                Some(pruned) if history == History::Live => {
                    items.lose(Loss::Cleared);
                    pruned
                }
                _ => result,
            };
            let parts: Vec<_> = parts_of(result).collect();
            if !parts.is_empty() {
                answered.insert(key, parts.len());
                add_result(items, id, &parts, status.is("error"));
            }
        }
    }
}

/// Converts a part to text or an image, or to a placeholder if it is neither.
fn plain_part(items: &mut Items, part: Value) -> Part {
    let file = part.first_of(["inlineData", "fileData"]);
    if file.is_present() {
        return items.file(file.get("mimeType"), file.get("data"));
    }
    match text_of(part) {
        Some(text) => Part::Text(text),
        None => items.unmapped(),
    }
}

/// Adds a tool result. `saved` holds a `functionResponse` and the parts that go with it, such as an image.
fn add_result(items: &mut Items, call_id: Value, saved: &[Value], mut is_error: bool) {
    let mut parts = Vec::new();
    for &part in saved {
        let [name, response, nested] = part.get("functionResponse").pick(["name", "response", "parts"]);
        if response.is_present() {
            let [output, error] = response.pick(["output", "error"]);
            let text = error.or(output).or(response).to_display_text();
            is_error |= !error.is_nullish() || (name.is("run_shell_command") && has_failed(&text));
            parts.push(Part::Text(text));
        } else {
            push_part(&mut parts, plain_part(items, part));
        }
        for part in nested.items() {
            push_part(&mut parts, plain_part(items, part));
        }
    }
    items.result(call_id, parts, is_error);
}

/// Returns whether a shell command failed. Gemini CLI reports the exit code in the last few lines of the output.
fn has_failed(output: &str) -> bool {
    let mut codes = output.lines().rev().take(6).filter_map(|line| line.strip_prefix("Exit Code: "));
    codes.next().and_then(|code| code.parse::<i64>().ok()).is_some_and(|code| code != 0)
}

fn add_user_message(items: &mut Items, content: Value, display: Value, answered: &mut Answered) {
    let is_response = |part: &Value| part.get("functionResponse").is_present();
    let parts: Vec<_> = parts_of(content).collect();
    let mut prompt_parts = Vec::new();
    for group in parts.chunk_by(|_, next| !is_response(next)) {
        let id = group[0].get("functionResponse").get("id");
        if !is_response(&group[0]) {
            prompt_parts.extend(group);
        } else if let Some(&seen) = Id::from_value(id).and_then(|id| answered.get(&id)) {
            items.has_context = true;
            prompt_parts.extend(group.iter().skip(seen));
        } else {
            if let Some(id) = Id::from_value(id) {
                answered.insert(id, group.len());
            }
            add_result(items, id, group, false);
        }
    }
    let typed: String = parts_of(display).filter_map(text_of).collect();
    add_prompt(items, &prompt_parts, &typed, parts.iter().any(is_response));
}

/// Adds a prompt. `typed` is the text that the user saw, if it differs from what was sent, as it does for a custom
/// command.
fn add_prompt(items: &mut Items, saved: &[Value], typed: &str, is_injected: bool) {
    let (parts, files) = split_at_files(items, saved);
    let is_typed = |part: &Part| matches!(part, Part::Text(text) if text.trim() == typed.trim());
    let is_shown = !jsonl::is_blank(typed);
    let is_expanded = is_shown && !parts.iter().any(is_typed);
    if is_expanded {
        items.user(Origin::Human, typed);
    }
    for part in parts {
        let (origin, is_added) = match &part {
            Part::Text(text) if part.as_placeholder().is_none() => {
                (origin_by_shape(text), is_shown && !is_typed(&part))
            }
            _ => (Some(Origin::Human), is_expanded),
        };
        match origin {
            Some(Origin::Human) if is_injected || is_added => items.user(Origin::Automation, part),
            Some(origin) => items.user(origin, part),
            None => items.has_context = true,
        }
    }
    for part in files {
        items.user(Origin::Automation, part);
    }
    items.mark_lone_document();
}

/// Returns a prompt's own parts, and the parts of the files that it names. Older chats have both in one string.
fn split_at_files(items: &mut Items, saved: &[Value]) -> (Vec<Part>, Vec<Part>) {
    let mut own = Vec::new();
    let mut files = Vec::new();
    for &value in saved {
        match plain_part(items, value) {
            part if !files.is_empty() => files.push(part),
            Part::Text(mut text) => {
                if let Some(start) = start_of_files(&text) {
                    files.push(Part::Text(text.split_off(start)));
                }
                own.push(Part::Text(text));
            }
            part => own.push(part),
        }
    }
    (own, files)
}

/// Returns the offset of the `REFERENCED_FILES` marker. It must be alone on its line, because a user may quote it in a
/// sentence.
fn start_of_files(text: &str) -> Option<usize> {
    let is_marker = |&start: &usize| {
        let after = &text[start + REFERENCED_FILES.len()..];
        (start == 0 || text[..start].ends_with('\n')) && (after.is_empty() || after.starts_with(['\n', '\r']))
    };
    text.match_indices(REFERENCED_FILES).map(|(start, _)| start).find(is_marker)
}

/// Returns whether the message holds only the context that the client puts at the start of each list.
pub fn is_context(message: Value) -> bool {
    let is_context = |part| text_of(part).is_some_and(|text| origin_by_shape(&text).is_none());
    message.get("type").is("user") && parts_of(message.get("content")).all(is_context)
}

/// Works out who wrote `text` from its form. Returns `None` for context that the client added, which is not imported.
fn origin_by_shape(text: &str) -> Option<Origin> {
    let tag = markup::whole(text);
    let opens_with = |opening: &&str| text.starts_with(opening);
    if tag == Some("session_context") || CONTEXT_OPENINGS.iter().any(opens_with) {
        None
    } else if is_summary(text) {
        Some(Origin::Summary)
    } else if matches!(tag, Some("hook_context" | "system_note"))
        || matches!(text, "Please continue." | "System: Please continue.")
        || opens_with(&SHELL_OPENING)
    {
        Some(Origin::Automation)
    } else {
        Some(Origin::Human)
    }
}
