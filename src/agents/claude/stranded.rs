//! Finds turns that a client silently loses because a record was written late.
//!
//! A retry notice, a hook's progress or a repeated result can be written after the turn has moved on. That late record
//! gets an old parent, the next prompt becomes its child, and the turns in between are left on a side branch. A rewind
//! leaves a side branch too, so two signs must agree: the branch begins with a reply (a rewound branch begins with a
//! prompt), and the next prompt's parent is a kind of record that can be written late.

use super::graph::{Graph, Link, Node};
use super::{NonMessageKind, Outline, RecordKind, Thread, TranscriptEntry};

/// Setting the parent of `record` to `parent` brings `messages` messages back. Records are indexes into the outline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relink {
    pub record: usize,
    pub parent: usize,
    pub messages: usize,
}

/// Returns the links that bring stranded turns back. Call this again after applying them, since they can uncover a late
/// progress record.
pub fn find(outline: &Outline, thread: &Thread) -> Vec<Relink> {
    if !thread.rescues.is_empty() {
        return thread.rescues.clone();
    }
    let graph = &thread.graph;
    behind_late_progress(graph, outline, &thread.path[graph.last_compaction(outline, &thread.path)..])
}

/// Returns links that bypass the progress records that were written after their child. Clients bypass a progress record
/// only if it comes before its child in the file. Otherwise they find no parent for the child, and lose all the history
/// before it.
fn behind_late_progress(graph: &Graph, outline: &Outline, path: &[Node]) -> Vec<Relink> {
    let mut relinks = Vec::new();
    // `above` is the index in `path` of the latest record that is not a progress record.
    let mut above = None;
    let mut last_break = 0;
    let mut is_broken = false;
    for (place, &node) in path.iter().enumerate() {
        let entry = graph.entry(outline, node);
        is_broken |= graph.links[node] == Link::Stated
            && graph.parents[node].is_some_and(|parent| {
                graph.entry(outline, parent).flags.non_message.is_progress() && graph.first_lines[parent] > entry.line
            });
        if entry.flags.non_message.is_progress() {
            continue;
        }
        if is_broken && let Some(above) = above {
            let lost = path[last_break..=above].iter().map(|&lost| graph.entry(outline, lost));
            relinks.extend(relink(graph, outline, node, path[above], count_messages(lost)));
            last_break = place;
        }
        above = Some(place);
        is_broken = false;
    }
    relinks
}

/// Links a prompt whose parent is a repeated record to the record that was written before the repeats.
///
/// Some clients write the records that a compaction has summarised a second time, and make the next prompt a child of
/// the last copy. That strands the compaction and all the turns since.
pub(super) fn rescue_from_copies(graph: &mut Graph, outline: &Outline, path: &[Node]) -> Option<Relink> {
    let boundary = graph.last_boundary?;
    let place = path.iter().position(|&node| node >= boundary)?;
    let copied = path[place.checked_sub(1)?];
    let node = path[place];
    let tip = node.checked_sub(1).filter(|&tip| tip >= boundary)?;
    let follows_copy = (graph.entries[tip]..graph.entries[node]).contains(&graph.entries[copied]);
    if !follows_copy || graph.links[node] != Link::Stated || graph.was_rewound_between(tip, node) {
        return None;
    }
    // Each step leads to an earlier node, so this ends even in a cycle.
    let earlier = |&child: &Node| graph.parents[child].filter(|parent| (boundary..child).contains(parent));
    let branch: Vec<_> = std::iter::successors(Some(tip), earlier).collect();
    if branch.last() != Some(&boundary) {
        return None;
    }
    let relink =
        relink(graph, outline, node, tip, count_messages(branch.iter().map(|&lost| graph.entry(outline, lost))))?;
    graph.parents[node] = Some(tip);
    graph.links[node] = Link::Rescued;
    Some(relink)
}

/// The kind of record that starts a side branch, ignoring non-message records, results and synthetic replies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    NothingYet,
    UserInput,
    Reply,
    Compaction,
}

/// Describes where a node's branch leaves the path.
#[derive(Clone, Copy)]
struct BranchStart {
    /// The index in the path of the node's nearest ancestor that is on the path.
    fork: u32,
    /// The index in the path of the prompt or reply that the fork belongs to.
    turn: u32,
    opening: Opening,
}

/// Links stranded branches back into `graph`, and returns those links. `path` starts at the last compaction.
pub(super) fn rescue(graph: &mut Graph, outline: &Outline, path: &[Node]) -> Vec<Relink> {
    if graph.is_subagent || path.len() == graph.len() {
        return Vec::new();
    }
    let mut origins: Vec<Option<BranchStart>> = vec![None; graph.len()];
    let mut turn = 0;
    for (place, &node) in path.iter().enumerate() {
        if opens_turn(graph.entry(outline, path[turn]), graph.entry(outline, node)) {
            turn = place;
        }
        origins[node] = Some(BranchStart { fork: place as u32, turn: turn as u32, opening: Opening::NothingYet });
    }
    let tips = trace_branches(graph, outline, path, &mut origins);

    let mut relinks = Vec::new();
    for (turn, tip) in tips.into_iter().enumerate().filter_map(|(turn, tip)| Some((turn, tip?))) {
        let Some(origin) = origins[tip] else { continue };
        let in_turn =
            path[turn..].iter().take_while(|&&node| origins[node].is_some_and(|other| other.turn == origin.turn));
        let Some(node) = misplaced(graph, outline, path, turn..turn + in_turn.count(), tip, origin) else { continue };
        let branch = graph
            .ancestry(tip)
            .take_while(|&node| origins[node].is_some_and(|other| other.opening != Opening::NothingYet));
        let lost = branch.map(|node| graph.entry(outline, node)).take_while(|entry| entry.kind != RecordKind::Boundary);
        if let Some(relink) = relink(graph, outline, node, tip, count_messages(lost)) {
            graph.parents[node] = Some(tip);
            graph.links[node] = Link::Rescued;
            relinks.push(relink);
        }
    }
    relinks
}

