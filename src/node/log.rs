//! Writes the crate's `tracing` events to standard error, if `THREADMEND_LOG` asks for them.
//!
//! With no subscriber, an event or a span costs one comparison, and its fields are never computed.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::Span;
use tracing::level_filters::LevelFilter;

/// The addon has a copy of `tracing` and of the standard library to itself, so what is set here touches no other.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // A panic reaches the caller as an error, and must not also print on the host's terminal.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(tracing::field::display), "panicked");
        }));
        let level = level_of(&std::env::var("THREADMEND_LOG").unwrap_or_default());
        if level == LevelFilter::OFF {
            return;
        }
        // Its own report of a failed write would panic on a closed pipe.
        let format = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
        // One that is set for a scope would miss the events of other threads.
        tracing::subscriber::set_global_default(format.with_max_level(level).finish()).expect("it is set only here");
    });
}

/// Whatever names no level, such as `1` or `true`, asks for the choices.
fn level_of(setting: &str) -> LevelFilter {
    match setting {
        "" | "false" => LevelFilter::OFF,
        "1" => LevelFilter::DEBUG,
        _ => setting.parse().unwrap_or(LevelFilter::DEBUG),
    }
}

/// The span of one call. `id` tells apart calls that run at once.
pub fn span_for<Work>(_work: &Work) -> Span {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    tracing::error_span!("call", operation = %operation_of::<Work>(), id = CALLS.fetch_add(1, Relaxed))
}

/// A closure's type is named after the function that it is written in, such as `node::in_memory::repair_entries::{{closure}}`.
fn operation_of<Work>() -> &'static str {
    let path = std::any::type_name::<Work>().trim_end_matches("::{{closure}}");
    path.rsplit_once("::").map_or(path, |(_, function)| function)
}
