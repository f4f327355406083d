//! An item of the Responses API, outlined: who wrote it, its blocks, and what is wrong with it alone.

use std::ops::Range;

use crate::conversation::{Api, Depth, Fill, Id, Media, Member, Shape, Side, Slot, Status};
use crate::fit::QUESTION_TOOLS;
use crate::image::Format;
use crate::jsonl::{Kind, Span, Value};
use crate::limits::{Limit, Limits};

pub static API: Api = Api {
    // The WebSocket takes 16 MiB, and the instructions and tools are part of that.
    limits: Limits::NONE
        .with(Limit::RequestBytes, (16 << 20) - (256 << 10))
        .with(Limit::ToolName, 128)
        .with(Limit::ToolInput, 1 << 20),
    member,
    needed_members,
    quotes_user: |_| false,
    // 2,500 patches of 32 by 32 pixels.
    most_pixels_sent: 2_560_000,
    binds_thinking: false,
};

const LONGEST_ID: u16 = 64;
const LONGEST_KEY: u16 = 256;
/// Everything that OpenAI encrypts begins like this, after the JSON string's quote.
const SEAL: &[u8] = b"\"gAAAAA";

fn member(block: Value<'_>, member: Member) -> Value<'_> {
    match member {
        Member::Type => block.get("type"),
        Member::Text if block.kind() == Kind::String => block,
        Member::Text => block.get("text"),
        Member::CallId => block.get("call_id"),
        Member::Name => block.get("name"),
        Member::Input => block.first_of(["arguments", "input", "action"]),
        Member::Output => block.first_of(["output", "tools"]),
        Member::Content => block.get("content"),
    }
}

fn needed_members(type_: &[u8]) -> Option<&'static [&'static str]> {
    match type_ {
        b"input_text" | b"output_text" => Some(&["text"]),
        b"message" => Some(&["role", "content"]),
        b"function_call" => Some(&["name", "arguments", "call_id"]),
        b"custom_tool_call" => Some(&["name", "input", "call_id"]),
        b"function_call_output" | b"custom_tool_call_output" => Some(&["call_id", "output"]),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A message in the user's or another agent's name.
    User,
    Assistant,
    Reasoning,
    Call,
    Output,
    /// A summary that the server has encrypted.
    Compaction,
    /// Instructions and settings. They are sent, and no rule but the one about ids concerns them.
    Harness,
}

impl Role {
    pub fn is_the_models(self) -> bool {
        matches!(self, Self::Assistant | Self::Reasoning | Self::Call)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemId {
    None,
    Legal,
    Illegal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A part that should be encrypted holds plain text.
    Unencrypted,
    /// A web search with an action that Codex did not know, which it saves as `other`.
    UnknownSearch,
    /// A tool search's output, which Codex sends even without its call.
    SearchWithEmptyCallId,
    NoCallId,
}

pub struct Item {
    /// Relative to the record.
    pub span: Span,
    /// A range of the record's slots.
    pub slots: Range<u32>,
    pub role: Role,
    pub id: ItemId,
    pub flaw: Option<Flaw>,
    pub has_lone_surrogate: bool,
    pub support: Support,
}

/// How widely an item's type is accepted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Common,
    /// A freeform tool's call or output. OpenAI's models make such calls all the time, and few other providers know them.
    Freeform,
    /// Only OpenAI knows the type, and even its threads seldom hold one.
    Rare,
}

impl Item {
    /// Adds the item's blocks to `slots`.
    pub fn new(item: Value, slots: &mut Vec<Slot>) -> Self {
        let [type_, id, role, content, call_id] = item.pick(["type", "id", "role", "content", "call_id"]);
        let (type_, first_slot) = (type_.bytes().unwrap_or_default(), slots.len() as u32);
        let mut whole = |shape| slots.push(Slot { span: item.span(), is_nested: false, shape });
        let (role, parts, mut flaw) = match &*type_ {
            b"message" if role.is("assistant") => (Role::Assistant, content, None),
            b"message" if !role.is("user") => (Role::Harness, Value::default(), None),
            b"message" | b"agent_message" => (Role::User, content, None),
            b"reasoning" => {
                // Reasoning with an id but no encrypted content is refused: the API looks the id up, and has not stored
                // it.
                let is_signed = Fill::from_text(item.get("encrypted_content")) == Fill::Filled || id.is_nullish();
                let is_garbled = content.items().any(|part| part.get("type").is("reasoning_text"));
                whole(Shape::Thinking { is_signed, is_garbled });
                (Role::Reasoning, Value::default(), None)
            }
            b"function_call" | b"custom_tool_call" | b"local_shell_call" | b"tool_search_call" => {
                whole(call(item, &type_, call_id));
                (Role::Call, Value::default(), None)
            }
            b"function_call_output" | b"custom_tool_call_output" => {
                whole(output(call_id));
                let flaw = if call_id.is_nullish() { Some(Flaw::NoCallId) } else { None };
                (Role::Output, item.get("output"), flaw)
            }
            b"tool_search_output" => {
                whole(output(call_id));
                let flaw = if call_id.is("") { Some(Flaw::SearchWithEmptyCallId) } else { None };
                (Role::Output, Value::default(), flaw)
            }
            b"web_search_call" => {
                whole(Shape::Unknown);
                let flaw = if item.get("action").get("type").is("other") { Some(Flaw::UnknownSearch) } else { None };
                (Role::Call, Value::default(), flaw)
            }
            b"image_generation_call" => {
                whole(Shape::Media(Box::new(Media::new(true, 0..0, None, None, Depth::Payloads))));
                (Role::Call, Value::default(), None)
            }
            b"compaction" | b"compaction_summary" | b"context_compaction" => (Role::Compaction, Value::default(), None),
            _ => (Role::Harness, Value::default(), None),
        };
        for part in parts.items() {
            slots.push(Slot { span: part.span(), is_nested: role == Role::Output, shape: shape_of_part(part) });
            if flaw.is_none() && plain_text_in(part).is_some() {
                flaw = Some(Flaw::Unencrypted);
            }
        }
        let support = match &*type_ {
            b"custom_tool_call" | b"custom_tool_call_output" => Support::Freeform,
            b"agent_message"
            | b"local_shell_call"
            | b"tool_search_call"
            | b"tool_search_output"
            | b"web_search_call" => Support::Rare,
            _ if flaw == Some(Flaw::NoCallId) => Support::Rare,
            _ => Support::Common,
        };
        let slots = first_slot..slots.len() as u32;
        let has_lone_surrogate = item.has_lone_surrogate();
        Self { span: item.span(), slots, role, id: judge_id(id, &type_), flaw, has_lone_surrogate, support }
    }

    /// An item that no rule concerns.
    pub fn without_blocks(item: Value) -> Self {
        Self {
            span: item.span(),
            slots: 0..0,
            role: Role::Harness,
            id: ItemId::None,
            flaw: None,
            has_lone_surrogate: false,
            support: Support::Common,
        }
    }

    /// Codex sends the payload of an `inter_agent_communication` record as an `agent_message`.
    pub fn of_communication(communication: Value, slots: &mut Vec<Slot>) -> Self {
        let content = communication.get("content");
        if Fill::from_text(content) == Fill::Filled {
            slots.push(Slot { span: content.span(), is_nested: false, shape: Shape::text(content) });
        }
        Self {
            slots: 0..slots.len() as u32,
            role: Role::User,
            support: Support::Rare,
            ..Self::without_blocks(communication)
        }
    }
}

/// The text of a part that claims to be encrypted and is not.
pub fn plain_text_in(part: Value<'_>) -> Option<Value<'_>> {
    let [type_, text] = part.pick(["type", "encrypted_content"]);
    let is_plain = type_.is("encrypted_content") && text.kind() == Kind::String && !text.raw().starts_with(SEAL);
    if is_plain { Some(text) } else { None }
}

fn output(call_id: Value) -> Shape {
    Shape::Result {
        side: Side::Client,
        id: Id::of_call(call_id),
        status: Status::Unstated,
        is_error: false,
        is_empty: false,
    }
}

fn call(item: Value, type_: &[u8], call_id: Value) -> Shape {
    let [name, arguments] = item.pick(["name", "arguments"]);
    let is_named = matches!(type_, b"function_call" | b"custom_tool_call");
    let has_long_key = |value: Value| value.members().any(|(key, _)| key.char_count() > LONGEST_KEY);
    Shape::Call {
        side: Side::Client,
        id: Id::of_call(call_id),
        has_legal_id: (1..=LONGEST_ID).contains(&call_id.char_count()) || call_id.is_nullish(),
        name_len: if is_named { name.char_count() } else { 1 },
        has_legal_name: !is_named || name.is_plain_word(),
        has_caller: false,
        is_question: QUESTION_TOOLS.iter().any(|tool| name.is(tool)),
        has_legal_input: is_named || !arguments.descendants().any(has_long_key),
    }
}

fn judge_id(id: Value, type_: &[u8]) -> ItemId {
    // Codex sends an id only if it has a prefix such as `msg_`, so any other id does no harm.
    let Some(text) = id.bytes().filter(|text| text.contains(&b'_')) else { return ItemId::None };
    let prefix: &[u8] = match type_ {
        b"message" => b"msg",
        b"reasoning" => b"rs",
        b"function_call" => b"fc",
        b"custom_tool_call" => b"ctc",
        b"tool_search_call" => b"tsc",
        _ => b"",
    };
    let is_legal = text.starts_with(prefix) && id.is_plain_word() && id.char_count() <= LONGEST_ID;
    if is_legal { ItemId::Legal } else { ItemId::Illegal }
}

fn shape_of_part(part: Value) -> Shape {
    let [type_, text, url] = part.pick(["type", "text", "image_url"]);
    if type_.is("input_image") {
        Shape::Media(Box::new(image(url)))
    } else if type_.is("input_text") || type_.is("output_text") {
        Shape::text(text)
    } else {
        Shape::Unknown
    }
}

fn image(url: Value) -> Media {
    let Some(text) = url.bytes().filter(|text| !text.starts_with(b"http:") && !text.starts_with(b"https:")) else {
        return Media::new(true, 0..0, None, None, Depth::Payloads);
    };
    let (media_type, base64) = split_data_url(&text).unzip();
    let mut media = Media::new(true, url.span(), Some(base64.unwrap_or(&text)), None, Depth::Payloads);
    media.is_whole &= base64.is_some();
    // This API accepts any `image/` label and reads the format from the bytes, so such a label counts as correct.
    if media_type.is_some_and(|name| name.starts_with(b"image/")) {
        media.declared = media.format;
    }
    media
}

/// The media type and the payload.
pub fn split_data_url(url: &[u8]) -> Option<(&[u8], &[u8])> {
    const MARK: &[u8] = b";base64,";
    let rest = url.strip_prefix(b"data:")?;
    let at = memchr::memmem::find(&rest[..rest.len().min(256)], MARK)?;
    Some((&rest[..at], &rest[at + MARK.len()..]))
}

pub fn data_url(format: Format, base64: &str) -> String {
    format!("data:{};base64,{base64}", format.media_type())
}
