//! The conversation that a client would send to the API, in a form that is the same for every agent. It is built from a
//! Claude Code transcript, a store's entries, a Codex rollout or a request in memory, and the rules read it.
//!
//! A `Conversation` is a list of messages. Each message has one or more parts, which come from the transcript's
//! records, and each part has content blocks. `slot` holds the position and shape of a block; its text is read from the
//! draft only on demand. `pairs` matches tool calls with their results.

mod pairs;
mod slot;

use std::ops::Range;

use foldhash::HashSet;
pub use pairs::Pairs;
pub use slot::{Depth, Fill, Id, Media, Shape, Side, Slot, Slots, Status};

use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::error::Result;
use crate::image::Payload;
use crate::job::JobContext;
use crate::jsonl::{Draft, Extent, Span, Value};
use crate::limits::Limits;
use crate::memory;
use crate::placeholder::Placeholder;

/// A tool result with more bytes than this is not searched for a quote from the user.
const LONGEST_TYPED_ANSWER: usize = 32 << 10;
/// An estimate of the most memory for one part, including the tables that the rules build to check it.
const KEPT_PER_PART: usize = 640;

/// The API that a conversation is sent to.
pub struct Api {
    /// The loosest limits that any of the API's endpoints is known to have.
    pub limits: Limits,
    /// Looks up a field in a block's JSON.
    pub member: for<'a> fn(Value<'a>, Field) -> Value<'a>,
    /// Returns the fields that a block or an item of this type needs in order to be valid and keep its meaning.
    pub required_fields: fn(type_: &[u8]) -> Option<&'static [&'static str]>,
    /// Returns whether a tool's output quotes the user, as it does when they decline the call and say why.
    pub quotes_user: fn(output: &str) -> bool,
    /// The most pixels that the client sends for one image. The client downscales a larger image itself.
    pub most_pixels_sent: u64,
    /// A signature covers all that was sent before it, so an edit invalidates the thinking after it.
    pub binds_thinking: bool,
}

/// A JSON field that both APIs have, though they may spell it differently. `Api::member` looks it up.
#[derive(Clone, Copy)]
pub enum Field {
    Type,
    /// The text of a text block or a thinking block.
    Text,
    CallId,
    Name,
    Input,
    Output,
    /// A message's content. This field is looked up in a whole record, not in a block.
    Content,
}

/// One record's share of a message. A record has one part, except that a Codex compaction has one for each item.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct RecordPart<'a> {
    /// The record's index in its transcript's outline.
    pub record: usize,
    pub extent: Extent,
    /// Codex sends a whole JSON object from the record, and not only its blocks. This is that object's byte range.
    pub item: Option<(u32, u32)>,
    pub slots: &'a [Slot],
    /// The index of the first of `slots` among all the record's slots.
    pub first_slot: usize,
    /// The model wrote this part, so the API accepted everything before it.
    pub is_real_reply: bool,
    /// The part is a user or assistant message, not an attachment or a rollout's call, output or reasoning item.
    pub is_message: bool,
    /// Removing this part does not break the transcript.
    pub is_removable: bool,
    /// The part is a prefill: the start of the reply that the request asks for. A prefill may be empty.
    pub is_prefill: bool,
    /// This part alone keeps its message from becoming empty, so the message's other parts can be removed safely.
    pub is_anchor: bool,
    /// Another provider's model wrote this part.
    pub is_foreign: bool,
    /// The part is sent as a user message, but the client wrote it. A skill's instructions are an example.
    pub is_injected: bool,
    pub has_lone_surrogate: bool,
    /// The part is a Codex item of a type that few endpoints support.
    pub is_nonstandard: bool,
    /// The client sends at most this many bytes of the part's text.
    pub output_limit: u32,
}

impl<'a> RecordPart<'a> {
    /// Creates a part that has all of a record's `slots`, with every flag off.
    pub fn new(record: usize, extent: Extent, slots: &'a [Slot]) -> Self {
        Self { record, extent, slots, output_limit: u32::MAX, ..Self::default() }
    }

    /// Returns for each slot the number of bytes that the client leaves out because of `output_limit`.
    pub fn unsent_bytes(&self) -> impl Iterator<Item = u64> {
        let has_blocks = self.slots.len() > 1;
        self.slots.iter().scan(u64::from(self.output_limit), move |left, slot| {
            let is_text = slot.shape.is_text() || !has_blocks;
            let len = if is_text { slot.span.len() as u64 } else { 0 };
            let sent = len.min(*left);
            *left -= sent;
            Some(len - sent)
        })
    }
}

pub struct RequestMessage {
    pub is_assistant: bool,
    /// A range of `Conversation::parts`.
    pub parts: Range<usize>,
    /// A range of `Conversation::blocks`.
    blocks: Range<usize>,
}

