//! Lists the supported agents. Everything that is specific to one agent is in that agent's folder.
//!
//! Each folder provides a `Profile`, which holds the agent's reader and, for Claude Code and Codex, a conversion target
//! and a `backend` for repair and undo. `detect` asks the readers which agent wrote a file, and `homes` says where each
//! agent keeps its sessions. `messages` holds the rules for Anthropic's Messages API, which serve both Claude Code and
//! requests in memory.

pub mod backend;
pub mod claude;
pub mod codex;
mod copilot;
mod cursor;
mod detect;
mod digest;
mod gemini;
mod homes;
pub mod messages;
pub mod notice;
mod opencode;
mod pi;
mod profile;
mod qwen;
mod sqlite;

use std::path::PathBuf;

pub use detect::{Choice, Undetected, detect};
pub use homes::Homes;
pub use profile::Profile;

use crate::import::reader::Reader;
use crate::undo::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
pub enum Agent {
    Claude,
    Codex,
    Cursor,
    Pi,
    Gemini,
    Copilot,
    Opencode,
}

impl Agent {
    /// The detector asks the agents in this order. A reader with a looser test comes later, so that it cannot claim
    /// another agent's file.
    pub const ALL: [Self; 7] =
        [Self::Pi, Self::Gemini, Self::Copilot, Self::Opencode, Self::Cursor, Self::Codex, Self::Claude];

    pub fn profile(self) -> &'static Profile {
        match self {
            Self::Claude => &claude::profile::PROFILE,
            Self::Codex => &codex::profile::PROFILE,
            Self::Cursor => &cursor::PROFILE,
            Self::Pi => &pi::PROFILE,
            Self::Gemini => &gemini::PROFILE,
            Self::Copilot => &copilot::PROFILE,
            Self::Opencode => &opencode::PROFILE,
        }
    }

    /// Returns the agent's name in the API, such as `gemini`.
    pub fn name(self) -> &'static str {
        self.profile().name
    }

    /// Returns the name that messages use, such as "Gemini CLI".
    pub fn title(self) -> &'static str {
        self.profile().title
    }

    /// Returns the store that holds the agent's journals in `home`.
    pub fn store(self, home: PathBuf) -> Store {
        Store { home, agent: self.name() }
    }

    pub fn reader(self) -> &'static dyn Reader {
        self.profile().reader
    }
}
