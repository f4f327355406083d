//! Turns any sequence of items into messages that providers accept. The first message is the user's, no message is
//! empty, each tool call is answered by the next message, and call ids and tool names are valid, with no id used twice.
//! Items that break these rules are left out and counted. The only text that the builder adds is a placeholder, where a
//! provider would reject a gap.

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;

use super::item::{Item, Loss, MEMORY_PER_ITEM, Origin, Part, push_part};
use super::names::{CallIds, fix_name};
use super::{Dropped, Omitted};
use crate::jsonl::is_blank;
use crate::memory;
use crate::placeholder::{Placeholder, Subject};

#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    User(Origin, Vec<Part>),
    Assistant(Vec<Part>),
    Tool(Vec<ToolResult>),
}

impl Message {
    /// Returns the message's parts. In a tool message, these are the parts of all its results.
    pub fn parts_mut(&mut self) -> impl Iterator<Item = &mut Part> {
        let (own, results): (&mut [Part], &mut [ToolResult]) = match self {
            Self::User(_, parts) | Self::Assistant(parts) => (parts, &mut []),
            Self::Tool(results) => (&mut [], results),
        };
        own.iter_mut().chain(results.iter_mut().flat_map(|result| &mut result.parts))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub call_id: String,
    pub parts: Vec<Part>,
    pub is_error: bool,
}

/// A user message, or a reply together with the results of its calls, wherever in the session those results were saved.
enum Turn {
    User(Origin, Vec<Part>),
    /// Each entry of `results` has the index in `parts` of the call that it answers.
    Reply {
        parts: Vec<Part>,
        results: Vec<(usize, ToolResult)>,
    },
}

/// The calls that share one id, within the last reply that used that id.
struct Calls {
    turn: usize,
    /// The indexes of the calls among the reply's parts. Results answer the calls in this order.
    part_indexes: SmallVec<[usize; 1]>,
    answered: usize,
    /// The index, among the turn's results, of the latest result with this id.
    last_result: Option<usize>,
}

/// Builds the messages, and adds whatever it leaves out to the counts in `dropped` and `omitted`.
pub fn build(items: Vec<Item>, dropped: &mut Dropped, omitted: &mut Omitted) -> Vec<Message> {
    memory::claim(items.len() * MEMORY_PER_ITEM);
    let call_count = items.iter().filter(|item| matches!(item, Item::Assistant(Part::Call { .. }))).count();
    let mut turns = Vec::with_capacity(call_count);
    let mut calls = HashMap::with_capacity(call_count);
    for item in items {
        match item {
            Item::User(origin, parts) => turns.push(Turn::User(origin, parts)),
            Item::Command(command) => turns.push(Turn::User(Origin::Human, vec![Part::Text(command)])),
            Item::Attachment(part) => match turns.last_mut() {
                Some(Turn::User(_, parts)) => push_part(parts, part),
                _ => turns.push(Turn::User(Origin::Automation, vec![part])),
            },
            Item::Assistant(part) => add_part(&mut turns, &mut calls, part),
            Item::Result { call_id, parts, is_error, continues } => {
                let is_paired = add_result(&mut turns, &mut calls, ToolResult { call_id, parts, is_error }, continues);
                dropped.tool_results += u32::from(!is_paired);
            }
            Item::Lost(Loss::Image) => omitted.images += 1,
            Item::Lost(Loss::Document) => omitted.documents += 1,
            Item::Lost(Loss::Cleared) => omitted.compacted += 1,
            Item::Lost(Loss::Summary | Loss::Unmapped) => omitted.unmapped += 1,
            Item::Lost(Loss::EmptyMessage) => dropped.messages += 1,
        }
    }

    let mut messages = Vec::with_capacity(turns.len() * 2);
    let mut ids = CallIds::new(calls.keys().map(String::as_str));
    for turn in turns {
        match turn {
            Turn::User(origin, parts) => messages.push(Message::User(origin, parts)),
            Turn::Reply { parts, mut results } => {
                for (_, result) in &mut results {
                    if result.is_error {
                        omitted.images += make_textual(&mut result.parts);
                    } else if result.parts.len() > 1 {
                        // Providers accept a result that is an empty string, but reject an empty text block in a list
                        // of blocks.
                        result.parts.retain(|part| !matches!(part, Part::Text(text) if is_blank(text)));
                    }
                }
                dropped.tool_results += add_reply(&mut messages, &mut ids, parts, results);
            }
        }
    }
    if let Some(placeholder) = placeholder_for_start(&messages, dropped, omitted) {
        messages.insert(0, Message::User(Origin::Automation, vec![Part::placeholder(&placeholder)]));
    }
    messages
}

/// Returns the placeholder to put first if the start of the conversation is missing or could not be read.
fn placeholder_for_start(messages: &[Message], dropped: &Dropped, omitted: &Omitted) -> Option<Placeholder> {
    let is_summary = |message: &Message| matches!(message, Message::User(Origin::Summary, _));
    match messages.first()? {
        _ if omitted.inherited > 0 && !messages.iter().any(is_summary) => Some(Placeholder::MissingStart),
        Message::Assistant(_) if dropped.records > 0 => Some(Placeholder::UnreadableStart),
        Message::Assistant(_) => Some(Placeholder::MissingStart),
        _ => None,
    }
}

fn add_part(turns: &mut Vec<Turn>, calls: &mut HashMap<String, Calls>, part: Part) {
    if !matches!(turns.last(), Some(Turn::Reply { results, .. }) if results.is_empty()) {
        turns.push(Turn::Reply { parts: Vec::new(), results: Vec::new() });
    }
    let turn = turns.len() - 1;
    let Turn::Reply { parts, .. } = &mut turns[turn] else { return };
    if let Part::Call { id, name, .. } = &part
        && !id.is_empty()
        && !name.is_empty()
    {
        let fresh = || Calls { turn, part_indexes: SmallVec::new(), answered: 0, last_result: None };
        let same_id = calls.entry(id.clone()).or_insert_with(fresh);
        if same_id.turn != turn {
            *same_id = fresh();
        }
        same_id.part_indexes.push(parts.len());
    }
    parts.push(part);
}

/// Pairs a result with its call. Returns false if no call is waiting for it.
fn add_result(turns: &mut [Turn], calls: &mut HashMap<String, Calls>, result: ToolResult, continues: bool) -> bool {
    let Some(same_id) = calls.get_mut(&result.call_id) else { return false };
    let Turn::Reply { results, .. } = &mut turns[same_id.turn] else { return false };
    match (same_id.part_indexes.get(same_id.answered), same_id.last_result) {
        (Some(&call), _) => {
            same_id.answered += 1;
            same_id.last_result = Some(results.len());
            results.push((call, result));
        }
        (None, Some(earlier)) if continues => {
            let (_, earlier) = &mut results[earlier];
            earlier.is_error |= result.is_error;
            for part in result.parts {
                push_part(&mut earlier.parts, part);
            }
        }
        _ => return false,
    }
    true
}

/// Makes the result of a failed call hold text and nothing else, as providers require. Returns how many images were
/// replaced with placeholders.
fn make_textual(parts: &mut Vec<Part>) -> u32 {
    let images = parts.iter().filter(|part| matches!(part, Part::Image { .. })).count() as u32;
    if images > 0 {
        for part in std::mem::take(parts) {
            push_part(parts, if let Part::Image { .. } = part { Part::omitted(Subject::Image) } else { part });
        }
    }
    if parts.iter().all(|part| matches!(part, Part::Text(text) if is_blank(text))) {
        *parts = vec![Part::placeholder(&Placeholder::NoOutput)];
    }
    images
}

/// Appends a reply and its results to `messages`. Calls that have no result are removed, and their count is returned.
fn add_reply(
    messages: &mut Vec<Message>,
    ids: &mut CallIds,
    mut parts: Vec<Part>,
    mut results: Vec<(usize, ToolResult)>,
) -> u32 {
    let mut is_kept: SmallVec<[bool; 16]> = parts.iter().map(|part| !matches!(part, Part::Call { .. })).collect();
    for (call, result) in &mut results {
        is_kept[*call] = true;
        if let Part::Call { id, name, .. } = &mut parts[*call] {
            ids.make_unique(id);
            fix_name(name);
            result.call_id.clone_from(id);
        }
    }
    let mut keep_flags = is_kept.iter();
    parts.retain(|_| keep_flags.next() == Some(&true));
    let unanswered = (is_kept.len() - parts.len()) as u32;
    if !parts.is_empty() {
        messages.push(Message::Assistant(parts));
    }
    if !results.is_empty() {
        messages.push(Message::Tool(results.into_iter().map(|(_, result)| result).collect()));
    }
    unanswered
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::invariants;

    const LONG: &str = "01234567890123456789012345678901234567890123456789012345678901234567890";

    fn item() -> impl Strategy<Value = Item> {
        let id = || {
            prop::sample::select(vec!["", "a", "b", "a_2", "a_3", "a.2", "é", LONG, &LONG[..40]])
                .prop_map(str::to_owned)
        };
        let text = || Part::Text("text".to_owned());
        prop_oneof![
            Just(Item::User(Origin::Human, vec![text()])),
            Just(Item::Assistant(text())),
            (id(), id()).prop_map(|(id, name)| Item::Assistant(Part::Call { id, name, args: "{}".to_owned() })),
            id().prop_map(move |call_id| Item::Result {
                call_id,
                parts: vec![text()],
                is_error: false,
                continues: false
            }),
        ]
    }

    proptest! {
            #![proptest_config(invariants::seeded(2000))]

            #[test]
            fn any_items_are_resumable_and_fully_counted(items in prop::collection::vec(item(), 0..24)) {
                let count = items.len();
    let mut dropped = Dropped::default();
    let mut omitted = Omitted::default();
                let messages = build(items, &mut dropped, &mut omitted);
                invariants::assert_resumable(&messages);
                let size = |message: &Message| match message {
                    Message::User(Origin::Automation, _) => 0,
                    Message::User(_, parts) | Message::Assistant(parts) => parts.len(),
                    Message::Tool(results) => results.len(),
                };
                prop_assert_eq!(messages.iter().map(size).sum::<usize>() + dropped.tool_results as usize, count);
            }
        }
}
