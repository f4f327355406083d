//! One call from JavaScript: its text going in, its warnings and its failure coming out, and the means to stop it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use napi::bindgen_prelude::{Object, PromiseRaw, ToNapiValue};
use napi::{Env, JsString, JsValue};
use napi_derive::napi;

use super::pool::{self, Ticket};
use super::text::Text;
use crate::error::{Error, Result};
use crate::memory;
use crate::watch::Watch;

/// After this long without progress, work gives up its slot in the pool.
const STUCK: Duration = Duration::from_millis(500);
/// How long work that was given up gets to remove its temporary files itself, and then another thread to do so.
const GRACE: Duration = Duration::from_millis(200);

/// An error, or a warning, as JavaScript gets it.
#[napi(object, object_from_js = false)]
pub struct Trouble {
    pub code: String,
    pub message: String,
}

impl From<&Error> for Trouble {
    fn from(error: &Error) -> Self {
        Self { code: error.code().to_owned(), message: error.to_string() }
    }
}

/// What JavaScript's thread shares with the one that does the work.
#[derive(Default)]
struct Shared {
    watch: Watch,
    /// The first failure. A time-out comes before the `Aborted` with which the work then ends.
    failure: Mutex<Option<Error>>,
    /// Rejects the promise, unless it has been settled.
    reject: Mutex<Option<Box<dyn Fn() + Send>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// JavaScript learns the cause from `takeFailure`.
fn failed() -> napi::Error {
    napi::Error::from_reason("the job has failed")
}

impl Shared {
    fn note(&self, error: Error) {
        locked(&self.failure).get_or_insert(error);
    }

    fn fail(&self, error: Error) {
        self.note(error);
        if let Some(reject) = locked(&self.reject).take() {
            reject();
        }
    }
}

#[napi]
#[derive(Default)]
pub struct Job {
    shared: Arc<Shared>,
    ticket: Arc<Ticket>,
    text: Text,
    seen_steps: u64,
    stalled: Duration,
    stopped_at: Option<Instant>,
}

#[napi]
impl Job {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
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

    /// To be called every `interval_ms` until the job settles. It gives up after `timeout_ms` without progress.
    /// Counting calls, not time, means that neither a laptop's sleep nor a busy event loop is a time-out.
    #[napi(catch_unwind)]
    pub fn look(&mut self, interval_ms: u32, timeout_ms: u32) {
        let watch = &self.shared.watch;
        if !self.ticket.has_started() {
            if let Err(error) = Ticket::find_thread() {
                watch.give_up();
                self.shared.fail(error.into());
            }
            return;
        }
        let has_progressed = watch.has_progressed(&mut self.seen_steps);
        self.stalled =
            if has_progressed { Duration::ZERO } else { self.stalled + Duration::from_millis(interval_ms.into()) };
        if self.stalled >= STUCK {
            self.ticket.give_up_slot();
        }
        if self.stalled >= Duration::from_millis(timeout_ms.into()) {
            watch.give_up();
            if watch.is_stopped() {
                self.shared.note(Error::Timeout(timeout_ms.into()));
            }
        }
        if watch.is_stopped() {
            self.wind_down();
        }
    }

    #[napi(catch_unwind)]
    pub fn abort(&self) {
        self.shared.watch.give_up();
        if !self.ticket.has_started() {
            self.shared.fail(Error::Aborted);
        }
    }

    #[napi(catch_unwind)]
    pub fn take_warnings(&self) -> Vec<Trouble> {
        let warnings = self.shared.watch.take_warnings().into_iter();
        warnings.map(|warning| Trouble { code: warning.code.to_owned(), message: warning.message }).collect()
    }

    /// Why the job has thrown or rejected.
    #[napi(catch_unwind)]
    pub fn take_failure(&self) -> Option<Trouble> {
        locked(&self.shared.failure).take().as_ref().map(Trouble::from)
    }
}

impl Job {
    /// What has been written to the job, as UTF-8.
    pub fn take_text(&mut self) -> Vec<u8> {
        self.text.take()
    }

    /// Runs `work` on JavaScript's thread.
    pub fn run_here<T>(&self, work: impl FnOnce(&Watch) -> Result<T>) -> napi::Result<T> {
        memory::guard(|| work(&self.shared.watch)).map_err(|error| {
            self.shared.note(error);
            failed()
        })
    }

    /// Runs `work` on the pool.
    pub fn run<'env, T: ToNapiValue + Send + 'static>(
        &self,
        env: &'env Env,
        work: impl FnOnce(&Watch) -> Result<T> + Send + 'static,
    ) -> napi::Result<PromiseRaw<'env, T>> {
        self.run_and_go_on(env, |watch| Ok((work(watch)?, || {})))
    }

    /// Like `run`, for work that also returns what its thread is to do after answering. That must not panic.
    pub fn run_and_go_on<'env, T: ToNapiValue + Send + 'static, Rest: FnOnce()>(
        &self,
        env: &'env Env,
        work: impl FnOnce(&Watch) -> Result<(T, Rest)> + Send + 'static,
    ) -> napi::Result<PromiseRaw<'env, T>> {
        let (deferred, promise): (_, Object) =
            env.create_deferred::<T, Box<dyn FnOnce(Env) -> napi::Result<T> + Send>>()?;
        let to_resolve = Arc::new(Mutex::new(Some(deferred)));
        let to_reject = Arc::clone(&to_resolve);
        *locked(&self.shared.reject) = Some(Box::new(move || {
            locked(&to_reject).take().into_iter().for_each(|deferred| deferred.reject(failed()));
        }));

        let shared = Arc::clone(&self.shared);
        let submitted = pool::submit(&self.ticket, move || {
            match memory::guard(|| shared.watch.step().and_then(|()| work(&shared.watch))) {
                Ok((value, rest)) => {
                    let Some(deferred) = locked(&to_resolve).take() else { return };
                    deferred.resolve(Box::new(|_| Ok(value)));
                    rest();
                }
                Err(error) => shared.fail(error),
            }
        });
        if let Err(error) = submitted {
            self.shared.fail(error.into());
        }
        Ok(PromiseRaw::new(env.raw(), promise.raw()))
    }

    /// Stops waiting for work that was given up and does not end, once its temporary files have been seen to.
    fn wind_down(&mut self) {
        let waited = self.stopped_at.get_or_insert_with(Instant::now).elapsed();
        if waited < GRACE {
            return;
        }
        // Removing them may hang as the work does.
        let shared = Arc::clone(&self.shared);
        let clear_up = move || {
            shared.watch.remove_litter();
            shared.fail(Error::Aborted);
        };
        if waited >= GRACE * 2 || std::thread::Builder::new().spawn(clear_up).is_err() {
            self.shared.fail(Error::Aborted);
        }
    }
}

/// JavaScript holds a job until it settles, so this stops only the work of a worker thread that is terminated.
impl Drop for Job {
    fn drop(&mut self) {
        self.shared.watch.give_up();
    }
}
