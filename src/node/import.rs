//! Detecting, importing and listing other agents' sessions.

use std::collections::HashMap;

use napi::bindgen_prelude::PromiseRaw;
use napi::{Env, JsString};
use napi_derive::napi;

use super::batch::Batches;
use super::job::Job;
use super::{number, path_text};
use crate::error::Result;
use crate::import::{self, Input, Undetected};
use crate::memory;
use crate::watch::Watch;

#[napi(object, object_from_js = false)]
pub struct Detection {
    #[napi(ts_type = "import('../index.js').ForeignFormat")]
    pub format: Option<&'static str>,
    /// The text ended first, so more of it could still tell.
    pub is_undecided: bool,
}

fn detection(input: &Input) -> Result<Detection> {
    let found = import::detect(input)?;
    let is_undecided = matches!(found, Err(Undetected::Empty | Undetected::TooFewRecords));
    Ok(Detection { format: found.ok(), is_undecided })
}

#[napi(catch_unwind)]
pub fn detect_text_sync(job: &mut Job) -> napi::Result<Detection> {
    let text = job.take_text();
    job.run_here(|watch| detection(&Input::text(&text, watch)))
}

#[napi(object, object_from_js = false)]
pub struct Description {
    pub detection: Detection,
    pub cwd: Option<String>,
}

/// A file's format, and the folder that its session ran in.
#[napi(catch_unwind, ts_return_type = "Promise<Description>")]
pub fn describe_file<'env>(env: &'env Env, job: &Job, path: String) -> napi::Result<PromiseRaw<'env, Description>> {
    job.run(env, move |watch| {
        let input = Input::open(path.as_ref(), watch)?;
        Ok(Description { detection: detection(&input)?, cwd: import::cwd(&input)? })
    })
}

#[napi(object, object_to_js = false)]
pub struct ImportOptions {
    /// Detected when absent.
    pub format: Option<String>,
    pub keeps_compacted: bool,
    pub keeps_images: bool,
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
}

/// An import without its messages.
#[napi(object, object_from_js = false)]
pub struct ImportSummary {
    #[napi(ts_type = "import('../index.js').ForeignFormat")]
    pub format: &'static str,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub started_at: Option<i64>,
    pub dropped: Dropped,
    pub omitted: Option<Omitted>,
}

#[napi]
pub struct Import {
    imported: import::Imported,
    batches: Batches,
}

#[napi]
impl Import {
    #[napi(catch_unwind)]
    pub fn take_summary(&mut self) -> ImportSummary {
        let import::Imported { format, cwd, preview, started_at, dropped, omitted, .. } = &mut self.imported;
        let some = |count: usize| Some(count as u32).filter(|&count| count > 0);
        ImportSummary {
            format,
            cwd: cwd.take(),
            preview: preview.take(),
            started_at: *started_at,
            dropped: Dropped {
                tool_results: dropped.tool_results as u32,
                messages: dropped.messages as u32,
                records: dropped.records as u32,
            },
            omitted: (*omitted != import::Omitted::default()).then(|| Omitted {
                images: some(omitted.images),
                documents: some(omitted.documents),
                abandoned: some(omitted.abandoned),
                compacted: some(omitted.compacted),
                inherited: some(omitted.inherited),
                unmapped: some(omitted.unmapped),
            }),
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

fn read(input: &Input, options: ImportOptions) -> Result<import::Imported> {
    let ImportOptions { format, keeps_compacted, keeps_images } = options;
    import::import(input, &import::Options { format, keep_compacted: keeps_compacted, keep_images: keeps_images })
}

fn pack(mut imported: import::Imported, watch: &Watch) -> Import {
    let batches = watch.compute(|| Batches::pack(std::mem::take(&mut imported.messages)));
    Import { imported, batches }
}

fn import_of_text(text: Vec<u8>, options: ImportOptions, watch: &Watch) -> Result<Import> {
    let imported = read(&Input::text(&text, watch), options)?;
    drop(text);
    Ok(pack(imported, watch))
}

#[napi(catch_unwind, ts_return_type = "Promise<Import>")]
pub fn import_file<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    options: ImportOptions,
) -> napi::Result<PromiseRaw<'env, Import>> {
    job.run(env, move |watch| Ok(pack(read(&Input::open(path.as_ref(), watch)?, options)?, watch)))
}

#[napi(catch_unwind, ts_return_type = "Promise<Import>")]
pub fn import_text<'env>(
    env: &'env Env,
    job: &mut Job,
    options: ImportOptions,
) -> napi::Result<PromiseRaw<'env, Import>> {
    let text = job.take_text();
    job.run(env, move |watch| import_of_text(text, options, watch))
}

#[napi(catch_unwind)]
pub fn import_text_sync(job: &mut Job, options: ImportOptions) -> napi::Result<Import> {
    let text = job.take_text();
    job.run_here(|watch| import_of_text(text, options, watch))
}

#[napi(object, object_to_js = false)]
pub struct ListOptions {
    /// Each agent's folder, by the name of its format.
    pub homes: HashMap<String, String>,
    pub cwd: Option<String>,
    pub limit: Option<i64>,
}

#[napi(object, object_from_js = false)]
pub struct ListedSession {
    #[napi(ts_type = "import('../index.js').ForeignFormat")]
    pub format: &'static str,
    pub id: String,
    pub file_path: String,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub modified_at: f64,
    pub bytes: f64,
}

#[napi(catch_unwind, ts_return_type = "Promise<ListedSession[]>")]
pub fn list_sessions<'env>(
    env: &'env Env,
    job: &Job,
    options: ListOptions,
) -> napi::Result<PromiseRaw<'env, Vec<ListedSession>>> {
    let query = import::Query {
        homes: options.homes.into_iter().map(|(format, home)| (format, home.into())).collect(),
        cwd: options.cwd.map(Into::into),
        limit: options.limit.map(|limit| limit.unsigned_abs() as usize),
    };
    job.run(env, move |watch| {
        let rows = import::list(&query, watch)?.into_iter().map(|row| ListedSession {
            format: row.format,
            id: row.id,
            file_path: path_text(&row.file_path),
            cwd: row.cwd,
            preview: row.preview,
            modified_at: number(row.modified_at),
            bytes: number(row.bytes),
        });
        Ok(rows.collect())
    })
}
