//! Puts parallel tool calls back together.
//!
//! Each result is the child of its own call, so the path from the leaf misses the other calls and results. With a slow
//! stream, results are also written between the blocks of one reply. Clients send the whole reply and then its results,
//! so this module puts the records in that order.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::graph::{Graph, Node};
use super::{Id, Outline, RecordKind, TranscriptEntry};

/// A round is a reply and all that follows it up to the next reply or prompt. Any other record is a round by itself. A
/// round is identified by the index in the path at which it starts.
type Round = u32;

/// Returns `path` together with the off-path records of its rounds for which `is_loaded` is true. In each round the
/// reply comes first, then its results, then the rest.
pub fn regroup(graph: &Graph, outline: &Outline, path: &[Node], is_loaded: impl Fn(Node) -> bool) -> Vec<Node> {
    let mut rounds: Vec<Option<Round>> = vec![None; graph.len()];
    let mut start = 0;
    for (place, &node) in path.iter().enumerate() {
        if !continues(graph.entry(outline, path[start]), graph.entry(outline, node)) {
            start = place;
        }
        rounds[node] = Some(start as Round);
    }
    let mut nodes = path.to_vec();
    let off_path: Vec<_> = (0..graph.len()).filter(|&node| rounds[node].is_none() && is_loaded(node)).collect();
    if !off_path.is_empty() {
        nodes.extend(recover_off_path(graph, outline, path, &off_path, &mut rounds));
    }
    nodes.sort_by_key(|&node| rounds[node]);
    for round in nodes.chunk_by_mut(|&first, &second| rounds[first] == rounds[second]) {
        round.sort_unstable_by_key(|&node| {
            let entry = graph.entry(outline, node);
            (entry.kind != RecordKind::Assistant, !entry.is_result(), node)
        });
    }
    nodes
}

/// Splits `records`, which are indexes into the outline, into rounds.
pub fn split_rounds<'a>(outline: &Outline, mut records: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
    std::iter::from_fn(move || {
        let (&first, later) = records.split_first()?;
        let len = later.iter().take_while(|&&next| continues(&outline.entries[first], &outline.entries[next])).count();
        records.split_off(..=len)
    })
}

/// Returns whether `entry` can be part of the round that starts with `first`.
fn continues(first: &TranscriptEntry, entry: &TranscriptEntry) -> bool {
    first.kind == RecordKind::Assistant
        && match entry.kind {
            RecordKind::Assistant => entry.reply_id.is_some() && entry.reply_id == first.reply_id,
            RecordKind::User => !entry.is_prompt(),
            kind => matches!(kind, RecordKind::NonMessage | RecordKind::Mention | RecordKind::Queued),
        }
}

/// Describes an off-path record together with its descendants. If several variants apply, the last one wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subtree {
    OnlyNonMessages,
    AbandonedTurn,
    /// The subtree has a reply block or a result of the same round.
    Round,
}

/// Returns the nodes of `off_path` that belong to a round of `path`, and fills in their `rounds`.
fn recover_off_path(
    graph: &Graph,
    outline: &Outline,
    path: &[Node],
    off_path: &[Node],
    rounds: &mut [Option<Round>],
) -> Vec<Node> {
    let mut calls: HashSet<(Option<Round>, Id)> = HashSet::new();
    // The blocks of a reply can also be siblings, with the prompt as the parent of each.
    let mut replies_by_parent = HashMap::new();
    for &node in path {
        let entry = graph.entry(outline, node);
        calls.extend(entry.calls().map(|id| (rounds[node], id)));
        if let Some(reply_id) = entry.reply_id {
            replies_by_parent.insert((graph.parents[node], reply_id), rounds[node]);
        }
    }

    // Going from parents to children, find each node that descends from a round and could be part of it. The other
    // nodes stay `None`.
    let mut below: Vec<Option<Subtree>> = vec![None; graph.len()];
    for &node in off_path {
        let entry = graph.entry(outline, node);
        let parent = graph.parents[node];
        let sibling = entry.reply_id.and_then(|reply_id| *replies_by_parent.get(&(parent, reply_id))?);
        let Some(round) = sibling.or_else(|| rounds[parent?]) else { continue };
        let is_stray_result = entry.is_result() && !entry.answers().any(|id| calls.contains(&(Some(round), id)));
        if is_stray_result || !continues(graph.entry(outline, path[round as usize]), entry) {
            raise(&mut below, parent, Subtree::AbandonedTurn);
            continue;
        }
        calls.extend(entry.calls().map(|id| (Some(round), id)));
        rounds[node] = Some(round);
        let is_non_message = entry.kind != RecordKind::Assistant && !entry.is_result();
        below[node] = Some(if is_non_message { Subtree::OnlyNonMessages } else { Subtree::Round });
    }

    // Going from children to parents, keep a non-message record if a block or a result of the round descends from it.
    // Also keep one that follows a recovered result, as a PDF follows the result of reading it.
    for &node in off_path.iter().rev() {
        if let Some(found) = below[node] {
            raise(&mut below, graph.parents[node], found);
        }
    }
    let mut recovered = Vec::new();
    for &node in off_path {
        let follows_recovered = graph.parents[node].is_some_and(|parent| below[parent].is_some());
        match below[node] {
            Some(Subtree::Round) => recovered.push(node),
            Some(Subtree::OnlyNonMessages) if follows_recovered => recovered.push(node),
            _ => below[node] = None,
        }
    }
    recovered
}

/// Sets the value of `node` to `found`, if the node already has a value and `found` ranks higher.
fn raise(below: &mut [Option<Subtree>], node: Option<Node>, found: Subtree) {
    if let Some(known) = node.and_then(|node| below[node].as_mut()) {
        *known = found.max(*known);
    }
}
