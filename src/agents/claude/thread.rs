//! Works out the live thread: the records of the conversation that a client would resume.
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
//! A progress record or a notice is a dead end when the conversation continues from its parent.
//!     call ─┬─ [progress]
//!           └─ result ── reply
//!
//! A late notice strands a branch that begins with a reply. Clients lose it, and we link it back (stranded.rs).
//!     prompt ─┬─ reply                       prompt ─┬─ reply ── prompt
//!             └─ notice ── prompt    =>              └─ [notice]
//!
//! A compaction starts a new root. The records that it preserves are sent after its summary.
//!     [prompt] ── [reply] ── prompt* ── reply*
//!     boundary ── summary ── (prompt* ── reply*) ── prompt
//! ```
//!
//! `graph.rs` replaces broken links in memory, as a repair would replace them in the file. So the thread can hold more
//! records than a client finds in the unrepaired file.
//!
//! The leaf is the last record that is not `progress`. Claude Code 2.1.358 prefers the record that a `last-prompt`
//! bookmark names, unless the last record descends from it, and 2.1.112 ignores bookmarks. If a uuid is repeated, the
//! last copy counts, in the place of the first.
//!
//! `__test__/client/differential.test.ts` compares all this with the requests of both clients. One shape is known to
//! differ: if a compaction preserves an earlier boundary, each client drops a part of what this module keeps.

use super::Outline;
use super::graph::{Graph, Link, Node};
use super::leaf::leaf;
use super::regroup::regroup;
use super::request::Client;
use super::stranded::{self, Relink};

/// The live thread of a transcript. Its methods identify a record by its index in the outline.
pub struct Thread {
    /// The live records: those from the last compaction on, and those that it preserved. The blocks of each reply are
    /// adjacent, and its results follow them.
    pub live: Vec<usize>,
    pub(super) graph: Graph,
    /// The nodes from the root to the leaf, across compactions.
    pub(super) path: Vec<Node>,
    /// The links that were changed to bring stranded turns back.
    pub(super) rescues: Vec<Relink>,
    /// Maps the outline index of each live record to its node and its index in `live`.
    nodes: Vec<Option<(u32, u32)>>,
    /// The status of each node.
    statuses: Vec<PathStatus>,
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

    /// Returns the thread that `client` would resume. Old clients ignore bookmarks, so their thread differs from a new
    /// client's only if a bookmark names another branch.
    pub fn resumed_by(outline: &Outline, client: Client) -> Self {
        let mut graph = Graph::new(outline);
        let mut path = leaf(&graph, outline, client).map_or_else(Vec::new, |leaf| walk(&mut graph, leaf));
        let mut rescues = Vec::from_iter(stranded::rescue_from_copies(&mut graph, outline, &path));
        if let (Some(&leaf), [_]) = (path.last(), &rescues[..]) {
            path = walk(&mut graph, leaf);
        }
        let mut last_kept = reenter_compaction(&mut graph, outline, &mut path);
        // Recovered turns can have stranded turns of their own. Each record can recover turns at most once, which
        // bounds the loop.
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
        let mut statuses = vec![PathStatus::OffPath; graph.len()];
        for &node in &sent {
            statuses[node] = PathStatus::OnPath;
        }
        let mut first_loaded = 0;
        if let Some((anchor, mut kept)) = sent.first().and_then(|&first| graph.preserved(outline, first)) {
            first_loaded = sent[0];
            kept.retain(|&node| std::mem::replace(&mut statuses[node], PathStatus::Preserved) == PathStatus::OffPath);
            if let Some(last) = kept.iter().position(|&node| Some(node) == last_kept) {
                kept.truncate(last + 1);
            }
            let after = sent.iter().position(|&node| node == anchor).unwrap_or(0) + 1;
            statuses[sent[after - 1]] = PathStatus::Preserved;
            sent.splice(after..after, kept);
        }

        let is_loaded = |node| node >= first_loaded || statuses[node] == PathStatus::Preserved;
        let mut live = regroup(&graph, outline, &sent, is_loaded);
        let mut nodes = vec![None; outline.entries.len()];
        for (place, record) in live.iter_mut().enumerate() {
            let node = std::mem::replace(record, graph.entries[*record]);
            nodes[*record] = Some((node as u32, place as u32));
        }
        Self { live, graph, path, rescues, nodes, statuses }
    }

