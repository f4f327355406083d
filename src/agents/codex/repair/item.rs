//! Outlines one item of the Responses API for the rules: who wrote it, which blocks it has, and which problems show
//! without looking at other items.

use std::ops::Range;

use crate::conversation::{Api, Depth, Field, Fill, Id, Media, Shape, Side, Slot, Status};
use crate::fit::QUESTION_TOOLS;
use crate::image::Format;
use crate::jsonl::{Span, Value};
use crate::limits::{Limit, Limits};

pub static API: Api = Api {
    // A WebSocket request may have 16 MiB. Leave 256 KiB of that for the instructions and tool definitions.
    limits: Limits::NONE
        .with(Limit::RequestBytes, (16 << 20) - (256 << 10))
        .with(Limit::ToolName, 128)
        .with(Limit::ToolInput, 1 << 20),
    member,
    required_fields,
    quotes_user: |_| false,
    // This is 2,500 patches of 32 by 32 pixels.
    most_pixels_sent: 2_560_000,
    binds_thinking: false,
};

const MAX_ID_LEN: u16 = 64;
const MAX_KEY_LEN: u16 = 256;
/// All content that OpenAI encrypts starts with these bytes. The first is the JSON string's opening quote.
const ENCRYPTED_PREFIX: &[u8] = b"\"gAAAAA";

fn member(block: Value<'_>, member: Field) -> Value<'_> {
    match member {
        Field::Type => block.get("type"),
        Field::Text if block.is_string() => block,
        Field::Text => block.get("text"),
        Field::CallId => block.get("call_id"),
        Field::Name => block.get("name"),
        Field::Input => block.first_of(["arguments", "input", "action"]),
        Field::Output => block.first_of(["output", "tools"]),
        Field::Content => block.get("content"),
    }
}

fn required_fields(type_: &[u8]) -> Option<&'static [&'static str]> {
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
pub enum ItemRole {
    /// A message with the user role, or a message from another agent.
    User,
    Assistant,
    Reasoning,
    Call,
    Output,
    /// A summary that the server has encrypted.
    Compaction,
    /// Codex's instructions and settings. They are sent, but only the `item-id` rule looks at them.
    Harness,
}

impl ItemRole {
    pub fn is_from_model(self) -> bool {
        matches!(self, Self::Assistant | Self::Reasoning | Self::Call)
    }
}

/// Says whether Codex sends an id with an item, and whether OpenAI accepts that id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemId {
    None,
    Legal,
    Illegal,
}

/// A problem with one item that a Codex-specific rule looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A part that should be encrypted holds plain text.
    Unencrypted,
    /// A web search with an action that Codex did not know, which it saves as `other`.
    UnknownSearch,
    /// A tool search output has an empty call id. Codex sends such an output even if it has no matching call.
    SearchWithEmptyCallId,
    NoCallId,
}

pub struct ItemOutline {
    /// The item's byte range, relative to the start of its record.
    pub span: Span,
    /// The item's blocks, as a range of the record's `slots`.
    pub slots: Range<u32>,
    pub role: ItemRole,
    pub id: ItemId,
    pub flaw: Option<Flaw>,
    pub has_lone_surrogate: bool,
    pub support: Support,
}

/// Says how many providers accept an item's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Common,
    /// A freeform tool's call or output. OpenAI's models use these constantly, but few other providers accept them.
    Freeform,
    /// Only OpenAI accepts the type, and even OpenAI threads rarely contain it.
    Rare,
}

