//! Lists the rules that run on a rollout: the shared ones in `crate::rules`, and the Codex-specific ones below.
//!
//! `header`, `lines` and `ordinals` repair the file's structure. `calls`, `item_ids`, `encrypted` and `agent_tools` fix
//! what the API rejects. No rule adds a missing tool output, because Codex pairs up calls and outputs by itself.

mod agent_tools;
mod calls;
mod encrypted;
mod header;
mod item_ids;
mod lines;
mod ordinals;

use super::CodexTranscript as Codex;
use super::item::{Flaw, ItemOutline};
use crate::rules::{ListedRule, ids, image, request, surrogate, thinking, too_long, tool_call, unknown_block};

/// Returns the rules in the order in which they run.
///
/// Rules that remove content come before rules that correct it, so that nothing is corrected and then removed. Images
/// that every endpoint rejects are handled before problems specific to this endpoint, so that their fix is made in
/// place and also helps the thread's parents and forks.
pub fn listed() -> Vec<ListedRule<Codex>> {
    vec![
        ListedRule::from(&header::RULE),
        ListedRule::from(&lines::TORN),
        ListedRule::from(&lines::JOINED),
        ListedRule::from(&lines::NUL),
        ListedRule::from(&lines::INVALID_UTF8),
        ListedRule::from(&ordinals::ORDER),
        ListedRule::from(&ordinals::LAST),
        ListedRule::from(&agent_tools::RULE),
        ListedRule::from(&image::DATA),
        ListedRule::from(&encrypted::COMPACTION_REFUSED),
        ListedRule::from(&thinking::UNSIGNED),
        ListedRule::from(&thinking::REFUSED),
        ListedRule::from(&item_ids::PARTED),
        ListedRule::from(&encrypted::UNENCRYPTED),
        ListedRule::from(&calls::SEARCH_ACTION),
        ListedRule::from(&calls::WITHOUT_CALL_ID),
        ListedRule::from(&calls::ORDER),
        ListedRule::from(&item_ids::ILLEGAL),
        ListedRule::from(&ids::ILLEGAL),
        ListedRule::from(&tool_call::NAME),
        ListedRule::from(&tool_call::INPUT),
        ListedRule::from(&calls::ARGUMENTS),
        ListedRule::from(&calls::OUTPUT),
        ListedRule::from(&unknown_block::RULE),
        ListedRule::from(&unknown_block::MEDIA),
        ListedRule::from(&request::IMAGE_COUNT),
        ListedRule::from(&image::SIZE),
        ListedRule::from(&request::SIZE),
        ListedRule::from(&image::ENCODING),
        ListedRule::from(&image::MEDIA_TYPE),
        ListedRule::from(&surrogate::RULE),
        ListedRule::from(&too_long::RULE),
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
