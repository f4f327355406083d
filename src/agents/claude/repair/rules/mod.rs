//! Lists the rules for a Claude Code transcript: its own rules first, and then those of the Messages API.
//!
//! `lines` fixes damaged lines, `links` fixes the chain of parents, and `shared_id` splits replies that share an id.
//! `saved_errors` removes harmful saved errors, and uses `media_facts` to tell when that is safe.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod lines;
mod links;
mod media_facts;
mod saved_errors;
mod shared_id;

use super::ClaudeTranscript as Claude;
use crate::agents::messages;
use crate::repair::Mode;
use crate::rules::{ListedRule, OwnRule};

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

pub fn listed(mode: Mode) -> Vec<ListedRule<Claude>> {
    if mode == Mode::Scrub {
        return messages::rules::SCRUB.iter().map(ListedRule::from).collect();
    }
    // The marker rule runs last, because a marker can be removed only after the other rules have fixed its cause.
    let shared = messages::rules::ALL.iter().chain([&saved_errors::MARKER]);
    OWN.iter().map(ListedRule::from).chain(shared.map(ListedRule::from)).collect()
}
