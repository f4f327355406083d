//! The rules that only a Claude Code transcript needs. They run before those of the Messages API.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod lines;
mod links;
mod media_facts;
mod saved_errors;
mod shared_id;

use super::ClaudeTranscript as Claude;
use crate::agents::messages;
use crate::repair::Mode;
use crate::rules::{Listed, OwnRule};

static OWN: &[OwnRule<Claude>] = &[
    lines::TORN,
    lines::JOINED,
    lines::NUL,
    lines::FINAL_NEWLINE,
    links::MISSING_PARENT,
    links::CYCLE,
    links::STRANDED,
    shared_id::RULE,
    saved_errors::SYNTHETIC_REPLY,
];

pub fn listed(mode: Mode) -> Vec<Listed<Claude>> {
    if mode == Mode::Scrub {
        return messages::rules::OF_SCRUB.iter().map(Listed::from).collect();
    }
    // A marker can go only once the other rules have dealt with its cause.
    let shared = messages::rules::ALL.iter().chain([&saved_errors::MARKER]);
    OWN.iter().map(Listed::from).chain(shared.map(Listed::from)).collect()
}
