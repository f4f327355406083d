//! Keeps coding agents' conversations resumable.
//!
//! Each module uses only those listed before it.
//!
//! | module | its job |
//! |---|---|
//! | `error`, `watch`, `parallel`, `os` | failures, progress and giving up, idle cores, platform differences |
//! | `jsonl` | lines, JSON values as byte ranges, splices, the atomic rewrite |
//! | `image` | format, size, token cost, repeats, downscaling |
//! | `claude` | a Claude Code transcript: files, records, blocks, the live thread, a running client |
//! | `repair` | rules -> findings and edits -> rewrite; the undo journal |
//! | `import` | a reader for each format -> one thread builder -> messages; listing |
//! | `artifacts` | carrying side files back to a shared store |
//! | `node` | the boundary to JavaScript |

#![cfg_attr(not(feature = "node"), allow(dead_code, unused_imports, reason = "much is used only by the boundary"))]

mod agents;
mod artifacts;
mod conversation;
mod error;
mod image;
mod import;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod jsonl;
mod memory;
#[cfg(feature = "node")]
mod node;
mod os;
mod parallel;
mod recent;
mod repair;
mod sessions;
mod undo;
mod watch;
