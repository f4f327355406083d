//! What must go with an edit to keep a transcript's chain whole, and on the same branch.

use foldhash::{HashMap, HashSet};

use super::ClaudeTranscript as Claude;
use crate::agents::claude::{Parent, RecordKind};
use crate::conversation::{Id, Shape};
use crate::repair::{Edit, Edits, Mode};
use crate::rules::{BlockChange, PartChange, RecordChange};

pub fn is_removal(edits: &[Edit]) -> bool {
    edits
        .iter()
        .any(|edit| matches!(edit, Edit::Record(RecordChange::Remove) | Edit::Part { change: PartChange::Remove, .. }))
}

/// Returns the record, if any, that is to become a placeholder instead of being removed.
pub fn add_consequences(claude: &Claude, edits: &mut Edits) -> Option<usize> {
    // A dismissed error is removed, except in a store. There the next turn must be the error's child, so that the error
    // is still on the live branch at the next load.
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
    // A scrub removes no copy from a damaged line, which could make the rest of that line readable, and unscrubbed.
    edits.retain(|&record, edits| claude.is_examined(record) || !is_removal(edits));
    omitted
}

/// Clients resume the branch that was written to last. If this one's newest record went, that could be another.
fn keep_leaf(claude: &Claude, edits: &mut Edits) -> Option<usize> {
    let is_removed = |record: usize| edits.get(&record).is_some_and(|edits| is_removal(edits));
    let leaf = claude.thread.newest_on_path().filter(|&leaf| is_removed(leaf))?;
    let heir =
        claude.thread.live.iter().copied().rfind(|&record| claude.thread.is_on_path(record) && !is_removed(record))?;
    if !claude.thread.has_rival_after(&claude.outline, heir) {
        return None;
    }
    edits.insert(leaf, Vec::new());
    Some(leaf)
}

/// Clients find a parallel call's result beside the path only while it is a result. So when results become text, all
/// the live records are put on the path, in the order in which they are sent.
fn line_up_former_results(claude: &Claude, edits: &mut Edits) {
    let entries = &claude.outline.entries;
    let loses_result = |(&record, edits): (&usize, &Vec<Edit>)| {
        edits.iter().any(|edit| match *edit {
            Edit::Block { slot, change: BlockChange::ToText(_) } => {
                matches!(entries[record].slots[slot].shape, Shape::Result { .. }) && !claude.thread.is_on_path(record)
            }
            _ => false,
        })
    };
    if !edits.iter().any(loses_result) {
        return;
    }
    let is_removed = |record: &usize| edits.get(record).is_some_and(|edits| is_removal(edits));
    let live: Vec<_> = claude.thread.live.iter().copied().filter(|record| !is_removed(record)).collect();
    for pair in live.windows(2) {
        let (parent, record) = (pair[0], pair[1]);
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
        // A scrub finds each copy's faults by itself.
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
    let mut heirs: HashMap<usize, Option<usize>> = HashMap::default();
    for &record in claude.thread.live.iter().filter(|record| removed.contains(record)) {
        let (mut line, mut heir) = (Vec::new(), Some(record));
        while let Some(ancestor) = heir.filter(|ancestor| removed.contains(ancestor)) {
            if let Some(&known) = heirs.get(&ancestor) {
                heir = known;
                break;
            }
            // A placeholder until the heir is known. Meeting it again ends a cycle.
            heirs.insert(ancestor, None);
            line.push(ancestor);
            heir = claude.thread.parent(ancestor).and_then(|(parent, _)| parent);
        }
        heirs.extend(line.into_iter().map(|link| (link, heir)));
    }
    let by_uuid: HashMap<Id, _> =
        heirs.into_iter().filter_map(|(record, heir)| Some((entries[record].uuid?, heir))).collect();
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