/// Returns whether `entry` starts a new prompt or reply, rather than continuing the one that `first` began.
fn opens_turn(first: &TranscriptEntry, entry: &TranscriptEntry) -> bool {
    match entry.kind {
        RecordKind::Assistant => entry.reply_id.is_none() || entry.reply_id != first.reply_id,
        RecordKind::User => !entry.is_result(),
        kind => kind == RecordKind::SavedError,
    }
}

/// Fills in the origins of the nodes off the path. Returns, indexed by each turn's place in the path, the tip of that
/// turn's newest side branch that begins with a reply or a compaction.
fn trace_branches(
    graph: &Graph,
    outline: &Outline,
    path: &[Node],
    origins: &mut [Option<BranchStart>],
) -> Vec<Option<Node>> {
    let mut tips = vec![None; path.len()];
    for node in 0..graph.len() {
        if origins[node].is_some() {
            continue;
        }
        let parent = graph.parents[node].filter(|&parent| parent < node);
        let Some(mut origin) = parent.and_then(|parent| origins[parent]) else { continue };
        let entry = graph.entry(outline, node);
        let first = graph.entry(outline, path[origin.turn as usize]);
        if origin.opening == Opening::NothingYet {
            origin.opening = match entry.kind {
                _ if entry.is_prompt() || entry.flags.non_message == NonMessageKind::Command => Opening::UserInput,
                _ if entry.is_real_reply() && opens_turn(first, entry) => Opening::Reply,
                RecordKind::Queued => Opening::UserInput,
                RecordKind::Boundary => Opening::Compaction,
                _ => Opening::NothingYet,
            };
        }
        origins[node] = Some(origin);
        let tip = &mut tips[origin.turn as usize];
        // A non-message record extends the branch only if its parent is the tip. With any other parent, the record was
        // itself written late.
        let extends = match entry.kind {
            RecordKind::Mention => parent == *tip,
            RecordKind::NonMessage => parent == *tip && entry.flags.non_message.is_loaded(),
            _ => true,
        };
        if extends && matches!(origin.opening, Opening::Reply | Opening::Compaction) {
            *tip = Some(node);
        }
    }
    tips
}

/// Returns the node of `path` that should be linked to `tip`, if the branch that ends at `tip` was stranded rather than
/// abandoned. The branch leaves the path within `path[turn]`.
fn misplaced(
    graph: &Graph,
    outline: &Outline,
    path: &[Node],
    turn: std::ops::Range<usize>,
    tip: Node,
    origin: BranchStart,
) -> Option<Node> {
    let entry = |place: usize| graph.entry(outline, path[place]);
    let prompt = path.get(turn.end).copied();
    // If the path continues with a reply, that reply is a retry which replaced the branch. If it continues with a
    // prompt older than the tip, a second client was running in parallel.
    let goes_on_otherwise = prompt.is_some_and(|prompt| entry(turn.end).kind != RecordKind::User || prompt < tip);
    let has_newer_block = turn.clone().any(|place| entry(place).kind == RecordKind::Assistant && path[place] > tip);
    if goes_on_otherwise || has_newer_block || graph.was_rewound_between(tip, prompt.unwrap_or(graph.len())) {
        return None;
    }

    let last_message = turn.clone().rfind(|&place| entry(place).kind.is_conversation()).unwrap_or(turn.start);
    let has_late_result = entry(last_message).is_result() && path[last_message] > tip;
    let can_be_late = |place| {
        matches!(
            entry(place).flags.non_message,
            NonMessageKind::Notice | NonMessageKind::Progress { opens_turn: false }
        )
    };
    // The user may have rewound past a compaction on purpose. Only a late result shows otherwise; a late notice is not
    // enough.
    let has_late_notice = origin.opening == Opening::Reply && (last_message + 1..turn.end).any(can_be_late);
    if !has_late_result && !has_late_notice {
        return None;
    }

    // The attachments and commands that were written just before the prompt move with it.
    let is_below_fork = |&place: &usize| place > origin.fork as usize;
    let leads_in = |&place: &usize| place > last_message && path[place] > tip && !can_be_late(place);
    let opening = turn.clone().rev().take_while(is_below_fork).take_while(leads_in).last();
    let last = Some(turn.end - 1).filter(is_below_fork);
    opening.map(|place| path[place]).or(prompt).or(last.map(|place| path[place]))
}

/// Returns the link from `node` to `parent`, or `None` if no message would come back or either record lacks a uuid.
fn relink(graph: &Graph, outline: &Outline, node: Node, parent: Node, messages: usize) -> Option<Relink> {
    let can_be_named = [node, parent].iter().all(|&node| graph.entry(outline, node).uuid.is_some());
    if messages == 0 || !can_be_named {
        return None;
    }
    Some(Relink { record: graph.entries[node], parent: graph.entries[parent], messages })
}

/// Counts the messages that `entries` form. Adjacent records with the same role count as one message.
pub fn count_messages<'a>(entries: impl Iterator<Item = &'a TranscriptEntry>) -> usize {
    let roles = entries.filter(|entry| entry.kind.is_conversation()).map(|entry| entry.kind == RecordKind::Assistant);
    let mut previous = None;
    roles.filter(|&role| previous.replace(role) != Some(role)).count()
}
