//! Recognises Qwen Code sessions, which cannot be imported. Without this check they would be mistaken for sessions of
//! Claude Code or Gemini CLI, which they resemble.

use crate::error::Error;
use crate::jsonl::Value;

pub const UNSUPPORTED: Error = Error::UnknownFormat("it is a Qwen Code session, and that format is not supported");

/// Returns whether Qwen Code wrote `record`. Qwen links records by `uuid` as Claude Code does, but fills them with
/// Gemini's `parts`.
pub fn is_record(record: Value) -> bool {
    let [uuid, message, payload] = record.pick(["uuid", "message", "systemPayload"]);
    let [parts, content] = message.pick(["parts", "content"]);
    uuid.is_present() && (payload.is_present() || (parts.is_array() && !content.is_present()))
}

/// Returns whether `message` is a reply from an early Qwen Code release, which used Gemini CLI's format with the type
/// `qwen`.
pub fn is_early_reply(message: Value) -> bool {
    message.get("type").is("qwen")
}
