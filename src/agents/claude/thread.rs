//! Which records are the conversation that a client would resume.
//!
//! Records form a tree through `parentUuid`. The thread is the path from the root to one leaf, and the tree forks in
//! five ways. Below, time runs to the right and downwards, and records in brackets are not live.
//!
//! ```text
//! A rewind abandons a branch that begins with a typed prompt.
//!     prompt ── reply ─┬─ [prompt] ── [reply]
//!                      └─ prompt ── reply
//!
//! Parallel calls each have their own result. All of them are live (regroup.rs).
//!     call 1 ─┬─ call 2 ── result 2
//!             └─ result 1 ── reply
//!
//! A note is a dead end when the conversation goes on from its parent.
//!     call ─┬─ [progress]
//!           └─ result ── reply
//!
//! A late note strands a branch that begins with a reply. Clients lose it, and we link it back (stranded.rs).
//!     prompt ─┬─ reply                       prompt ─┬─ reply ── prompt
//!             └─ note ── prompt      =>              └─ [note]
//!
//! A compaction starts a new root. The records that it preserves are sent after its summary.
//!     [prompt] ── [reply] ── prompt* ── reply*
//!     boundary ── summary ── (prompt* ── reply*) ── prompt
//! ```
//!
//! Broken links are mended here as a repair would mend them (graph.rs), so the thread can hold more than a client
//! finds in the file as it is.

use super::graph::{Graph, Link, Node};
use super::leaf::leaf;
use super::regroup::regroup;
use super::request::Client;
use super::stranded::{self, Relink};
use super::{Outline, RecordKind};

/// Records are named by their index in the outline.
pub struct Thread {
    /// From the last compaction on, with the records that it preserved. Each reply is whole, and its results follow.
    pub live: Vec<usize>,
    pub(super) graph: Graph,
    /// From the root to the leaf, across compactions.
    pub(super) path: Vec<Node>,
    /// The links that were changed to bring stranded turns back.
    pub(super) rescues: Vec<Relink>,
    /// By outline index: a live record's node, and its place in `live`.
    nodes: Vec<Option<(u32, u32)>>,
    /// Indexed by node.
    standing: Vec<PathStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PathStatus {
    OffPath,
    OnPath,
    /// The last compaction's boundary names the record, as preserved or as the one that the preserved records follow.
    Preserved,
}

impl Thread {
    pub fn new(outline: &Outline) -> Self {
        Self::resumed_by(outline, Client::New)
    }

    /// An old and a new client's threads differ only if a bookmark names another branch, since old ones ignore it.
    pub fn resumed_by(outline: &Outline, client: Client) -> Self {
        let mut graph = Graph::new(outline);
        let mut path = leaf(&graph, outline, client).map_or_else(Vec::new, |leaf| walk(&mut graph, leaf));
        let mut rescues = Vec::from_iter(stranded::rescue_from_copies(&mut graph, outline, &path));
        if let (Some(&leaf), [_]) = (path.last(), &rescues[..]) {
            path = walk(&mut graph, leaf);
        }
        let mut last_kept = reenter_compaction(&mut graph, outline, &mut path);
        // Turns that come back can have stranded turns of their own. No record can bring back more than once.
        for _ in 0..graph.len() {
            let start = graph.last_compaction(outline, &path);
            let found = stranded::rescue(&mut graph, outline, &path[start..]);
            let (Some(&leaf), [_, ..]) = (path.last(), &found[..]) else { break };
            rescues.extend(found);
            path = walk(&mut graph, leaf);
            last_kept = reenter_compaction(&mut graph, outline, &mut path).or(last_kept);
        }
        // A record that was linked twice keeps its last link.
        rescues.reverse();
        rescues.sort_by_key(|relink| relink.record);
        rescues.dedup_by_key(|relink| relink.record);

        let mut sent = path[graph.last_compaction(outline, &path)..].to_vec();
        let mut standing = vec![PathStatus::OffPath; graph.len()];
        for &node in &sent {
            standing[node] = PathStatus::OnPath;
        }
        let mut first_loaded = 0;
        if let Some((anchor, mut kept)) = sent.first().and_then(|&first| graph.preserved(outline, first)) {
            first_loaded = sent[0];
            kept.retain(|&node| std::mem::replace(&mut standing[node], PathStatus::Preserved) == PathStatus::OffPath);
            if let Some(last) = kept.iter().position(|&node| Some(node) == last_kept) {
                kept.truncate(last + 1);
            }
            let after = sent.iter().position(|&node| node == anchor).unwrap_or(0) + 1;
            standing[sent[after - 1]] = PathStatus::Preserved;
            sent.splice(after..after, kept);
        }

        let is_loaded = |node| node >= first_loaded || standing[node] == PathStatus::Preserved;
        let mut live = regroup(&graph, outline, &sent, is_loaded);
        let mut nodes = vec![None; outline.entries.len()];
        for (place, record) in live.iter_mut().enumerate() {
            let node = std::mem::replace(record, graph.entries[*record]);
            nodes[*record] = Some((node as u32, place as u32));
        }
        Self { live, graph, path, rescues, nodes, standing }
    }