/// A content block of the conversation.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub slot: &'a Slot,
    /// An index into `Conversation::parts`.
    pub part: usize,
    /// The slot's index among its record's slots.
    pub index: usize,
}

impl<'a> Block<'a> {
    pub fn shape(self) -> &'a Shape {
        &self.slot.shape
    }
}

/// The size of a request as the API reported it.
#[derive(Clone, Copy)]
pub struct Reading {
    /// The number of parts that the measured request held.
    pub part: usize,
    pub tokens: u64,
}

/// The token counts that a transcript has recorded.
#[derive(Default)]
pub struct Usage {
    pub first: Option<Reading>,
    pub last: Option<Reading>,
    /// The records that report `last`. The client takes the conversation's size from them, so a cut must update them.
    pub records: Vec<usize>,
    /// The model's context window.
    pub window: Option<u64>,
}

pub struct Conversation<'a> {
    pub api: &'static Api,
    pub draft: &'a Draft<'a>,
    /// The parts, in the order in which they are sent.
    pub parts: Vec<RecordPart<'a>>,
    pub messages: Vec<RequestMessage>,
    /// The blocks of all parts. Each tool result is followed by the blocks nested inside it.
    pub blocks: Vec<Block<'a>>,
    /// The API errors, oldest first. An error that the caller has passed comes last.
    pub errors: Vec<ApiError>,
    /// The records of encrypted summaries. If they are removed, the client sends the summarised turns again.
    pub encrypted_summaries: Vec<usize>,
    /// The recorded token counts. They are read only if the conversation may be too long.
    pub usage: Usage,
    /// The client uses a provider other than Anthropic or OpenAI, which may accept or even need content that they
    /// reject.
    pub is_foreign: bool,
    /// The messages go straight to the API, so no client will add the results that tool calls are missing.
    pub is_direct_request: bool,
    /// The model with which the client resumes the conversation, whatever its settings say.
    pub pinned_model: Option<String>,
    /// The ids of the calls that ask the user a question.
    questions: HashSet<Id>,
}

impl<'a> Conversation<'a> {
    pub fn new(api: &'static Api, draft: &'a Draft<'a>, records: usize) -> Self {
        memory::claim(records * KEPT_PER_PART);
        Self {
            api,
            draft,
            parts: Vec::with_capacity(records),
            messages: Vec::with_capacity(records),
            blocks: Vec::with_capacity(records),
            errors: Vec::new(),
            encrypted_summaries: Vec::new(),
            usage: Usage::default(),
            is_foreign: false,
            is_direct_request: false,
            pinned_model: None,
            questions: HashSet::default(),
        }
    }

    /// Appends a part. It joins the last message if that has the same role, because the API merges such messages.
    pub fn push(&mut self, is_assistant: bool, part: RecordPart<'a>) {
        let part_index = self.parts.len();
        let first_block = self.blocks.len();
        let blocks = part.slots.iter().zip(part.first_slot..);
        self.blocks.extend(blocks.map(|(slot, index)| Block { slot, part: part_index, index }));
        self.parts.push(part);
        for slot in part.slots {
            if let Shape::Call { id, is_question: true, .. } = slot.shape {
                self.questions.insert(id);
            }
        }
        match self.messages.last_mut() {
            Some(last) if last.is_assistant == is_assistant => {
                last.parts.end = part_index + 1;
                last.blocks.end = self.blocks.len();
            }
            _ => {
                let parts = part_index..part_index + 1;
                let blocks = first_block..self.blocks.len();
                self.messages.push(RequestMessage { is_assistant, parts, blocks });
            }
        }
    }

    /// Claims memory for a single finding that may hold a fix for every block. Counting findings would not cover that.
    pub fn claim_memory_for_fixes(&self) {
        memory::claim(self.blocks.len().max(self.parts.len()) * memory::KEPT_PER_ITEM);
    }

