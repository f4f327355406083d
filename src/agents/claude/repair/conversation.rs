//! Builds the agent-neutral `Conversation` that the rules read, from the live thread of a Claude Code transcript.

use super::{ClaudeTranscript as Claude, errors};
use crate::agents::claude::request::{self, Client};
use crate::agents::claude::{Form, Link, Record, RecordKind, Release, TranscriptEntry, read};
use crate::agents::messages::{self, API};
use crate::api_error::{Cause, ErrorStatus};
use crate::conversation::{Conversation, Fill, Reading, RecordPart, RequestMessage, Shape, Usage};
use crate::error::Result;
use crate::jsonl::Draft;
use crate::limits::Limit;
use crate::repair::{Mode, RuleSettings, Transcript};

pub fn build<'a>(claude: &'a Claude, draft: &'a Draft<'a>, options: &RuleSettings) -> Result<Conversation<'a>> {
    let Claude { outline, thread, .. } = claude;
    let live = claude.replay.so_far(claude);
    let mut errors = Vec::new();
    if claude.mode != Mode::Scrub {
        errors = errors::read(claude, draft, 0..live.len(), options.passed_events())?;
        claude.replay.adjust_statuses(&mut errors);
    }
    let has_error = |causes: &[Cause]| {
        errors.iter().any(|error| error.status != ErrorStatus::Past && causes.contains(&error.cause))
    };
    // An error about unpaired calls or results shows that the client in use builds requests the old way.
    let is_old = live.last().is_some_and(|&last| outline.entries[last].flags.release != Release::Current);
    let client =
        if is_old || has_error(&[Cause::ServerTool, Cause::UnansweredCall]) { Client::Old } else { Client::New };
    let with_blank_replies = has_error(&[Cause::EmptyContent, Cause::InvalidSignature, Cause::MissingSignature]);
    let needs_sizes = options.may_need_sizes()
        || options.is_last_resort
        || has_error(&[Cause::Over(Limit::Tokens), Cause::Over(Limit::RequestBytes)]);

    let mut conversation = Conversation::new(&API, draft, live.len());
    conversation.errors = errors;
    for message in request::messages(outline, thread, live, client, with_blank_replies) {
        for record in message.records.into_iter().filter(|&record| claude.is_examined(record)) {
            conversation.push(message.is_assistant, claude.part(record));
        }
    }
    conversation.is_foreign = messages::is_foreign(&conversation);
    place_errors(claude, &mut conversation);
    if claude.mode == Mode::Scrub {
        add_unsent_records_to_scrub(claude, &mut conversation, options);
    } else if needs_sizes {
        conversation.usage = usage(claude, &conversation)?;
        mark_what_follows_the_last_prompt(claude, &mut conversation)?;
    }
    Ok(conversation)
}

impl Claude {
    pub(super) fn entry(&self, record: usize) -> &TranscriptEntry {
        &self.outline.entries[record]
    }

    fn part(&self, record: usize) -> RecordPart<'_> {
        let entry = self.entry(record);
        // A queued string is wrapped in a reminder before it is sent, so it may be empty.
        let is_wrapped = entry.kind == RecordKind::Queued && entry.form == Form::Text;
        let is_blank = || !matches!(entry.slots[0].shape, Shape::Text { fill: Fill::Filled, .. });
        let is_message = matches!(entry.kind, RecordKind::User | RecordKind::Assistant);
        RecordPart {
            is_real_reply: entry.is_real_reply(),
            is_message,
            is_removable: self.is_removable(record),
            is_anchor: is_message && self.thread.is_on_path(record),
            is_foreign: entry.flags.is_foreign,
            is_injected: entry.flags.is_meta || entry.kind == RecordKind::Mention,
            has_lone_surrogate: entry.has_lone_surrogate,
            ..RecordPart::new(record, self.extent(record), if is_wrapped && is_blank() { &[] } else { &entry.slots })
        }
    }

    /// Returns whether a record can be removed. It must have a parent for its children to link to, and no compaction
    /// may name it.
    pub(super) fn is_removable(&self, record: usize) -> bool {
        let has_parent = match self.thread.parent(record) {
            Some((Some(parent), link)) => link != Link::Summarised && self.entry(parent).uuid.is_some(),
            _ => false,
        };
        has_parent && !self.thread.is_preserved(record)
    }

    /// Returns whether the rules see this record. A scrub skips the records on a damaged line.
    pub(super) fn is_examined(&self, record: usize) -> bool {
        let line = self.entry(record).line;
        self.mode != Mode::Scrub || self.outline.damage.binary_search_by_key(&line, |damage| damage.line).is_err()
    }

    /// Parses a record as it now is in the draft, and passes it to `take`.
    pub(super) fn read<T>(&self, draft: &Draft, record: usize, take: impl FnOnce(&Record) -> T) -> Result<T> {
        draft.parse_record(self.extent(record), |value| take(&Record::new(value)))
    }
}

