//! Supports Anthropic's Messages API: its content blocks, which Claude Code transcripts hold too, and the messages of a
//! request in memory.
//!
//! `block` parses a content block, `slots` outlines a message's content, `rules` finds what the API would reject, and
//! `edit` applies the fixes. Claude Code's repair uses all four. `request` repairs a host's array of messages, and adds
//! the rules in `prefill` and `system_place`, which only a request needs.

mod block;
mod edit;
mod prefill;
mod request;
pub mod rules;
mod slots;
mod system_place;

pub use block::ContentBlock;
pub use edit::{edit_content, is_removal, text_block};
pub use request::Request;
pub use slots::{media_slot, slots};

use crate::conversation::{Api, Conversation, Field, Shape};
use crate::jsonl::{Kind, Value};
use crate::limits::{Limit, Limits};

pub static API: Api = Api {
    limits: Limits::NONE
        .with(Limit::ImageBase64, 5 << 20)
        .with(Limit::ImageSide, 8000)
        .with(Limit::SideOver20Images, 3000)
        .with(Limit::ToolName, 200),
    member: field,
    required_fields: standard_fields,
    quotes_user,
    most_pixels_sent: u64::MAX,
    binds_thinking: true,
};

/// Returns whether a tool result quotes the user. Claude Code writes such a result when the user declines a call and
/// says why.
fn quotes_user(output: &str) -> bool {
    let is_turned_down = output.starts_with("The user doesn't want to") || output.starts_with("Permission ");
    is_turned_down && output.contains("he user said:")
}

/// Returns the value that the Messages API uses for an agent-neutral field of a block.
fn field(block: Value<'_>, field: Field) -> Value<'_> {
    match field {
        Field::Type => block.get("type"),
        Field::Text if matches!(block.kind(), Kind::String | Kind::Array) => block,
        Field::Text => block.first_of(["text", "thinking"]),
        Field::CallId => block.first_of(["id", "tool_use_id"]),
        Field::Name => block.get("name"),
        Field::Input => block.get("input"),
        Field::Output => block.get("content"),
        Field::Content => match block.get("message") {
            message if message.is_string() => message,
            message => message.or(block).get("content"),
        },
    }
}

/// Returns the fields that a block of this type needs, or `None` for a type whose fields we do not list.
fn standard_fields(type_: &[u8]) -> Option<&'static [&'static str]> {
    match type_ {
        b"text" => Some(&["text"]),
        b"tool_use" => Some(&["id", "name", "input", "toolset_name"]),
        b"tool_result" => Some(&["tool_use_id", "content", "is_error", "status", "toolset_name"]),
        _ => None,
    }
}

/// Returns whether the last reply came from a provider other than Anthropic.
///
/// A gateway may give its model a Claude name, so two replies in a row with unsigned thinking also count. One such
/// reply is enough if its turn is still in progress, since nobody changes provider in the middle of a turn.
pub fn is_foreign(conversation: &Conversation) -> bool {
    let replies = conversation.messages.iter().rev().filter(|message| message.is_assistant);
    let mut signed = replies.filter_map(|reply| {
        conversation.blocks_in(reply).iter().find_map(|block| match *block.shape() {
            Shape::Thinking { is_signed, .. } => Some(is_signed),
            _ => None,
        })
    });
    conversation.parts.iter().rfind(|part| part.is_real_reply).is_some_and(|last| last.is_foreign)
        || [signed.next(), signed.next()] == [Some(false); 2]
        || is_in_unsigned_turn(conversation)
}

/// Returns whether the turn in progress has unsigned thinking. A turn is in progress as long as each reply makes a tool
/// call and each user message holds a result.
fn is_in_unsigned_turn(conversation: &Conversation) -> bool {
    for message in conversation.messages.iter().rev() {
        if !conversation.has_block(message, |shape| shape.is_client_call() || shape.is_client_result()) {
            return false;
        }
        if conversation.has_block(message, |shape| matches!(shape, Shape::Thinking { is_signed: false, .. })) {
            return true;
        }
    }
    false
}
