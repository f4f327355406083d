//! OpenAI pairs a call with its output by id. Some providers also need the output to follow the call directly, but Codex
//! can write other items between them, such as a hook's message.

use foldhash::HashSet;

use super::CodexTranscript as Codex;
use super::item::Role;
use crate::conversation::{Id, Shape};

/// The indexes of the live items, in an order in which only calls and outputs stand between a call and its output. The
/// model's other items move in front of the calls, and all the rest behind the outputs.
pub fn with_outputs_first(codex: &Codex) -> Vec<usize> {
    let items = codex.thread.live().iter().map(|&place| {
        let item = codex.outline.item(place);
        let slots = &codex.outline.records[place.record].slots[item.slots.start as usize..item.slots.end as usize];
        (item.role, slots.first().map(|slot| &slot.shape))
    });
    let output_id = |(_, shape): (Role, Option<&Shape>)| match shape {
        Some(&Shape::Result { id, .. }) => Some(id),
        _ => None,
    };
    let mut to_come: HashSet<Id> = items.clone().filter_map(output_id).collect();
    let mut awaited = HashSet::default();
    let [mut order, mut calls, mut later] = [Vec::new(), Vec::new(), Vec::new()];
    for (index, (role, shape)) in items.enumerate() {
        match shape {
            Some(Shape::Call { id, .. }) if to_come.contains(id) => {
                awaited.insert(*id);
                calls.push(index);
            }
            Some(Shape::Result { id, .. }) if awaited.remove(id) => {
                to_come.remove(id);
                calls.push(index);
            }
            _ if role.is_the_models() => order.push(index),
            _ => later.push(index),
        }
        if awaited.is_empty() {
            order.append(&mut calls);
            order.append(&mut later);
        }
    }
    [order, calls, later].concat()
}
