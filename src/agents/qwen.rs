//! Qwen Code is not read. It is known only so that its sessions are not taken for those of the agents it resembles.

use crate::error::Error;
use crate::jsonl::{Kind, Value};

pub const REFUSAL: Error =
    Error::UnknownFormat("it is a Qwen Code session, which only resembles a format that can be read");

/// It links its records as Claude Code does, and fills them with Gemini's parts.
pub fn is_record(record: Value) -> bool {
    let [uuid, message, payload] = record.pick(["uuid", "message", "systemPayload"]);
    let [parts, content] = message.pick(["parts", "content"]);
    uuid.is_present() && (payload.is_present() || (parts.kind() == Kind::Array && !content.is_present()))
}

/// Its early releases wrote Gemini CLI's files, with their own name on the replies.
pub fn is_early_reply(message: Value) -> bool {
    message.get("type").is("qwen")
}
