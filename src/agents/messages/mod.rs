//! The Messages API: its content blocks, which Claude Code's transcripts hold too, and a request's messages in memory.

mod block;
mod edit;
mod request;
mod slots;

pub use block::ContentBlock;
pub use edit::{edit_content, text_block};
pub use request::Request;
pub use slots::{media_slot, slots};

use crate::conversation::{Api, Conversation, Limit, Limits, Member, Shape};
use crate::jsonl::{Kind, Value};

pub static API: Api = Api {
    limits: Limits::NONE
        .with(Limit::ImageBase64, 5 << 20)
        .with(Limit::ImageSide, 8000)
        .with(Limit::SideOver20Images, 3000)
        .with(Limit::Images, 600)
        .with(Limit::ToolName, 200),
    member,
    binds_thinking: true,
};

fn member(block: Value<'_>, member: Member) -> Value<'_> {
    match member {
        Member::Type => block.get("type"),
        Member::Text if block.kind() == Kind::String => block,
        Member::Text => block.first_of(["text", "thinking"]),
        Member::CallId => block.first_of(["id", "tool_use_id"]),
        Member::Name => block.get("name"),
        Member::Input => block.get("input"),
        Member::Output => block.get("content"),
        Member::Content => match block.get("message") {
            message if message.kind() == Kind::String => message,
            message => message.or(block).get("content"),
        },
    }
}

/// Whether the last reply came from another provider. A gateway may give its model a Claude name, so two replies in a
/// row with unsigned thinking count as a sign too. So does one such reply whose calls are still being answered, since
/// nobody changes provider in the middle of a turn.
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

fn is_in_unsigned_turn(conversation: &Conversation) -> bool {
    let [.., reply, results] = &conversation.messages[..] else { return false };
    let has = |message, is_wanted: fn(&Shape) -> bool| {
        conversation.blocks_in(message).iter().any(|block| is_wanted(block.shape()))
    };
    has(reply, |shape| matches!(shape, Shape::Thinking { is_signed: false, .. }))
        && has(reply, |shape| matches!(shape, Shape::Call { .. }))
        && !results.is_assistant
        && conversation
            .blocks_in(results)
            .iter()
            .all(|block| block.slot.is_nested || matches!(block.shape(), Shape::Result { .. }))
}
