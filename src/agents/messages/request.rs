//! Repairs the messages of a request that a host is about to send. The input has one message on each line, so the
//! repair engine can treat it as a transcript.

use super::{API, edit_content, is_foreign, is_removal, prefill, rules, slots, system_place, text_block};
use crate::api_error::assign_statuses;
use crate::conversation::{Conversation, Depth, RecordPart, Shape, Slot, Slots, Status};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Source, Splices, Value};
use crate::repair::{self, Edit, EditBatch, RuleSettings, Transcript};
use crate::rules::{ListedRule, PartChange, RecordChange};

pub struct Request {
    pub(super) messages: Vec<MessageOutline>,
    /// The indexes of the system messages that were in a valid position before any edit.
    pub(super) initially_valid: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MessageRole {
    User,
    Assistant,
    /// A system message with content. The API accepts it only in certain positions (see `system_place`).
    System,
    /// A system message with no content, or a message that has been removed.
    None,
}

pub(super) struct MessageOutline {
    pub extent: Extent,
    pub role: MessageRole,
    pub slots: Slots,
    has_lone_surrogate: bool,
}

impl MessageOutline {
    fn new(message: Value, extent: Extent) -> Self {
        let [role, content] = message.pick(["role", "content"]);
        let slots = slots(content, Depth::Payloads);
        let role = match &*role.bytes_or_empty() {
            b"user" => MessageRole::User,
            b"assistant" => MessageRole::Assistant,
            _ if slots.is_empty() => MessageRole::None,
            _ => MessageRole::System,
        };
        Self { extent, role, slots, has_lone_surrogate: content.has_lone_surrogate() }
    }

    fn has(&self, is_wanted: fn(&Shape) -> bool) -> bool {
        self.slots.iter().any(|slot| is_wanted(&slot.shape))
    }
}

impl Request {
    pub fn survey(source: Source) -> Result<Self> {
        let parts = jsonl::scan(source, |messages: &mut Vec<MessageOutline>, parser, line| {
            let extent = Extent { file: 0, offset: line.offset, line: line.number, len: line.bytes.len() as u32 };
            messages.push(MessageOutline::new(parser.parse(line.bytes).unwrap_or_default(), extent));
        })?;
        let mut messages: Vec<_> = parts.into_iter().flat_map(|(_, part)| part).collect();
        for (message, line) in messages.iter_mut().zip(1..) {
            message.extent.line = line;
        }
        let initially_valid =
            system_place::systems(&messages).filter(|&(_, is_placed)| is_placed).map(|(index, _)| index);
        Ok(Self { initially_valid: initially_valid.collect(), messages })
    }
}

/// Returns whether `message` can be removed without leaving its neighbours in positions that the API rejects. If not,
/// the repair keeps the message and puts a placeholder in it.
fn is_removable(
    before: Option<&MessageOutline>,
    message: &MessageOutline,
    after: Option<&MessageOutline>,
    has_late_results: bool,
) -> bool {
    // Without its first or its last message, a request would start or end with the wrong role.
    let (Some(before), Some(after)) = (before, after) else { return false };
    // There must be a reply between two results of one call.
    let separates_results = has_late_results
        && message.role == MessageRole::Assistant
        && !message.has(Shape::is_client_call)
        && after.has(Shape::is_client_result);
    before.role != MessageRole::System && after.role != MessageRole::System && !separates_results
}

impl Transcript for Request {
    fn rules(&self) -> Vec<ListedRule<Self>> {
        let mut listed = vec![ListedRule::from(&prefill::REJECTED)];
        listed.extend(rules::ALL.iter().map(ListedRule::from));
        listed.extend([&prefill::WHITESPACE, &system_place::RULE].map(ListedRule::from));
        listed
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, options: &RuleSettings) -> Result<Conversation<'a>> {
        let mut conversation = Conversation::new(&API, draft, self.messages.len());
        conversation.is_direct_request = true;
        conversation.errors = assign_statuses(options.passed_events());
        let sent: Vec<_> =
            self.messages.iter().enumerate().filter(|(_, message)| message.role != MessageRole::None).collect();
        let neighbour = |place: Option<usize>| Some(sent.get(place?)?.1);
        let is_running = |shape: &Shape| matches!(shape, Shape::Result { status: Status::Running, .. });
        let has_late_results = self.messages.iter().any(|message| message.has(is_running));
        for (place, &(record, message)) in sent.iter().enumerate() {
            let is_assistant = message.role == MessageRole::Assistant;
            let after = neighbour(Some(place + 1));
            let is_prefill = is_assistant && after.is_none();
            let is_empty_string = |slot: &Slot| slot.span.len() <= 2 && slot.shape.is_text();
            if message.role == MessageRole::System || (is_prefill && message.slots.iter().all(is_empty_string)) {
                continue;
            }
            let part = RecordPart {
                is_real_reply: is_assistant,
                is_message: true,
                is_removable: is_removable(neighbour(place.checked_sub(1)), message, after, has_late_results),
                is_prefill,
                is_anchor: true,
                has_lone_surrogate: message.has_lone_surrogate,
                ..RecordPart::new(record, message.extent, &message.slots)
            };
            conversation.push(is_assistant, part);
        }
        conversation.is_foreign = is_foreign(&conversation);
        Ok(conversation)
    }

    fn extent(&self, record: usize) -> Extent {
        self.messages[record].extent
    }

    fn edit(&mut self, draft: &mut Draft, batch: EditBatch) -> Result<()> {
        for (record, edits) in batch.edits {
            let message = &mut self.messages[record];
            if is_removal(&edits) {
                draft.remove(message.extent, true);
                message.role = MessageRole::None;
                message.slots = Slots::new();
                continue;
            }
            let json = repair::rewrite(draft, message.extent, |value, splices| {
                edit_content(value.get("content"), &message.slots, &edits, splices);
                edits.iter().try_for_each(|edit| edit_message(value, edit, splices))
            })?;
            let extent = Extent { len: json.len() as u32, ..message.extent };
            *message = MessageOutline::new(Parser::default().parse(&json).ok_or_else(Error::bad_edit)?, extent);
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
        // `edit_content` has already applied these edits.
        Edit::Block { .. }
        | Edit::Part {
            change: PartChange::Prepend(_) | PartChange::ResultsFirst | PartChange::EscapeControls, ..
        } => {}
        _ => return Err(Error::unfit_edit("a request")),
    }
    Ok(())
}
