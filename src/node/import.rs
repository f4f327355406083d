//! Exposes format detection and import to JavaScript. An import's messages are handed over in batches; see `batch`.

use napi::{Env, JsString};
use napi_derive::napi;

use super::batch::{Batch, Batches};
use super::job::Job;
use super::{Promise, number};
use crate::agents::{Agent, Choice, Undetected, detect};
use crate::error::Result;
use crate::import::{self, Input};
use crate::job::JobContext;
use crate::parallel::WorkerSet;

/// Packing fewer messages than this is faster than waking a helper thread.
const MESSAGES_PER_THREAD: usize = 32;

#[napi(object, object_from_js = false)]
pub struct Detection {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Option<Agent>,
    /// The text ended before the format was clear, so more text could still identify it.
    pub is_undecided: bool,
}

fn detection(input: &Input) -> Result<Detection> {
    let found = detect(input)?;
    Ok(Detection { format: found.ok(), is_undecided: found.is_err_and(Undetected::is_undecided) })
}

#[napi(catch_unwind)]
pub fn detect_text_sync(job: &mut Job) -> napi::Result<Detection> {
    let text = job.take_text();
    job.run_here(|context| detection(&Input::text(&text, context)))
}

#[napi(object, object_to_js = false)]
pub struct SessionSource {
    pub path: String,
    /// Selects one session in a file that holds many.
    pub session_id: Option<String>,
}

impl SessionSource {
    pub(super) fn open(self, context: &JobContext) -> Result<Input<'_>> {
        Ok(Input::open(self.path.as_ref(), context)?.with_session(self.session_id))
    }
}

#[napi(string_enum = "lowercase")]
pub enum History {
    Live,
    Full,
    All,
}

impl From<History> for import::History {
    fn from(history: History) -> Self {
        match history {
            History::Live => Self::Live,
            History::Full => Self::Full,
            History::All => Self::All,
        }
    }
}

#[napi(object, object_to_js = false)]
pub struct ImportOptions {
    /// If this is absent, the format is detected.
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Option<Agent>,
    /// A detected format must be one of these.
    #[napi(ts_type = "import('../index.js').AgentFormat[]")]
    pub formats: Vec<Agent>,
    pub history: History,
    pub keeps_images: bool,
    pub max_tokens: Option<i64>,
}

#[napi(object, object_from_js = false)]
pub struct Dropped {
    pub tool_results: u32,
    pub messages: u32,
    pub records: u32,
    pub history: Option<u32>,
}

/// A count of zero is absent.
#[napi(object, object_from_js = false)]
pub struct Omitted {
    pub images: Option<u32>,
    pub documents: Option<u32>,
    pub abandoned: Option<u32>,
    pub compacted: Option<u32>,
    pub inherited: Option<u32>,
    pub unmapped: Option<u32>,
    pub shortened: Option<u32>,
}

/// Returns `None` for a count of zero, so that JavaScript omits the field.
fn if_any(count: usize) -> Option<u32> {
    if count > 0 { Some(count as u32) } else { None }
}

impl Dropped {
    pub(super) fn new(dropped: &import::Dropped, omitted: &import::Omitted) -> Self {
        Self {
            tool_results: dropped.tool_results as u32,
            messages: dropped.messages as u32,
            records: dropped.records as u32,
            history: if_any(omitted.history()),
        }
    }
}

impl Omitted {
    pub(super) fn if_any(omitted: &import::Omitted) -> Option<Self> {
        if *omitted == import::Omitted::default() {
            return None;
        }
        Some(Self {
            images: if_any(omitted.images),
            documents: if_any(omitted.documents),
            abandoned: if_any(omitted.abandoned),
            compacted: if_any(omitted.compacted),
            inherited: if_any(omitted.inherited),
            unmapped: if_any(omitted.unmapped),
            shortened: if_any(omitted.shortened),
        })
    }
}

/// An import without its messages.
#[napi(object, object_from_js = false)]
pub struct ImportSummary {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Agent,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub started_at: Option<i64>,
    pub dropped: Dropped,
    pub omitted: Option<Omitted>,
}

#[napi]
pub struct Import {
    agent: Agent,
    imported: import::Imported,
    batches: Batches,
    waiting: Option<Batch>,
}

#[napi]
impl Import {
    #[napi(catch_unwind)]
    pub fn take_summary(&mut self) -> ImportSummary {
        let import::Imported { cwd, preview, started_at, dropped, omitted, .. } = &mut self.imported;
        ImportSummary {
            format: self.agent,
            cwd: cwd.take(),
            preview: preview.take(),
            started_at: *started_at,
            dropped: Dropped::new(dropped, omitted),
            omitted: Omitted::if_any(omitted),
        }
    }

    #[napi(catch_unwind)]
    pub fn take_title(&mut self) -> Option<String> {
        self.imported.title.take()
    }

    /// Waits briefly for the next batch, and returns the most bytes that it can need in JavaScript's heap. Returns
    /// `null` after the last batch.
    #[napi(catch_unwind)]
    pub fn weigh_batch(&mut self, job: &Job) -> napi::Result<Option<f64>> {
        self.waiting = job.run_here(|_| {
            let batch = self.batches.next()?;
            if let Some(batch) = &batch {
                batch.require_room()?;
            }
            Ok(batch)
        })?;
        Ok(self.waiting.as_ref().map(|batch| number(batch.max_heap_bytes() as u64)))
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

fn read(input: &Input, options: ImportOptions) -> Result<(Agent, import::Imported)> {
    let choice = options.format.map_or(Choice::Among(&options.formats), Choice::Named);
    let agent = choice.agent_of(input)?;
    let options = import::Options {
        history: options.history.into(),
        keep_images: options.keeps_images,
        max_tokens: options.max_tokens.map(i64::unsigned_abs),
        copy: None,
    };
    Ok((agent, import::import(agent.reader(), input, &options)?))
}

/// Returns the import object for JavaScript, and the function that packs its batches.
fn into_batches((agent, mut imported): (Agent, import::Imported)) -> (Import, impl FnOnce() + Send) {
    let (batches, pack) = Batches::new(std::mem::take(&mut imported.messages));
    (Import { agent, imported, batches, waiting: None }, pack)
}

#[napi(catch_unwind, ts_return_type = "Promise<Import>")]
pub fn import_file<'env>(
    env: &'env Env,
    job: &Job,
    source: SessionSource,
    options: ImportOptions,
) -> Promise<'env, Import> {
    job.run_with_follow_up(env, move |context| read(&source.open(context)?, options).map(into_batches))
}

#[napi(catch_unwind, ts_return_type = "Promise<Import>")]
pub fn import_text<'env>(env: &'env Env, job: &mut Job, options: ImportOptions) -> Promise<'env, Import> {
    let text = job.take_text();
    job.run_with_follow_up(env, move |context| read(&Input::text(&text, context), options).map(into_batches))
}

#[napi(catch_unwind)]
pub fn import_text_sync(job: &mut Job, options: ImportOptions) -> napi::Result<Import> {
    let text = job.take_text();
    job.run_here(|context| {
        let (agent, imported) = read(&Input::text(&text, context), options)?;
        drop(text);
        let workers = WorkerSet::for_parts((imported.messages.len() / MESSAGES_PER_THREAD).min(2));
        let (import, pack) = into_batches((agent, imported));
        workers.hand_off(pack);
        Ok(import)
    })
}
