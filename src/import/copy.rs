//! What a session that is to go on needs beyond an import.

use super::item::{Item, Loss, Origin, Part};
use crate::note::Subject;

pub fn prepare(items: &mut Vec<Item>) {
    for item in items.iter_mut() {
        // An API takes thinking only with its own signature.
        if matches!(item, Item::Assistant(Part::Thinking(_))) {
            *item = Item::Lost(Loss::Unmapped);
        }
    }
    drop_last_commands(items);
    answer_kept_prompts(items);
}

/// Stands for a reply that is left out, so that the next model does not take an old prompt for an open one.
pub fn omitted_reply() -> Part {
    Part::placeholder(Subject::Reply)
}

/// A command that nothing follows, such as `/exit`, was for the old client.
fn drop_last_commands(items: &mut Vec<Item>) {
    let said = items.iter().rposition(|item| !matches!(item, Item::Command(_) | Item::Lost(_)));
    let rest = items.split_off(said.map_or(0, |last| last + 1));
    items.extend(rest.into_iter().filter(|item| matches!(item, Item::Lost(_))));
}

/// A compaction may keep the old prompts, without their replies, in front of its summary.
fn answer_kept_prompts(items: &mut Vec<Item>) {
    let end = items.iter().position(|item| matches!(item, Item::Assistant(_) | Item::User(Origin::Summary, _)));
    let Some(summary) = end.filter(|&end| matches!(items[end], Item::User(..))) else { return };
    let mut opening = Vec::new();
    for item in items.drain(..summary) {
        let is_prompt = matches!(item, Item::User(Origin::Human, _));
        opening.push(item);
        if is_prompt {
            opening.push(Item::Assistant(omitted_reply()));
        }
    }
    items.splice(..0, opening);
}
