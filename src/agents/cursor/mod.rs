//! Reads Cursor's agent transcripts, and also flat exports, which have the text, calls and results directly on each
//! record.
//!
//! `prompt` separates what the user typed from the context that Cursor adds, and `timestamp` parses the time in that
//! context.

mod prompt;
mod timestamp;

use std::path::Path;

use crate::agents::Profile;
use crate::agents::claude::ContentBlock;
use crate::agents::claude::read::result_parts;
use crate::error::Result;
use crate::fs;
use crate::import::item::{Item, Items, Origin, Part};
use crate::import::reader::{Catalog, CatalogEntry, Head, RawConversation, Reader};
use crate::import::{Input, Options, lenient, time};
use crate::job::JobContext;
use crate::jsonl::{self, Parser, Value};

const TRANSCRIPTS: &str = "agent-transcripts";

pub static PROFILE: Profile = Profile {
    name: "cursor",
    title: "Cursor",
    variables: &[],
    places: |homes| vec![homes.user_home.join(".cursor")],
    reader: &CursorReader,
    target: None,
    backend: None,
};

struct CursorReader;

impl Reader for CursorReader {
    fn recognises(&self, record: Value) -> bool {
        let [source, client, role, message, type_] = record.pick(["source", "client", "role", "message", "type"]);
        let is_turn = role.is_any(&["user", "assistant"]) && message.get("content").is_present() && !type_.is_present();
        source.is("cursor") || client.is("cursor") || is_turn || type_.is("turn_ended")
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        let mut gathered = RawConversation { head: self.head(input)?, ..RawConversation::default() };
        gathered.dropped.records += input.records(|record| {
            let mut time = time::parse(record.first_of(["timestamp", "createdAt", "time"]));
            match items(record, options, &mut time) {
                Some(mut items) => gathered.items.append(&mut items),
                None => gathered.dropped.records += 1,
            }
            time::keep_earliest(&mut gathered.started_at, time);
            true
        })?;

        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        let mut head = Head::default();
        input.records(|record| {
            head.observe(&items(record, Options::default(), &mut None).unwrap_or_default());
            head.cwd = head.cwd.take().or_else(|| record.first_of(["cwd", "workspacePath"]).non_empty_text());
            // Cursor's own transcripts hold no working directory, so keep reading for one only in a flat export.
            head.preview.is_none() || (head.cwd.is_none() && !record.get("message").is_object())
        })?;
        if head.cwd.is_none() {
            head.cwd = trusted_folder(input);
        }
        Ok(head)
    }

    /// Lists `projects/<slug>/agent-transcripts/<id>/<id>.jsonl`, and the `agent-transcripts/<id>.jsonl` files of older
    /// releases. Subagents are in deeper folders and are not listed.
    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        let mut sessions = Vec::new();
        for project in lenient::children(&home.join("projects"), job) {
            for entry in lenient::children(&project.path().join(TRANSCRIPTS), job) {
                let name = entry.file_name().to_string_lossy().into_owned();
                let path = entry.path();
                let Some(id) = name.strip_suffix(".jsonl") else {
                    sessions.push(CatalogEntry::file(&name, path.join(format!("{name}.jsonl"))));
                    continue;
                };
                let newer = path.with_extension("").join(&name);
                // If the check fails, this file is listed, and the newer file's own entry reports the error.
                if !matches!(fs::exists(&newer), Ok(true)) {
                    sessions.push(CatalogEntry::file(id, path));
                }
            }
        }
        Catalog { is_filed_under, ..Catalog::from_files(sessions, job, &Self) }
    }
}

