//! Builds the tree that records form through their parent links. If a record's parent is missing from the file, this
//! module infers the most likely parent from the records around it.

use foldhash::{HashMap, HashMapExt};

use super::outline::Preserved;
use super::{Damage, Id, Outline, Parent, RecordKind, TranscriptEntry};

/// A record's index in the order in which uuids first appear. A record that was written twice is one node.
pub type Node = usize;

/// How a node's parent was determined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The record itself names the parent.
    Stated,
    /// The stated parent is not in the file, so the likeliest one was chosen.
    Bridged,
    /// Like `Bridged`, but a torn line just before the record probably held the parent.
    BridgedOverTear,
    /// The stated parent closes a cycle, so the link was replaced.
    Cut,
    /// The record is a compaction's summary, and its boundary record is lost.
    Summarised,
    /// The stated parent left turns stranded, so the record was linked to the last of those turns.
    Rescued,
}

/// A `last-prompt` record that names a leaf.
pub struct Bookmark {
    /// How many nodes were written before the bookmark.
    pub nodes_before: usize,
    /// `None` after a rewind to the start.
    pub leaf: Option<Node>,
    /// A rewind wrote the bookmark, rather than the end of a turn.
    pub is_explicit: bool,
}

/// The record tree. `entries`, `first_lines`, `parents` and `links` are indexed by `Node`.
#[derive(Default)]
pub struct Graph {
    /// The index in the outline of each node's last copy, which is the one that clients keep.
    pub entries: Vec<usize>,
    /// The line of each node's first copy.
    pub first_lines: Vec<u32>,
    pub parents: Vec<Option<Node>>,
    pub links: Vec<Link>,
    /// Gives each node that was written before its parent a second parent, to use if the link closes a cycle.
    pub fallbacks: HashMap<Node, Option<Node>>,
    pub last_boundary: Option<Node>,
    /// The file is a subagent's own, in which every record is marked as sidechain.
    pub is_subagent: bool,
    by_uuid: HashMap<Id, Node>,
    /// Each bookmark: how many nodes were written before it, and the leaf that it names.
    bookmarks: Vec<(usize, Parent)>,
    /// The indexes in `bookmarks` of those that a rewind set.
    rewinds: Vec<usize>,
}

