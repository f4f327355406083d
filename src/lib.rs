//! Keeps coding agents' conversations resumable.
//!
//! Each module uses only those listed before it.
//!
//! | module | its job |
//! |---|---|
//! | `error`, `job`, `memory`, `parallel` | errors, progress and stopping, the memory budget, idle cores |
//! | `fs` | open files, locks, the atomic rewrite, system calls |
//! | `jsonl` | lines, JSON values as byte ranges, splices |
//! | `image` | format, size, token cost, repeats, downscaling |
//! | `placeholder` | the texts that tell the model what was taken out |
//! | `fit` | what a conversation gives up to fit a budget of tokens |
//! | `limits`, `api_error` | what an API accepts; an error's cause, and whether the error still counts |
//! | `conversation` | what an agent would send, in no agent's vocabulary |
//! | `rules` | a conversation -> findings, each with its fix |
//! | `repair` | runs the rules, and turns their fixes into edits |
//! | `undo` | writes edits under a journal, and puts back what a journal holds |
//! | `agents`, `import` | each agent's files, records and writer; a reader for each -> one thread builder; listing |
//! | `sessions` | finds, repairs and undoes a session's files as one |
//! | `markdown` | makes a reply's Markdown safe to export |
//! | `artifacts` | carrying side files back to a shared store |
//! | `node` | the boundary to JavaScript |

#![cfg_attr(
    any(test, not(feature = "node")),
    allow(dead_code, unused_imports, reason = "much is used only by the boundary")
)]

mod agents;
mod api_error;
mod artifacts;
mod conversation;
mod error;
mod fit;
mod fs;
mod image;
mod import;
pub mod inspect;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod job;
mod jsonl;
mod limits;
mod markdown;
mod memory;
#[cfg(feature = "node")]
mod node;
mod parallel;
mod placeholder;
mod repair;
mod rules;
mod sessions;
mod undo;
