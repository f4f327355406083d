//! Detecting, importing, listing and converting agents' sessions.

use napi::bindgen_prelude::PromiseRaw;
use napi::{Env, JsString};
use napi_derive::napi;

use super::agents::Folders;
use super::batch::Batches;
use super::job::Job;
use super::{number, path_text};
use crate::agents::{Agent, Choice, Undetected, detect};
use crate::error::Result;
use crate::import::{self, Input};
use crate::memory;
use crate::parallel::Crew;
use crate::sessions::convert::{self, Conversion};
use crate::sessions::list;
use crate::watch::Watch;

/// Fewer messages are packed sooner than a helper wakes.
const MESSAGES_PER_THREAD: usize = 32;

#[napi(object, object_from_js = false)]
pub struct Detection {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Option<Agent>,
    /// The text ended first, so more of it could still tell.
    pub is_undecided: bool,
}

fn detection(input: &Input) -> Result<Detection> {
    let found = detect(input)?;
    Ok(Detection { format: found.ok(), is_undecided: found.is_err_and(Undetected::is_undecided) })
}

#[napi(catch_unwind)]
pub fn detect_text_sync(job: &mut Job) -> napi::Result<Detection> {
    let text = job.take_text();
    job.run_here(|watch| detection(&Input::text(&text, watch)))
}

#[napi(object, object_from_js = false)]
pub struct Description {
    pub detection: Detection,
    /// Where the file states it.
    pub id: Option<String>,
    pub cwd: Option<String>,
}

#[napi(object, object_to_js = false)]
pub struct SessionSource {
    pub path: String,
    /// Which session, where the file holds many.
    pub session_id: Option<String>,
}

impl SessionSource {
    fn open(self, watch: &Watch) -> Result<Input<'_>> {
        Ok(Input::open(self.path.as_ref(), watch)?.with_session(self.session_id))
    }
}

/// A file's format, and the folder that its session ran in.
#[napi(catch_unwind, ts_return_type = "Promise<Description>")]
pub fn describe_file<'env>(
    env: &'env Env,
    job: &Job,
    source: SessionSource,
) -> napi::Result<PromiseRaw<'env, Description>> {
    job.run(env, move |watch| {
        let input = source.open(watch)?;
        let detection = detection(&input)?;
        let head = match detection.format {
            Some(agent) => agent.reader().head(&input)?,
            None => import::reader::Head::default(),
        };
        Ok(Description { detection, id: head.id, cwd: head.cwd })
    })
}

#[napi(string_enum = "lowercase")]
pub enum History {
    Live,
    Full,
    All,
}

#[napi(object, object_to_js = false)]
pub struct ImportOptions {
    /// Detected when absent.
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Option<Agent>,
    /// Those that a detected format must be among.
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

impl From<&import::Dropped> for Dropped {
    fn from(dropped: &import::Dropped) -> Self {
        let import::Dropped { tool_results, messages, records } = *dropped;
        Self { tool_results: tool_results as u32, messages: messages as u32, records: records as u32 }
    }
}

impl Omitted {
    fn if_any(omitted: &import::Omitted) -> Option<Self> {
        let some = |count: usize| Some(count as u32).filter(|&count| count > 0);
        (*omitted != import::Omitted::default()).then(|| Self {
            images: some(omitted.images),
            documents: some(omitted.documents),
            abandoned: some(omitted.abandoned),
            compacted: some(omitted.compacted),
            inherited: some(omitted.inherited),
            unmapped: some(omitted.unmapped),
            shortened: some(omitted.shortened),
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
            dropped: Dropped::from(&*dropped),
            omitted: Omitted::if_any(omitted),
        }
    }

    /// The next part of the messages: its JSON, its ASCII text and its other text.
    #[napi(catch_unwind, ts_return_type = "[json: string, ascii: string, wide: string] | null")]
    pub fn next_batch<'env>(&self, env: &'env Env, job: &Job) -> napi::Result<Option<Vec<JsString<'env>>>> {
        let next = job.run_here(|_| {
            let batch = self.batches.next()?;
            // The engine aborts the process too if it cannot have the memory for these strings.
            memory::require(batch.as_ref().map_or(0, |batch| batch.weight() * 2));
            Ok(batch)
        })?;
        let Some(batch) = next else { return Ok(None) };
        Ok(Some(vec![
            env.create_string_latin1(&batch.json)?,
            env.create_string_latin1(&batch.ascii)?,
            env.create_string_utf16(&batch.wide)?,
        ]))
    }
}

fn read(input: &Input, options: ImportOptions) -> Result<(Agent, import::Imported)> {
    let history = match options.history {
        History::Live => import::History::Live,
        History::Full => import::History::Full,
        History::All => import::History::All,
    };
    let choice = options.format.map_or(Choice::Among(&options.formats), Choice::Named);
    let agent = choice.agent_of(input)?;
    let options = import::Options {
        history,
        keep_images: options.keeps_images,
        max_tokens: options.max_tokens.map(i64::unsigned_abs),
        ..import::Options::default()
    };
    Ok((agent, import::import(agent.reader(), input, &options)?))
}

