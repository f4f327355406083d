//! Puts parallel tool calls back together.
//!
//! Each result hangs on its own call, so the path from the leaf misses the calls and results beside it. With a slow
//! stream, results also stand between the blocks of one reply. Clients send the whole reply, and then its results.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::graph::{Graph, Node};
use super::{Entry, Id, Outline, RecordKind};

/// A round is a reply and all that follows it up to the next reply or prompt. Any other record is a round by itself. A
/// round is identified by the index in the path at which it starts.
type Round = u32;

/// `path` and the records beside it for which `is_loaded` holds. In each round the reply comes first, then its
/// results, then the rest.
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
        nodes.extend(beside(graph, outline, path, &off_path, &mut rounds));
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

/// Whether `entry` can be part of the round that `first` opens.
pub fn continues(first: &Entry, entry: &Entry) -> bool {
    first.kind == RecordKind::Assistant
        && match entry.kind {
            RecordKind::Assistant => entry.reply_id.is_some() && entry.reply_id == first.reply_id,
            RecordKind::User => !entry.is_prompt(),
            kind => matches!(kind, RecordKind::NonMessageKind | RecordKind::Mention | RecordKind::Queued),
        }
}

/// What hangs below a record that is off the path. If several of these apply, the variant listed last wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Below {
    OnlyNotes,
    AbandonedTurn,
    /// A block or a result of the same round.
    Round,
}

/// The nodes of `off_path` that belong to a round of `path`. Fills in their `rounds`.
fn beside(
    graph: &Graph,
    outline: &Outline,
    path: &[Node],
    off_path: &[Node],
    rounds: &mut [Option<Round>],
) -> Vec<Node> {
    let mut calls: HashSet<(Option<Round>, Id)> = HashSet::new();
    // The blocks of a reply can also be siblings, each hanging on the prompt.
    let mut replies_by_parent = HashMap::new();
    for &node in path {
        let entry = graph.entry(outline, node);
        calls.extend(entry.calls().map(|id| (rounds[node], id)));
        if let Some(reply_id) = entry.reply_id {
            replies_by_parent.insert((graph.parents[node], reply_id), rounds[node]);
        }
    }

    // From parents to children: find each node that hangs on a round and could be part of it. The rest stay `None`.
    let mut below: Vec<Option<Below>> = vec![None; graph.len()];
    for &node in off_path {
        let (entry, parent) = (graph.entry(outline, node), graph.parents[node]);
        let sibling = entry.reply_id.and_then(|reply_id| *replies_by_parent.get(&(parent, reply_id))?);
        let Some(round) = sibling.or_else(|| rounds[parent?]) else { continue };
        let is_stray_result = entry.is_result() && !entry.answers().any(|id| calls.contains(&(Some(round), id)));
        if is_stray_result || !continues(graph.entry(outline, path[round as usize]), entry) {
            raise(&mut below, parent, Below::AbandonedTurn);
            continue;
        }
        calls.extend(entry.calls().map(|id| (Some(round), id)));
        rounds[node] = Some(round);
        let is_placeholder = entry.kind != RecordKind::Assistant && !entry.is_result();
        below[node] = Some(if is_placeholder { Below::OnlyNotes } else { Below::Round });
    }

    // From children to parents: a note is kept if a block or a result of the round hangs below it. It is also kept if
    // it follows a recovered result, as a PDF follows the result of reading it.
    for &node in off_path.iter().rev() {
        if let Some(found) = below[node] {
            raise(&mut below, graph.parents[node], found);
        }
    }
    let mut recovered = Vec::new();
    for &node in off_path {
        let follows_recovered = graph.parents[node].is_some_and(|parent| below[parent].is_some());
        match below[node] {
            Some(Below::Round) => recovered.push(node),
            Some(Below::OnlyNotes) if follows_recovered => recovered.push(node),
            _ => below[node] = None,
        }
    }
    recovered
}

fn raise(below: &mut [Option<Below>], node: Option<Node>, found: Below) {
    if let Some(known) = node.and_then(|node| below[node].as_mut()) {
        *known = found.max(*known);
    }
}