/// Adds the records that need a scrub but are not sent, because a scrub promises to fix every record in the file.
fn add_unsent_records_to_scrub<'a>(claude: &'a Claude, conversation: &mut Conversation<'a>, options: &RuleSettings) {
    let mut is_in = vec![false; claude.outline.entries.len()];
    for part in &conversation.parts {
        is_in[part.record] = true;
    }
    for (record, entry) in claude.outline.entries.iter().enumerate() {
        if !is_in[record] && needs_scrub(entry, options) && claude.is_examined(record) {
            conversation
                .push(entry.kind == RecordKind::Assistant, RecordPart { is_real_reply: false, ..claude.part(record) });
        }
    }
}

/// Returns whether one of the scrub's rules would change a block of this record.
pub fn needs_scrub(entry: &TranscriptEntry, options: &RuleSettings) -> bool {
    let limits = API.limits.with_all(&options.limits);
    (entry.kind.is_conversation() || entry.kind == RecordKind::Mention)
        && entry.slots.iter().any(|slot| messages::rules::concerns_scrub(&slot.shape, &limits))
}

/// Sets `is_injected` on the user text that comes after the last real prompt. Otherwise an interruption or a
/// notification would count as the user's last prompt. Older records are not read.
fn mark_what_follows_the_last_prompt(claude: &Claude, conversation: &mut Conversation) -> Result<()> {
    for part in conversation.parts.iter_mut().rev() {
        let has_text = part.slots.iter().any(|slot| !slot.is_nested && slot.shape.is_text());
        let is_users = matches!(claude.entry(part.record).kind, RecordKind::User | RecordKind::Queued);
        if !has_text || !is_users || part.is_injected {
            continue;
        }
        if claude.read(conversation.draft, part.record, read::is_prompt)? {
            break;
        }
        part.is_injected = true;
    }
    Ok(())
}

/// Converts each error's `parts` from an index in the live thread to the number of parts before the error.
fn place_errors(claude: &Claude, conversation: &mut Conversation) {
    if !conversation.errors.is_empty() {
        let mut places: Vec<_> = conversation.parts.iter().map(|part| claude.thread.place(part.record)).collect();
        places.sort_unstable();
        for error in &mut conversation.errors {
            error.parts = places.partition_point(|&place| place < Some(error.parts));
        }
    }
}

/// Reads the request size from the first and from the last reply that reports one.
fn usage(claude: &Claude, conversation: &Conversation) -> Result<Usage> {
    let read = |reply: &RequestMessage| -> Result<Option<(Reading, Vec<usize>)>> {
        // A reply that a compaction has preserved still reports the size from before the compaction.
        let parts = conversation.parts[reply.parts.clone()].iter();
        let records: Vec<_> = parts
            .filter(|part| part.is_real_reply && !claude.thread.is_preserved(part.record))
            .map(|part| part.record)
            .collect();
        let Some(&last) = records.last() else { return Ok(None) };
        let tokens = claude.read(conversation.draft, last, |record| record.request_tokens())?;
        Ok(if tokens > 0 { Some((Reading { part: reply.parts.start, tokens }, records)) } else { None })
    };
    let mut usage = Usage::default();
    let mut replies = conversation.messages.iter().filter(|message| message.is_assistant);
    for reply in replies.by_ref() {
        if let Some((first, records)) = read(reply)? {
            usage = Usage { first: Some(first), last: Some(first), records, window: None };
            break;
        }
    }
    for reply in replies.rev() {
        if let Some((last, records)) = read(reply)? {
            (usage.last, usage.records) = (Some(last), records);
            break;
        }
    }
    Ok(usage)
}
