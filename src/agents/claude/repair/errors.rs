//! The errors that a transcript has saved, and which of them still prove anything.
//!
//! A repair marks the errors that it has spent. A client that is open meanwhile goes on sending the history that it has
//! in memory, so its further errors are spent too, until a repair finds that it has exited.

use super::ClaudeTranscript as Claude;
use crate::agents::claude::{Entry, FAILED_COMPACTION, MARK, Record, RecordKind};
use crate::conversation::Shape;
use crate::error::Result;
use crate::jsonl::{Draft, Kind, Value};
use crate::refusal::{Cause, Hint, Refusal, Standing};
use crate::repair::{Edit, Edits, Mode, Purpose, Spending};
use crate::rules::RecordChange;

/// The text of a marker that had to stay in the chain, and no longer strips a picture.
pub const DISMISSED: &str = "API Error: its cause has been repaired.";

#[derive(Default)]
pub struct Errors {
    /// Each one's `parts` holds its place in the live thread.
    pub refusals: Vec<Refusal>,
    pub is_repair_untried: bool,
    pub has_old_client_exited: bool,
}

/// The client that had the session open during the last repair.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OldClient {
    None,
    Running,
    Exited,
    /// Another client was started at this time, in milliseconds since the epoch.
    Replaced(u64),
}

/// The errors among `live`, which is the live thread or its start.
pub fn of(claude: &Claude, live: &[usize], draft: &Draft, purpose: Purpose) -> Result<Errors> {
    let entry = |record: usize| &claude.outline.entries[record];
    let last_reply = live.iter().rposition(|&record| entry(record).is_real_reply());
    let since_reply = last_reply.unwrap_or(0)..live.len();
    let last_mark = since_reply.rev().find(|&place| entry(live[place]).flags.is_marked);
    let old_client = match last_mark {
        Some(place) => old_client(claude, live[place], draft, purpose)?,
        None => OldClient::None,
    };
    // A mark on a message stands for an error that a host passed on. The client may save that same error just after.
    let is_message = |&record: &usize| entry(record).kind.is_conversation();
    let spent_until = match last_mark {
        Some(mark) if is_message(&live[mark]) => {
            Some(mark + live[mark + 1..].iter().take_while(|record| !is_message(record)).count())
        }
        mark => mark,
    };
    let mut refusals = Vec::new();
    // A store applies an error at every later load too, which is more than a failed compaction proves.
    let is_error = |entry: &Entry| {
        entry.kind == RecordKind::SavedError || (entry.flags.is_failed_compaction && claude.mode == Mode::Full)
    };
    for (place, &record) in live.iter().enumerate().filter(|&(_, &record)| is_error(entry(record))) {
        let (mut refusal, time) =
            claude.read(draft, record, |error| (refusal(claude, error, record, place), time_of(error)))?;
        let is_old_clients = match old_client {
            OldClient::None => false,
            OldClient::Running | OldClient::Exited => true,
            OldClient::Replaced(started) => time.is_none_or(|time| time < started),
        };
        if Some(place) < last_reply {
            refusal.standing = Standing::Past;
        } else if refusal.cause != Cause::Unrelated && (Some(place) <= spent_until || is_old_clients) {
            refusal.standing = Standing::Spent;
        }
        refusals.push(refusal);
    }
    let is_marked_last =
        last_mark.is_some() && last_turn(claude).and_then(|last| claude.thread.place(last)) <= last_mark;
    Ok(Errors {
        refusals,
        has_old_client_exited: old_client == OldClient::Exited,
        is_repair_untried: is_marked_last || matches!(old_client, OldClient::Running | OldClient::Exited),
    })
}

fn old_client(claude: &Claude, marked: usize, draft: &Draft, purpose: Purpose) -> Result<OldClient> {
    let Some(repaired_at) = while_open_at(claude, marked, draft)? else { return Ok(OldClient::None) };
    Ok(match (purpose.open_since)()? {
        None => OldClient::Exited,
        Some(started) if started > repaired_at => OldClient::Replaced(started),
        Some(_) => OldClient::Running,
    })
}

