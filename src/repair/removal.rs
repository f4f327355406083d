//! Adjusts the removals of blocks so that no message and no result is left empty.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::conversation::{Conversation, Part, Shape, Side, Slot};
use crate::rules::{BlockChange, Fix, PartChange};

/// A part that loses all its blocks is removed if it may be, and otherwise keeps a note. So does an emptied result keep
/// a note.
pub fn resolve(conversation: &Conversation, fixes: Vec<Fix>) -> Vec<Fix> {
    let (mut resolved, mut removals) = (Vec::with_capacity(fixes.len()), BTreeMap::<usize, HashMap<usize, _>>::new());
    for fix in fixes {
        match fix {
            Fix::Block { part, slot, change: BlockChange::Remove { placeholder } } => {
                removals.entry(part).or_default().insert(slot, placeholder);
            }
            fix => resolved.push(fix),
        }
    }
    let mut anchors_left = HashMap::default();
    for (index, notes) in removals {
        let part = &conversation.parts[index];
        let numbered: Vec<_> = (part.first_slot as usize..).zip(part.slots).collect();
        let is_emptied = numbered.iter().all(|(slot, block)| block.is_nested || notes.contains_key(slot));
        if is_emptied && part.is_removable && may_go(conversation, index, &mut anchors_left) {
            resolved.push(Fix::Part { part: index, change: PartChange::Remove });
            continue;
        }
        let mut remove = |slot: usize, leaves_note: bool| {
            let Some(placeholder) = notes.get(&slot).cloned() else { return };
            let change = if leaves_note {
                BlockChange::ToText(placeholder.to_string())
            } else {
                BlockChange::Remove { placeholder }
            };
            resolved.push(Fix::Block { part: index, slot, change });
        };
        for family in numbered.chunk_by(|_, (_, next)| next.is_nested) {
            let [(slot, outer), inner @ ..] = family else { continue };
            remove(*slot, is_emptied && !part.is_prefill && *slot == part.first_slot as usize);
            if notes.contains_key(slot) {
                continue;
            }
            let is_hollowed = is_result(outer) && inner.iter().all(|(slot, _)| notes.contains_key(slot));
            for (place, &(slot, _)) in inner.iter().enumerate() {
                remove(slot, is_hollowed && place == 0);
            }
        }
    }
    resolved
}

fn is_result(slot: &Slot) -> bool {
    matches!(slot.shape, Shape::Result { side: Side::Client, .. })
}

/// Whether a part may be removed. A message must keep one anchor, or the turns around it would run together. A part
/// that holds only results, or is no message, may always go.
fn may_go(conversation: &Conversation, index: usize, anchors_left: &mut HashMap<usize, usize>) -> bool {
    let (part, message) = (&conversation.parts[index], conversation.message_of(index));
    let count = || {
        conversation.parts[conversation.messages[message].parts.clone()]
            .iter()
            .filter(|part: &&Part| part.is_anchor)
            .count()
    };
    let left = anchors_left.entry(message).or_insert_with(count);
    let is_dispensable = !part.is_message || part.slots.iter().all(|slot| slot.is_nested || is_result(slot));
    let goes = is_dispensable || *left > usize::from(part.is_anchor);
    *left -= usize::from(goes && part.is_anchor);
    goes
}
