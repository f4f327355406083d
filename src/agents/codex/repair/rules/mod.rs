//! Lists the rules that run on a rollout: the shared ones in `crate::rules`, and the Codex-specific ones below.
//!
//! `header`, `lines` and `ordinals` repair the file's structure. `calls`, `item_ids`, `encrypted` and `agent_tools` fix
//! what the API rejects. No rule adds a missing tool output, because Codex pairs up calls and outputs by itself.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod agent_tools;
mod calls;
mod encrypted;
mod header;
mod item_ids;
mod lines;
mod ordinals;

use super::CodexTranscript as Codex;
use super::item::{Flaw, ItemOutline};
use crate::rules::{Listed, ids, image, request, surrogate, thinking, too_long, tool_call, unknown_block};

/// Returns the rules in the order in which they run.
///
/// Rules that remove content come before rules that correct it, so that nothing is corrected and then removed. Images
/// that every endpoint rejects are handled before problems specific to this endpoint, so that their fix is made in
/// place and also helps the thread's parents and forks.
pub fn listed() -> Vec<Listed<Codex>> {
    vec![
        Listed::from(&header::RULE),
        Listed::from(&lines::TORN),
        Listed::from(&lines::JOINED),
        Listed::from(&lines::NUL),
        Listed::from(&lines::INVALID_UTF8),
        Listed::from(&ordinals::ORDER),
        Listed::from(&ordinals::LAST),
        Listed::from(&agent_tools::RULE),
        Listed::from(&image::DATA),
        Listed::from(&encrypted::COMPACTION_REFUSED),
        Listed::from(&thinking::UNSIGNED),
        Listed::from(&thinking::REFUSED),
        Listed::from(&item_ids::PARTED),
        Listed::from(&encrypted::UNENCRYPTED),
        Listed::from(&calls::SEARCH_ACTION),
        Listed::from(&calls::WITHOUT_CALL_ID),
        Listed::from(&calls::ORDER),
        Listed::from(&item_ids::ILLEGAL),
        Listed::from(&ids::ILLEGAL),
        Listed::from(&tool_call::NAME),
        Listed::from(&tool_call::INPUT),
        Listed::from(&calls::ARGUMENTS),
        Listed::from(&calls::OUTPUT),
        Listed::from(&unknown_block::RULE),
        Listed::from(&unknown_block::MEDIA),
        Listed::from(&request::IMAGE_COUNT),
        Listed::from(&image::SIZE),
        Listed::from(&request::SIZE),
        Listed::from(&image::ENCODING),
        Listed::from(&image::MEDIA_TYPE),
        Listed::from(&surrogate::RULE),
        Listed::from(&too_long::RULE),
    ]
}

/// Returns each item that Codex sends, with its index among the conversation's parts.
fn items(codex: &Codex) -> impl Iterator<Item = (usize, &ItemOutline)> {
    codex.thread.live().iter().map(|&position| codex.outline.item(position)).enumerate()
}

/// Returns the part index of each sent item that has this flaw.
fn flawed(codex: &Codex, flaw: Flaw) -> impl Iterator<Item = usize> {
    items(codex).filter(move |(_, item)| item.flaw == Some(flaw)).map(|(part, _)| part)
}
