//! Exposes format detection and import to JavaScript. An import's messages are handed over in batches; see `batch`.

use std::path::PathBuf;

use napi::{Env, JsString};
use napi_derive::napi;

use super::Promise;
use super::batch::{Batches, MessageBatch};
use super::job::Job;
use crate::agents::{Agent, Choice, Undetected, detect};
use crate::error::Result;
use crate::import::reader::Head;
use crate::import::{self, Dropped, History, Imported, Input, Omitted, Options};
use crate::job::JobContext;
use crate::parallel::WorkerSet;

/// Packing fewer messages than this is faster than waking a helper thread.
const MESSAGES_PER_THREAD: usize = 32;

#[napi(object, object_from_js = false)]
pub struct Detection {
    pub format: Option<Agent>,
    /// The text ended before the format was clear, so more text could still identify it.
    pub is_undecided: bool,
}

#[napi(catch_unwind)]
pub fn detect_text_sync(job: &mut Job) -> napi::Result<Detection> {
    let text = job.take_text();
    let found = job.run_here(|context| detect(&Input::text(&text, context)))?;
    Ok(Detection { format: found.ok(), is_undecided: found.is_err_and(Undetected::is_undecided) })
}

#[napi(object)]
pub struct SessionSource {
    pub path: PathBuf,
    /// Selects one session in a file that holds many.
    pub id: Option<String>,
}

impl SessionSource {
    pub(super) fn open(self, context: &JobContext) -> Result<Input<'_>> {
        Ok(Input::open(&self.path, context)?.with_session(self.id))
    }
}

#[napi(object)]
pub struct ImportOptions {
    /// If this is absent, the format is detected.
    pub format: Option<Agent>,
    /// A detected format must be one of these.
    pub formats: Vec<Agent>,
    pub history: History,
    pub keep_images: bool,
    pub max_tokens: Option<u32>,
}

/// An import without its messages.
#[napi(object)]
#[derive(Clone)]
pub struct ImportSummary {
    pub format: Agent,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub title: Option<String>,
    pub started_at: Option<i64>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

#[napi]
pub struct Import {
    summary: ImportSummary,
    message_count: usize,
    batches: Batches,
    waiting: Option<MessageBatch>,
}

#[napi]
impl Import {
    #[napi(catch_unwind)]
    pub fn summary(&self) -> ImportSummary {
        self.summary.clone()
    }

    /// Waits briefly for the next batch, and returns the most bytes that it can need in JavaScript's heap. Returns
    /// `null` after the last batch.
    #[napi(catch_unwind)]
    pub fn weigh_batch(&mut self, job: &Job) -> napi::Result<Option<i64>> {
        self.waiting = job.run_here(|_| {
            let batch = self.batches.next()?;
            if let Some(batch) = &batch {
                batch.require_room()?;
            }
            Ok(batch)
        })?;
        Ok(self.waiting.as_ref().map(|batch| batch.max_heap_bytes() as i64))
    }

    /// Returns the batch that `weighBatch` measured, as its JSON, its ASCII text and its other text.
    #[napi(catch_unwind, ts_return_type = "[json: string, ascii: string, wide: string]")]
    pub fn take_batch<'env>(&mut self, env: &'env Env) -> napi::Result<Vec<JsString<'env>>> {
        let batch = self.waiting.take().ok_or_else(|| napi::Error::from_reason("no batch was weighed"))?;
        Ok(vec![
            env.create_string_latin1(&batch.json)?,
            env.create_string_latin1(&batch.ascii)?,
            env.create_string_utf16(&batch.wide)?,
        ])
    }
}

/// Imports a session. Returns the object for JavaScript, and the function that packs its messages into batches.
fn read(input: &Input, options: ImportOptions) -> Result<(Import, impl FnOnce() + Send + use<>)> {
    let ImportOptions { format, formats, history, keep_images, max_tokens } = options;
    let format = format.map_or(Choice::Among(&formats), Choice::Named).agent_of(input)?;
    let Imported { messages, head: Head { cwd, preview, title, .. }, started_at, dropped, omitted, .. } =
        import::import(format.reader(), input, Options { history, keep_images, max_tokens, is_for_copy: false })?;
    let summary = ImportSummary { format, cwd, preview, title, started_at, dropped, omitted };
    let message_count = messages.len();
    let (batches, pack) = Batches::new(messages);
    Ok((Import { summary, message_count, batches, waiting: None }, pack))
}

#[napi(catch_unwind)]
pub fn import_file(job: &Job, source: SessionSource, options: ImportOptions) -> Promise<Import> {
    job.run_with_follow_up(move |context| read(&source.open(context)?, options))
}

#[napi(catch_unwind)]
pub fn import_text(job: &mut Job, options: ImportOptions) -> Promise<Import> {
    let text = job.take_text();
    job.run_with_follow_up(move |context| read(&Input::text(&text, context), options))
}

#[napi(catch_unwind)]
pub fn import_text_sync(job: &mut Job, options: ImportOptions) -> napi::Result<Import> {
    let text = job.take_text();
    job.run_here(|context| {
        let (import, pack) = read(&Input::text(&text, context), options)?;
        drop(text);
        WorkerSet::for_parts((import.message_count / MESSAGES_PER_THREAD).min(2)).hand_off(pack);
        Ok(import)
    })
}
