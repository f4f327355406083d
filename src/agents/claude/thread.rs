//! Which records are the conversation that a client would resume, and in what order it would send them.

use super::graph::{Graph, Link, Node};
use super::regroup::regroup;
use super::{Outline, RecordKind};

/// Records are named by their index in the outline.
pub struct Thread {
    /// From the last compaction on, with the records that it preserved.
    pub live: Vec<usize>,
    graph: Graph,
    /// From the root to the leaf, across compactions.
    path: Vec<Node>,
    /// By outline index: a live record's node, and its place in `live`.
    nodes: Vec<Option<(u32, u32)>>,
    /// By node.
    standing: Vec<Standing>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    OffPath,
    OnPath,
    /// A boundary names it.
    Preserved,
}

impl Thread {
    pub fn new(outline: &Outline) -> Self {
        let mut graph = Graph::new(outline);
        let path = leaf(&graph, outline).map_or_else(Vec::new, |leaf| walk(&mut graph, leaf));
        let compacts = |&node: &Node| {
            graph.entry(outline, node).kind == RecordKind::Boundary || graph.links[node] == Link::Summarised
        };
        let mut sent = path[path.iter().rposition(compacts).unwrap_or(0)..].to_vec();
        let mut standing = vec![Standing::OffPath; graph.len()];
        for &node in &sent {
            standing[node] = Standing::OnPath;
        }
        if let Some((anchor, mut kept)) = sent.first().and_then(|&first| graph.preserved(outline, first)) {
            kept.retain(|&node| std::mem::replace(&mut standing[node], Standing::Preserved) == Standing::OffPath);
            let after = sent.iter().position(|&node| node == anchor).unwrap_or(0) + 1;
            standing[sent[after - 1]] = Standing::Preserved;
            sent.splice(after..after, kept);
        }
        let mut nodes = vec![None; outline.entries.len()];
        let mut live = regroup(&graph, outline, &sent);
        for (place, record) in live.iter_mut().enumerate() {
            let node = std::mem::replace(record, graph.entries[*record]);
            nodes[*record] = Some((node as u32, place as u32));
        }
        Self { live, graph, path, nodes, standing }
    }

    /// The live branch from its very start, compacted turns included.
    pub fn whole(&self, outline: &Outline) -> Vec<usize> {
        regroup(&self.graph, outline, &self.path).into_iter().map(|node| self.graph.entries[node]).collect()
    }

    /// Every record of the chain, on whichever branch, without repeats.
    pub fn all(&self) -> &[usize] {
        &self.graph.entries
    }

    /// The earlier copies of repeated records that are live.
    pub fn copies(&self, outline: &Outline) -> Vec<usize> {
        let is_copy = |&record: &usize| {
            let original = || Some(self.graph.entries[self.graph.find(outline.entries[record].uuid?)?]);
            self.nodes[record].is_none() && original().is_some_and(|original| self.nodes[original].is_some())
        };
        (0..outline.entries.len()).filter(is_copy).collect()
    }

    /// Where a record stands in `live`.
    pub fn place(&self, record: usize) -> Option<usize> {
        self.nodes[record].map(|(_, place)| place as usize)
    }

    /// A live record's parent, and how it was arrived at.
    pub fn parent(&self, record: usize) -> Option<(Option<usize>, Link)> {
        let node = self.nodes[record]?.0 as usize;
        Some((self.graph.parents[node].map(|parent| self.graph.entries[parent]), self.graph.links[node]))
    }

    /// Whether the walk from the leaf passes through it, rather than finding it beside a parallel call.
    pub fn is_on_path(&self, record: usize) -> bool {
        self.nodes[record].is_some_and(|(node, _)| self.standing[node as usize] != Standing::OffPath)
    }

    pub fn is_preserved(&self, record: usize) -> bool {
        self.nodes[record].is_some_and(|(node, _)| self.standing[node as usize] == Standing::Preserved)
    }
}

/// The bookmarked record or else the one written last, carried on to the last of its descendants.
fn leaf(graph: &Graph, outline: &Outline) -> Option<Node> {
    let is_turn = |&node: &Node| {
        let kind = graph.entry(outline, node).kind;
        kind.is_conversation() || kind == RecordKind::SavedError
    };
    let (named, ancestor, candidates) = if let Some((named, written)) = graph.bookmark() {
        (named, start_of_reply(graph, outline, named), written.max(named + 1)..graph.len())
    } else {
        // A child can be written before its parent.
        let last = (0..graph.len()).rfind(is_turn)?;
        (last, last, 0..last)
    };
    let mut seen = vec![false; graph.len()];
    let mut climb = |from: Option<Node>| {
        let mut line = std::iter::successors(from, |&node| graph.parents[node]);
        line.find(|&node| node == ancestor || std::mem::replace(&mut seen[node], true)) == Some(ancestor)
    };
    climb(graph.parents[ancestor]);
    candidates.rev().filter(is_turn).find(|&candidate| climb(Some(candidate))).or(Some(named))
}

/// The conversation goes on from whichever parallel call was answered last, not always the bookmarked one.
fn start_of_reply(graph: &Graph, outline: &Outline, from: Node) -> Node {
    let (mut start, mut reply_id) = (from, None);
    for node in std::iter::successors(Some(from), |&node| graph.parents[node].filter(|&parent| parent < node)) {
        let entry = graph.entry(outline, node);
        if entry.calls().next().is_some() && *reply_id.get_or_insert(entry.reply_id) == entry.reply_id {
            start = node;
        } else if !matches!(entry.kind, RecordKind::Aside | RecordKind::Mention) && !entry.is_result() {
            break;
        }
    }
    start
}

/// The nodes from a root down to `leaf`. A cycle is cut above the oldest record in it.
fn walk(graph: &mut Graph, leaf: Node) -> Vec<Node> {
    let mut seen = vec![false; graph.len()];
    let (mut path, mut oldest, mut settled) = (Vec::new(), leaf, 0);
    let mut next = Some(leaf);
    while let Some(node) = next {
        if std::mem::replace(&mut seen[node], true) {
            let cycle = path[settled..].iter().rposition(|&step| step == node).map_or(settled, |index| settled + index);
            let cut = (cycle..path.len()).min_by_key(|&index| path[index]).unwrap_or(path.len() - 1);
            settled = cut + 1;
            path.truncate(settled);
            // Nothing before the oldest record seen has been walked, so this makes progress.
            next = oldest.checked_sub(1);
            next = graph.fallbacks.get(&path[cut]).map_or(next, |&fallback| fallback.min(next));
            (graph.parents[path[cut]], graph.links[path[cut]]) = (next, Link::Cut);
        } else {
            path.push(node);
            oldest = oldest.min(node);
            next = graph.parents[node];
        }
    }
    path.reverse();
    path
}