/// Returns a record's items, or `None` if its shape is unknown. If `time` is `None`, it is filled from the prompt's
/// text.
fn items(record: Value, options: Options, time: &mut Option<i64>) -> Option<Vec<Item>> {
    let mut items = Items::new(options);
    let results = record.first_of(["toolResults", "tool_results"]);
    let role = record.first_of(["role", "type"]).text();
    let is_user = match role.as_deref() {
        Some("user" | "human") => true,
        Some("assistant" | "ai") => false,
        _ if results.is_present() => false,
        Some("turn_ended" | "system") => return Some(Vec::new()),
        _ => return None,
    };
    let body = record.pick(["text", "content", "message"]).into_iter().find(|body| !body.is_nullish() && !body.is(""));
    let body = body
        .map_or_else(Value::default, |body| if body.is_object() { body.first_of(["content", "text"]) } else { body });
    let mut add_text = |items: &mut Items, text: Value| match text.text() {
        Some(text) if is_user => prompt::add(items, &text, time),
        Some(text) => add_reply(items, &text),
        None => {}
    };
    add_text(&mut items, body);
    for value in body.items() {
        match ContentBlock::new(value) {
            ContentBlock::Text { text, .. } => add_text(&mut items, text),
            ContentBlock::Malformed if value.is_string() => add_text(&mut items, value),
            ContentBlock::Media { is_image: true, data, .. } if is_user => {
                let image = items.image(data);
                items.user(Origin::Human, image);
            }
            ContentBlock::Thinking { text, .. } if text.is_present() => {
                items.assistant(Part::Thinking(text.text_or_empty()));
            }
            ContentBlock::Call { id, name, input, .. } => add_call(&mut items, id, name, input),
            ContentBlock::Result { call_id, content, is_error, .. } => {
                add_result(&mut items, call_id, content, is_error);
            }
            _ if is_user => items.unmapped_in_prompt(),
            _ => items.unmapped_in_reply(),
        }
    }
    for flat in record.first_of(["toolCalls", "tool_calls"]).items() {
        add_call(
            &mut items,
            flat.first_of(["id", "callId"]),
            flat.first_of(["name", "tool"]),
            flat.first_of(["args", "arguments", "input"]),
        );
    }
    for flat in results.items() {
        let call_id = flat.first_of(["callId", "toolCallId", "id"]);
        let content = flat.first_of(["result", "output", "content"]);
        add_result(&mut items, call_id, content, flat.get("isError").is_true());
    }
    Some(items.finish_message())
}

/// Adds a reply's text without the trailing `[REDACTED]` that marks where Cursor withheld the model's reasoning.
fn add_reply(items: &mut Items, text: &str) {
    let text = jsonl::trim(text);
    let shown =
        text.strip_suffix("[REDACTED]").filter(|shown| shown.is_empty() || shown.ends_with(char::is_whitespace));
    items.has_context |= shown.is_some();
    items.assistant(jsonl::trim(shown.unwrap_or(text)));
}

/// Cursor's own transcripts save neither a call's id nor its result, so a call without an id becomes text.
fn add_call(items: &mut Items, id: Value, name: Value, input: Value) {
    let name = name.text_or_empty();
    if id.is_nullish() {
        items.call_as_text(&name, input);
    } else {
        items.call(id, name, input);
    }
}

fn add_result(items: &mut Items, call_id: Value, content: Value, is_error: bool) {
    let parts = result_parts(items, content);
    items.result(call_id, parts, is_error);
}

fn project_of(session: &Path) -> Option<&Path> {
    session.ancestors().find(|folder| folder.ends_with(TRANSCRIPTS))?.parent()
}

/// Returns the working directory from `.workspace-trusted`, which exists if Cursor asked the user to trust the project.
fn trusted_folder(input: &Input) -> Option<String> {
    let json = lenient::side_file(&project_of(input.path.as_deref()?)?.join(".workspace-trusted"), input.job)?;
    Parser::default().parse(json.as_bytes())?.get("workspacePath").non_empty_text()
}

/// Returns whether the session is in the project folder of `cwd`. That folder's name is the path with dashes in place
/// of everything but letters and digits, so it can be compared with a path but not turned back into one.
fn is_filed_under(session: &Path, cwd: &Path) -> bool {
    let words = |path: &Path| {
        let text = path.to_string_lossy().to_lowercase();
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    };
    project_of(session).and_then(Path::file_name).is_some_and(|slug| words(Path::new(slug)) == words(cwd))
}
