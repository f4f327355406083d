//! Groups the live records into the messages of the request that a client would send.

use smallvec::{SmallVec, smallvec};

use super::graph::Node;
use super::regroup::continues;
use super::{Entry, Fill, Form, NonMessageKind, Outline, RecordKind, Release, Shape, Thread};

/// Which releases' way of building a request is meant, where they differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// Builds requests as 2.1.112 does.
    Old,
    /// Builds requests as 2.1.358 does.
    New,
}

/// Neighbouring messages always have different roles, since the API joins neighbours that have the same role.
pub struct SentMessage {
    pub is_assistant: bool,
    /// Indexes into the outline, in the order sent. A user message can also hold mentions, and asides that are sent as
    /// text; an aside has no slots.
    pub records: SmallVec<[usize; 4]>,
}

/// What a record is in a request. In a user message they stand in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    Reply,
    Result,
    Attachment,
    UserText,
}

impl Position {
    fn of(entry: &Entry) -> Option<Self> {
        match (entry.kind, entry.flags.aside) {
            (RecordKind::Assistant, _) => Some(Self::Reply),
            (RecordKind::User, _) if entry.is_result() => Some(Self::Result),
            (RecordKind::User, _) | (RecordKind::NonMessageKind, NonMessageKind::Command) => Some(Self::UserText),
            (RecordKind::Queued | RecordKind::Mention, _) | (RecordKind::NonMessageKind, NonMessageKind::Reminder) => {
                Some(Self::Attachment)
            }
            _ => None,
        }
    }
}

/// The messages that `live` makes, which is the live thread or its start.
///
/// Unanswered calls, orphan results and malformed content are kept, although a client may mend them in memory.
/// `with_blank_replies` also keeps the replies that hold only whitespace or thinking, which clients before 2.1 send.
pub fn messages(
    outline: &Outline,
    thread: &Thread,
    live: &[usize],
    client: Client,
    with_blank_replies: bool,
) -> Vec<SentMessage> {
    let entry = |record: usize| &outline.entries[record];
    let (mut messages, mut parts) = (Vec::new(), Vec::new());
    let mut rest = live;
    while let [first, later @ ..] = rest {
        let round;
        (round, rest) =
            rest.split_at(1 + later.iter().take_while(|&&next| continues(entry(*first), entry(next))).count());
        parts.clear();
        parts.extend(round.iter().filter_map(|&record| Some((record, Position::of(entry(record))?))));
        if !with_blank_replies && parts.iter().all(|&(record, part)| part != Position::Reply || is_blank(entry(record)))
        {
            parts.retain(|&(_, part)| part != Position::Reply);
        }
        if parts.len() > 1 {
            sort_as_loaded(&mut parts, round, thread, client);
        }
        add_round(&mut messages, &parts, client);
    }
    for message in messages.iter_mut().filter(|message| !message.is_assistant) {
        message.records.sort_by_key(|&record| Position::of(entry(record)));
    }
    messages
}

/// Whether a reply's record holds only thinking or whitespace, as when Esc stops a reply that has just begun.
fn is_blank(entry: &Entry) -> bool {
    let says_nothing =
        |shape: &Shape| matches!(shape, Shape::Thinking { .. } | Shape::Text { fill: Fill::Blank | Fill::Empty, .. });
    entry.flags.release != Release::Before2_1
        && entry.form == Form::Blocks
        && !entry.slots.is_empty()
        && entry.slots.iter().all(|slot| says_nothing(&slot.shape))
}

/// A new client loads a round in the order written. An old client follows the path, and inserts the records that are
/// off the path right after the reply's last block on the path.
fn sort_as_loaded(parts: &mut [(usize, Position)], round: &[usize], thread: &Thread, client: Client) {
    let index_of = |record: usize| thread.place(record)?.checked_sub(thread.place(round[0])?);
    let ranks = ranks(round, thread, index_of);
    parts.sort_by_key(|&(record, _)| ranks[index_of(record)?]);
    if client == Client::Old {
        let last_block = parts.iter().rposition(|&(record, part)| part == Position::Reply && thread.is_on_path(record));
        let end = last_block.and_then(|place| thread.node(parts[place].0));
        parts.sort_by_key(|&(record, part)| {
            let is_beside = !thread.is_on_path(record);
            let is_later = is_beside || thread.node(record) > end;
            (is_later, !is_beside, if is_beside { Some(part) } else { None })
        });
    }
}

/// The last written of a record and its ancestors in the round, and how many steps the record stands below that one.
type Rank = Option<(Node, u32)>;

/// Orders a round as written, except that no record comes before an ancestor. A quick tool's result, and the notes that
/// hang on it, can be written before the call.
fn ranks(round: &[usize], thread: &Thread, index_of: impl Fn(usize) -> Option<usize>) -> SmallVec<[Rank; 16]> {
    let parent_of = |index: usize| index_of(thread.parent(round[index])?.0?).filter(|&parent| parent < round.len());
    let mut ranks: SmallVec<[Rank; 16]> = smallvec![None; round.len()];
    let mut unranked = SmallVec::<[usize; 8]>::new();
    for start in 0..round.len() {
        let mut next = Some(start);
        while let Some(index) = next.filter(|&index| ranks[index].is_none()) {
            ranks[index] = Some((thread.node(round[index]).unwrap_or(0), 0));
            unranked.push(index);
            next = parent_of(index);
        }
        let mut above: Rank = next.and_then(|index| ranks[index]);
        while let Some(index) = unranked.pop() {
            above = ranks[index].max(above.map(|(node, steps)| (node, steps + 1)));
            ranks[index] = above;
        }
    }
    ranks
}

/// A reply's blocks form one message even if a result stands between them. Any other user message splits the reply,
/// except that a new client moves attachments out of a reply that has no user text inside it.
fn add_round(messages: &mut Vec<SentMessage>, parts: &[(usize, Position)], client: Client) {
    let end_of_reply = parts.iter().rposition(|&(_, part)| part == Position::Reply).unwrap_or(0);
    let stays_whole =
        client == Client::New && parts[..end_of_reply].iter().all(|&(_, part)| part != Position::UserText);
    // The message that the reply's last block went into, and whether a result has come since it was opened.
    let (mut reply, mut has_result): (Option<usize>, _) = (None, false);
    for &(record, part) in parts {
        let is_assistant = part == Position::Reply;
        let rejoined = if is_assistant && (has_result || stays_whole) { reply } else { None };
        let last = messages.len().checked_sub(1).filter(|&last| messages[last].is_assistant == is_assistant);
        let place = rejoined.or(last).unwrap_or(messages.len());
        match messages.get_mut(place) {
            Some(message) => message.records.push(record),
            None => messages.push(SentMessage { is_assistant, records: smallvec![record] }),
        }
        if is_assistant {
            reply = Some(place);
        }
        has_result |= part == Position::Result && reply.is_some();
    }
}
