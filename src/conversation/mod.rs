//! What an agent would send, in a form that is the same for every agent: messages, their blocks, and the saved
//! errors. It is built from a Claude Code transcript, a store's entries, a Codex rollout or a request in memory.

mod pairs;
mod slot;

use std::ops::Range;

use foldhash::HashSet;

pub use pairs::Pairs;
pub use slot::{Depth, Fill, Id, Media, Shape, Side, Slot, Slots, Status};

use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::error::{Error, Result};
use crate::image::Payload;
use crate::job::JobContext;
use crate::jsonl::{Draft, Extent, Parser, Span, Value};
use crate::limits::Limits;
use crate::placeholder::Placeholder;

/// In bytes. A longer result is not read to find out.
const LONGEST_TYPED_ANSWER: usize = 32 << 10;

/// The API that a conversation is sent to.
pub struct Api {
    /// The loosest limits that any of the API's endpoints is known to have.
    pub limits: Limits,
    /// Looks a member up in a block's JSON.
    pub member: for<'a> fn(Value<'a>, Member) -> Value<'a>,
    /// The members without which a block or an item of this type is not valid, or means something else.
    pub needed_members: fn(type_: &[u8]) -> Option<&'static [&'static str]>,
    /// Whether an ordinary tool's output quotes the user, as when they declined the call and said why.
    pub quotes_user: fn(output: &str) -> bool,
    /// The most pixels that the client sends of a picture. It scales a larger one down itself.
    pub most_pixels_sent: u64,
    /// A signature covers all that was sent before it, so an edit invalidates the thinking after it.
    pub binds_thinking: bool,
}

#[derive(Clone, Copy)]
pub enum Member {
    Type,
    /// The words of a text block or of a thinking block.
    Text,
    CallId,
    Name,
    Input,
    Output,
    /// A message's content. It is looked up in a whole record, not in a block.
    Content,
}

/// One record's share of a message. A record has one part, except that a Codex compaction has one for each item.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Part<'a> {
    /// The record's index in its transcript's outline.
    pub record: usize,
    pub extent: Extent,
    /// Where the object that is sent starts and ends in the record, if more of it is sent than its blocks.
    pub item: Option<(u32, u32)>,
    pub slots: &'a [Slot],
    /// The index of the first of `slots` among all the record's slots.
    pub first_slot: u32,
    /// The model wrote it, so the API accepted what was sent before it.
    pub is_real_reply: bool,
    /// A user's or an assistant's message, as opposed to an attachment or a rollout's call, output or reasoning.
    pub is_message: bool,
    /// Removing this part does not break the transcript.
    pub is_removable: bool,
    /// It is the start of the reply that a request asks for, which needs no content.
    pub is_prefill: bool,
    /// While this part stays, its message is still sent, so the message's other parts may be removed.
    pub is_anchor: bool,
    /// It was written by another provider's model.
    pub is_foreign: bool,
    /// It is sent as the user's, but the client wrote it, as it does a skill's text.
    pub is_injected: bool,
    pub has_lone_surrogate: bool,
    /// It is an item of a type that few endpoints know.
    pub is_unusual: bool,
    /// The client sends no more than this many bytes of the text in it.
    pub output_limit: u32,
}

impl<'a> Part<'a> {
    /// A part with all of a record's `slots`, and with every flag off.
    pub fn new(record: usize, extent: Extent, slots: &'a [Slot]) -> Self {
        Self {
            record,
            extent,
            item: None,
            slots,
            first_slot: 0,
            is_real_reply: false,
            is_message: false,
            is_removable: false,
            is_prefill: false,
            is_anchor: false,
            is_foreign: false,
            is_injected: false,
            has_lone_surrogate: false,
            is_unusual: false,
            output_limit: u32::MAX,
        }
    }

    /// For each of the slots, how many of its bytes the client leaves out because of `output_limit`.
    pub fn unsent_bytes(&self) -> impl Iterator<Item = u64> {
        let has_blocks = self.slots.len() > 1;
        self.slots.iter().scan(u64::from(self.output_limit), move |left, slot| {
            let is_text = matches!(slot.shape, Shape::Text { .. }) || !has_blocks;
            let len = if is_text { slot.span.len() as u64 } else { 0 };
            let sent = len.min(*left);
            *left -= sent;
            Some(len - sent)
        })
    }
}

