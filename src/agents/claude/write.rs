//! Writes a session that Claude Code resumes: one record for each message, each the child of the one before.
//!
//! Replies are written without a model or a usage. Otherwise the client would resume on that model, and would take that
//! usage for the conversation's present size.

use std::io::{self, Write};
use std::path::PathBuf;

use uuid::Uuid;

use super::files::PROJECTS;
use super::profile::pinned_project;
use crate::agents::messages;
use crate::agents::messages::text_block;
use crate::error::Result;
use crate::import::writer::{Destination, NewSession, Target, Writer, array};
use crate::import::{Input, Message, Origin, Part, ToolResult, lenient};
use crate::job::JobContext;
use crate::jsonl::{Value, quote};
use crate::limits::Limit;

const LONGEST_PROJECT_NAME: usize = 200;

pub static TARGET: Target = Target {
    window: 200_000,
    longest_output: |_, _| usize::MAX,
    // These limits must suit every endpoint, and Bedrock has the lowest request size.
    limits: messages::API
        .limits
        .with(Limit::Images, 100)
        .with(Limit::SideOver20Images, 2000)
        .with(Limit::RequestBytes, 20_000_000),
    new_id: Uuid::new_v4,
    is_unused_copy,
    open,
};

/// Returns whether this module wrote the session's last reply, which means that nobody has continued the session. We
/// derive a reply's id from the uuid of its record, and the API never does.
fn is_unused_copy(input: &Input) -> Result<bool> {
    let is_written_here = |record: Value| {
        let uuid = Uuid::try_parse_ascii(&record.get("uuid").bytes()?).ok()?;
        Some(record.get("message").get("id").is(&reply_id(uuid)))
    };
    let judge = |record: Value| record.get("type").is("assistant").then(|| is_written_here(record) == Some(true));
    Ok(input.find_last(&["\"assistant\""], judge)? == Some(true))
}

fn reply_id(record: Uuid) -> String {
    format!("msg_{}", record.simple())
}

struct TranscriptWriter {
    projects: PathBuf,
    pinned_project: Option<String>,
}

#[expect(clippy::unnecessary_wraps, reason = "the same function can fail for other agents")]
fn open(destination: &Destination, _: &JobContext) -> Result<Box<dyn Writer>> {
    Ok(Box::new(TranscriptWriter {
        projects: destination.home.join(PROJECTS),
        pinned_project: pinned_project(destination.homes),
    }))
}

impl Writer for TranscriptWriter {
    fn folders(&self, job: &JobContext) -> Vec<PathBuf> {
        lenient::folders_below(&self.projects, 1, job)
    }

    fn path(&self, session: &NewSession) -> PathBuf {
        let project = project_for(&session.cwd, self.pinned_project.as_deref());
        self.projects.join(project).join(format!("{}.jsonl", session.id))
    }

    fn write(&self, session: &NewSession, out: &mut dyn Write) -> io::Result<()> {
        let id = &session.id;
        let cwd = quote(&session.cwd);
        let mut parent = "null".to_owned();
        for (index, message) in session.messages.iter().enumerate() {
            let uuid = Uuid::new_v4();
            let timestamp = session.timestamp(index);
            let (role, flag, content) = match message {
                Message::User(Origin::Human, parts) => ("user", "", content(parts)),
                // Only the first message is marked as a summary. A later summary would cut off the messages before it.
                Message::User(Origin::Summary, parts) if index == 0 => {
                    ("user", r#""isCompactSummary":true,"#, content(parts))
                }
                Message::User(_, parts) => ("user", r#""isMeta":true,"#, content(parts)),
                Message::Assistant(parts) => ("assistant", "", array(parts.iter().filter_map(block))),
                Message::Tool(results) => ("user", "", array(results.iter().map(result))),
            };
            // Each reply gets its own id, since the client merges replies that share an id or have none.
            let reply_fields = if role == "assistant" {
                format!(r#""id":"{}","type":"message","#, reply_id(uuid))
            } else {
                String::new()
            };
            write!(out, r#"{{"parentUuid":{parent},"isSidechain":false,"type":"{role}",{flag}"#)?;
            write!(out, r#""message":{{{reply_fields}"role":"{role}","content":{content}}},"#)?;
            writeln!(out, r#""uuid":"{uuid}","timestamp":"{timestamp}","cwd":{cwd},"sessionId":"{id}"}}"#)?;
            parent = format!("\"{uuid}\"");
        }
        writeln!(out, r#"{{"type":"custom-title","customTitle":{},"sessionId":"{id}"}}"#, quote(&session.title))
    }
}

fn content(parts: &[Part]) -> String {
    match parts {
        [] => quote(""),
        [Part::Text(text)] => quote(text),
        _ => array(parts.iter().filter_map(block)),
    }
}

fn block(part: &Part) -> Option<String> {
    Some(match part {
        Part::Text(text) => text_block(text),
        Part::Image { media_type, data } => {
            format!(r#"{{"type":"image","source":{{"type":"base64","media_type":"{media_type}","data":"{data}"}}}}"#)
        }
        Part::Call { id, name, args } => {
            format!(r#"{{"type":"tool_use","id":{},"name":{},"input":{args}}}"#, quote(id), quote(name))
        }
        Part::Thinking(_) => return None,
    })
}

fn result(ToolResult { call_id, parts, is_error }: &ToolResult) -> String {
    format!(
        r#"{{"type":"tool_result","tool_use_id":{},"content":{},"is_error":{is_error}}}"#,
        quote(call_id),
        content(parts)
    )
}

/// Returns the project in which the client saves the sessions of `cwd`. A `pinned` project is used for every folder.
pub fn project_for(cwd: &str, pinned: Option<&str>) -> String {
    pinned.map_or_else(|| project_name(cwd), str::to_owned)
}

/// Returns the name of the project folder for the working folder `cwd`. This copies the client's algorithm, which works
/// on UTF-16 code units and ends a long name with a base-36 hash.
pub fn project_name(cwd: &str) -> String {
    let cwd = &crate::fs::composed(cwd);
    let letter = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let name: String = cwd.encode_utf16().map(letter).collect();
    if name.len() <= LONGEST_PROJECT_NAME {
        return name;
    }
    let hash =
        cwd.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into())).unsigned_abs();
    let quotients = std::iter::successors(Some(hash), |rest| Some(rest / 36).filter(|&rest| rest > 0));
    let digits: Vec<_> = quotients.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{}-{}", &name[..LONGEST_PROJECT_NAME], digits.into_iter().rev().collect::<String>())
}
