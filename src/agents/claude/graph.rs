//! The records as a tree. Where a parent is missing, the likeliest one is worked out from the rest of the file.

use foldhash::{HashMap, HashMapExt};

use super::outline::Preserved;
use super::{Damage, Entry, Id, Outline, Parent, RecordKind};

/// A record's place in the order in which uuids first appear. A repeated record is one node.
pub type Node = usize;

/// Where a node's parent comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Stated,
    /// The stated parent is not in the file, so the likeliest one was chosen.
    Bridged,
    /// Like `Bridged`, where a torn line just before the record probably held the parent.
    BridgedOverTear,
    /// The stated parent leads round in a circle.
    Cut,
    /// The record is a compaction's summary, and its boundary record is lost.
    Summarised,
    /// The stated parent left turns stranded, so the record was linked to the last of those turns.
    Rescued,
}

/// A `last-prompt` record that names a leaf.
pub struct Bookmark {
    pub nodes_before: usize,
    /// `None` after a rewind to the start.
    pub leaf: Option<Node>,
    pub is_explicit: bool,
}

pub struct Graph {
    /// The index in the outline of each node's last copy, which is the one that clients keep.
    pub entries: Vec<usize>,
    /// The line of each node's first copy.
    pub first_lines: Vec<u32>,
    pub parents: Vec<Option<Node>>,
    pub links: Vec<Link>,
    /// For each node that was written before its parent: another parent, in case the link turns out to close a cycle.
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
            fallbacks: HashMap::new(),
            last_boundary: None,
            is_subagent,
            by_uuid: HashMap::with_capacity(all.len()),
            bookmarks: Vec::new(),
            rewinds: Vec::new(),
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