pub struct Message {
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
    pub part: u32,
    /// The slot's index among its record's slots.
    pub index: u32,
}

impl<'a> Block<'a> {
    pub fn shape(self) -> &'a Shape {
        &self.slot.shape
    }
}

/// The size of a request as the API reported it.
#[derive(Clone, Copy)]
pub struct Reading {
    /// The request held the parts before this one.
    pub part: usize,
    pub tokens: u64,
}

/// What a transcript has saved about its own size.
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
    /// In the order sent.
    pub parts: Vec<Part<'a>>,
    pub messages: Vec<Message>,
    /// Each result is followed by the blocks inside it.
    pub blocks: Vec<Block<'a>>,
    /// Oldest first. The error that the caller has passed comes last.
    pub errors: Vec<ApiError>,
    /// The records of encrypted summaries. Without them, the turns that they sum up are sent again.
    pub sealed_summaries: Vec<usize>,
    /// Left empty unless the conversation may be too long.
    pub usage: Usage,
    /// The client talks to another provider, which accepts, or even needs, some things that the API refuses.
    pub is_foreign: bool,
    /// The messages go straight to the API, so no client will mend calls that lack their results.
    pub is_sent_as_it_is: bool,
    /// The model with which the client resumes the conversation, whatever its settings say.
    pub pinned_model: Option<String>,
    /// The ids of the calls that ask the user a question.
    questions: HashSet<Id>,
}

impl<'a> Conversation<'a> {
    pub fn new(api: &'static Api, draft: &'a Draft<'a>, records: usize) -> Self {
        Self {
            api,
            draft,
            parts: Vec::with_capacity(records),
            messages: Vec::with_capacity(records),
            blocks: Vec::with_capacity(records),
            errors: Vec::new(),
            sealed_summaries: Vec::new(),
            usage: Usage::default(),
            is_foreign: false,
            is_sent_as_it_is: false,
            pinned_model: None,
            questions: HashSet::default(),
        }
    }

    /// Adds a part to the last message if that has the same role, as the API would.
    pub fn push(&mut self, is_assistant: bool, part: Part<'a>) {
        let (place, first_block) = (self.parts.len(), self.blocks.len());
        let blocks = part.slots.iter().zip(part.first_slot..);
        self.blocks.extend(blocks.map(|(slot, index)| Block { slot, part: place as u32, index }));
        self.parts.push(part);
        for slot in part.slots {
            if let Shape::Call { id, is_question: true, .. } = slot.shape {
                self.questions.insert(id);
            }
        }
        match self.messages.last_mut() {
            Some(last) if last.is_assistant == is_assistant => {
                (last.parts.end, last.blocks.end) = (place + 1, self.blocks.len());
            }
            _ => {
                let (parts, blocks) = (place..place + 1, first_block..self.blocks.len());
                self.messages.push(Message { is_assistant, parts, blocks });
            }
        }
    }

