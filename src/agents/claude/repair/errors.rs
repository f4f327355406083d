//! Reads a transcript's errors, and the events that decide whether they still count. Writes the marks of a repair.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ClaudeTranscript as Claude;
use crate::agents::claude::{Entry, FAILED_COMPACTION, Record, RecordKind};
use crate::api_error::{ApiError, Cause, ErrorKind, Event, MARK, Mark, assign_statuses};
use crate::conversation::Shape;
use crate::error::Result;
use crate::jsonl::{Draft, Kind, Value};
use crate::repair::{Edit, Edits, HandledErrors};
use crate::rules::RecordChange;

/// The text of a marker that had to stay in the chain, and no longer strips an image.
pub const DISMISSED: &str = "API Error: its cause has been repaired.";

pub fn is_error(entry: &Entry) -> bool {
    entry.kind == RecordKind::SavedError || entry.flags.is_failed_compaction
}

/// The errors at these `places` of the live thread, and then the `passed` one. Each saved error's `parts` holds its
/// place in the live thread.
pub fn read(claude: &Claude, draft: &Draft, places: Range<usize>, passed: Vec<Event>) -> Result<Vec<ApiError>> {
    if passed.is_empty() && !places.clone().any(|place| is_error(&claude.outline.entries[claude.thread.live[place]])) {
        return Ok(Vec::new());
    }
    let mut events = Vec::new();
    for place in places {
        let record = claude.thread.live[place];
        let entry = &claude.outline.entries[record];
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

/// Returns nothing for a marker that has been dismissed.
fn saved_error(claude: &Claude, record: &Record, index: usize, place: usize) -> Option<ApiError> {
    let mut error = if record.flags.is_failed_compaction { compaction_error(record) } else { api_error(record) };
    // The client words every 404 so, and that is also how some gateways reject an image.
    if error.says("issue with the selected model") && has_untried_image(claude, place) {
        error.cause = Cause::Unknown;
    }
    error.saved = Some((index, claude.outline.entries[index].line));
    error.parts = place;
    (error.text != DISMISSED).then_some(error)
}

fn api_error(record: &Record) -> ApiError {
    let [kind, api_error, status, details, params] =
        record.value.pick(["error", "apiError", "apiErrorStatus", "errorDetails", "apiErrorParams"]);
    let shown = record.content.items().map(|block| block.get("text")).chain([record.content]);
    // The API's own words come first: they have the exact figures.
    let mut pieces: Vec<String> = Vec::new();
    for piece in [details, params.get("server_message")].into_iter().chain(shown).filter_map(Value::filled_text) {
        pieces.retain(|earlier| !piece.contains(earlier));
        if pieces.iter().all(|earlier| !earlier.contains(&piece)) {
            pieces.push(piece);
        }
    }
    let kind = match &*kind.bytes().unwrap_or_default() {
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
    error.is_marker = api_error.is("media_removed") || (details.kind() == Kind::String && error.cause.is_about_media());
    error
}

/// A compaction fails for many reasons of its own, so only a status or a known message shows a rejection.
fn compaction_error(record: &Record) -> ApiError {
    let output = record.content.or(record.value.get("content")).to_words();
    let (_, message) = output.split_once(FAILED_COMPACTION).unwrap_or_default();
    let message = message.trim_start_matches("Error: ").trim_end_matches("</local-command-stderr>");
    ApiError::new(message.to_owned(), ErrorKind::Server, None)
}

/// Whether an image was added between a real reply and `place`.
fn has_untried_image(claude: &Claude, place: usize) -> bool {
    let mut has_image = false;
    for &record in claude.thread.live[..place].iter().rev() {
        let entry = &claude.outline.entries[record];
        if entry.is_real_reply() {
            return has_image;
        }
        has_image |= entry.slots.iter().any(|slot| matches!(&slot.shape, Shape::Media(media) if media.is_image));
    }
    false
}

/// Each saved error gets a mark of its own, so that it stays handled after a rewind to it. An error that was passed, or
/// that an open client may yet save, has no record, so the last turn holds its mark.
pub fn marks(claude: &Claude, draft: &Draft, handled: HandledErrors) -> Result<Edits> {
    let HandledErrors { saved, has_passed_error, mark: Mark { causes, is_client_open } } = handled;
    let mut by_record: BTreeMap<_, _> = saved.into_iter().map(|(record, cause)| (record, vec![cause])).collect();
    let is_turn = |&&record: &&usize| {
        let entry = &claude.outline.entries[record];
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
        let is_marked = claude.outline.entries[record].flags.is_marked;
        let mut mark = if is_marked { mark_of(claude, draft, record)? } else { Mark::default() };
        mark.add(causes);
        mark.is_client_open = is_client_open;
        edits.insert(record, vec![Edit::Record(RecordChange::Mark(mark.to_json()))]);
    }
    Ok(edits)
}