    pub fn job(&self) -> &'a JobContext {
        self.draft.sources[0].job
    }

    pub fn part_of(&self, block: Block) -> &RecordPart<'a> {
        &self.parts[block.part]
    }

    /// Returns the index of the message that a part is in.
    pub fn message_of(&self, part: usize) -> usize {
        self.messages.partition_point(|message| message.parts.end <= part)
    }

    pub fn blocks_in(&self, message: &RequestMessage) -> &[Block<'a>] {
        &self.blocks[message.blocks.clone()]
    }

    pub fn has_block(&self, message: &RequestMessage, is_wanted: fn(&Shape) -> bool) -> bool {
        self.blocks_in(message).iter().any(|block| is_wanted(block.shape()))
    }

    /// Returns the blocks of the first `parts` parts.
    pub fn blocks_before(&self, parts: usize) -> &[Block<'a>] {
        &self.blocks[..self.blocks.partition_point(|block| block.part < parts)]
    }

    pub fn blocks_of(&self, part: usize) -> &[Block<'a>] {
        &self.blocks_before(part + 1)[self.blocks_before(part).len()..]
    }

    pub fn blocks_where(&self, is_wanted: impl Fn(&Shape) -> bool) -> impl Iterator<Item = Block<'a>> {
        self.blocks.iter().copied().filter(move |block| is_wanted(block.shape()))
    }

    /// Returns the active errors with this cause, newest first.
    pub fn active_errors(&self, cause: Cause) -> impl Iterator<Item = &ApiError> {
        self.errors.iter().rev().filter(move |error| error.is_active() && error.cause == cause)
    }

    pub fn has_active_error(&self, cause: Cause) -> bool {
        self.active_errors(cause).next().is_some()
    }

    /// Returns the newest active error with this cause, unless the repair in progress has already fixed that cause.
    pub fn unfixed_error(&self, cause: Cause) -> Option<&ApiError> {
        self.active_errors(cause).find(|error| error.needs_fix())
    }

    /// Returns the errors since the last reply, compaction or change of model, oldest first. Some may be handled.
    pub fn recent_errors(&self) -> impl DoubleEndedIterator<Item = &ApiError> {
        self.errors.iter().filter(|error| error.status != ErrorStatus::Past)
    }

    /// Returns the index of the last message that the model wrote. The API accepted everything before it.
    pub fn last_reply(&self) -> Option<usize> {
        Some(self.message_of(self.last_reply_part()?))
    }

    /// Returns the index of the last part that the model wrote.
    pub fn last_reply_part(&self) -> Option<usize> {
        self.parts.iter().rposition(|part| part.is_real_reply)
    }

    /// Parses the block as one of threadmend's placeholders, or returns `None` if it is anything else.
    pub fn placeholder_in(&self, block: Block) -> Result<Option<Placeholder>> {
        if !matches!(block.shape(), Shape::Text { is_bracketed: true, .. }) {
            return Ok(None);
        }
        self.read_field(block, Field::Text, |text| Placeholder::parse(&text.text()?))
    }

    /// Returns whether a tool result, or a text block inside one, holds something that the user typed.
    pub fn is_user_answer(&self, block: Block) -> Result<bool> {
        let part = self.part_of(block);
        let outer = || part.slots[..=block.index - part.first_slot].iter().rfind(|slot| !slot.is_nested);
        let is_answer = |slot: &Slot| matches!(slot.shape, Shape::Result { id, .. } if self.questions.contains(&id));
        if !self.questions.is_empty() && outer().is_some_and(is_answer) {
            return Ok(true);
        }
        if block.slot.span.len() > LONGEST_TYPED_ANSWER {
            return Ok(false);
        }
        let member = if block.slot.is_nested { Field::Text } else { Field::Output };
        self.read_field(block, member, |output| output.text().is_some_and(|text| (self.api.quotes_user)(&text)))
    }

    /// Returns the blocks nested inside `blocks[index]`. Only a tool result has any.
    pub fn blocks_inside(&self, index: usize) -> &[Block<'a>] {
        let later = &self.blocks[index + 1..];
        if self.blocks[index].slot.is_nested {
            return &[];
        }
        &later[..later.iter().take_while(|block| block.slot.is_nested).count()]
    }

    /// Returns `blocks[index]` followed by the blocks nested inside it.
    pub fn block_with_nested(&self, index: usize) -> &[Block<'a>] {
        &self.blocks[index..=index + self.blocks_inside(index).len()]
    }

    /// Parses the JSON at `span` in a part's record, and passes it to `take`.
    pub fn read_span<T>(&self, part: &RecordPart, span: Span, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.draft.parse(part.extent, span, take)
    }

    pub fn read<T>(&self, block: Block, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.read_span(self.part_of(block), block.slot.span.clone(), take)
    }

    pub fn read_field<T>(&self, block: Block, member: Field, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.read(block, |value| take((self.api.member)(value, member)))
    }

    /// Returns a field of a block as text: the content of a string, or the JSON of another value.
    pub fn read_as_text(&self, block: Block, field: Field) -> Result<String> {
        self.read_field(block, field, |value| value.to_display_text())
    }

    /// Returns the decoded bytes of an image or a document.
    pub fn decode(&self, block: Block, media: &Media) -> Result<Vec<u8>> {
        self.read_payload(block, media, |payload| payload.decode())
    }

    /// Returns the data of an image or a document as plain base64.
    pub fn encode(&self, block: Block, media: &Media) -> Result<String> {
        self.read_payload(block, media, |payload| payload.to_text())
    }

    fn read_payload<T>(&self, block: Block, media: &Media, take: impl FnOnce(&Payload) -> T) -> Result<T> {
        if media.data.is_empty() {
            return Ok(take(&Payload::lenient(b"")));
        }
        let payload = |data: Value| take(&Payload::unwrapped(&data.bytes_or_empty()));
        self.read_span(self.part_of(block), media.data.clone(), payload)
    }
}
