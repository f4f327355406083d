//! Exposes carry-back to JavaScript. Carry-back copies a session's files, other than its transcript, to a shared store.

use napi::Env;
use napi_derive::napi;

use super::Promise;
use super::job::Job;
use crate::artifacts;
use crate::error::Result;
use crate::job::JobContext;

#[napi(object, object_from_js = false)]
pub struct Artifact {
    pub path: String,
    pub source: String,
    pub project_key: String,
    pub session_id: Option<String>,
    pub reason: Option<String>,
}

impl From<artifacts::Artifact> for Artifact {
    fn from(artifacts::Artifact { path, source, project_key, session_id, reason }: artifacts::Artifact) -> Self {
        Self { path, source, project_key, session_id, reason }
    }
}

#[napi(object, object_from_js = false)]
pub struct CarryReport {
    pub copied: Vec<Artifact>,
    pub identical: Vec<Artifact>,
    #[napi(ts_type = "Array<Artifact & { reason: string }>")]
    pub conflicts: Vec<Artifact>,
    #[napi(ts_type = "Array<Artifact & { reason: string }>")]
    pub skipped: Vec<Artifact>,
}

fn carry(root: &str, store_home: &str, context: &JobContext) -> Result<CarryReport> {
    let report = artifacts::carry_back(root.as_ref(), store_home.as_ref(), context)?;
    let [copied, identical, conflicts, skipped] = [report.copied, report.identical, report.conflicts, report.skipped]
        .map(|list| list.into_iter().map(Artifact::from).collect());
    Ok(CarryReport { copied, identical, conflicts, skipped })
}

#[napi(catch_unwind)]
pub fn carry_back_sync(job: &Job, root: String, store_home: String) -> napi::Result<CarryReport> {
    job.run_here(|context| carry(&root, &store_home, context))
}

#[napi(catch_unwind, ts_return_type = "Promise<CarryReport>")]
pub fn carry_back<'env>(env: &'env Env, job: &Job, root: String, store_home: String) -> Promise<'env, CarryReport> {
    job.run(env, move |context| carry(&root, &store_home, context))
}

#[napi(object, object_from_js = false)]
pub struct SessionKey {
    pub project_key: String,
    pub session_id: String,
    pub subpath: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct MetadataFile {
    /// `artifact.reason` is set exactly when `text` is absent.
    pub artifact: Artifact,
    /// This is absent for a folder that cannot be read.
    pub key: Option<SessionKey>,
    pub text: Option<String>,
}

#[napi(catch_unwind, ts_return_type = "Promise<MetadataFile[]>")]
pub fn metadata_files<'env>(env: &'env Env, job: &Job, root: String) -> Promise<'env, Vec<MetadataFile>> {
    job.run(env, move |context| {
        let files = artifacts::metadata_files(root.as_ref(), context)?.into_iter().map(|file| {
            let key = file.key.map(|key| SessionKey {
                project_key: key.project_key,
                session_id: key.session_id,
                subpath: key.subpath,
            });
            MetadataFile { artifact: file.artifact.into(), key, text: file.text }
        });
        Ok(files.collect())
    })
}
