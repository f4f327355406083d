//! Hands each call the `tracing` events of its own work.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, Once, PoisonError};

use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

#[derive(Serialize)]
pub struct Entry {
    level: &'static str,
    message: String,
    data: Map<String, Value>,
}

/// Shared with the waiter, which reports what was logged even if the work never ends.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Entry>>>);

thread_local! {
    static CURRENT: RefCell<Option<Log>> = const { RefCell::new(None) };
}

impl Log {
    /// Collects the events that `work`, which must not panic, emits on this thread.
    pub fn collect<T>(&self, work: impl FnOnce() -> T) -> T {
        static INSTALL: Once = Once::new();
        // The addon has its own copy of `tracing`, so "global" reaches no further than this crate.
        INSTALL.call_once(|| drop(tracing::subscriber::set_global_default(ToCurrentLog)));
        CURRENT.set(Some(self.clone()));
        let result = work();
        CURRENT.set(None);
        result
    }

    pub fn take(&self) -> Vec<Entry> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct ToCurrentLog;

impl Subscriber for ToCurrentLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &Event) {
        let level = if *event.metadata().level() == Level::INFO { "info" } else { "warn" };
        let mut entry = Entry { level, message: String::new(), data: Map::new() };
        event.record(&mut entry);
        if let Some(log) = CURRENT.with_borrow(Clone::clone) {
            log.0.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
        }
    }

    // Spans are never enabled.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

impl Visit for Entry {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.data.insert(field.name().to_owned(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.data.insert(field.name().to_owned(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            _ => self.record_str(field, &format!("{value:?}")),
        }
    }
}
