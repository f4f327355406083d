//! Works out from the fixes which thinking they invalidate. A signature covers all that was sent before it.

use foldhash::{HashMap, HashSet};

use crate::conversation::{Conversation, Fill, Shape, Side};
use crate::rules::{BlockChange, Fix, PartChange, RecordChange};

/// The first part that is no longer preceded by what it was signed over; the number of parts if there is none.
pub fn first_stale_part(conversation: &Conversation, fixes: &[Fix]) -> usize {
    let none = conversation.parts.len();
    if !conversation.api.binds_thinking {
        return none;
    }
    let mut removed_thinking = HashSet::default();
    let mut parts_by_record = None;
    let mut first = none;
    for fix in fixes {
        // A reply's thinking does not cover that reply's own blocks.
        let after = |part: usize| conversation.messages[conversation.message_of(part)].parts.end;
        let stale_from = match *fix {
            Fix::Block { part, slot, ref change } => {
                let holder = &conversation.parts[part];
                match (&holder.slots[slot - holder.first_slot as usize].shape, change) {
                    (Shape::Thinking { .. }, BlockChange::Remove { .. }) => {
                        removed_thinking.insert((part, slot));
                        none
                    }
                    (shape, BlockChange::Remove { .. }) if is_never_sent(shape) => none,
                    (_, BlockChange::Uncache) => none,
                    _ => after(part),
                }
            }
            Fix::Part { part, change: PartChange::Remove } => {
                let holder = &conversation.parts[part];
                let own = (holder.first_slot as usize..).zip(holder.slots).filter(|(_, slot)| !slot.is_nested);
                let (thinking, others): (Vec<_>, Vec<_>) =
                    own.partition(|(_, slot)| matches!(slot.shape, Shape::Thinking { .. }));
                removed_thinking.extend(thinking.into_iter().map(|(slot, _)| (part, slot)));
                if others.iter().all(|(_, slot)| is_never_sent(&slot.shape)) { none } else { after(part) }
            }
            // A client that got such text accepted has made the same change in memory.
            Fix::Part { change: PartChange::MendSurrogates, .. } => none,
            Fix::Part { part, .. } => after(part),
            Fix::Record {
                record,
                change: RecordChange::Relink { is_after_loss: true, .. } | RecordChange::Dismiss,
            } => {
                let places = parts_by_record.get_or_insert_with(|| places(conversation));
                // A record that is not sent stands before the next one that is.
                let next_sent = || conversation.parts.iter().position(|part| part.record > record);
                places.get(&record).copied().or_else(next_sent).unwrap_or(none)
            }
            Fix::Record { .. } | Fix::Gap { .. } | Fix::Save(_) => none,
        };
        first = first.min(stale_from);
    }
    first.min(first_gap_in_thinking(conversation, &removed_thinking).unwrap_or(none))
}

/// The API refuses these always, and clients leave them out. So any later reply was signed without them.
fn is_never_sent(shape: &Shape) -> bool {
    matches!(
        shape,
        Shape::Text { fill: Fill::Empty | Fill::Absent, .. }
            | Shape::Malformed
            | Shape::Result { side: Side::Client, .. }
    )
}

fn places(conversation: &Conversation) -> HashMap<usize, usize> {
    let of_parts = conversation.parts.iter().enumerate().map(|(index, part)| (part.record, index));
    let of_refusals = conversation.refusals.iter().filter_map(|refusal| Some((refusal.saved?.0, refusal.parts)));
    of_parts.chain(of_refusals).collect()
}

/// Thinking may be taken from the start of a conversation, but not from its middle. The part that loses some there
/// is stale itself, with whatever other thinking it holds.
fn first_gap_in_thinking(conversation: &Conversation, removed: &HashSet<(usize, usize)>) -> Option<usize> {
    let thinking = conversation.blocks_where(|shape| !removed.is_empty() && matches!(shape, Shape::Thinking { .. }));
    let mut places = thinking.map(|block| (block.part as usize, block.index as usize));
    places.find(|place| !removed.contains(place))?;
    places.find(|place| removed.contains(place)).map(|(part, _)| part)
}
