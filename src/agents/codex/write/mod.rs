//! Writes a conversation as a new rollout that Codex can resume. Codex sends a rollout's `response_item` records to the
//! model and displays its `event_msg` records, so most messages are written in both forms.
//!
//! The rollout has no ordinals, so that every release can open it. It has no item ids, because the API would try to
//! look them up. `provider` chooses the provider for the header, and `index` finds the path at which Codex expects a
//! thread that it already knows.

mod index;
mod provider;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use uuid::Uuid;

use super::config::Config;
use super::files::{SESSIONS, TITLES};
use super::record::RolloutLine;
use super::truncation::Budget;
use crate::error::{AtPath, Result};
use crate::fs;
use crate::import::writer::{Destination, NewSession, Target, Writer, array};
use crate::import::{Input, Message, Omitted, Origin, Part, ToolResult, lenient};
use crate::job::JobContext;
use crate::jsonl::{Source, Value, quote};
use crate::limits::{Limit, Limits};
use crate::placeholder::{Placeholder, Subject};

/// The API's limits count characters. Counting bytes here is safe, since no text has more characters than bytes.
const MAX_ARGUMENTS_LEN: usize = 1 << 20;
const MAX_TEXT_LEN: usize = 10 << 20;
/// The event that displays a tool result holds only this many bytes, so that the file does not store everything twice.
const MAX_DISPLAYED_LEN: usize = 4 << 10;

const ORIGINATOR: &str = "threadmend";
const ORIGIN_MARK: &str = "threadmend_origin";

pub static TARGET: Target = Target {
    window: 272_000,
    longest_output,
    // A request's size is limited by the WebSocket connection that Codex uses.
    limits: Limits::NONE
        .with(Limit::Images, 500)
        .with(Limit::ImageBase64, 5 << 20)
        .with(Limit::ImageSide, 8000)
        .with(Limit::RequestBytes, 16 << 20),
    new_id: Uuid::now_v7,
    is_unused_copy,
    open,
};

/// Returns whether we wrote this rollout and nobody has continued it. Codex saves a `turn_context` record for each
/// turn, and our copies start without one.
fn is_unused_copy(input: &Input) -> Result<bool> {
    let mut is_unused = false;
    input.records(|record| {
        match RolloutLine::new(record) {
            RolloutLine::Meta(meta) => is_unused = meta.get("originator").is(ORIGINATOR),
            RolloutLine::TurnContext(_) => is_unused = false,
            _ => {}
        }
        is_unused
    })?;
    Ok(is_unused)
}

fn longest_output(home: &Path, job: &JobContext) -> usize {
    Config::read(home, job).ok().and_then(|config| config.output_budget()).unwrap_or(Budget::DEFAULT).bytes()
}

struct RolloutWriter {
    path: PathBuf,
    /// The provider for the header. Codex lists and opens only the threads of the configured provider.
    provider: String,
    /// The path to write to, if Codex's database already lists a thread with the same id.
    recorded_path: Option<PathBuf>,
}

fn open(destination: &Destination, job: &JobContext) -> Result<Box<dyn Writer>> {
    Ok(Box::new(RolloutWriter {
        path: destination.home.to_owned(),
        provider: provider::for_copy(destination, job)?,
        recorded_path: destination.id.and_then(|id| index::recorded_path(destination.home, id, job)),
    }))
}

/// Returns the origin that our converter saved in the record of a message with the user role, if any.
pub fn marked_origin(record: Value) -> Option<Origin> {
    match &*record.get(ORIGIN_MARK).bytes()? {
        b"automation" => Some(Origin::Automation),
        b"summary" => Some(Origin::Summary),
        _ => None,
    }
}

impl Writer for RolloutWriter {
    fn provider(&self) -> Option<&str> {
        Some(&self.provider)
    }

