//! One call from JavaScript: its text going in, its warnings and its failure coming out, and the means to stop it.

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
use super::{log, runtime};
use crate::error::{Error, Result};
use crate::job::JobContext;
use crate::memory;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// An error, or a warning, as JavaScript gets it.
#[napi(object, object_from_js = false)]
pub struct JobError {
    #[napi(ts_type = "import('../index.js').ErrorCode")]
    pub code: String,
    pub message: String,
}

impl From<&Error> for JobError {
    fn from(error: &Error) -> Self {
        Self { code: error.code().to_owned(), message: error.to_string() }
    }
}

/// A JavaScript error with `error`'s code. By its name js/call.ts tells it from what a host's own code has thrown.
fn thrown(env: Env, error: &Error) -> napi::Error {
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

/// Runs once, as the package loads. Node already knows the memory limit of the container that it runs in.
#[napi(catch_unwind)]
pub fn initialize(physical_memory: i64) {
    // Node unloads an addon with the last worker that has loaded it, and our threads outlive that worker.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    memory::PHYSICAL_LIMIT.store(physical_memory.unsigned_abs() as usize, Ordering::SeqCst);
}

/// What JavaScript's thread runs to settle a promise.
fn settlement<T>(outcome: Result<T>) -> impl FnOnce(Env) -> napi::Result<T> {
    move |env| outcome.map_err(|error| thrown(env, &error))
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

    /// Adds a slice of the text that the job is about. `total` is the length of the whole text, or a guess at it.
    #[napi(catch_unwind)]
    pub fn write(&mut self, slice: JsString, total: u32) -> napi::Result<()> {
        // What napi returns ends in a NUL of its own.
        let (units, len) = (slice.into_utf16()?, slice.utf16_len()?);
        let mut text = std::mem::take(&mut self.text);
        self.text = self.run_here(|_| {
            text.push(&units.as_slice()[..len], total as usize);
            Ok(text)
        })?;
        Ok(())
    }

    /// Work that is started after this fails once it has gone so long without progress.
    #[napi(catch_unwind)]
    pub fn set_timeout(&mut self, milliseconds: u32) {
        self.timeout = Duration::from_millis(milliseconds.into());
    }

    #[napi(catch_unwind)]
    pub fn abort(&self) {
        match self.task.take() {
            Some(task) => task.abort(),
            None => self.context.give_up(),
        }
    }

    #[napi(catch_unwind)]
    pub fn take_warnings(&self) -> Vec<JobError> {
        let warnings = self.context.take_warnings().into_iter();
        warnings.map(|warning| JobError { code: warning.code.to_owned(), message: warning.message }).collect()
    }
}

impl Job {
    /// What has been written to the job, as UTF-8.
    pub fn take_text(&mut self) -> Vec<u8> {
        self.text.take()
    }

    /// Runs `work` on JavaScript's thread.
    pub fn run_here<T>(&self, work: impl FnOnce(&JobContext) -> Result<T>) -> napi::Result<T> {
        let _entered = log::span_for(&work).entered();
        memory::guard(|| work(&self.context)).map_err(|error| {
            tracing::debug!(code = error.code(), "failed");
            thrown(self.env, &error)
        })
    }

    /// Runs `work` on the runtime.
    pub fn run<'env, T: ToNapiValue + Send + 'static>(
        &self,
        env: &'env Env,
        work: impl FnOnce(&JobContext) -> Result<T> + Send + 'static,
    ) -> napi::Result<PromiseRaw<'env, T>> {
        self.submit(env, log::span_for(&work), |context| Ok((work(context)?, || {})))
    }

    /// Like `run`, for work that also returns what its thread is to do after answering. That must not panic.
    pub fn run_and_go_on<'env, T: ToNapiValue + Send + 'static, Rest: FnOnce()>(
        &self,
        env: &'env Env,
        work: impl FnOnce(&JobContext) -> Result<(T, Rest)> + Send + 'static,
    ) -> napi::Result<PromiseRaw<'env, T>> {
        self.submit(env, log::span_for(&work), work)
    }

    fn submit<'env, T: ToNapiValue + Send + 'static, Rest: FnOnce()>(
        &self,
        env: &'env Env,
        span: Span,
        work: impl FnOnce(&JobContext) -> Result<(T, Rest)> + Send + 'static,
    ) -> napi::Result<PromiseRaw<'env, T>> {
        let (to_resolve, promise) = env.create_deferred()?;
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
        Ok(PromiseRaw::new(env.raw(), promise.raw()))
    }
}

/// JavaScript holds a job until it settles, so this stops only the work of a worker thread that is terminated.
impl Drop for Job {
    fn drop(&mut self) {
        self.context.give_up();
    }
}