    pub fn job(&self) -> &'a JobContext {
        self.draft.sources[0].job
    }

    pub fn part_of(&self, block: Block) -> &Part<'a> {
        &self.parts[block.part as usize]
    }

    /// The index of the message that a part is in.
    pub fn message_of(&self, part: usize) -> usize {
        self.messages.partition_point(|message| message.parts.end <= part)
    }

    pub fn blocks_in(&self, message: &Message) -> &[Block<'a>] {
        &self.blocks[message.blocks.clone()]
    }

    /// The blocks of the first `parts` parts.
    pub fn blocks_before(&self, parts: usize) -> &[Block<'a>] {
        &self.blocks[..self.blocks.partition_point(|block| (block.part as usize) < parts)]
    }

    pub fn blocks_of(&self, part: usize) -> &[Block<'a>] {
        &self.blocks_before(part + 1)[self.blocks_before(part).len()..]
    }

    pub fn blocks_where(&self, is_wanted: impl Fn(&Shape) -> bool) -> impl Iterator<Item = Block<'a>> {
        self.blocks.iter().copied().filter(move |block| is_wanted(block.shape()))
    }

    /// The active errors with this cause, newest first.
    pub fn active_errors(&self, cause: Cause) -> impl Iterator<Item = &ApiError> {
        self.errors.iter().rev().filter(move |error| error.is_active() && error.cause == cause)
    }

    pub fn has_active_error(&self, cause: Cause) -> bool {
        self.active_errors(cause).next().is_some()
    }

    /// The newest active error with this cause, unless the repair in progress has already fixed that cause.
    pub fn unfixed_error(&self, cause: Cause) -> Option<&ApiError> {
        self.active_errors(cause).find(|error| error.needs_fix())
    }

    /// The errors that the session has not got past, oldest first. Some may be handled.
    pub fn recent_errors(&self) -> impl DoubleEndedIterator<Item = &ApiError> {
        self.errors.iter().filter(|error| error.status != ErrorStatus::Past)
    }

    /// The index of the last message that the model wrote. The API accepted all that came before it.
    pub fn last_reply(&self) -> Option<usize> {
        Some(self.message_of(self.parts.iter().rposition(|part| part.is_real_reply)?))
    }

    /// The note of ours that a text block is.
    pub fn note_in(&self, block: Block) -> Result<Option<Placeholder>> {
        if !matches!(block.shape(), Shape::Text { is_bracketed: true, .. }) {
            return Ok(None);
        }
        self.read_member(block, Member::Text, |text| Placeholder::parse(&text.text()?))
    }

    /// Whether a result, or a text inside one, holds words that the person typed.
    pub fn is_typed_answer(&self, block: Block) -> Result<bool> {
        let part = self.part_of(block);
        let outer = || part.slots[..=(block.index - part.first_slot) as usize].iter().rfind(|slot| !slot.is_nested);
        let is_answer = |slot: &Slot| matches!(slot.shape, Shape::Result { id, .. } if self.questions.contains(&id));
        if !self.questions.is_empty() && outer().is_some_and(is_answer) {
            return Ok(true);
        }
        if block.slot.span.len() > LONGEST_TYPED_ANSWER {
            return Ok(false);
        }
        let member = if block.slot.is_nested { Member::Text } else { Member::Output };
        self.read_member(block, member, |output| output.text().is_some_and(|text| (self.api.quotes_user)(&text)))
    }

    /// The blocks inside `blocks[index]`, if that is a result.
    pub fn blocks_inside(&self, index: usize) -> &[Block<'a>] {
        let later = &self.blocks[index + 1..];
        if self.blocks[index].slot.is_nested {
            return &[];
        }
        &later[..later.iter().take_while(|block| block.slot.is_nested).count()]
    }

    /// Reads a value back from a part's record.
    pub fn read_span<T>(&self, part: &Part, span: Span, take: impl FnOnce(Value) -> T) -> Result<T> {
        let json = self.draft.read(part.extent, span)?;
        Parser::default().parse(&json).map(take).ok_or(Error::FileChanged)
    }

    pub fn read<T>(&self, block: Block, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.read_span(self.part_of(block), block.slot.span.clone(), take)
    }

    pub fn read_member<T>(&self, block: Block, member: Member, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.read(block, |value| take((self.api.member)(value, member)))
    }

    /// A picture's or a document's bytes.
    pub fn decode(&self, block: Block, media: &Media) -> Result<Vec<u8>> {
        self.read_payload(block, media, |payload| payload.decode())
    }

    /// A picture's or a document's bytes, in plain base64.
    pub fn encode(&self, block: Block, media: &Media) -> Result<String> {
        self.read_payload(block, media, |payload| payload.to_text())
    }

    fn read_payload<T>(&self, block: Block, media: &Media, take: impl FnOnce(&Payload) -> T) -> Result<T> {
        if media.data.is_empty() {
            return Ok(take(&Payload::lenient(b"")));
        }
        let payload = |data: Value| take(&Payload::unwrapped(&data.bytes().unwrap_or_default()));
        self.read_span(self.part_of(block), media.data.clone(), payload)
    }
}
