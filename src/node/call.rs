//! One call from JavaScript: its text going in, its reply and its messages coming out, and the means to abort it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use napi::bindgen_prelude::{PromiseRaw, create_custom_tokio_runtime};
use napi::{Env, JsString};
use napi_derive::napi;
use serde_json::json;

use super::batch::Batches;
use super::request::{Answer, Request};
use super::supervisor::Control;
use super::text::Text;
use crate::error::Result;

/// The runtime only keeps time, so one thread will do however many cores there are.
#[napi_derive::module_init]
fn start_runtime() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if let Ok(runtime) = builder
        .worker_threads(1)
        .thread_name("threadmend")
        .thread_keep_alive(Duration::from_secs(2))
        .enable_time()
        .build()
    {
        create_custom_tokio_runtime(runtime);
    }
}

/// Filled when an import has been answered.
type Outbox = Arc<Mutex<Option<Batches>>>;

#[napi]
#[derive(Default)]
pub struct Call {
    control: Arc<Control>,
    text: Text,
    batches: Outbox,
}

#[napi]
impl Call {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a slice of the text that the request is about. `total` is the length of the whole text.
    #[napi(catch_unwind)]
    pub fn write(&mut self, slice: JsString, total: u32) -> napi::Result<()> {
        // What napi returns ends in a NUL of its own.
        self.text.push(&slice.into_utf16()?.as_slice()[..slice.utf16_len()?], total as usize);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn run_sync(&mut self, request: String) -> String {
        let text = self.text.take();
        let result = self.control.run(|watch| Request::parse(&request)?.execute(text, watch));
        reply(result, &self.control, &self.batches)
    }

    #[napi(catch_unwind)]
    pub fn run<'env>(
        &mut self,
        env: &'env Env,
        request: String,
        timeout_ms: u32,
    ) -> napi::Result<PromiseRaw<'env, String>> {
        let (control, batches, text) = (Arc::clone(&self.control), Arc::clone(&self.batches), self.text.take());
        env.spawn_future(async move {
            let patience = Duration::from_millis(timeout_ms.into());
            let result = Arc::clone(&control)
                .supervise(patience, move |watch| Request::parse(&request)?.execute(text, watch))
                .await;
            Ok(reply(result, &control, &batches))
        })
    }

    #[napi(catch_unwind)]
    pub fn abort(&self) {
        self.control.abort();
    }

    /// The next part of an import's messages: its JSON, its ASCII text and its other text.
    #[napi(catch_unwind)]
    pub fn next_batch<'env>(&self, env: &'env Env) -> napi::Result<Option<Vec<JsString<'env>>>> {
        let next = self.batches.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map_or(Ok(None), Batches::next);
        let Some(batch) = next.map_err(|error| napi::Error::from_reason(error.to_string()))? else { return Ok(None) };
        Ok(Some(vec![
            env.create_string_latin1(&batch.json)?,
            env.create_string_latin1(&batch.ascii)?,
            env.create_string_utf16(&batch.wide)?,
        ]))
    }
}

/// JavaScript holds a call until it settles, so this aborts only the work of a worker thread that is terminated.
impl Drop for Call {
    fn drop(&mut self) {
        self.control.abort();
    }
}

fn reply(result: Result<Answer>, control: &Control, batches: &Outbox) -> String {
    let log = json!(control.log.take());
    match result {
        Ok(answer) => {
            *batches.lock().unwrap_or_else(PoisonError::into_inner) = answer.batches;
            format!(r#"{{"log":{log},"value":{}}}"#, answer.json)
        }
        Err(error) => {
            json!({ "log": log, "error": { "code": error.code(), "message": error.to_string() } }).to_string()
        }
    }
}
