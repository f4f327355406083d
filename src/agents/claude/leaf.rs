//! Picks the record that a client resumes from.

use std::iter::successors;

use super::graph::{Graph, Node};
use super::request::Client;
use super::{NonMessageKind, Outline, RecordKind, Release};

/// Normally the record written last. A new client takes the bookmarked record instead if the last one does not descend
/// from it, or if nothing has been written since a rewind. `None` means that the conversation is empty.
pub fn leaf(graph: &Graph, outline: &Outline, client: Client) -> Option<Node> {
    let last = last_written(graph, outline)?;
    let (Some(bookmark), Client::New) = (graph.bookmark(), client) else { return Some(last) };
    let is_newest = last < bookmark.nodes_before;
    if bookmark.is_explicit && is_newest {
        return bookmark.leaf;
    }
    // An old client goes on with a session without moving the bookmark.
    let is_outdated = !is_newest && graph.entry(outline, last).flags.release != Release::Current;
    if is_outdated {
        return Some(last);
    }
    let Some(named) = bookmark.leaf else { return Some(last) };
    first_descendant(graph, start_of_reply(graph, outline, named), std::iter::once(last)).or(Some(named))
}

fn is_turn(graph: &Graph, outline: &Outline, node: Node) -> bool {
    let kind = graph.entry(outline, node).kind;
    kind.is_conversation() || kind == RecordKind::SavedError
}

/// The last record that clients load and that is a message or a saved error, or descends from one.
fn last_written(graph: &Graph, outline: &Outline) -> Option<Node> {
    let is_loaded = |&node: &Node| {
        let entry = graph.entry(outline, node);
        entry.kind != RecordKind::NonMessageKind
            || !matches!(entry.flags.aside, NonMessageKind::Unknown | NonMessageKind::Progress { .. })
    };
    let mut seen = vec![false; graph.len()];
    let last = (0..graph.len()).rev().filter(is_loaded).find(|&from| {
        graph
            .ancestry(from)
            .take_while(|&node| !std::mem::replace(&mut seen[node], true))
            .take_while(|&node| graph.entry(outline, node).kind != RecordKind::Boundary)
            .any(|node| is_turn(graph, outline, node))
    })?;
    if graph.fallbacks.is_empty() {
        return Some(last);
    }
    // Some child was written before its parent, so the conversation may go on below the last record.
    first_descendant(graph, last, (0..last).rev().filter(|&node| is_turn(graph, outline, node))).or(Some(last))
}

/// The first of `candidates` that is `ancestor` or lies below it. No link is followed twice.
fn first_descendant(graph: &Graph, ancestor: Node, mut candidates: impl Iterator<Item = Node>) -> Option<Node> {
    let mut seen = vec![false; graph.len()];
    let mut descends = |from: Node| {
        graph.ancestry(from).find(|&node| node == ancestor || std::mem::replace(&mut seen[node], true))
            == Some(ancestor)
    };
    // In a cycle, the records above `ancestor` also lie below it. Marking them as seen first rules them out.
    if let Some(parent) = graph.parents[ancestor] {
        descends(parent);
    }
    candidates.find(|&candidate| descends(candidate))
}

/// The first call of the reply that `from` belongs to or answers, or else `from`. The conversation goes on from
/// whichever parallel call is answered last, which need not be the bookmarked one.
fn start_of_reply(graph: &Graph, outline: &Outline, from: Node) -> Node {
    let (mut start, mut reply_id) = (from, None);
    for node in successors(Some(from), |&node| graph.parents[node].filter(|&parent| parent < node)) {
        let entry = graph.entry(outline, node);
        if entry.calls().next().is_some() && *reply_id.get_or_insert(entry.reply_id) == entry.reply_id {
            start = node;
        } else if !matches!(entry.kind, RecordKind::NonMessageKind | RecordKind::Mention) && !entry.is_result() {
            break;
        }
    }
    start
}
