//! Writes the crate's `tracing` events to standard error, if `THREADMEND_LOG` asks for them.
//!
//! With no subscriber, an event or a span costs one comparison, and its fields are never computed.

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Span;
use tracing::level_filters::LevelFilter;

/// Installs the panic hook and the log subscriber, once. The addon has its own copy of `tracing` and of the standard
/// library, so these global settings do not affect other addons.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // A panic reaches the caller as an error, and must not also print on the host's terminal.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(tracing::field::display), "panicked");
        }));
        let level = parse_level(&std::env::var("THREADMEND_LOG").unwrap_or_default());
        if level == LevelFilter::OFF {
            return;
        }
        // The subscriber's own report of a failed write would panic if standard error is a closed pipe.
        let format = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
        // The subscriber must be global, because a scoped one would miss the events of other threads.
        tracing::subscriber::set_global_default(format.with_max_level(level).finish()).expect("it is set only here");
    });
}

/// Parses `THREADMEND_LOG`. A value that names no level, such as `1` or `true`, selects the debug level.
fn parse_level(setting: &str) -> LevelFilter {
    match setting {
        "" | "false" => LevelFilter::OFF,
        "1" => LevelFilter::DEBUG,
        _ => setting.parse().unwrap_or(LevelFilter::DEBUG),
    }
}

/// Returns the span for one call. Its `id` distinguishes calls that run at the same time.
pub fn span_for<Work>(_work: &Work) -> Span {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    tracing::error_span!("call", operation = %operation_name::<Work>(), id = CALLS.fetch_add(1, Relaxed))
}

/// Returns the name of the function that defines the closure `Work`. A closure's type name includes it, as in
/// `node::in_memory::repair_in_memory::{{closure}}`.
fn operation_name<Work>() -> &'static str {
    let path = std::any::type_name::<Work>().trim_end_matches("::{{closure}}");
    path.rsplit_once("::").map_or(path, |(_, function)| function)
}