impl Graph {
    pub fn new(outline: &Outline) -> Self {
        let all = &outline.entries;
        let is_subagent = !all.iter().any(|entry| entry.kind.is_conversation() && !entry.flags.is_sidechain);
        let mut graph = Self {
            entries: Vec::with_capacity(all.len()),
            first_lines: Vec::with_capacity(all.len()),
            parents: Vec::with_capacity(all.len()),
            links: Vec::with_capacity(all.len()),
            is_subagent,
            by_uuid: HashMap::with_capacity(all.len()),
            ..Self::default()
        };
        for (index, entry) in all.iter().enumerate() {
            let next = graph.entries.len();
            if entry.kind == RecordKind::Bookmark && names_leaf(entry) {
                if entry.flags.is_explicit {
                    graph.rewinds.push(graph.bookmarks.len());
                }
                graph.bookmarks.push((next, entry.parent));
            } else if entry.kind.is_in_chain() && (is_subagent || !entry.flags.is_sidechain) {
                match entry.uuid.map(|uuid| *graph.by_uuid.entry(uuid).or_insert(next)) {
                    Some(node) if node < next => graph.entries[node] = index,
                    _ => {
                        graph.entries.push(index);
                        graph.first_lines.push(entry.line);
                    }
                }
            }
        }
        graph.link(outline);
        graph
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn entry<'a>(&self, outline: &'a Outline, node: Node) -> &'a TranscriptEntry {
        &outline.entries[self.entries[node]]
    }

    pub fn find(&self, uuid: Id) -> Option<Node> {
        self.by_uuid.get(&uuid).copied()
    }

    fn resolve(&self, parent: Parent) -> Option<Node> {
        if let Parent::Named(uuid) = parent { self.find(uuid) } else { None }
    }

    /// Returns `node` and then its ancestors. The iterator never ends if they form a cycle.
    pub fn ancestry(&self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), |&node| self.parents[node])
    }

    /// Returns the last bookmark, unless the record that it names is missing.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let &(nodes_before, named) = self.bookmarks.last()?;
        let leaf = if named == Parent::Null { None } else { Some(self.resolve(named)?) };
        Some(Bookmark { nodes_before, leaf, is_explicit: self.rewinds.last() == Some(&(self.bookmarks.len() - 1)) })
    }

    /// Returns whether a rewind wrote its bookmark between the nodes `earlier` and `later`.
    pub fn was_rewound_between(&self, earlier: Node, later: Node) -> bool {
        let rewinds_before = |node| self.rewinds.partition_point(|&rewind| self.bookmarks[rewind].0 <= node);
        rewinds_before(earlier) < rewinds_before(later)
    }

    /// Returns the index in `path` of the last compaction, or 0. Clients send only the records from there on.
    pub fn last_compaction(&self, outline: &Outline, path: &[Node]) -> usize {
        let compacts = |&node: &Node| {
            self.entry(outline, node).kind == RecordKind::Boundary || self.links[node] == Link::Summarised
        };
        path.iter().rposition(compacts).unwrap_or(0)
    }

    /// Fills in the parent and the `Link` of every node.
    fn link(&mut self, outline: &Outline) {
        let mut hints = ParentHints::default();
        // After a compaction, a record may name the last preserved record as its parent. It is linked to the summary
        // instead, so that the path passes through the compaction. A tool result stays linked to its call.
        let mut anchors_by_tail = HashMap::new();
        for node in 0..self.len() {
            let entry = self.entry(outline, node);
            // Nearly every record comes right after its parent, so checking the previous node first saves a lookup.
            let is_named = |&other: &Node| self.entry(outline, other).uuid.map(Parent::Named) == Some(entry.parent);
            let (parent, link) = match node.checked_sub(1).filter(is_named).or_else(|| self.resolve(entry.parent)) {
                Some(parent) => {
                    let anchor =
                        anchors_by_tail.get(&parent).copied().filter(|&anchor| anchor < node && !entry.is_result());
                    (anchor.or(Some(parent)), Link::Stated)
                }
                None => self.bridge(outline, node, &mut hints),
            };
            if parent >= Some(node) {
                self.fallbacks.insert(node, self.bridge(outline, node, &mut hints).0);
            }
            self.parents.push(parent);
            self.links.push(link);
            hints.observe(node, entry);
            if let Some(preserved) = &entry.preserved {
                self.last_boundary = Some(node);
                let tails = preserved.listed.iter().rev().chain(preserved.ends.as_ref().map(|(_, tail)| tail));
                let tail = tails.filter_map(|&uuid| self.find(uuid)).find(|&tail| tail < node);
                if let Some(tail) = tail {
                    anchors_by_tail.insert(tail, self.anchor(outline, node, preserved));
                }
            }
        }
    }

    /// Chooses a parent for a node whose parent is unknown. The choice is the previous record in the file, unless there
    /// is a sign that the previous record was rewound or compacted.
    fn bridge(&self, outline: &Outline, node: Node, hints: &mut ParentHints) -> (Option<Node>, Link) {
        let entry = self.entry(outline, node);
        let Some(previous) = node.checked_sub(1) else { return (None, Link::Stated) };
        if entry.kind == RecordKind::Boundary {
            return (Some(previous), Link::Stated);
        }
        if entry.flags.is_summary && self.entry(outline, previous).kind != RecordKind::Boundary {
            return (Some(previous), Link::Summarised);
        }
        if entry.parent == Parent::Null {
            let call = entry.answers().find_map(|id| hints.find_call(self, outline, node, id));
            return (call, if call.is_some() { Link::Bridged } else { Link::Stated });
        }

        let is_earlier = |&parent: &Node| parent < node && Some(parent) >= hints.boundary;
        let after_previous = outline.damage.partition_point(|damage| damage.line <= self.first_lines[previous]);
        let mut tears = outline.damage[after_previous..]
            .iter()
            .take_while(|damage| damage.line <= self.first_lines[node])
            .filter(|damage| damage.fault != crate::jsonl::Fault::Joined)
            .peekable();
        let link = if tears.peek().is_some() { Link::BridgedOverTear } else { Link::Bridged };
        // The torn line held this node's parent, so the node takes the parent that the torn line names.
        let inherited = |damage: &Damage| match damage.torn_parent {
            // The torn record was a compaction or a fresh start, so nothing before it is live.
            Parent::Null => Some(None),
            named => self.resolve(named).filter(is_earlier).map(Some),
        };
        if let Some(parent) = tears.find_map(inherited) {
            return (parent, link);
        }
        if let Some(rewound) = hints.same_turn(entry) {
            return (self.parents[rewound], link);
        }
        // If a bookmark just before the node names a record older than the last prompt, the user rewound to there.
        let bookmark = self.bookmarks[..self.bookmarks.partition_point(|&(written, _)| written <= node)].last();
        let rewound_to = bookmark.filter(|(written, _)| *written == node).and_then(|&(_, leaf)| self.resolve(leaf));
        (rewound_to.filter(is_earlier).filter(|&leaf| Some(leaf) < hints.prompt).or(Some(previous)), link)
    }

    /// Returns the records that the compaction boundary `node` preserves, and the node after which they are sent. This
    /// can walk the whole file, so callers use it only for the last boundary.
    pub fn preserved(&self, outline: &Outline, node: Node) -> Option<(Node, Vec<Node>)> {
        let preserved = self.entry(outline, node).preserved.as_ref()?;
        let mut nodes: Vec<_> = preserved.listed.iter().filter_map(|&uuid| self.find(uuid)).collect();
        if nodes.is_empty()
            && let Some((head, tail)) = preserved.ends
        {
            let head = self.find(head)?;
            let tail = self.find(tail).filter(|&tail| tail < node)?;
            let parent = |child: Node| self.resolve(self.entry(outline, child).parent).or(self.parents[child]);
            let up = |&child: &Node| parent(child).filter(|parent| (head..child).contains(parent));
            nodes = std::iter::successors(Some(tail), up).collect();
            nodes.reverse();
        }
        nodes.retain(|&kept| kept < node && self.entry(outline, kept).kind != RecordKind::Boundary);
        Some((self.anchor(outline, node, preserved), nodes))
    }

    /// Returns the node after which a boundary's preserved records are sent. That is normally the summary.
    fn anchor(&self, outline: &Outline, boundary: Node, preserved: &Preserved) -> Node {
        let summary =
            Some(boundary + 1).filter(|&next| next < self.len() && self.entry(outline, next).flags.is_summary);
        let stated = preserved.anchor.and_then(|uuid| self.find(uuid)).filter(|&anchor| anchor >= boundary);
        stated.or(summary).unwrap_or(boundary)
    }
}

