//! The core of threadmend, which repairs Claude Code and Codex sessions and converts sessions between agents.
//!
//! A repair reads a transcript into a `conversation`, runs the `rules` on that, and writes their fixes with an `undo`
//! journal. An `import` reads any agent's session as plain messages. docs/architecture.md shows how the data flows.
//!
//! Each module uses only the modules that are listed before it.
//!
//! | Module | What it does |
//! |---|---|
//! | `error`, `job` | Define the errors, and let a caller watch and cancel a call |
//! | `memory`, `parallel` | Share the process's memory and idle cores between calls |
//! | `fs` | Opens, locks and atomically replaces files |
//! | `jsonl` | Reads JSON Lines as byte ranges, and edits them in place |
//! | `image` | Reads an image's format, size and token cost, finds repeats, and downscales |
//! | `placeholder` | Writes and parses the text that tells the model what was removed |
//! | `fit` | Chooses what to remove from a conversation that is too long |
//! | `limits`, `api_error` | Describe what an API accepts, why it rejected a request, and whether that still matters |
//! | `conversation` | Describes what a client would send, in the same form for every agent |
//! | `rules` | Find faults in a conversation, each with its fix |
//! | `repair` | Runs the rules, and turns their fixes into edits |
//! | `undo` | Saves the replaced bytes in a journal, and restores them |
//! | `agents`, `import` | Know each agent's files and records, and read them as messages |
//! | `sessions` | Finds, repairs, converts and restores all the files of a session together |
//! | `markdown` | Makes a reply's Markdown safe to export |
//! | `artifacts` | Copies a session's other files back to a shared store |
//! | `node` | Exposes all of this to JavaScript |

#![cfg_attr(test, allow(dead_code, unused_imports, reason = "much is used only by `node`"))]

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
// Types that JavaScript passes or receives whole carry napi's attribute where they are defined. Test builds leave that
// attribute and `node` out, because a test build beside the library's build would corrupt the file of generated types.
#[cfg(not(test))]
mod node;
mod parallel;
mod placeholder;
mod repair;
mod rules;
mod sessions;
mod undo;
