//! The messages of a request that a host is about to send, one on each line.

use super::{API, edit_content, is_foreign, slots, text_block};
use crate::conversation::{Conversation, Depth, Part, Slots};
use crate::error::{Error, Result};
use crate::jsonl::{self, Draft, Extent, Parser, Source, Value};
use crate::repair::{self, Edit, Edits, Options, Transcript};
use crate::rules::{PartChange, Rule};

pub struct Request {
    messages: Vec<Outlined>,
}

struct Outlined {
    extent: Extent,
    /// Nothing for a message that has been removed, or that is neither the user's nor the assistant's.
    is_assistant: Option<bool>,
    slots: Slots,
    has_lone_surrogate: bool,
}

impl Outlined {
    fn new(message: Value, extent: Extent) -> Self {
        let [role, content] = message.pick(["role", "content"]);
        let is_assistant = (role.is("user") || role.is("assistant")).then(|| role.is("assistant"));
        Self {
            extent,
            is_assistant,
            slots: slots(content, Depth::Payloads),
            has_lone_surrogate: content.has_lone_surrogate(),
        }
    }
}

static RULES: &[Rule<Request>] = &[
    Rule::ORPHAN_RESULT,
    Rule::DUPLICATE_RESULT,
    Rule::DUPLICATE_TOOL_ID,
    Rule::ILLEGAL_TOOL_ID,
    Rule::UNANSWERED_CALL,
    Rule::RESULT_ORDER,
    Rule::SERVER_TOOL_PAIR,
    Rule::TOOL_NAME,
    Rule::TOOL_INPUT,
    Rule::ERROR_RESULT,
    Rule::TOOL_REFERENCE,
    Rule::UNKNOWN_BLOCK,
    Rule::IMAGE_DATA,
    Rule::INVALID_PDF,
    Rule::REFUSED_PDF,
    Rule::IMAGE_COUNT,
    Rule::IMAGE_SIZE,
    Rule::REQUEST_SIZE,
    Rule::BASE64,
    Rule::IMAGE_TYPE,
    Rule::THINKING_SIGNATURE,
    Rule::THINKING_REFUSED,
    Rule::CACHE_CONTROL,
    Rule::MISSING_CONTENT,
    Rule::EMPTY_TEXT,
    Rule::BLANK_MESSAGE,
    Rule::LONE_SURROGATE,
    Rule::TOO_LONG,
    Rule::THINKING_STALE,
];

impl Request {
    pub fn survey(source: Source) -> Result<Self> {
        let parts = jsonl::scan(source, |messages: &mut Vec<Outlined>, parser, line| {
            let extent = Extent { file: 0, offset: line.offset, line: line.number, len: line.bytes.len() as u32 };
            messages.push(Outlined::new(parser.parse(line.bytes).unwrap_or_default(), extent));
        })?;
        let mut messages: Vec<_> = parts.into_iter().flat_map(|(_, part)| part).collect();
        messages.iter_mut().zip(1..).for_each(|(message, line)| message.extent.line = line);
        Ok(Self { messages })
    }
}

impl Transcript for Request {
    fn rules(&self) -> &'static [Rule<Self>] {
        RULES
    }

    fn conversation<'a>(&'a self, draft: &'a Draft<'a>, _: &Options) -> Result<Conversation<'a>> {
        let mut conversation = Conversation::new(&API, draft, self.messages.len());
        conversation.is_sent_as_it_is = true;
        let last = self.messages.len().saturating_sub(1);
        for (record, message) in self.messages.iter().enumerate() {
            let Some(is_assistant) = message.is_assistant else { continue };
            // A final assistant message is a prefill for the reply, and may be empty.
            let is_empty_start = message.slots.iter().all(|slot| slot.span.len() <= 2);
            if is_assistant && record == last && is_empty_start {
                continue;
            }
            let part = Part {
                record,
                extent: message.extent,
                slots: &message.slots,
                first_slot: 0,
                is_real_reply: is_assistant,
                is_message: true,
                // Without its first or its last message, a request would start or end with the wrong role.
                is_removable: record > 0 && record < last,
                is_anchor: true,
                is_foreign: false,
                is_injected: false,
                has_lone_surrogate: message.has_lone_surrogate,
            };
            conversation.push(is_assistant, part);
        }
        conversation.is_foreign = is_foreign(&conversation);
        Ok(conversation)
    }

    fn extent(&self, record: usize) -> Extent {
        self.messages[record].extent
    }

    fn edit(&mut self, draft: &mut Draft, edits: Edits) -> Result<()> {
        for (record, edits) in edits {
            let message = &mut self.messages[record];
            if edits.iter().any(|edit| matches!(edit, Edit::Part { change: PartChange::Remove, .. })) {
                draft.remove(message.extent, true);
                message.is_assistant = None;
                continue;
            }
            let json = repair::rewrite(draft, message.extent, |value, splices| {
                edit_content(value.get("content"), &message.slots, &edits, splices);
                for edit in &edits {
                    match edit {
                        Edit::Part { change: PartChange::Fill(text), .. } => {
                            splices.set(value, "content", &format!("[{}]", text_block(text)));
                        }
                        Edit::Part { change: PartChange::MendSurrogates, .. } => splices.replace_lone_surrogates(value),
                        _ => {}
                    }
                }
            })?;
            let extent = Extent { len: json.len() as u32, ..message.extent };
            *message = Outlined::new(Parser::default().parse(&json).ok_or_else(Error::bad_edit)?, extent);
        }
        Ok(())
    }
}
