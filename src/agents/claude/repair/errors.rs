//! Reads the API errors that a transcript has saved, along with the events that decide whether each is still active.
//! Also writes the marks with which a repair records that it has handled an error.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ClaudeTranscript as Claude;
use crate::agents::claude::{FAILED_COMPACTION, Record, RecordKind, TranscriptEntry};
use crate::api_error::{ApiError, Cause, ErrorKind, Event, MARK, Mark, assign_statuses};
use crate::error::Result;
use crate::jsonl::{Draft, Value};
use crate::repair::{Edit, Edits, HandledErrors};
use crate::rules::RecordChange;

/// The new text of an error marker that cannot be removed from the chain. With this text, the marker no longer makes
/// the client strip an image.
pub const DISMISSED: &str = "API Error: its cause has been repaired.";

pub fn is_error(entry: &TranscriptEntry) -> bool {
    entry.kind == RecordKind::SavedError || entry.flags.is_failed_compaction
}

/// Returns the errors saved at these `places` in the live thread, followed by the one that the caller `passed`. The
/// `parts` field of each saved error holds its index in the live thread.
pub fn read(claude: &Claude, draft: &Draft, places: Range<usize>, passed: Vec<Event>) -> Result<Vec<ApiError>> {
    if passed.is_empty() && !places.clone().any(|place| is_error(claude.entry(claude.thread.live[place]))) {
        return Ok(Vec::new());
    }
    let mut events = Vec::new();
    for place in places {
        let record = claude.thread.live[place];
        let entry = claude.entry(record);
        if is_error(entry) {
            let error = claude.read(draft, record, |error| saved_error(claude, error, record, place))?;
            events.extend(error.map(|error| Event::Error(Box::new(error))));
        } else if entry.is_real_reply() {
            events.push(Event::Reply);
        } else if entry.flags.is_model_change {
            events.push(Event::ModelChange);
        } else if entry.kind.is_conversation() {
            events.push(Event::UserTurn);
        }
        if entry.flags.is_marked {
            events.push(Event::Mark(mark_of(claude, draft, record)?));
        }
        // A compaction keeps the last exchange, which may be an error, and sends it after the summary.
        if claude.thread.is_preserved(record) {
            events.push(Event::Compaction);
        }
    }
    events.extend(passed);
    Ok(assign_statuses(events))
}

fn mark_of(claude: &Claude, draft: &Draft, record: usize) -> Result<Mark> {
    claude.read(draft, record, |record| Mark::read(record.value.get(MARK)))
}

/// Parses a saved error. Returns `None` for a marker that an earlier repair has dismissed.
fn saved_error(claude: &Claude, record: &Record, index: usize, place: usize) -> Option<ApiError> {
    let mut error = if record.flags.is_failed_compaction { compaction_error(record) } else { api_error(record) };
    // The client shows this message for every 404, and some gateways answer 404 when they reject an image.
    if error.says("issue with the selected model") && has_untried_image(claude, place) {
        error.cause = Cause::Unknown;
    }
    error.saved = Some((index, claude.entry(index).line));
    error.parts = place;
    (error.text != DISMISSED).then_some(error)
}

fn api_error(record: &Record) -> ApiError {
    let [kind, api_error, status, details, params] =
        record.value.pick(["error", "apiError", "apiErrorStatus", "errorDetails", "apiErrorParams"]);
    let shown = record.content.items().map(|block| block.get("text")).chain([record.content]);
    // The API's own message comes first, because it has the exact numbers.
    let mut pieces: Vec<String> = Vec::new();
    for piece in [details, params.get("server_message")].into_iter().chain(shown).filter_map(Value::non_empty_text) {
        pieces.retain(|earlier| !piece.contains(earlier));
        if pieces.iter().all(|earlier| !earlier.contains(&piece)) {
            pieces.push(piece);
        }
    }
    let kind = match &*kind.bytes_or_empty() {
        _ if api_error.is("prompt_too_long") => ErrorKind::TooLong,
        _ if api_error.is("effort_requires_thinking") => ErrorKind::Setting,
        _ if api_error.is("org_disabled_credential") => ErrorKind::Account,
        b"model_not_found" => ErrorKind::Setting,
        b"authentication_failed"
        | b"oauth_org_not_allowed"
        | b"account_on_hold"
        | b"verification_required"
        | b"cloud_credential_error"
        | b"billing_error"
        | b"rate_limit"
        | b"max_output_tokens" => ErrorKind::Account,
        b"server_error" | b"overloaded" => ErrorKind::Server,
        b"invalid_request" => ErrorKind::Rejected,
        _ => ErrorKind::Unstated,
    };
    let mut error = ApiError::new(pieces.join("\n"), kind, status.number());
    error.is_marker = api_error.is("media_removed") || (details.is_string() && error.cause.is_about_media());
    error
}

/// Parses the output of a failed `/compact`. A compaction can fail for many other reasons, so the error counts as a
/// rejection only if it has a status code or a known message.
fn compaction_error(record: &Record) -> ApiError {
    let output = record.content.or(record.value.get("content")).to_display_text();
    let (_, message) = output.split_once(FAILED_COMPACTION).unwrap_or_default();
    let message = message.trim_start_matches("Error: ").trim_end_matches("</local-command-stderr>");
    ApiError::new(message.to_owned(), ErrorKind::Server, None)
}

/// Returns whether an image was added between the last real reply and `place`. Returns false if there is no such reply.
fn has_untried_image(claude: &Claude, place: usize) -> bool {
    let mut has_image = false;
    for &record in claude.thread.live[..place].iter().rev() {
        let entry = claude.entry(record);
        if entry.is_real_reply() {
            return has_image;
        }
        has_image |= entry.slots.iter().any(|slot| slot.shape.is_image());
    }
    false
}

/// Returns the edits that mark errors as handled.
///
/// Each saved error gets its own mark, so that it stays handled after a rewind to it. An error that the caller passed,
/// or that an open client may still save, has no record, so its mark goes on the last turn.
pub fn marks(claude: &Claude, draft: &Draft, handled: HandledErrors) -> Result<Edits> {
    let HandledErrors { saved, has_passed_error, mark: Mark { causes, is_client_open } } = handled;
    let mut by_record: BTreeMap<_, _> = saved.into_iter().map(|(record, cause)| (record, vec![cause])).collect();
    let is_turn = |&&record: &&usize| {
        let entry = claude.entry(record);
        entry.kind.is_conversation() || is_error(entry)
    };
    if (has_passed_error || is_client_open)
        && !causes.is_empty()
        && let Some(&last_turn) = claude.thread.live.iter().rfind(is_turn)
    {
        by_record.insert(last_turn, causes);
    }
    let mut edits = Edits::new();
    for (record, causes) in by_record {
        let is_marked = claude.entry(record).flags.is_marked;
        let mut mark = if is_marked { mark_of(claude, draft, record)? } else { Mark::default() };
        mark.add(causes);
        mark.is_client_open = is_client_open;
        edits.insert(record, vec![Edit::Record(RecordChange::Mark(mark.to_json()))]);
    }
    Ok(edits)
}