    /// Returns the live branch from its very start, including the turns that were compacted.
    pub fn whole(&self, outline: &Outline) -> Vec<usize> {
        regroup(&self.graph, outline, &self.path, |_| true).into_iter().map(|node| self.graph.entries[node]).collect()
    }

    /// Returns every record of the tree, on any branch, without repeats.
    pub fn all(&self) -> &[usize] {
        &self.graph.entries
    }

    /// Returns the earlier copies of the live records that were written more than once.
    pub fn copies(&self, outline: &Outline) -> Vec<usize> {
        let is_copy = |&record: &usize| {
            let original = || Some(self.graph.entries[self.graph.find(outline.entries[record].uuid?)?]);
            self.nodes[record].is_none() && original().is_some_and(|original| self.nodes[original].is_some())
        };
        (0..outline.entries.len()).filter(is_copy).collect()
    }

    /// Returns a record's index in `live`, or `None` if the record is not live.
    pub fn place(&self, record: usize) -> Option<usize> {
        self.nodes[record].map(|(_, place)| place as usize)
    }

    /// Returns a live record's node. Nodes are numbered in the order in which they were first written.
    pub(super) fn node(&self, record: usize) -> Option<Node> {
        self.nodes[record].map(|(node, _)| node as Node)
    }

    /// Returns a live record's parent, and how that parent was determined.
    pub fn parent(&self, record: usize) -> Option<(Option<usize>, Link)> {
        self.node(record).map(|node| self.parent_of_node(node))
    }

    /// Returns the same records as `all`, each with its parent and how that parent was determined.
    pub fn all_with_parents(&self) -> impl Iterator<Item = (usize, (Option<usize>, Link))> {
        self.all().iter().enumerate().map(|(node, &record)| (record, self.parent_of_node(node)))
    }

    fn parent_of_node(&self, node: Node) -> (Option<usize>, Link) {
        (self.graph.parents[node].map(|parent| self.graph.entries[parent]), self.graph.links[node])
    }

    /// Returns whether the record is on the path or preserved, rather than recovered from the branch of a parallel
    /// call.
    pub fn is_on_path(&self, record: usize) -> bool {
        self.node(record).is_some_and(|node| self.statuses[node] != PathStatus::OffPath)
    }

    /// Returns the record on the path that was written last.
    pub fn newest_on_path(&self) -> Option<usize> {
        self.path.iter().max().map(|&node| self.graph.entries[node])
    }

    /// Returns whether another branch has a message that was written after `record`. If `record` were the newest on its
    /// branch, clients would resume that other branch.
    pub fn has_rival_after(&self, outline: &Outline, record: usize) -> bool {
        let is_rival = |node: Node| {
            self.nodes[self.graph.entries[node]].is_none()
                && self.graph.entry(outline, node).kind.is_conversation_or_error()
        };
        self.node(record).is_some_and(|node| (node + 1..self.graph.len()).any(is_rival))
    }

    pub fn is_preserved(&self, record: usize) -> bool {
        self.node(record).is_some_and(|node| self.statuses[node] == PathStatus::Preserved)
    }
}

/// Reroutes a `path` that continues from a preserved record, so that it passes through the last compaction's summary.
/// Returns that preserved record. Clients do the same, because they move the preserved records to after the summary.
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

/// Returns the nodes from a root down to `leaf`. A cycle is cut by giving its oldest record another parent.
fn walk(graph: &mut Graph, leaf: Node) -> Vec<Node> {
    let mut seen = vec![false; graph.len()];
    let mut path = Vec::new();
    let mut oldest = leaf;
    // `path[..settled]` ends at an earlier cut, and is not searched again.
    let mut settled = 0;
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
            graph.parents[path[cut]] = next;
            graph.links[path[cut]] = Link::Cut;
        } else {
            path.push(node);
            oldest = oldest.min(node);
            next = graph.parents[node];
        }
    }
    path.reverse();
    path
}
