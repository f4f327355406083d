//! Parses one content block of the Messages API into a `ContentBlock`, which borrows from the JSON text.

use crate::conversation::{Side, Status};
use crate::jsonl::{Kind, Value};

pub enum ContentBlock<'a> {
    Text {
        text: Value<'a>,
        cache_control: Value<'a>,
        citations: Value<'a>,
    },
    Media {
        is_image: bool,
        /// False for a `url`, `file` or plain-text source.
        is_inline: bool,
        source_type: Value<'a>,
        media_type: Value<'a>,
        data: Value<'a>,
    },
    /// Redacted thinking has no text, and its `data` serves as the signature.
    Thinking {
        text: Value<'a>,
        signature: Value<'a>,
        is_redacted: bool,
    },
    Call {
        side: Side,
        id: Value<'a>,
        name: Value<'a>,
        input: Value<'a>,
        caller: Value<'a>,
    },
    Result {
        side: Side,
        call_id: Value<'a>,
        content: Value<'a>,
        status: Status,
        is_error: bool,
    },
    /// A `compaction` block, which replaces the messages before it.
    Summary,
    ToolReference {
        name: Value<'a>,
    },
    /// The value is not an object with a `type` string.
    Malformed,
    Unknown,
}

impl<'a> ContentBlock<'a> {
    pub fn new(value: Value<'a>) -> Self {
        let Some(type_) = value.get("type").bytes() else { return Self::Malformed };
        let call = |side| {
            let [id, name, input, caller] = value.pick(["id", "name", "input", "caller"]);
            Self::Call { side, id, name, input, caller }
        };
        let result = |side| {
            let [call_id, content, is_error, stated] = value.pick(["tool_use_id", "content", "is_error", "status"]);
            let status = match stated.kind() {
                Kind::String if stated.is("running") => Status::Running,
                Kind::String => Status::Ended,
                _ => Status::Unstated,
            };
            Self::Result { side, call_id, content, status, is_error: is_error.is_true() || stated.is("failed") }
        };
        match &*type_ {
            b"text" => {
                let [text, cache_control, citations] = value.pick(["text", "cache_control", "citations"]);
                Self::Text { text, cache_control, citations }
            }
            b"image" | b"document" => {
                let [source_type, media_type, data] = value.get("source").pick(["type", "media_type", "data"]);
                let is_inline = !source_type.is_string() || source_type.is("base64");
                Self::Media { is_image: &*type_ == b"image", is_inline, source_type, media_type, data }
            }
            b"thinking" => {
                let [text, signature] = value.pick(["thinking", "signature"]);
                Self::Thinking { text, signature, is_redacted: false }
            }
            b"redacted_thinking" => {
                Self::Thinking { text: Value::default(), signature: value.get("data"), is_redacted: true }
            }
            b"tool_use" => call(Side::Client),
            b"tool_result" => result(Side::Client),
            b"server_tool_use" | b"mcp_tool_use" => call(Side::Server),
            other if other.ends_with(b"_tool_result") => result(Side::Server),
            b"tool_reference" => Self::ToolReference { name: value.get("tool_name") },
            b"compaction" if !value.get("content").is_nullish() => Self::Summary,
            _ => Self::Unknown,
        }
    }
}
