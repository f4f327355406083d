//! The one list of agents. All that is known of each lies in its folder.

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
pub use homes::{Environment, Homes};
pub use profile::Profile;

use crate::import::reader::Reader;
use crate::undo::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// In the order in which the detector asks them: the looser a reader's test, the later it comes.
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

    /// The agent with this name in the API.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|agent| agent.name() == name)
    }

    /// Its name in the API.
    pub fn name(self) -> &'static str {
        self.profile().name
    }

    /// Its name for people.
    pub fn title(self) -> &'static str {
        self.profile().title
    }

    /// The agent's journals in `home`.
    pub fn store(self, home: PathBuf) -> Store {
        Store { home, agent: self.name() }
    }

    pub fn reader(self) -> &'static dyn Reader {
        self.profile().reader
    }
}