impl ItemOutline {
    /// Outlines `item`, and appends its blocks to `slots`.
    pub fn new(item: Value, slots: &mut Vec<Slot>) -> Self {
        let [type_, id, role, content, call_id] = item.pick(["type", "id", "role", "content", "call_id"]);
        let type_ = type_.bytes_or_empty();
        let first_slot = slots.len() as u32;
        let mut add_block = |shape| slots.push(Slot { span: item.span(), is_nested: false, shape });
        let mut flaw = None;
        let (role, parts) = match &*type_ {
            b"message" if role.is("assistant") => (ItemRole::Assistant, Some(content)),
            b"message" if !role.is("user") => (ItemRole::Harness, None),
            b"message" | b"agent_message" => (ItemRole::User, Some(content)),
            b"reasoning" => {
                // The API rejects reasoning that has an id but no encrypted content, because it looks up the id and has
                // stored nothing under it.
                let is_signed = Fill::from_text(item.get("encrypted_content")) == Fill::Filled || id.is_nullish();
                let is_garbled = content.items().any(|part| part.get("type").is("reasoning_text"));
                add_block(Shape::Thinking { is_signed, is_garbled });
                (ItemRole::Reasoning, None)
            }
            b"function_call" | b"custom_tool_call" | b"local_shell_call" | b"tool_search_call" => {
                add_block(call(item, &type_, call_id));
                (ItemRole::Call, None)
            }
            b"function_call_output" | b"custom_tool_call_output" => {
                add_block(output(call_id));
                if call_id.is_nullish() {
                    flaw = Some(Flaw::NoCallId);
                }
                (ItemRole::Output, Some(item.get("output")))
            }
            b"tool_search_output" => {
                add_block(output(call_id));
                if call_id.is("") {
                    flaw = Some(Flaw::SearchWithEmptyCallId);
                }
                (ItemRole::Output, None)
            }
            b"web_search_call" => {
                add_block(Shape::Unknown);
                if item.get("action").get("type").is("other") {
                    flaw = Some(Flaw::UnknownSearch);
                }
                (ItemRole::Call, None)
            }
            b"image_generation_call" => {
                add_block(Shape::Media(Box::new(Media::new(true, 0..0, None, None, Depth::Payloads))));
                (ItemRole::Call, None)
            }
            b"compaction" | b"compaction_summary" | b"context_compaction" => (ItemRole::Compaction, None),
            _ => (ItemRole::Harness, None),
        };
        for part in parts.unwrap_or_default().items() {
            slots.push(Slot { span: part.span(), is_nested: role == ItemRole::Output, shape: shape_of_part(part) });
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
        Self { span: item.span(), slots, role, id: classify_id(id, &type_), flaw, has_lone_surrogate, support }
    }

    /// Returns an outline with no blocks, which the rules ignore.
    pub fn without_blocks(item: Value) -> Self {
        Self {
            span: item.span(),
            slots: 0..0,
            role: ItemRole::Harness,
            id: ItemId::None,
            flaw: None,
            has_lone_surrogate: false,
            support: Support::Common,
        }
    }

    /// Outlines the payload of an `inter_agent_communication` record, which Codex sends as an `agent_message`.
    pub fn from_communication(communication: Value, slots: &mut Vec<Slot>) -> Self {
        let content = communication.get("content");
        if Fill::from_text(content) == Fill::Filled {
            slots.push(Slot { span: content.span(), is_nested: false, shape: Shape::text(content) });
        }
        Self {
            slots: 0..slots.len() as u32,
            role: ItemRole::User,
            support: Support::Rare,
            ..Self::without_blocks(communication)
        }
    }
}

/// Returns the text of a part that is labelled as encrypted but holds plain text.
pub fn plain_text_in(part: Value<'_>) -> Option<Value<'_>> {
    let [type_, text] = part.pick(["type", "encrypted_content"]);
    let is_plain = type_.is("encrypted_content") && text.is_string() && !text.raw().starts_with(ENCRYPTED_PREFIX);
    is_plain.then_some(text)
}

fn output(call_id: Value) -> Shape {
    Shape::Result {
        side: Side::Client,
        id: Id::from_call(call_id),
        status: Status::Unstated,
        is_error: false,
        is_empty: false,
    }
}

fn call(item: Value, type_: &[u8], call_id: Value) -> Shape {
    let [name, arguments] = item.pick(["name", "arguments"]);
    let is_named = matches!(type_, b"function_call" | b"custom_tool_call");
    let has_long_key = |value: Value| value.fields().any(|(key, _)| key.char_count() > MAX_KEY_LEN);
    Shape::Call {
        side: Side::Client,
        id: Id::from_call(call_id),
        has_legal_id: (1..=MAX_ID_LEN).contains(&call_id.char_count()) || call_id.is_nullish(),
        name_len: if is_named { name.char_count() } else { 1 },
        has_legal_name: !is_named || name.is_plain_word(),
        has_caller: false,
        is_question: name.is_any(&QUESTION_TOOLS),
        has_legal_input: is_named || !arguments.descendants().any(has_long_key),
    }
}

fn classify_id(id: Value, type_: &[u8]) -> ItemId {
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
    let is_legal = text.starts_with(prefix) && id.is_plain_word() && id.char_count() <= MAX_ID_LEN;
    if is_legal { ItemId::Legal } else { ItemId::Illegal }
}

fn shape_of_part(part: Value) -> Shape {
    let [type_, text, url] = part.pick(["type", "text", "image_url"]);
    if type_.is("input_image") {
        Shape::Media(Box::new(image(url)))
    } else if type_.is_any(&["input_text", "output_text"]) {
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

/// Splits a base64 data URL into its media type and its payload.
pub fn split_data_url(url: &[u8]) -> Option<(&[u8], &[u8])> {
    const SEPARATOR: &[u8] = b";base64,";
    let rest = url.strip_prefix(b"data:")?;
    let at = memchr::memmem::find(&rest[..rest.len().min(256)], SEPARATOR)?;
    Some((&rest[..at], &rest[at + SEPARATOR.len()..]))
}

pub fn data_url(format: Format, base64: &str) -> String {
    format!("data:{};base64,{base64}", format.media_type())
}
