//! The records as a tree: each with one parent, a missing one supplied from what the file still shows.

use foldhash::{HashMap, HashMapExt};

use super::{Damage, Entry, Id, Outline, Parent, RecordKind};

/// A record's place in the order in which uuids first appear. A repeated record is one node.
pub type Node = usize;

/// Where a node's parent comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Stated,
    /// The stated parent is not in the file.
    Bridged,
    /// The same, and the line that held it is torn.
    BridgedOverTear,
    /// The stated parent leads round in a circle.
    Cut,
    /// The history before it was compacted, and only the summary says so.
    Summarised,
}

pub struct Graph {
    /// The index in the outline of each node's last copy, which is the one that clients keep.
    pub entries: Vec<usize>,
    pub parents: Vec<Option<Node>>,
    pub links: Vec<Link>,
    /// Where each node whose parent is not an earlier one belongs, should that link turn out to close a cycle.
    pub fallbacks: HashMap<Node, Option<Node>>,
    by_uuid: HashMap<Id, Node>,
    /// Each bookmark: how many nodes were written before it, and the leaf that it names.
    bookmarks: Vec<(usize, Parent)>,
}

impl Graph {
    pub fn new(outline: &Outline) -> Self {
        let all = &outline.entries;
        // A subagent's own file is all sidechain.
        let is_subagent = !all.iter().any(|entry| entry.kind.is_conversation() && !entry.flags.is_sidechain);
        let mut graph = Self {
            entries: Vec::with_capacity(all.len()),
            parents: Vec::with_capacity(all.len()),
            links: Vec::with_capacity(all.len()),
            fallbacks: HashMap::new(),
            by_uuid: HashMap::with_capacity(all.len()),
            bookmarks: Vec::new(),
        };
        for (index, entry) in all.iter().enumerate() {
            let next = graph.entries.len();
            if entry.kind == RecordKind::Bookmark {
                graph.bookmarks.push((next, entry.parent));
            } else if entry.kind.is_in_chain() && (is_subagent || !entry.flags.is_sidechain) {
                match entry.uuid.map(|uuid| *graph.by_uuid.entry(uuid).or_insert(next)) {
                    Some(node) if node < next => graph.entries[node] = index,
                    _ => graph.entries.push(index),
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

    /// The leaf that the final bookmark names, and how many nodes were written before that bookmark.
    pub fn bookmark(&self) -> Option<(Node, usize)> {
        let &(written, leaf) = self.bookmarks.last()?;
        Some((self.resolve(leaf)?, written))
    }

    fn link(&mut self, outline: &Outline) {
        let mut clues = Clues::default();
        // A record written after a compaction may hang on the last preserved one; it follows the summary.
        let mut anchors_by_tail = HashMap::new();
        for node in 0..self.len() {
            let entry = self.entry(outline, node);
            let (parent, link) = match self.resolve(entry.parent) {
                Some(parent) => {
                    let anchor = anchors_by_tail.get(&parent).copied().filter(|&anchor| anchor < node);
                    (anchor.or(Some(parent)), Link::Stated)
                }
                None => self.bridge(outline, node, &mut clues),
            };
            if parent >= Some(node) {
                self.fallbacks.insert(node, self.bridge(outline, node, &mut clues).0);
            }
            self.parents.push(parent);
            self.links.push(link);
            clues.note(node, entry);
            if let Some((anchor, preserved)) = self.preserved(outline, node) {
                anchors_by_tail.extend(preserved.last().map(|&tail| (tail, anchor)));
            }
        }
    }

    /// The record before it in the file, unless something shows that one to be rewound or compacted.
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
        let after_previous = outline.damage.partition_point(|damage| damage.line <= self.entry(outline, previous).line);
        let mut tears = outline.damage[after_previous..]
            .iter()
            .take_while(|damage| damage.line <= entry.line)
            .filter(|damage| damage.fault != crate::jsonl::Fault::Joined)
            .peekable();
        let link = if tears.peek().is_some() { Link::BridgedOverTear } else { Link::Bridged };
        let inherited = |damage: &Damage| match damage.torn_parent {
            // It was a compaction or a fresh start, so nothing before it is live.
            Parent::Null => Some(None),
            named => self.resolve(named).filter(is_earlier).map(Some),
        };
        if let Some(parent) = tears.find_map(inherited) {
            return (parent, link);
        }
        if let Some(rewound) = clues.same_turn(entry) {
            return (self.parents[rewound], link);
        }
        let bookmark = self.bookmarks[..self.bookmarks.partition_point(|&(written, _)| written <= node)].last();
        let rewound_to = bookmark.filter(|(written, _)| *written == node).and_then(|&(_, leaf)| self.resolve(leaf));
        (rewound_to.filter(is_earlier).filter(|&leaf| Some(leaf) < clues.prompt).or(Some(previous)), link)
    }

    /// If `node` is a boundary that preserves records: the node that they follow, and they themselves.
    pub fn preserved(&self, outline: &Outline, node: Node) -> Option<(Node, Vec<Node>)> {
        let preserved = self.entry(outline, node).preserved.as_ref()?;
        let mut nodes: Vec<_> = preserved.listed.iter().filter_map(|&uuid| self.find(uuid)).collect();
        if let Some((head, tail)) = preserved.ends.filter(|_| nodes.is_empty()) {
            let (head, tail) = (self.find(head)?, self.find(tail).filter(|&tail| tail < node)?);
            let up = |&child: &Node| self.parents[child].filter(|parent| (head..child).contains(parent));
            nodes = std::iter::successors(Some(tail), up).collect();
            nodes.reverse();
        }
        nodes.retain(|&kept| kept < node && self.entry(outline, kept).kind != RecordKind::Boundary);
        let summary = (node + 1 < self.len() && self.entry(outline, node + 1).flags.is_summary).then_some(node + 1);
        let anchor = preserved.anchor.and_then(|uuid| self.find(uuid)).filter(|&anchor| anchor >= node);
        Some((anchor.or(summary).unwrap_or(node), nodes))
    }
}

/// What the nodes so far say about where an orphan belongs.
#[derive(Default)]
struct Clues {
    boundary: Option<Node>,
    prompt: Option<Node>,
    reply: Option<Node>,
    prompts_by_turn: HashMap<u32, Node>,
    /// Filled only when needed, up to `calls_until`.
    calls: HashMap<Id, Node>,
    calls_until: Node,
}

impl Clues {
    fn note(&mut self, node: Node, entry: &Entry) {
        if entry.kind == RecordKind::Boundary || entry.flags.is_summary {
            self.boundary = Some(node);
        } else if entry.kind == RecordKind::Assistant {
            self.reply = Some(node);
        } else if entry.is_prompt() {
            self.prompt = Some(node);
            self.prompts_by_turn.extend(entry.turn.map(|turn| (turn, node)));
        }
    }

    /// An answered prompt with the same turn number, which this one was typed in place of.
    fn same_turn(&self, entry: &Entry) -> Option<Node> {
        let earlier = self.prompts_by_turn.get(&entry.turn.filter(|_| entry.is_prompt())?).copied();
        earlier.filter(|_| self.boundary < earlier && earlier < self.reply)
    }

    fn find_call(&mut self, graph: &Graph, outline: &Outline, before: Node, id: Id) -> Option<Node> {
        for node in std::mem::replace(&mut self.calls_until, before)..before {
            self.calls.extend(graph.entry(outline, node).calls().map(|id| (id, node)));
        }
        self.calls.get(&id).copied().filter(|&call| Some(call) > self.boundary)
    }
}
