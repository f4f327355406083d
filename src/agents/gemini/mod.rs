//! Reads Gemini CLI sessions. A session is either one indented JSON document, or a log of changes to a list of
//! messages.
//!
//! `files` finds the sessions, `log` replays the changes, and `message` converts each message into items.

mod files;
mod log;
mod message;

use std::path::{Path, PathBuf};

use log::Log;
use message::{Answered, SavedMessage};

use crate::agents::{Homes, Profile, qwen};
use crate::error::Result;
use crate::import::reader::{Catalog, Head, RawConversation, Reader};
use crate::import::{BROKEN_DOCUMENT, Input, Options, time};
use crate::job::JobContext;
use crate::jsonl::Value;

pub static PROFILE: Profile = Profile {
    name: "gemini",
    title: "Gemini CLI",
    variables: &["GEMINI_CLI_HOME"],
    places,
    reader: &GeminiReader,
    target: None,
    backend: None,
};

fn places(homes: &Homes) -> Vec<PathBuf> {
    let root = homes.variable_or("GEMINI_CLI_HOME", "");
    let mut places = vec![root.join(".gemini")];
    if cfg!(target_os = "macos") {
        // Gemini CLI writes to this folder when it runs in the macOS sandbox.
        places.push(root.join(".cache").join(".gemini"));
    }
    places
}

struct GeminiReader;

impl Reader for GeminiReader {
    fn recognises(&self, record: Value) -> bool {
        is_header(record) || (record.get("type").is("gemini") && record.get("id").is_present())
    }

    fn read(&self, input: &Input, options: Options) -> Result<RawConversation> {
        let mut gathered = RawConversation::default();
        let mut collector = HeadCollector::default();
        let mut log = Log::default();
        gathered.dropped.records += input.document_or_records(|record| {
            collector.observe(record);
            gathered.dropped.records += u32::from(!log.apply(record));
            true
        })?;

        gathered.started_at = collector.started_at;
        gathered.head = collector.finish(input)?;
        input.job.compute(|| log.into_ledger(options).finish(options.history, &mut gathered));
        Ok(gathered)
    }

    fn head(&self, input: &Input) -> Result<Head> {
        let mut collector = HeadCollector::default();
        input.document_or_records(|record| {
            collector.observe(record);
            collector.head.preview.is_none()
        })?;
        if collector.head.id.is_none() && input.is_indented()? {
            return Err(BROKEN_DOCUMENT);
        }
        input.records_at_ends(&["\"summary\""], |record| collector.observe(record))?;
        collector.finish(input)
    }

    fn catalog<'a>(&self, home: &Path, job: &'a JobContext) -> Catalog<'a> {
        files::catalog(home, job)
    }
}

fn is_header(record: Value) -> bool {
    record.pick(["sessionId", "projectHash"]).into_iter().all(Value::is_present)
}

/// Returns the object in `record` that holds the session's own fields, which may include a whole list of messages.
fn session_fields(record: Value<'_>) -> Value<'_> {
    if is_header(record) { record } else { record.get("$set") }
}

/// Collects the details for a session list from the records, in file order.
#[derive(Default)]
struct HeadCollector {
    head: Head,
    started_at: Option<i64>,
    /// The working directory that the client's context message gave to the model.
    context_cwd: Option<String>,
    is_subagent: bool,
    is_qwen: bool,
}

impl HeadCollector {
    fn observe(&mut self, record: Value) {
        let [id, start, kind, summary, messages] =
            session_fields(record).pick(["sessionId", "startTime", "kind", "summary", "messages"]);
        self.head.id = self.head.id.take().or(id.non_empty_text());
        self.head.title = summary.non_empty_text().or(self.head.title.take());
        self.started_at = self.started_at.or(time::parse(start));
        self.is_subagent |= kind.is("subagent");
        for message in messages.items().chain([record]) {
            self.is_qwen |= qwen::is_early_reply(message);
            if self.head.preview.is_none() {
                self.context_cwd = self.context_cwd.take().or_else(|| message::context_cwd(message));
                self.head.observe(&SavedMessage::new(message).items(&mut Answered::default(), Options::default()));
            }
        }
    }

    fn finish(mut self, input: &Input) -> Result<Head> {
        if self.is_qwen {
            return Err(qwen::UNSUPPORTED);
        }
        self.head.cwd = input.path.as_deref().and_then(|path| files::cwd_of(path, input.job)).or(self.context_cwd);
        self.head.is_session &= !self.is_subagent;
        Ok(self.head)
    }
}
