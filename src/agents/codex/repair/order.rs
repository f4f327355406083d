//! Reorders a history so that each tool output follows its call. OpenAI pairs them by id, but some providers also need
//! them to be adjacent, and Codex can write other items between them, such as a hook's message.

use foldhash::HashSet;

use super::CodexTranscript as Codex;
use super::item::ItemRole;
use crate::conversation::{Id, Shape};

/// Returns the indexes of the live items, ordered so that only other calls and outputs come between a call and its
/// output. The model's other items move before the calls, and all remaining items move after the outputs.
pub fn with_outputs_first(codex: &Codex) -> Vec<usize> {
    let items = codex.thread.live().iter().map(|&position| {
        (codex.outline.item(position).role, codex.outline.slots(position).first().map(|slot| &slot.shape))
    });
    let output_id = |(_, shape): (ItemRole, Option<&Shape>)| match shape {
        Some(&Shape::Result { id, .. }) => Some(id),
        _ => None,
    };
    let mut remaining_outputs: HashSet<Id> = items.clone().filter_map(output_id).collect();
    let mut awaited = HashSet::default();
    let mut order = Vec::new();
    let mut calls = Vec::new();
    let mut later = Vec::new();
    for (index, (role, shape)) in items.enumerate() {
        match shape {
            Some(Shape::Call { id, .. }) if remaining_outputs.contains(id) => {
                awaited.insert(*id);
                calls.push(index);
            }
            Some(Shape::Result { id, .. }) if awaited.remove(id) => {
                remaining_outputs.remove(id);
                calls.push(index);
            }
            _ if role.is_from_model() => order.push(index),
            _ => later.push(index),
        }
        if awaited.is_empty() {
            order.append(&mut calls);
            order.append(&mut later);
        }
    }
    [order, calls, later].concat()
}
