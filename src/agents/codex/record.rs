//! Classifies one record of a rollout by its type, without copying it.

use crate::jsonl::{Kind, Value};

/// The type of a record, with its payload. The oldest rollouts hold a header and bare items. Later ones wrap each
/// record as `{"type": ..., "payload": ...}`.
pub enum RolloutLine<'a> {
    Meta(Value<'a>),
    TurnContext(Value<'a>),
    Response(Value<'a>),
    Compacted(Value<'a>),
    Event(Value<'a>),
    /// A message from another agent, which Codex turns into an item.
    Communication(Value<'a>),
    /// A record of the instructions and tools that Codex has given the model, or of context kept for its reviewer.
    State,
    Bookkeeping,
    Unknown,
}

impl<'a> RolloutLine<'a> {
    pub fn new(record: Value<'a>) -> Self {
        let [type_, payload, id, timestamp, state] = record.pick(["type", "payload", "id", "timestamp", "record_type"]);
        match (type_.bytes().as_deref(), payload.kind()) {
            (Some(b"session_meta"), Kind::Object) => Self::Meta(payload),
            (Some(b"turn_context"), Kind::Object) => Self::TurnContext(payload),
            (Some(b"response_item"), Kind::Object) => Self::Response(payload),
            (Some(b"compacted"), Kind::Object) => Self::Compacted(payload),
            (Some(b"event_msg"), Kind::Object) => Self::Event(payload),
            (Some(b"inter_agent_communication"), Kind::Object) => Self::Communication(payload),
            (Some(b"world_state" | b"retained_context"), Kind::Object) => Self::State,
            (Some(b"response_item" | b"compacted"), _) => Self::Unknown,
            (Some(_), Kind::Missing) => Self::Response(record),
            (Some(_), _) => Self::Bookkeeping,
            (None, _) if state.is_present() => Self::Bookkeeping,
            (None, _) if id.is_present() && timestamp.is_present() => Self::Meta(record),
            (None, _) => Self::Unknown,
        }
    }
}
