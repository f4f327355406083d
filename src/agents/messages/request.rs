//! The messages of a request that a host is about to send, one on each line.

use super::{API, edit_content, is_foreign, prefill, rules, slots, system_place, text_block};
use crate::api_error::assign_statuses;
use crate::conversation::{Conversation, Depth, Part, Shape, Side, Slot, Slots, Status};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Source, Splices, Value};
use crate::repair::{self, Batch, Edit, Options, Transcript};
use crate::rules::{Listed, PartChange, RecordChange};

pub struct Request {
    pub(super) messages: Vec<Outlined>,
    /// The system messages that stood where the API takes them before any edit.
    pub(super) placed_at_first: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    User,
    Assistant,
    /// A system message with content. It has a fixed place.
    System,
    /// A system message with no content, or a message that has been removed.
    None,
}

pub(super) struct Outlined {
    pub extent: Extent,
    pub role: Role,
    pub slots: Slots,
    has_lone_surrogate: bool,
}

impl Outlined {
    fn new(message: Value, extent: Extent) -> Self {
        let [role, content] = message.pick(["role", "content"]);
        let slots = slots(content, Depth::Payloads);
        let role = match &*role.bytes().unwrap_or_default() {
            b"user" => Role::User,
            b"assistant" => Role::Assistant,
            _ if slots.is_empty() => Role::None,
            _ => Role::System,
        };
        Self { extent, role, slots, has_lone_surrogate: content.has_lone_surrogate() }
    }

    fn has(&self, is_wanted: fn(&Shape) -> bool) -> bool {
        self.slots.iter().any(|slot| is_wanted(&slot.shape))
    }
}

impl Request {
    pub fn survey(source: Source) -> Result<Self> {
        let parts = jsonl::scan(source, |messages: &mut Vec<Outlined>, parser, line| {
            let extent = Extent { file: 0, offset: line.offset, line: line.number, len: line.bytes.len() as u32 };
            messages.push(Outlined::new(parser.parse(line.bytes).unwrap_or_default(), extent));
        })?;
        let mut messages: Vec<_> = parts.into_iter().flat_map(|(_, part)| part).collect();
        for (message, line) in messages.iter_mut().zip(1..) {
            message.extent.line = line;
        }
        let placed_at_first =
            system_place::systems(&messages).filter(|&(_, is_placed)| is_placed).map(|(index, _)| index);
        Ok(Self { placed_at_first: placed_at_first.collect(), messages })
    }
}

/// Whether `message` can go without leaving its neighbours in a place where the API refuses them. If not, it is kept
/// with a note in it.
fn is_removable(
    before: Option<&Outlined>,
    message: &Outlined,
    after: Option<&Outlined>,
    has_late_results: bool,
) -> bool {
    // Without its first or its last message, a request would start or end with the wrong role.
    let (Some(before), Some(after)) = (before, after) else { return false };
    // There must be a reply between two results of one call.
    let parts_results = has_late_results
        && message.role == Role::Assistant
        && !message.has(|shape| matches!(shape, Shape::Call { side: Side::Client, .. }))
        && after.has(|shape| matches!(shape, Shape::Result { side: Side::Client, .. }));
    before.role != Role::System && after.role != Role::System && !parts_results
}

impl Transcript for Request {
    fn rules(&self) -> Vec<Listed<Self>> {
        let mut listed = vec![Listed::from(&prefill::REJECTED)];
        listed.extend(rules::ALL.iter().map(Listed::from));
        listed.extend([&prefill::WHITESPACE, &system_place::RULE].map(Listed::from));
        listed
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>> {
        let mut conversation = Conversation::new(&API, draft, self.messages.len());
        conversation.is_sent_as_it_is = true;
        conversation.errors = assign_statuses(options.passed_events());
        let sent: Vec<_> = self.messages.iter().enumerate().filter(|(_, message)| message.role != Role::None).collect();
        let neighbour = |place: Option<usize>| Some(sent.get(place?)?.1);
        let is_running = |shape: &Shape| matches!(shape, Shape::Result { status: Status::Running, .. });
        let has_late_results = self.messages.iter().any(|message| message.has(is_running));
        for (place, &(record, message)) in sent.iter().enumerate() {
            let (is_assistant, after) = (message.role == Role::Assistant, neighbour(Some(place + 1)));
            let is_prefill = is_assistant && after.is_none();
            let is_empty_string = |slot: &Slot| slot.span.len() <= 2 && matches!(slot.shape, Shape::Text { .. });
            if message.role == Role::System || (is_prefill && message.slots.iter().all(is_empty_string)) {
                continue;
            }
            let part = Part {
                is_real_reply: is_assistant,
                is_message: true,
                is_removable: is_removable(neighbour(place.checked_sub(1)), message, after, has_late_results),
                is_prefill,
                is_anchor: true,
                has_lone_surrogate: message.has_lone_surrogate,
                ..Part::new(record, message.extent, &message.slots)
            };
            conversation.push(is_assistant, part);
        }
        conversation.is_foreign = is_foreign(&conversation);
        Ok(conversation)
    }

    fn extent(&self, record: usize) -> Extent {
        self.messages[record].extent
    }

    fn edit(&mut self, draft: &mut Draft, batch: Batch) -> Result<()> {
        for (record, edits) in batch.edits {
            let message = &mut self.messages[record];
            if edits.iter().any(|edit| {
                matches!(edit, Edit::Part { change: PartChange::Remove, .. } | Edit::Record(RecordChange::Remove))
            }) {
                draft.remove(message.extent, true);
                (message.role, message.slots) = (Role::None, Slots::new());
                continue;
            }
            let json = repair::rewrite(draft, message.extent, |value, splices| {
                edit_content(value.get("content"), &message.slots, &edits, splices);
                edits.iter().try_for_each(|edit| edit_message(value, edit, splices))
            })?;
            let extent = Extent { len: json.len() as u32, ..message.extent };
            *message = Outlined::new(Parser::default().parse(&json).ok_or_else(Error::bad_edit)?, extent);
        }
        Ok(())
    }
}

fn edit_message(message: Value, edit: &Edit, splices: &mut Splices) -> Result<()> {
    match edit {
        Edit::Part { change: PartChange::Fill(text), .. } => {
            splices.set(message, "content", &format!("[{}]", text_block(text)));
        }
        Edit::Part { change: PartChange::FixSurrogates, .. } => splices.replace_lone_surrogates(message),
        Edit::Record(RecordChange::Rewrite { span, with }) => splices.replace(span.clone(), with.clone()),
        // `edit_content` has made these.
        Edit::Block { .. }
        | Edit::Part {
            change: PartChange::Prepend(_) | PartChange::ResultsFirst | PartChange::EscapeControls, ..
        } => {}
        Edit::Part { change: PartChange::Remove | PartChange::Forget(_) | PartChange::ToMessage(_), .. }
        | Edit::Record(
            RecordChange::Remove
            | RecordChange::Relink { .. }
            | RecordChange::Dismiss
            | RecordChange::MessageId(_)
            | RecordChange::Mark(_)
            | RecordChange::Usage(_),
        ) => return Err(Error::unfit_edit("a request")),
    }
    Ok(())
}