    fn shorten(&self, messages: &mut [Message], original: Option<&str>, omitted: &mut Omitted) {
        let cut = |text: &str, what, longest: usize| {
            let reason = Some("it is longer than the API takes".to_owned());
            let placeholder = Placeholder::Removed { what, reason, saved_to: original.map(str::to_owned) }.to_string();
            format!("{}\n{placeholder}", &text[..text.floor_char_boundary(longest - placeholder.len() - 1)])
        };
        for part in messages.iter_mut().flat_map(Message::parts_mut) {
            match part {
                Part::Text(text) if text.len() > MAX_TEXT_LEN => *text = cut(text, Subject::MostOfText, MAX_TEXT_LEN),
                // Cut to half the limit, because quoting JSON as a string can double its length.
                Part::Call { args, .. } if args.len() > MAX_ARGUMENTS_LEN => {
                    *args =
                        format!(r#"{{"raw":{}}}"#, quote(&cut(args, Subject::MostOfText, MAX_ARGUMENTS_LEN / 2 - 16)));
                }
                _ => continue,
            }
            omitted.shortened += 1;
        }
    }

    fn folders(&self, job: &JobContext) -> Vec<PathBuf> {
        lenient::folders_below(&self.path.join(SESSIONS), 3, job)
    }

    fn path(&self, session: &NewSession) -> PathBuf {
        if let Some(path) = &self.recorded_path {
            return path.clone();
        }
        let [year, month, day, time] =
            ["%Y", "%m", "%d", "%Y-%m-%dT%H-%M-%S"].map(|form| session.created.strftime(form).to_string());
        self.path.join(SESSIONS).join(year).join(month).join(day).join(format!("rollout-{time}-{}.jsonl", session.id))
    }

    fn write(&self, session: &NewSession, out: &mut dyn Write) -> io::Result<()> {
        let mut rollout = RecordWriter { out, timestamp: session.timestamp(0) };
        let id = &session.id;
        let cwd = quote(&session.cwd);
        let provider = quote(&self.provider);
        let timestamp = session.timestamp(0);
        let version = env!("CARGO_PKG_VERSION");
        let origin = format!(r#""originator":"{ORIGINATOR}","cli_version":"{version}","source":"cli""#);
        rollout.record(
            "session_meta",
            &format!(r#""id":"{id}","timestamp":"{timestamp}","cwd":{cwd},{origin},"model_provider":{provider}"#),
        )?;

        // Codex does not list a thread that displays no prompt. If there is none, display the first message as one.
        let has_prompt = session.messages.iter().any(|message| matches!(message, Message::User(Origin::Human, _)));
        let mut calls = HashMap::default();
        for (index, message) in session.messages.iter().enumerate() {
            rollout.timestamp = session.timestamp(index);
            match message {
                Message::User(origin, parts) => {
                    rollout.prompt(*origin, parts, *origin == Origin::Human || (index == 0 && !has_prompt))?;
                }
                Message::Assistant(parts) => {
                    for part in parts {
                        match part {
                            Part::Text(text) => rollout.reply(text)?,
                            Part::Call { id, name, args } => {
                                calls.insert(id, (name, args));
                                rollout.call(id, name, args)?;
                            }
                            Part::Thinking(_) | Part::Image { .. } => {}
                        }
                    }
                }
                Message::Tool(results) => {
                    for result in results {
                        rollout.output(result)?;
                        if let Some((name, args)) = calls.remove(&result.call_id) {
                            rollout.display_call(session.source_format, name, args, result)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Appends the thread's title to the home's index of titles, which Codex also only appends to.
    fn register(&self, session: &NewSession) -> Result<()> {
        let path = self.path.join(TITLES);
        let append = || {
            let mut file = fs::private().read(true).append(true).create(true).open(&path)?;
            let len = file.metadata()?.len();
            if len == 0 {
                fs::chown_if_root(&self.path.metadata()?, &path)?;
            }
            let lacks_newline = !Source::file(&file, len, &JobContext::default()).is_line_start(len)?;
            let id = &session.id;
            let title = quote(&session.title);
            let time = session.timestamp(session.messages.len());
            let line = format!(r#"{{"id":"{id}","thread_name":{title},"updated_at":"{time}"}}"#);
            // Use a single write, so that the line cannot be interleaved with one that Codex is writing.
            file.write_all(format!("{}{line}\n", if lacks_newline { "\n" } else { "" }).as_bytes())
        };
        append().at(&path)
    }
}

struct RecordWriter<'a> {
    out: &'a mut dyn Write,
    timestamp: String,
}

impl RecordWriter<'_> {
    /// Writes one record. `payload` holds the fields of a JSON object, without the braces.
    fn record(&mut self, type_: &str, payload: &str) -> io::Result<()> {
        writeln!(self.out, r#"{{"timestamp":"{}","type":"{type_}","payload":{{{payload}}}}}"#, self.timestamp)
    }

    /// Writes a message with the user role. Its origin is saved next to the payload, where Codex ignores unknown
    /// fields.
    fn prompt(&mut self, origin: Origin, parts: &[Part], is_displayed: bool) -> io::Result<()> {
        let mark = match origin {
            Origin::Human => String::new(),
            Origin::Automation => format!(r#","{ORIGIN_MARK}":"automation""#),
            Origin::Summary => format!(r#","{ORIGIN_MARK}":"summary""#),
        };
        let payload = format!(r#"{{"type":"message","role":"user","content":{}}}"#, input_parts(parts));
        writeln!(self.out, r#"{{"timestamp":"{}","type":"response_item","payload":{payload}{mark}}}"#, self.timestamp)?;
        if is_displayed {
            self.record("event_msg", &format!(r#""type":"user_message","message":{}"#, quote(&plain_text(parts))))?;
        }
        Ok(())
    }

    fn reply(&mut self, text: &str) -> io::Result<()> {
        let text = quote(text);
        self.record(
            "response_item",
            &format!(r#""type":"message","role":"assistant","content":[{{"type":"output_text","text":{text}}}]"#),
        )?;
        self.record("event_msg", &format!(r#""type":"agent_message","message":{text}"#))
    }

    fn call(&mut self, id: &str, name: &str, args: &str) -> io::Result<()> {
        let [id, name, args] = [id, name, args].map(quote);
        self.record(
            "response_item",
            &format!(r#""type":"function_call","name":{name},"arguments":{args},"call_id":{id}"#),
        )
    }

    fn output(&mut self, result: &ToolResult) -> io::Result<()> {
        let output = match &result.parts[..] {
            [] | [Part::Text(_)] => quote(&plain_text(&result.parts)),
            parts => input_parts(parts),
        };
        self.record(
            "response_item",
            &format!(r#""type":"function_call_output","call_id":{},"output":{output}"#, quote(&result.call_id)),
        )
    }

    /// Writes an event that displays the call as an MCP call. Codex can display an unknown tool in no other form.
    fn display_call(&mut self, server: &str, name: &str, args: &str, result: &ToolResult) -> io::Result<()> {
        let mut text = plain_text(&result.parts);
        text.truncate(text.floor_char_boundary(MAX_DISPLAYED_LEN));
        let args = if args.len() <= MAX_DISPLAYED_LEN { args } else { "null" };
        let [id, name, text] = [&result.call_id, name, &text].map(quote);
        let is_error = result.is_error;
        let call = format!(r#""call_id":{id},"invocation":{{"server":"{server}","tool":{name},"arguments":{args}}}"#);
        let outcome = format!(r#"{{"Ok":{{"content":[{{"type":"text","text":{text}}}],"isError":{is_error}}}}}"#);
        self.record(
            "event_msg",
            &format!(r#""type":"mcp_tool_call_end",{call},"duration":{{"secs":0,"nanos":0}},"result":{outcome}"#),
        )
    }
}

fn input_parts(parts: &[Part]) -> String {
    array(parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(format!(r#"{{"type":"input_text","text":{}}}"#, quote(text))),
        Part::Image { media_type, data } => {
            Some(format!(r#"{{"type":"input_image","image_url":"data:{media_type};base64,{data}"}}"#))
        }
        Part::Thinking(_) | Part::Call { .. } => None,
    }))
}

fn plain_text(parts: &[Part]) -> String {
    parts.iter().map(|part| if let Part::Text(text) = part { text } else { "[image]" }).collect::<Vec<_>>().join("\n")
}
