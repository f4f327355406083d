//! Picks the leaf, which is the record that a client resumes from. The live thread is the path from the root to it.

use std::iter::successors;

use super::graph::{Graph, Node};
use super::request::Client;
use super::{Outline, RecordKind, Release};

/// Returns the leaf, or `None` if the conversation is empty.
///
/// The leaf is normally the record that was written last. A new client uses the bookmarked record instead if the last
/// record does not descend from it, or if nothing has been written since a rewind.
pub fn leaf(graph: &Graph, outline: &Outline, client: Client) -> Option<Node> {
    let last = last_written(graph, outline)?;
    let (Some(bookmark), Client::New) = (graph.bookmark(), client) else { return Some(last) };
    let is_newest = last < bookmark.nodes_before;
    if bookmark.is_explicit && is_newest {
        return bookmark.leaf;
    }
    // An old client continues a session without moving the bookmark, so the bookmark is out of date.
    let is_outdated = !is_newest && graph.entry(outline, last).flags.release != Release::Current;
    if is_outdated {
        return Some(last);
    }
    let Some(named) = bookmark.leaf else { return Some(last) };
    first_descendant(graph, start_of_reply(graph, outline, named), std::iter::once(last)).or(Some(named))
}

/// Returns the last record that clients load and that is a message, a saved error or a descendant of either.
fn last_written(graph: &Graph, outline: &Outline) -> Option<Node> {
    let is_loaded = |&node: &Node| {
        let entry = graph.entry(outline, node);
        entry.kind != RecordKind::NonMessage || entry.flags.non_message.is_loaded()
    };
    let is_turn = |node| graph.entry(outline, node).kind.is_conversation_or_error();
    let mut seen = vec![false; graph.len()];
    let last = (0..graph.len()).rev().filter(is_loaded).find(|&from| {
        graph
            .ancestry(from)
            .take_while(|&node| !std::mem::replace(&mut seen[node], true))
            .take_while(|&node| graph.entry(outline, node).kind != RecordKind::Boundary)
            .any(is_turn)
    })?;
    if graph.fallbacks.is_empty() {
        return Some(last);
    }
    // Some child was written before its parent, so the last record may have descendants earlier in the file.
    first_descendant(graph, last, (0..last).rev().filter(|&node| is_turn(node))).or(Some(last))
}

/// Returns the first of `candidates` that is `ancestor` or descends from it. No link is followed twice.
fn first_descendant(graph: &Graph, ancestor: Node, mut candidates: impl Iterator<Item = Node>) -> Option<Node> {
    let mut seen = vec![false; graph.len()];
    let mut descends = |from: Node| {
        graph.ancestry(from).find(|&node| node == ancestor || std::mem::replace(&mut seen[node], true))
            == Some(ancestor)
    };
    // In a cycle, the ancestors of `ancestor` are also its descendants. Marking them as seen first rules them out.
    if let Some(parent) = graph.parents[ancestor] {
        descends(parent);
    }
    candidates.find(|&candidate| descends(candidate))
}

/// Returns the first tool call of the reply that `from` belongs to or answers, or else `from` itself. The conversation
/// continues from whichever parallel call is answered last, which need not be the bookmarked one.
fn start_of_reply(graph: &Graph, outline: &Outline, from: Node) -> Node {
    let mut start = from;
    let mut reply_id = None;
    for node in successors(Some(from), |&node| graph.parents[node].filter(|&parent| parent < node)) {
        let entry = graph.entry(outline, node);
        if entry.calls().next().is_some() && *reply_id.get_or_insert(entry.reply_id) == entry.reply_id {
            start = node;
        } else if !matches!(entry.kind, RecordKind::NonMessage | RecordKind::Mention) && !entry.is_result() {
            break;
        }
    }
    start
}