    /// The live branch from its very start, compacted turns included.
    pub fn whole(&self, outline: &Outline) -> Vec<usize> {
        regroup(&self.graph, outline, &self.path, |_| true).into_iter().map(|node| self.graph.entries[node]).collect()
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

    /// A live record's node. Nodes are numbered in the order in which they were first written.
    pub(super) fn node(&self, record: usize) -> Option<Node> {
        self.nodes[record].map(|(node, _)| node as Node)
    }

    /// A live record's parent, and how it was arrived at.
    pub fn parent(&self, record: usize) -> Option<(Option<usize>, Link)> {
        self.node(record).map(|node| self.parent_of_node(node))
    }

    /// Like `all`, each with its parent and how that was arrived at.
    pub fn all_with_parents(&self) -> impl Iterator<Item = (usize, (Option<usize>, Link))> {
        self.all().iter().enumerate().map(|(node, &record)| (record, self.parent_of_node(node)))
    }

    fn parent_of_node(&self, node: Node) -> (Option<usize>, Link) {
        (self.graph.parents[node].map(|parent| self.graph.entries[parent]), self.graph.links[node])
    }

    /// Whether the record is on the path from the leaf or preserved, rather than found beside a parallel call.
    pub fn is_on_path(&self, record: usize) -> bool {
        self.node(record).is_some_and(|node| self.standing[node] != PathStatus::OffPath)
    }

    /// The last written of the records from the root to the leaf.
    pub fn newest_on_path(&self) -> Option<usize> {
        self.path.iter().max().map(|&node| self.graph.entries[node])
    }

    /// Whether another branch has a message that was written after `record`, and so would be resumed in its place.
    pub fn has_rival_after(&self, outline: &Outline, record: usize) -> bool {
        let is_rival = |node: Node| {
            let entry = self.graph.entry(outline, node);
            self.nodes[self.graph.entries[node]].is_none()
                && (entry.kind.is_conversation() || entry.kind == RecordKind::SavedError)
        };
        self.node(record).is_some_and(|node| (node + 1..self.graph.len()).any(is_rival))
    }

    pub fn is_preserved(&self, record: usize) -> bool {
        self.node(record).is_some_and(|node| self.standing[node] == PathStatus::Preserved)
    }
}

/// Clients move the records that the last compaction preserved to after its summary. So a `path` that continues from a
/// preserved record must pass through the summary too. Reroutes such a path, and returns that preserved record.
fn reenter_compaction(graph: &mut Graph, outline: &Outline, path: &mut Vec<Node>) -> Option<Node> {
    let boundary = graph.last_boundary.filter(|boundary| !path.contains(boundary))?;
    let (anchor, kept) = graph.preserved(outline, boundary)?;
    let place = path.iter().rposition(|&node| node < boundary)?;
    let last_kept = Some(path[place]).filter(|node| kept.contains(node) && !path.contains(&anchor))?;
    let leaf = match path.get(place + 1) {
        Some(&child) => {
            graph.parents[child] = Some(anchor);
            path[path.len() - 1]
        }
        None => anchor,
    };
    *path = walk(graph, leaf);
    Some(last_kept)
}

/// The nodes from a root down to `leaf`. A cycle is cut above the oldest record in it.
fn walk(graph: &mut Graph, leaf: Node) -> Vec<Node> {
    let mut seen = vec![false; graph.len()];
    // `path[..settled]` ends in an earlier cut, and is not searched again.
    let (mut path, mut oldest, mut settled) = (Vec::new(), leaf, 0);
    let mut next = Some(leaf);
    while let Some(node) = next {
        if std::mem::replace(&mut seen[node], true) {
            let cycle = path[settled..].iter().rposition(|&step| step == node).map_or(settled, |index| settled + index);
            let cut = (cycle..path.len()).min_by_key(|&index| path[index]).unwrap_or(path.len() - 1);
            settled = cut + 1;
            path.truncate(settled);
            // The walk resumes at a record older than any seen so far, so it cannot loop for ever.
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