    pub fn entry<'a>(&self, outline: &'a Outline, node: Node) -> &'a Entry {
        &outline.entries[self.entries[node]]
    }

    pub fn find(&self, uuid: Id) -> Option<Node> {
        self.by_uuid.get(&uuid).copied()
    }

    fn resolve(&self, parent: Parent) -> Option<Node> {
        if let Parent::Named(uuid) = parent { self.find(uuid) } else { None }
    }

    /// `node` and the nodes above it. This never ends if they form a cycle.
    pub fn ancestry(&self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), |&node| self.parents[node])
    }

    /// The final bookmark, unless the record that it names is missing.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let &(nodes_before, named) = self.bookmarks.last()?;
        let leaf = if named == Parent::Null { None } else { Some(self.resolve(named)?) };
        Some(Bookmark { nodes_before, leaf, is_explicit: self.rewinds.last() == Some(&(self.bookmarks.len() - 1)) })
    }

    /// Whether a rewind left its bookmark after `earlier` was written and before `later` was.
    pub fn was_rewound_between(&self, earlier: Node, later: Node) -> bool {
        let rewinds_before = |node| self.rewinds.partition_point(|&rewind| self.bookmarks[rewind].0 <= node);
        rewinds_before(earlier) < rewinds_before(later)
    }

    /// The index in `path` of the last compaction, or 0. Only the records from there on are sent.
    pub fn last_compaction(&self, outline: &Outline, path: &[Node]) -> usize {
        let compacts = |&node: &Node| {
            self.entry(outline, node).kind == RecordKind::Boundary || self.links[node] == Link::Summarised
        };
        path.iter().rposition(compacts).unwrap_or(0)
    }

    fn link(&mut self, outline: &Outline) {
        let mut clues = Clues::default();
        // After a compaction, a record may name the last preserved record as its parent. It is linked to the summary
        // instead, so that the path passes through the compaction. A tool result stays linked to its call.
        let mut anchors_by_tail = HashMap::new();
        for node in 0..self.len() {
            let entry = self.entry(outline, node);
            // Nearly every record follows its parent, which saves the lookup.
            let is_named = |&other: &Node| self.entry(outline, other).uuid.map(Parent::Named) == Some(entry.parent);
            let (parent, link) = match node.checked_sub(1).filter(is_named).or_else(|| self.resolve(entry.parent)) {
                Some(parent) => {
                    let anchor =
                        anchors_by_tail.get(&parent).copied().filter(|&anchor| anchor < node && !entry.is_result());
                    (anchor.or(Some(parent)), Link::Stated)
                }
                None => self.bridge(outline, node, &mut clues),
            };
            if parent >= Some(node) {
                self.fallbacks.insert(node, self.bridge(outline, node, &mut clues).0);
            }
            self.parents.push(parent);
            self.links.push(link);
            clues.placeholder(node, entry);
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

    /// A parent for a node that lacks one: the previous record in the file, unless there is a sign that the previous
    /// record was rewound or compacted.
    fn bridge(&self, outline: &Outline, node: Node, clues: &mut Clues) -> (Option<Node>, Link) {
        let entry = self.entry(outline, node);
        let Some(previous) = node.checked_sub(1) else { return (None, Link::Stated) };
        if entry.kind == RecordKind::Boundary {
            return (Some(previous), Link::Stated);
        }
        if entry.flags.is_summary && self.entry(outline, previous).kind != RecordKind::Boundary {
            return (Some(previous), Link::Summarised);
        }
        if entry.parent == Parent::Null {
            let call = entry.answers().find_map(|id| clues.find_call(self, outline, node, id));
            return (call, if call.is_some() { Link::Bridged } else { Link::Stated });
        }

        let is_earlier = |&parent: &Node| parent < node && Some(parent) >= clues.boundary;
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
        if let Some(rewound) = clues.same_turn(entry) {
            return (self.parents[rewound], link);
        }
        // If a bookmark just before the node names a record older than the last prompt, the user rewound to there.
        let bookmark = self.bookmarks[..self.bookmarks.partition_point(|&(written, _)| written <= node)].last();
        let rewound_to = bookmark.filter(|(written, _)| *written == node).and_then(|&(_, leaf)| self.resolve(leaf));
        (rewound_to.filter(is_earlier).filter(|&leaf| Some(leaf) < clues.prompt).or(Some(previous)), link)
    }

    /// If `node` is a boundary: the node that its preserved records follow, and those records. This can cost a walk
    /// over the whole file, so it is asked only of the last boundary.
    pub fn preserved(&self, outline: &Outline, node: Node) -> Option<(Node, Vec<Node>)> {
        let preserved = self.entry(outline, node).preserved.as_ref()?;
        let mut nodes: Vec<_> = preserved.listed.iter().filter_map(|&uuid| self.find(uuid)).collect();
        if nodes.is_empty()
            && let Some((head, tail)) = preserved.ends
        {
            let (head, tail) = (self.find(head)?, self.find(tail).filter(|&tail| tail < node)?);
            let parent = |child: Node| self.resolve(self.entry(outline, child).parent).or(self.parents[child]);
            let up = |&child: &Node| parent(child).filter(|parent| (head..child).contains(parent));
            nodes = std::iter::successors(Some(tail), up).collect();
            nodes.reverse();
        }
        nodes.retain(|&kept| kept < node && self.entry(outline, kept).kind != RecordKind::Boundary);
        Some((self.anchor(outline, node, preserved), nodes))
    }

    /// The node that a boundary's preserved records follow.
    fn anchor(&self, outline: &Outline, boundary: Node, preserved: &Preserved) -> Node {
        let summary =
            Some(boundary + 1).filter(|&next| next < self.len() && self.entry(outline, next).flags.is_summary);
        let stated = preserved.anchor.and_then(|uuid| self.find(uuid)).filter(|&anchor| anchor >= boundary);
        stated.or(summary).unwrap_or(boundary)
    }
}

/// Clients pass over a bookmark with no `leafUuid`, and over a null one that no rewind set.
fn names_leaf(bookmark: &Entry) -> bool {
    match bookmark.parent {
        Parent::Named(_) => true,
        Parent::Null => bookmark.flags.is_explicit,
        Parent::Unstated => false,
    }
}

/// What the nodes so far say about where a record with no parent belongs. `boundary`, `prompt` and `reply` are each the
/// latest of their kind.
#[derive(Default)]
struct Clues {
    boundary: Option<Node>,
    prompt: Option<Node>,
    reply: Option<Node>,
    prompts_by_turn: HashMap<u32, Node>,
    /// The calls of the nodes before `calls_until`. Most files never need them, so they are added on demand.
    calls: HashMap<Id, Node>,
    calls_until: Node,
}

impl Clues {
    fn placeholder(&mut self, node: Node, entry: &Entry) {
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

    /// An earlier, answered prompt with the same turn number as `entry`. The user rewound it and typed `entry` instead.
    fn same_turn(&self, entry: &Entry) -> Option<Node> {
        let earlier = self.prompts_by_turn.get(&entry.turn?).copied();
        if entry.is_prompt() && self.boundary < earlier && earlier < self.reply { earlier } else { None }
    }

    fn find_call(&mut self, graph: &Graph, outline: &Outline, before: Node, id: Id) -> Option<Node> {
        for node in std::mem::replace(&mut self.calls_until, before)..before {
            self.calls.extend(graph.entry(outline, node).calls().map(|id| (id, node)));
        }
        self.calls.get(&id).copied().filter(|&call| Some(call) > self.boundary)
    }
}
