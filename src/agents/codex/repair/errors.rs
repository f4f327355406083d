//! Reads the API errors saved in a rollout, together with the events that decide whether each error is still active.

use super::outline::{CURED, FIXED, RolloutOutline};
use crate::agents::codex::record::RolloutLine;
use crate::api_error::{ApiError, ErrorKind, Event, MARK, Mark, assign_statuses};
use crate::error::Result;
use crate::jsonl::{Draft, Value};

/// An `Event` whose details have not been read from its record yet.
#[derive(Clone, Copy)]
pub enum PendingEvent {
    Reply,
    UserTurn,
    Compaction,
    ModelChange,
    Error {
        record: usize,
        /// The number of items in the request that failed.
        parts: usize,
    },
    Mark {
        record: usize,
    },
}

/// Returns the errors among `steps`, followed by any error that the caller `passed` in, each with its status.
pub fn read(
    outline: &RolloutOutline,
    draft: &Draft,
    steps: &[PendingEvent],
    passed: Vec<Event>,
) -> Result<Vec<ApiError>> {
    let mut events = Vec::new();
    for &step in steps {
        match step {
            PendingEvent::Reply => events.push(Event::Reply),
            PendingEvent::UserTurn => events.push(Event::UserTurn),
            PendingEvent::Compaction => events.push(Event::Compaction),
            PendingEvent::ModelChange => events.push(Event::ModelChange),
            PendingEvent::Error { record, parts } => {
                let (mut error, mark) = outline.read(draft, record, saved_error)?;
                error.saved = Some((record, outline.records[record].extent.line));
                error.parts = parts;
                events.push(Event::Error(Box::new(error)));
                events.extend(mark.map(Event::Mark));
            }
            PendingEvent::Mark { record } => {
                let mark = outline.read(draft, record, |record| Mark::read(record.get("payload").get(MARK)))?;
                events.push(Event::Mark(mark));
            }
        }
    }
    events.extend(passed);
    Ok(assign_statuses(events))
}

/// Reads the error in a record. If a repair has renamed the error's key to mark it as handled, also returns that mark.
fn saved_error(record: Value) -> (ApiError, Option<Mark>) {
    let event = if let RolloutLine::Event(event) = RolloutLine::new(record) { event } else { record };
    let [saved, fixed, cured] = event.pick(["error", FIXED, CURED]);
    let [message, info] = saved.or(fixed).or(cured).or(event).pick(["message", "codex_error_info"]);
    let text = message.text_or_empty();
    // `codex_error_info` is either a string that names the kind, or an object with that name as its only key.
    let (kind, details) = info.fields().next().unwrap_or((info, Value::default()));
    let kind = match &*kind.bytes_or_empty() {
        b"context_window_exceeded" => ErrorKind::TooLong,
        b"usage_limit_exceeded" | b"session_budget_exceeded" | b"rate_limit_exceeded" | b"unauthorized" => {
            ErrorKind::Account
        }
        b"server_overloaded"
        | b"internal_server_error"
        | b"sandbox_error"
        | b"thread_rollback_failed"
        | b"http_connection_failed"
        | b"response_stream_connection_failed" => ErrorKind::Server,
        b"model_not_found" => ErrorKind::Setting,
        b"bad_request" | b"invalid_prompt" | b"cyber_policy" => ErrorKind::Rejected,
        // Codex saves the raw JSON body only for status 400.
        _ if text.trim_start().starts_with('{') => ErrorKind::Rejected,
        _ => ErrorKind::Unstated,
    };
    let error = ApiError::new(text, kind, details.get("http_status_code").number());
    let mark = if fixed.is_present() {
        Some(Mark { causes: vec![error.cause_name()], is_client_open: false })
    } else {
        cured.is_present().then(|| Mark::read(cured))
    };
    (error, mark)
}