/// The time in a record's mark, if a client had the session open then.
fn while_open_at(claude: &Claude, record: usize, draft: &Draft) -> Result<Option<u64>> {
    claude.read(draft, record, |record| record.value.get(MARK).number())
}

fn time_of(record: &Record) -> Option<u64> {
    record.timestamp.text()?.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()
}

/// The last message or saved error of the live thread.
pub fn last_turn(claude: &Claude) -> Option<usize> {
    let is_turn = |&record: &usize| {
        let kind = claude.outline.entries[record].kind;
        kind.is_conversation() || kind == RecordKind::SavedError
    };
    claude.thread.live.iter().copied().rfind(is_turn)
}

pub fn refusal(claude: &Claude, error: &Record, record: usize, place: usize) -> Refusal {
    let line = claude.outline.entries[record].line;
    // Its texts are decoded, and then joined.
    crate::memory::require(error.value.raw().len() * 4);
    if error.flags.is_failed_compaction {
        // A compaction fails for many reasons of its own, so only a status or a refusal's wording blames the history.
        return Refusal::saved(record, line, place, words_of_failed_compaction(error), Hint::Outage);
    }
    let [kind, api_error, details, params] = error.value.pick(["error", "apiError", "errorDetails", "apiErrorParams"]);
    let shown = error.content.items().map(|block| block.get("text")).chain([error.content]);
    // The API's own words come first: they have the exact figures.
    let mut pieces: Vec<String> = Vec::new();
    for piece in [details, params.get("server_message")].into_iter().chain(shown).filter_map(Value::filled_text) {
        pieces.retain(|earlier| !piece.contains(earlier));
        if pieces.iter().all(|earlier| !earlier.contains(&piece)) {
            pieces.push(piece);
        }
    }
    let hint = match &*kind.bytes().unwrap_or_default() {
        _ if pieces == [DISMISSED] => Hint::Outage,
        b"authentication_failed" | b"billing_error" | b"rate_limit" | b"max_output_tokens" => Hint::Account,
        b"server_error" | b"overloaded" => Hint::Outage,
        b"invalid_request" => Hint::BadRequest,
        _ => Hint::None,
    };
    let mut refusal = Refusal::saved(record, line, place, pieces.join("\n"), hint);
    // The client words every 404 so, and that is also how some gateways refuse a picture.
    if refusal.says("issue with the selected model") && has_untried_picture(claude, place) {
        refusal.cause = Cause::Unknown;
    }
    refusal.is_marker =
        api_error.is("media_removed") || (details.kind() == Kind::String && refusal.cause.is_about_media());
    refusal
}

fn words_of_failed_compaction(record: &Record) -> String {
    let output = record.content.or(record.value.get("content")).to_words();
    let words = output.trim_start_matches(FAILED_COMPACTION).trim_start_matches("Error: ");
    words.trim_end_matches("</local-command-stderr>").to_owned()
}

/// Whether a picture was added between a real reply and `place`.
fn has_untried_picture(claude: &Claude, place: usize) -> bool {
    let mut has_picture = false;
    for &record in claude.thread.live[..place].iter().rev() {
        let entry = &claude.outline.entries[record];
        if entry.is_real_reply() {
            return has_picture;
        }
        has_picture |= entry.slots.iter().any(|slot| matches!(&slot.shape, Shape::Media(media) if media.is_image));
    }
    false
}

/// Each error gets its own mark, so that it stays spent after a rewind to it.
pub fn marks(claude: &Claude, Spending { mut errors, has_caught, is_client_open }: Spending) -> Edits {
    if has_caught || is_client_open {
        errors.extend(last_turn(claude));
    }
    let now = || jiff::Timestamp::now().as_millisecond().unsigned_abs();
    let mark = Edit::Record(RecordChange::Mark { while_open_at: is_client_open.then(now) });
    errors.into_iter().map(|record| (record, vec![mark.clone()])).collect()
}
