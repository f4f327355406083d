//! The rules for a rollout. Codex pairs calls and outputs up by itself.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod agent_tools;
mod calls;
mod header;
mod item_ids;
mod lines;
mod ordinals;
mod sealed;

use super::CodexTranscript as Codex;
use super::item::{Flaw, Item};
use crate::rules::{Listed, ids, image, request, surrogate, thinking, too_long, tool_call, unknown_block};

/// What is removed comes before what is mended, so that nothing is mended only to be removed. A picture that every
/// endpoint refuses comes before all that only this one does, so that it is cured for the thread's relatives too.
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
        Listed::from(&sealed::COMPACTION_REFUSED),
        Listed::from(&thinking::UNSIGNED),
        Listed::from(&thinking::REFUSED),
        Listed::from(&item_ids::PARTED),
        Listed::from(&sealed::UNENCRYPTED),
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

/// Each item that is sent, with its index among the conversation's parts.
fn items(codex: &Codex) -> impl Iterator<Item = (usize, &Item)> {
    codex.thread.live().iter().map(|&place| codex.outline.item(place)).enumerate()
}

fn flawed(codex: &Codex, flaw: Flaw) -> impl Iterator<Item = usize> {
    items(codex).filter(move |(_, item)| item.flaw == Some(flaw)).map(|(part, _)| part)
}
