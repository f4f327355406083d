//! Connects the crate to JavaScript. This module converts arguments and results, and leaves all decisions to the rest
//! of the crate.
//!
//! Each operation is one function with typed options. The types are generated into js/binding.d.ts, and tsc checks js/
//! against them. Flags are never optional here, so a misspelt flag is an error instead of a silent default.
//!
//! A call creates a `job`, which runs its work as a `task` on the private `runtime`. `text` and `batch` move large data
//! in and out, and `log` prints traces. Each remaining module exposes one group of operations.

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

mod log;
mod repair;
mod reveal;
mod runtime;
mod sessions;
mod task;
mod text;
mod undo;

use std::path::Path;

use napi::bindgen_prelude::PromiseRaw;

/// napi knows this name, and generates the TypeScript type `Promise<T>` for it.
type Promise<T> = napi::Result<PromiseRaw<'static, T>>;

fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
