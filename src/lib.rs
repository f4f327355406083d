//! Keeps coding agents' conversations resumable.
//!
//! Each module uses only those listed before it.
//!
//! | module | its job |
//! |---|---|
//! | `error`, `watch`, `memory`, `parallel`, `os` | failures, progress and giving up, idle cores, platforms |
//! | `jsonl` | lines, JSON values as byte ranges, splices, the atomic rewrite |
//! | `image` | format, size, token cost, repeats, downscaling |
//! | `note` | the texts that tell the model what was taken out |
//! | `fit` | what a conversation gives up to fit a budget of tokens |
//! | `undo` | the journals, and putting back what they hold |
//! | `limits`, `api_error` | what an API accepts; an error's cause, and whether the error still counts |
//! | `conversation` | what an agent would send, in no agent's vocabulary |
//! | `rules` | a conversation -> findings, each with its fix |
//! | `repair` | runs the rules, and turns their fixes into edits |
//! | `agents`, `import` | each agent's files, records and writer; a reader for each -> one thread builder; listing |
//! | `sessions` | finds, repairs and undoes a session's files as one |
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
mod image;
mod import;
pub mod inspect;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod jsonl;
mod limits;
mod memory;
#[cfg(feature = "node")]
mod node;
mod note;
mod os;
mod parallel;
mod repair;
mod rules;
mod sessions;
mod undo;
mod watch;
