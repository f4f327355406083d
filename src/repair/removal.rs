//! Adjusts the fixes that remove blocks, so that no message or tool result is left empty.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::conversation::Conversation;
use crate::rules::{BlockChange, Fix, PartChange};

/// Returns `fixes` with the removals adjusted. A part that loses all its blocks is removed if that is safe, and
/// otherwise keeps one placeholder. A tool result that loses all its nested blocks also keeps one.
pub fn resolve(conversation: &Conversation, fixes: Vec<Fix>) -> Vec<Fix> {
    let mut resolved = Vec::with_capacity(fixes.len());
    let mut removals = BTreeMap::<usize, HashMap<usize, _>>::new();
    for fix in fixes {
        match fix {
            Fix::Block { part, slot, change: BlockChange::Remove { placeholder } } => {
                removals.entry(part).or_default().insert(slot, placeholder);
            }
            fix => resolved.push(fix),
        }
    }
    let mut anchors_left = HashMap::default();
    for (index, placeholders) in removals {
        let part = &conversation.parts[index];
        let numbered: Vec<_> = (part.first_slot..).zip(part.slots).collect();
        let is_emptied = numbered.iter().all(|(slot, block)| block.is_nested || placeholders.contains_key(slot));
        if is_emptied && part.is_removable && may_remove(conversation, index, &mut anchors_left) {
            resolved.push(Fix::Part { part: index, change: PartChange::Remove });
            continue;
        }
        let mut remove = |slot: usize, leaves_placeholder: bool| {
            let Some(placeholder) = placeholders.get(&slot).cloned() else { return };
            let change = if leaves_placeholder {
                BlockChange::ToText(placeholder.to_string())
            } else {
                BlockChange::Remove { placeholder }
            };
            resolved.push(Fix::Block { part: index, slot, change });
        };
        for group in numbered.chunk_by(|_, (_, next)| next.is_nested) {
            let [(slot, outer), inner @ ..] = group else { continue };
            remove(*slot, is_emptied && !part.is_prefill && *slot == part.first_slot);
            if placeholders.contains_key(slot) {
                continue;
            }
            let is_result_emptied =
                outer.shape.is_client_result() && inner.iter().all(|(slot, _)| placeholders.contains_key(slot));
            for (place, &(slot, _)) in inner.iter().enumerate() {
                remove(slot, is_result_emptied && place == 0);
            }
        }
    }
    resolved
}

/// Returns whether a part may be removed, and if so updates `anchors_left`. A message must keep one anchor, or the
/// turns around it would merge. A part that holds only tool results, or is not a message, may always be removed.
fn may_remove(conversation: &Conversation, index: usize, anchors_left: &mut HashMap<usize, usize>) -> bool {
    let part = &conversation.parts[index];
    let message = conversation.message_of(index);
    let count = || {
        conversation.parts[conversation.messages[message].parts.clone()].iter().filter(|part| part.is_anchor).count()
    };
    let left = anchors_left.entry(message).or_insert_with(count);
    let is_dispensable =
        !part.is_message || part.slots.iter().all(|slot| slot.is_nested || slot.shape.is_client_result());
    let is_removed = is_dispensable || *left > usize::from(part.is_anchor);
    *left -= usize::from(is_removed && part.is_anchor);
    is_removed
}
