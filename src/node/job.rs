//! Defines `Job`, which represents one call from JavaScript. A job holds the call's input text and its warnings, turns
//! its failure into a JavaScript error, and lets the caller abort it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use napi::bindgen_prelude::{PromiseRaw, ToNapiValue};
use napi::{Env, JsString, JsValue};
use napi_derive::napi;
use tracing::Span;

use super::task::Task;
use super::text::Text;
use super::{Promise, log, runtime};
use crate::error::{Error, ErrorReport, Result};
use crate::job::JobContext;
use crate::memory;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Creates a JavaScript error with `error`'s code. js/call.ts uses the name `AddonError` to tell it from errors that a
/// host's own code throws.
fn to_js_error(env: Env, error: &Error) -> napi::Error {
    let create = || {
        let mut object = env.create_error(napi::Error::from_reason(error.to_string()))?;
        object.set("name", "AddonError")?;
        object.set("code", error.code())?;
        if let Some(seconds) = error.retry_after_seconds() {
            object.set("retryAfterSeconds", seconds)?;
        }
        Ok(napi::Error::from(object.to_unknown()))
    };
    create().unwrap_or_else(|failure| failure)
}

/// Runs once, when the package loads. JavaScript passes the memory limit, because Node already knows the limit of its
/// container.
#[napi(catch_unwind)]
pub fn initialize(physical_memory: i64) {
    // Node would unload the addon when the last worker that loaded it exits, but our threads outlive that worker.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    memory::PHYSICAL_LIMIT.store(physical_memory.unsigned_abs() as usize, Ordering::SeqCst);
}

/// Returns the callback that JavaScript's thread runs to settle a promise.
fn settlement<T>(outcome: Result<T>) -> impl FnOnce(Env) -> napi::Result<T> {
    move |env| outcome.map_err(|error| to_js_error(env, &error))
}

#[napi]
pub struct Job {
    env: Env,
    context: Arc<JobContext>,
    timeout: Duration,
    text: Text,
    /// The work that was last sent to the runtime.
    task: Cell<Option<Arc<Task>>>,
}

#[napi]
impl Job {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env) -> Self {
        log::start();
        Self { env, context: Arc::default(), timeout: DEFAULT_TIMEOUT, text: Text::default(), task: Cell::new(None) }
    }

    /// Appends a slice to the job's input text. `total` is the length of the whole text, or an estimate of it.
    #[napi(catch_unwind)]
    pub fn write(&mut self, slice: JsString, total: u32) -> napi::Result<()> {
        // napi appends a NUL to the string, so the real length is read separately.
        let units = slice.into_utf16()?;
        let len = slice.utf16_len()?;
        let mut text = std::mem::take(&mut self.text);
        self.text = self.run_here(|_| {
            text.push(&units.as_slice()[..len], total as usize);
            Ok(text)
        })?;
        Ok(())
    }

    /// Sets how long later work may go without progress before it fails.
    #[napi(catch_unwind)]
    pub fn set_timeout(&mut self, milliseconds: u32) {
        self.timeout = Duration::from_millis(milliseconds.into());
    }

    #[napi(catch_unwind)]
    pub fn abort(&self) {
        match self.task.take() {
            Some(task) => task.abort(),
            None => self.context.cancel(),
        }
    }

    #[napi(catch_unwind)]
    pub fn take_warnings(&self) -> Vec<ErrorReport> {
        self.context.take_warnings()
    }
}

impl Job {
    /// Returns the text that has been written to the job, as UTF-8, and clears it.
    pub fn take_text(&mut self) -> Vec<u8> {
        self.text.take()
    }

    /// Runs `work` on JavaScript's thread.
    pub fn run_here<T>(&self, work: impl FnOnce(&JobContext) -> Result<T>) -> napi::Result<T> {
        let _entered = log::span_for(&work).entered();
        memory::guard(|| work(&self.context)).map_err(|error| {
            tracing::debug!(code = error.code(), "failed");
            to_js_error(self.env, &error)
        })
    }

    /// Runs `work` on the runtime.
    pub fn run<T: ToNapiValue + Send + 'static>(
        &self,
        work: impl FnOnce(&JobContext) -> Result<T> + Send + 'static,
    ) -> Promise<T> {
        self.submit(log::span_for(&work), |context| Ok((work(context)?, || {})))
    }

    /// Works like `run`, but `work` also returns a function, which the same thread runs after resolving the promise.
    /// That function must not panic.
    pub fn run_with_follow_up<T: ToNapiValue + Send + 'static, Rest: FnOnce()>(
        &self,
        work: impl FnOnce(&JobContext) -> Result<(T, Rest)> + Send + 'static,
    ) -> Promise<T> {
        self.submit(log::span_for(&work), work)
    }

    fn submit<T: ToNapiValue + Send + 'static, Rest: FnOnce()>(
        &self,
        span: Span,
        work: impl FnOnce(&JobContext) -> Result<(T, Rest)> + Send + 'static,
    ) -> Promise<T> {
        let (to_resolve, promise) = self.env.create_deferred()?;
        let to_reject = to_resolve.clone();
        let reject = Box::new(move |error| to_reject.resolve(settlement(Err(error))));
        let task = Arc::new(Task::new(Arc::clone(&self.context), span, self.timeout, reject));
        self.task.set(Some(Arc::clone(&task)));

        let checked_work = |context: &JobContext| {
            context.step()?;
            tracing::debug!("started");
            work(context)
        };
        runtime::submit(
            task,
            Box::new(move |task| match memory::guard(|| checked_work(&task.context)) {
                Ok((value, rest)) => {
                    if task.claim_success() {
                        to_resolve.resolve(settlement(Ok(value)));
                        rest();
                    }
                }
                Err(error) => task.fail(error),
            }),
        );
        Ok(PromiseRaw::new(self.env.raw(), promise.raw()))
    }
}

/// JavaScript holds a job until its promise settles, so this only stops work when a worker thread is terminated.
impl Drop for Job {
    fn drop(&mut self) {
        self.context.cancel();
    }
}