/// The import as JavaScript gets it, and the work that fills its batches.
fn handed_over((agent, mut imported): (Agent, import::Imported)) -> (Import, impl FnOnce() + Send) {
    let (batches, pack) = Batches::of(std::mem::take(&mut imported.messages));
    (Import { agent, imported, batches }, pack)
}

#[napi(catch_unwind, ts_return_type = "Promise<Import>")]
pub fn import_file<'env>(
    env: &'env Env,
    job: &Job,
    source: SessionSource,
    options: ImportOptions,
) -> napi::Result<PromiseRaw<'env, Import>> {
    job.run_and_go_on(env, move |watch| read(&source.open(watch)?, options).map(handed_over))
}

#[napi(catch_unwind, ts_return_type = "Promise<Import>")]
pub fn import_text<'env>(
    env: &'env Env,
    job: &mut Job,
    options: ImportOptions,
) -> napi::Result<PromiseRaw<'env, Import>> {
    let text = job.take_text();
    job.run_and_go_on(env, move |watch| read(&Input::text(&text, watch), options).map(handed_over))
}

#[napi(catch_unwind)]
pub fn import_text_sync(job: &mut Job, options: ImportOptions) -> napi::Result<Import> {
    let text = job.take_text();
    job.run_here(|watch| {
        let (agent, imported) = read(&Input::text(&text, watch), options)?;
        drop(text);
        let crew = Crew::for_parts((imported.messages.len() / MESSAGES_PER_THREAD).min(2));
        let (import, pack) = handed_over((agent, imported));
        crew.hand_off(pack);
        Ok(import)
    })
}

#[napi(object, object_to_js = false)]
pub struct ListOptions {
    #[napi(ts_type = "import('../index.js').AgentFormat[]")]
    pub formats: Vec<Agent>,
    pub folders: Folders,
    pub cwd: Option<String>,
    pub limit: Option<i64>,
    pub counts_messages: bool,
}

#[napi(object, object_from_js = false)]
pub struct ListedSession {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Agent,
    pub id: String,
    pub file_path: String,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub title: Option<String>,
    pub message_count: Option<u32>,
    pub modified_at: f64,
    pub bytes: f64,
}

#[napi(catch_unwind, ts_return_type = "Promise<ListedSession[]>")]
pub fn list_sessions<'env>(
    env: &'env Env,
    job: &Job,
    options: ListOptions,
) -> napi::Result<PromiseRaw<'env, Vec<ListedSession>>> {
    let query = list::Query {
        agents: options.formats,
        homes: options.folders.into(),
        cwd: options.cwd.map(Into::into),
        limit: options.limit.map(|limit| limit.unsigned_abs() as usize),
        count_messages: options.counts_messages,
    };
    job.run(env, move |watch| {
        let rows = list::list(&query, watch)?.into_iter().map(|row| ListedSession {
            format: row.agent,
            id: row.id,
            file_path: path_text(&row.file_path),
            cwd: row.cwd,
            preview: row.preview,
            title: row.title,
            message_count: row.message_count.map(|count| count as u32),
            modified_at: number(row.modified_at),
            bytes: number(row.bytes),
        });
        Ok(rows.collect())
    })
}

#[napi(object, object_to_js = false)]
pub struct ConvertOptions {
    #[napi(ts_type = "'claude' | 'codex'")]
    pub to: Agent,
    pub folders: Folders,
    pub cwd: Option<String>,
    pub max_tokens: Option<i64>,
}

#[napi(object, object_from_js = false)]
pub struct ConvertedSession {
    pub session_id: String,
    pub file_path: String,
    pub cwd: String,
    pub dropped: Dropped,
    pub omitted: Option<Omitted>,
}

#[napi(catch_unwind, ts_return_type = "Promise<ConvertedSession>")]
pub fn convert_session<'env>(
    env: &'env Env,
    job: &Job,
    source: SessionSource,
    options: ConvertOptions,
) -> napi::Result<PromiseRaw<'env, ConvertedSession>> {
    let conversion = Conversion {
        to: options.to,
        homes: options.folders.into(),
        cwd: options.cwd.map(Into::into),
        max_tokens: options.max_tokens.map(i64::unsigned_abs),
    };
    job.run(env, move |watch| {
        let converted = convert::convert(&source.open(watch)?, &conversion)?;
        Ok(ConvertedSession {
            session_id: converted.session_id,
            file_path: path_text(&converted.file_path),
            cwd: converted.cwd,
            dropped: Dropped::from(&converted.dropped),
            omitted: Omitted::if_any(&converted.omitted),
        })
    })
}
