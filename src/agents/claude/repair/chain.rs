//! Adds the extra edits that a rule's edits make necessary. For example, the children of a removed record need a new
//! parent. Afterwards the chain of parents is unbroken, and clients still resume the same branch.

use foldhash::{HashMap, HashSet};

use super::ClaudeTranscript as Claude;
use crate::agents::claude::{Parent, RecordKind};
use crate::agents::messages::is_removal;
use crate::conversation::Id;
use crate::repair::{Edit, Edits, Mode};
use crate::rules::{BlockChange, RecordChange};

fn is_removed(edits: &Edits, record: usize) -> bool {
    edits.get(&record).is_some_and(|edits| is_removal(edits))
}

/// Adds the extra edits to `edits`. Returns the record, if any, that must become a placeholder instead of being
/// removed.
pub fn add_consequences(claude: &Claude, edits: &mut Edits) -> Option<usize> {
    // A dismissed error is removed, except in a session store. There the next turn must be the error's child, so that
    // the error is still on the live branch at the next load.
    for (&record, edits) in edits.iter_mut() {
        let is_dismissed = edits.iter().any(|edit| matches!(edit, Edit::Record(RecordChange::Dismiss)));
        if is_dismissed && claude.mode != Mode::Store && claude.is_removable(record) {
            *edits = vec![Edit::Record(RecordChange::Remove)];
        }
    }
    let omitted = keep_leaf(claude, edits);
    line_up_former_results(claude, edits);
    repeat_in_copies(claude, edits);
    relink_around_removed(claude, edits);
    // A scrub never removes a copy from a damaged line. Doing so could make the rest of that line readable, and the
    // scrub has not checked that content.
    edits.retain(|&record, edits| claude.is_examined(record) || !is_removal(edits));
    omitted
}

/// Cancels the removal of the branch's newest record if clients would then resume another branch, and returns that
/// record. Clients resume the branch that was written to last.
fn keep_leaf(claude: &Claude, edits: &mut Edits) -> Option<usize> {
    let leaf = claude.thread.newest_on_path().filter(|&leaf| is_removed(edits, leaf))?;
    let survivor = claude
        .thread
        .live
        .iter()
        .copied()
        .rfind(|&record| claude.thread.is_on_path(record) && !is_removed(edits, record))?;
    if !claude.thread.has_rival_after(&claude.outline, survivor) {
        return None;
    }
    edits.insert(leaf, Vec::new());
    Some(leaf)
}

/// Links all the live records into one path, in the order sent, if an off-path result is being turned into text.
/// Clients recover the off-path record of a parallel call only as long as it is a result.
fn line_up_former_results(claude: &Claude, edits: &mut Edits) {
    let entries = &claude.outline.entries;
    let loses_result = |(&record, edits): (&usize, &Vec<Edit>)| {
        edits.iter().any(|edit| match *edit {
            Edit::Block { slot, change: BlockChange::ToText(_) } => {
                entries[record].slots[slot].shape.is_result() && !claude.thread.is_on_path(record)
            }
            _ => false,
        })
    };
    if !edits.iter().any(loses_result) {
        return;
    }
    let live: Vec<_> = claude.thread.live.iter().copied().filter(|&record| !is_removed(edits, record)).collect();
    for pair in live.windows(2) {
        let parent = pair[0];
        let record = pair[1];
        let can_be_linked = entries[parent].uuid.is_some() && !claude.thread.is_preserved(record);
        if can_be_linked
            && claude.thread.parent(record).is_none_or(|(now, _)| now != Some(parent))
            && !claude.thread.is_preserved(parent)
        {
            let change = RecordChange::Relink { parent: Some(parent), is_after_loss: false };
            edits.entry(record).or_default().push(Edit::Record(change));
        }
    }
}

/// Applies a record's edits to its earlier copies too. Clients load only the last copy, but removed content must not
/// survive in the others.
fn repeat_in_copies(claude: &Claude, edits: &mut Edits) {
    let entries = &claude.outline.entries;
    let originals: HashMap<Id, usize> =
        edits.keys().filter_map(|&record| Some((entries[record].uuid?, record))).collect();
    for copy in claude.thread.copies(&claude.outline) {
        let Some(&original) = entries[copy].uuid.and_then(|uuid| originals.get(&uuid)) else { continue };
        let layout = |record: usize| {
            entries[record].slots.iter().map(|slot| (slot.span.len(), std::mem::discriminant(&slot.shape)))
        };
        // A scrub checks each copy separately, so it needs only the removals repeated.
        let is_alike = claude.mode != Mode::Scrub
            && entries[copy].kind == entries[original].kind
            && layout(copy).eq(layout(original));
        if (is_alike || is_removal(&edits[&original])) && !edits[&original].is_empty() {
            edits.insert(copy, edits[&original].clone());
        }
    }
}

/// Relinks each record that names a removed record to the nearest ancestor that is not removed.
fn relink_around_removed(claude: &Claude, edits: &mut Edits) {
    let entries = &claude.outline.entries;
    let removed: HashSet<usize> =
        edits.iter().filter(|(_, edits)| is_removal(edits)).map(|(&record, _)| record).collect();
    let mut survivors: HashMap<usize, Option<usize>> = HashMap::default();
    for &record in claude.thread.live.iter().filter(|record| removed.contains(record)) {
        let mut visited = Vec::new();
        let mut survivor = Some(record);
        while let Some(ancestor) = survivor.filter(|ancestor| removed.contains(ancestor)) {
            if let Some(&known) = survivors.get(&ancestor) {
                survivor = known;
                break;
            }
            // `None` stands in until the surviving ancestor is known. In a cycle, finding it again ends the loop.
            survivors.insert(ancestor, None);
            visited.push(ancestor);
            survivor = claude.thread.parent(ancestor).and_then(|(parent, _)| parent);
        }
        survivors.extend(visited.into_iter().map(|ancestor| (ancestor, survivor)));
    }
    let by_uuid: HashMap<Id, _> =
        survivors.into_iter().filter_map(|(record, survivor)| Some((entries[record].uuid?, survivor))).collect();
    if by_uuid.is_empty() {
        return;
    }
    for (record, entry) in entries.iter().enumerate() {
        if entry.kind == RecordKind::Bookkeeping || removed.contains(&record) {
            continue;
        }
        let change = match (entry.uuid.filter(|uuid| by_uuid.contains_key(uuid)), entry.parent) {
            (Some(_), _) => RecordChange::Remove,
            (None, Parent::Named(uuid)) if by_uuid.contains_key(&uuid) => {
                RecordChange::Relink { parent: by_uuid[&uuid], is_after_loss: false }
            }
            _ => continue,
        };
        edits.entry(record).or_default().push(Edit::Record(change));
    }
}
