//! Works out which thinking blocks and citations a list of fixes invalidates.

use foldhash::{HashMap, HashSet};

use crate::conversation::{Conversation, Fill, Shape, Side, Slot};
use crate::rules::{BlockChange, Fix, PartChange, RecordChange};

/// Returns the first part that loses a block that text can cite, or the number of parts if none does.
pub fn first_lost_source(conversation: &Conversation, fixes: &[Fix]) -> usize {
    let is_source = |slot: &Slot| match &slot.shape {
        Shape::Result { side: Side::Server, .. } | Shape::Unknown => true,
        Shape::Media(media) => !media.is_image,
        _ => false,
    };
    let loses_source = |fix: &&Fix| match fix {
        Fix::Block {
            part,
            slot,
            change: BlockChange::Remove { .. } | BlockChange::ToText(_) | BlockChange::Output(_),
        } => {
            let holder = &conversation.parts[*part];
            let [outer, later @ ..] = &holder.slots[slot - holder.first_slot..] else { return false };
            is_source(outer) || (!outer.is_nested && later.iter().take_while(|slot| slot.is_nested).any(is_source))
        }
        Fix::Part { part, change: PartChange::Remove | PartChange::Fill(_) } => {
            conversation.parts[*part].slots.iter().any(is_source)
        }
        _ => false,
    };
    fixes.iter().filter(loses_source).filter_map(Fix::part).min().unwrap_or(conversation.parts.len())
}

/// Returns the first part whose thinking the fixes invalidate, or the number of parts if there is none. A thinking
/// signature covers everything that was sent before it.
pub fn first_stale_part(conversation: &Conversation, fixes: &[Fix]) -> usize {
    let none = conversation.parts.len();
    if !conversation.api.binds_thinking {
        return none;
    }
    let mut removed_thinking = HashSet::default();
    let mut parts_by_record = None;
    let mut first = none;
    for fix in fixes {
        // A reply's signature does not cover that reply's own blocks, so only later messages go stale.
        let after = |part: usize| conversation.messages[conversation.message_of(part)].parts.end;
        let stale_from = match *fix {
            Fix::Block { part, slot, ref change } => {
                let holder = &conversation.parts[part];
                match (&holder.slots[slot - holder.first_slot].shape, change) {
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
                let own = (holder.first_slot..).zip(holder.slots).filter(|(_, slot)| !slot.is_nested);
                let (thinking, others): (Vec<_>, Vec<_>) = own.partition(|(_, slot)| slot.shape.is_thinking());
                removed_thinking.extend(thinking.into_iter().map(|(slot, _)| (part, slot)));
                if others.iter().all(|(_, slot)| is_never_sent(&slot.shape)) { none } else { after(part) }
            }
            // If the API accepted this text, the client had already replaced the surrogates in memory.
            Fix::Part { change: PartChange::FixSurrogates, .. } => none,
            Fix::Part { part, .. } => after(part),
            Fix::Record {
                record,
                change: RecordChange::Relink { is_after_loss: true, .. } | RecordChange::Dismiss,
            } => {
                let places = parts_by_record.get_or_insert_with(|| index_parts_by_record(conversation));
                // For a record that is not sent, staleness starts at the next record that is sent.
                let next_sent = || conversation.parts.iter().position(|part| part.record > record);
                places.get(&record).copied().or_else(next_sent).unwrap_or(none)
            }
            Fix::Record { record, change: RecordChange::MessageId(_) } => {
                let places = parts_by_record.get_or_insert_with(|| index_parts_by_record(conversation));
                places.get(&record).map_or(none, |&part| after(part))
            }
            Fix::Record { .. } | Fix::Gap { .. } | Fix::Save(_) => none,
        };
        first = first.min(stale_from);
    }
    first.min(first_gap_in_thinking(conversation, &removed_thinking).unwrap_or(none))
}

/// Returns whether clients leave such a block out of a request, as they do empty text and orphan results. Later replies
/// were signed without the block, so removing it invalidates nothing.
fn is_never_sent(shape: &Shape) -> bool {
    matches!(
        shape,
        Shape::Text { fill: Fill::Empty | Fill::Absent, .. }
            | Shape::Malformed
            | Shape::Result { side: Side::Client, .. }
    )
}

/// Maps each record to the index of its part. A saved error maps to the first part after it.
fn index_parts_by_record(conversation: &Conversation) -> HashMap<usize, usize> {
    let parts = conversation.parts.iter().enumerate().map(|(index, part)| (part.record, index));
    let errors = conversation.errors.iter().filter_map(|error| Some((error.saved?.0, error.parts)));
    parts.chain(errors).collect()
}

/// Returns the first part that loses thinking after earlier thinking has been kept. The API allows thinking to be
/// removed from the start of a conversation but not from the middle, so that part's other thinking is stale too.
fn first_gap_in_thinking(conversation: &Conversation, removed: &HashSet<(usize, usize)>) -> Option<usize> {
    if removed.is_empty() {
        return None;
    }
    let thinking = conversation.blocks_where(Shape::is_thinking);
    let mut places = thinking.map(|block| (block.part, block.index));
    places.find(|place| !removed.contains(place))?;
    places.find(|place| removed.contains(place)).map(|(part, _)| part)
}