/// Returns whether clients follow this bookmark. They skip one that has no `leafUuid`, and one whose `leafUuid` is null
/// unless a rewind wrote it.
fn names_leaf(bookmark: &TranscriptEntry) -> bool {
    match bookmark.parent {
        Parent::Named(_) => true,
        Parent::Null => bookmark.flags.is_explicit,
        Parent::Unstated => false,
    }
}

/// Facts about the nodes read so far, which help to choose a parent for a record that has none. `boundary`, `prompt`
/// and `reply` each hold the latest node of that kind.
#[derive(Default)]
struct ParentHints {
    boundary: Option<Node>,
    prompt: Option<Node>,
    reply: Option<Node>,
    prompts_by_turn: HashMap<u32, Node>,
    /// The tool calls in the nodes before `calls_until`. Most files never need them, so they are added on demand.
    calls: HashMap<Id, Node>,
    calls_until: Node,
}

impl ParentHints {
    fn observe(&mut self, node: Node, entry: &TranscriptEntry) {
        if entry.kind == RecordKind::Boundary || entry.flags.is_summary {
            self.boundary = Some(node);
        } else if entry.kind == RecordKind::Assistant {
            self.reply = Some(node);
        } else if entry.is_prompt() {
            self.prompt = Some(node);
            if let Some(turn) = entry.turn {
                self.prompts_by_turn.insert(turn, node);
            }
        }
    }

    /// Returns an earlier, answered prompt with the same turn number as `entry`. Such a prompt shows that the user
    /// rewound it and typed `entry` instead.
    fn same_turn(&self, entry: &TranscriptEntry) -> Option<Node> {
        let earlier = self.prompts_by_turn.get(&entry.turn?).copied();
        if entry.is_prompt() && self.boundary < earlier && earlier < self.reply { earlier } else { None }
    }

    /// Returns the node that makes the tool call `id`, if it is after the last compaction and before the node `before`.
    fn find_call(&mut self, graph: &Graph, outline: &Outline, before: Node, id: Id) -> Option<Node> {
        for node in std::mem::replace(&mut self.calls_until, before)..before {
            self.calls.extend(graph.entry(outline, node).calls().map(|id| (id, node)));
        }
        self.calls.get(&id).copied().filter(|&call| Some(call) > self.boundary)
    }
}
