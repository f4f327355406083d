//! Exposes carry-back to JavaScript. Carry-back copies a session's files, other than its transcript, to a shared store.

use std::path::PathBuf;

use napi_derive::napi;

use super::Promise;
use super::job::Job;
use crate::artifacts::{self, CarryReport, MetadataFile};

#[napi(catch_unwind)]
pub fn carry_back_sync(job: &Job, root: PathBuf, store_home: PathBuf) -> napi::Result<CarryReport> {
    job.run_here(|context| artifacts::carry_back(&root, &store_home, context))
}

#[napi(catch_unwind)]
pub fn carry_back(job: &Job, root: PathBuf, store_home: PathBuf) -> Promise<CarryReport> {
    job.run(move |context| artifacts::carry_back(&root, &store_home, context))
}

#[napi(catch_unwind)]
pub fn metadata_files(job: &Job, root: PathBuf) -> Promise<Vec<MetadataFile>> {
    job.run(move |context| artifacts::metadata_files(&root, context))
}
