//! The boundary to JavaScript, and the only place that names napi. It converts, and decides nothing.
//!
//! Each operation is one function with typed options. Their types are generated into js/binding.d.ts, which tsc
//! holds js/ to. A flag is never optional here, so that a misspelt one is an error and not a default.

// It is tested from JavaScript. And a test build, run beside the library's, would garble the file of generated types.
#![cfg(not(test))]
#![expect(clippy::needless_pass_by_value, clippy::trivially_copy_pass_by_ref, reason = "napi sets the signatures")]

mod agents;
mod artifacts;
mod batch;
mod convert;
mod find;
mod image;
mod import;
mod in_memory;
mod job;
mod list;
mod log;
mod repair;
mod reveal;
mod runtime;
mod sessions;
mod task;
mod text;
mod undo;

use std::path::Path;

fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A count as JavaScript holds it.
#[expect(clippy::cast_precision_loss, reason = "no count or size comes near 2^53")]
fn number(count: u64) -> f64 {
    count as f64
}
