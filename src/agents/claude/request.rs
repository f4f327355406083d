//! Groups the live records into the messages of the request that a client would send. Old and new clients order and
//! merge records differently, so this module can imitate either.

use smallvec::{SmallVec, smallvec};

use super::graph::Node;
use super::regroup::split_rounds;
use super::{Fill, Form, NonMessageKind, Outline, RecordKind, Release, Shape, Thread, TranscriptEntry};

/// Selects which Claude Code release to imitate, where releases differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// Builds requests as 2.1.112 does.
    Old,
    /// Builds requests as 2.1.358 does.
    New,
}

/// One message of a request. Adjacent messages always have different roles, since the API joins those that have the
/// same role.
pub struct SentMessage {
    pub is_assistant: bool,
    /// Indexes into the outline, in the order sent. A user message can also hold `@` mentions, and non-message records
    /// that are sent as text. A non-message record has no slots.
    pub records: SmallVec<[usize; 4]>,
}

/// The part that a record plays in a request. Within a user message, records are sorted in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    Reply,
    Result,
    Attachment,
    UserText,
}

impl Position {
    fn from_entry(entry: &TranscriptEntry) -> Option<Self> {
        match (entry.kind, entry.flags.non_message) {
            (RecordKind::Assistant, _) => Some(Self::Reply),
            (RecordKind::User, _) if entry.is_result() => Some(Self::Result),
            (RecordKind::User, _) | (RecordKind::NonMessage, NonMessageKind::Command) => Some(Self::UserText),
            (RecordKind::Queued | RecordKind::Mention, _) | (RecordKind::NonMessage, NonMessageKind::Reminder) => {
                Some(Self::Attachment)
            }
            _ => None,
        }
    }
}

/// Returns the messages that a client builds from `live`, which is the live thread or a prefix of it.
///
/// Unanswered calls, orphan results and malformed content are kept, although a client may fix them in memory.
/// `with_blank_replies` also keeps the replies that hold only whitespace or thinking, which clients before 2.1 send.
pub fn messages(
    outline: &Outline,
    thread: &Thread,
    live: &[usize],
    client: Client,
    with_blank_replies: bool,
) -> Vec<SentMessage> {
    let entry = |record: usize| &outline.entries[record];
    let mut messages = Vec::new();
    let mut parts = Vec::new();
    for round in split_rounds(outline, live) {
        parts.clear();
        parts.extend(round.iter().filter_map(|&record| Some((record, Position::from_entry(entry(record))?))));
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
        message.records.sort_by_key(|&record| Position::from_entry(entry(record)));
    }
    messages
}

/// Returns whether a reply's record holds only thinking or whitespace, as when Esc stops a reply that has just begun.
fn is_blank(entry: &TranscriptEntry) -> bool {
    let says_nothing =
        |shape: &Shape| matches!(shape, Shape::Thinking { .. } | Shape::Text { fill: Fill::Blank | Fill::Empty, .. });
    entry.flags.release != Release::Before2_1
        && entry.form == Form::Blocks
        && !entry.slots.is_empty()
        && entry.slots.iter().all(|slot| says_nothing(&slot.shape))
}

/// Sorts a round into the order in which the client loads it. A new client uses the order written. An old client
/// follows the path, and inserts the off-path records right after the reply's last block on the path.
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
            (is_later, !is_beside, is_beside.then_some(part))
        });
    }
}

/// A record's sort key within its round. The node is whichever of the record and its ancestors in the round was written
/// last, and the number is how many links the record is below that node.
type Rank = Option<(Node, u32)>;

/// Returns keys that sort a round in the order written, except that no record comes before an ancestor. The exception
/// is needed because a fast tool's result, and its children, can be written before the call.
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

/// Appends one round to `messages`. A reply's blocks form one message even if a result comes between them. Any other
/// user message splits the reply, except that a new client moves attachments out of a reply that has no user text
/// inside it.
fn add_round(messages: &mut Vec<SentMessage>, parts: &[(usize, Position)], client: Client) {
    let end_of_reply = parts.iter().rposition(|&(_, part)| part == Position::Reply).unwrap_or(0);
    let stays_whole =
        client == Client::New && parts[..end_of_reply].iter().all(|&(_, part)| part != Position::UserText);
    // `reply` is the index of the message that holds the reply's latest block.
    let mut reply: Option<usize> = None;
    let mut has_result = false;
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
