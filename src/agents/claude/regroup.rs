//! Puts parallel tool calls back together.
//!
//! Each result hangs on its own call, so a walk up the tree misses the calls and results beside it; and with a slow
//! stream, results stand between the blocks of one reply. Clients send the reply whole, and then its results.

use foldhash::{HashMap, HashMapExt};

use super::graph::{Graph, Node};
use super::{Entry, Id, Outline, RecordKind};

/// `path` with what belongs beside it, in the order sent.
pub fn regroup(graph: &Graph, outline: &Outline, path: &[Node]) -> Vec<Node> {
    // A group is a reply and what follows it up to the next reply or prompt. It goes by its first node's place in
    // `path`.
    let mut groups: Vec<Option<u32>> = vec![None; graph.len()];
    let mut start = 0;
    for (place, &node) in path.iter().enumerate() {
        if !continues(graph.entry(outline, path[start]), graph.entry(outline, node)) {
            start = place;
        }
        groups[node] = Some(start as u32);
    }
    let mut nodes = path.to_vec();
    if path.len() < graph.len() {
        nodes.extend(beside(graph, outline, path, &mut groups));
    }
    nodes.sort_by_key(|&node| {
        let entry = graph.entry(outline, node);
        (groups[node], entry.kind != RecordKind::Assistant, !entry.is_result(), node)
    });
    nodes
}

fn continues(first: &Entry, entry: &Entry) -> bool {
    first.kind == RecordKind::Assistant
        && match entry.kind {
            RecordKind::Assistant => entry.reply_id.is_some() && entry.reply_id == first.reply_id,
            RecordKind::User => !entry.is_prompt(),
            kind => matches!(kind, RecordKind::Aside | RecordKind::Mention | RecordKind::Queued),
        }
}

/// The nodes off `path` that belong to one of its groups, which they are entered in.
fn beside(graph: &Graph, outline: &Outline, path: &[Node], groups: &mut [Option<u32>]) -> Vec<Node> {
    // How many results each group's calls still wait for.
    let mut waiting: HashMap<(Option<u32>, Id), i32> = HashMap::new();
    let mut replies_by_parent = HashMap::new();
    let mut is_on_path = vec![false; graph.len()];
    let tally = |waiting: &mut HashMap<_, i32>, entry: &Entry, group| {
        entry.calls().for_each(|id| *waiting.entry((group, id)).or_default() += 1);
        entry.answers().for_each(|id| *waiting.entry((group, id)).or_default() -= 1);
    };
    for &node in path {
        let entry = graph.entry(outline, node);
        tally(&mut waiting, entry, groups[node]);
        is_on_path[node] = true;
        if let Some(reply_id) = entry.reply_id {
            replies_by_parent.insert((graph.parents[node], reply_id), groups[node]);
        }
    }

    let mut found = Vec::new();
    for node in (0..graph.len()).filter(|&node| !is_on_path[node]) {
        let (entry, parent) = (graph.entry(outline, node), graph.parents[node]);
        let sibling = entry.reply_id.and_then(|reply_id| *replies_by_parent.get(&(parent, reply_id))?);
        let Some(group) = sibling.or_else(|| groups[parent?]) else { continue };
        let belongs = match entry.kind {
            _ if !continues(graph.entry(outline, path[group as usize]), entry) => false,
            RecordKind::Assistant => true,
            _ if entry.is_result() => entry.answers().any(|id| waiting.get(&(Some(group), id)) > Some(&0)),
            // What accompanies a recovered result, such as the PDF that it read. On the path it could be rewound.
            _ => parent.is_some_and(|parent| !is_on_path[parent]),
        };
        if belongs {
            tally(&mut waiting, entry, Some(group));
            groups[node] = Some(group);
            found.push(node);
        }
    }
    found
}
