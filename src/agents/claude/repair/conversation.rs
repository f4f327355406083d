//! The conversation that a Claude Code transcript holds.

use super::ClaudeTranscript as Claude;
use crate::agents::claude::request::{self, Client};
use crate::agents::claude::{Entry, Form, Link, Record, RecordKind, Release};
use crate::agents::messages::{self, API};
use crate::conversation::{Cause, Conversation, Fill, Limit, Part, Reading, Refusal, Shape, Usage};
use crate::error::{Error, Result};
use crate::jsonl::{Draft, Kind, Parser, Value};
use crate::repair::{Mode, Options, Transcript};
use crate::rules;

/// A member that a repair adds to a saved error once it has dealt with its cause. Clients ignore it.
pub const ANSWERED: &str = "answeredByThreadmend";

pub fn build<'a>(claude: &'a Claude, draft: &'a Draft<'a>, options: &Options) -> Result<Conversation<'a>> {
    let Claude { outline, thread, .. } = claude;
    let mut conversation = Conversation::new(&API, draft, thread.live.len());
    if claude.mode != Mode::Scrub {
        conversation.refusals = refusals(claude, draft)?;
    }
    let caught = options.error.clone().map(|text| Refusal::caught(0, text));
    let current = || conversation.refusals.iter().filter(|refusal| refusal.is_current).chain(&caught);
    let has_error = |causes: &[Cause]| current().any(|refusal| causes.contains(&refusal.cause));
    // An error about unpaired calls or results shows that the client in use builds requests the old way.
    let is_old = thread.live.last().is_some_and(|&last| outline.entries[last].flags.release != Release::Current);
    let client =
        if is_old || has_error(&[Cause::ServerTool, Cause::UnansweredCall]) { Client::Old } else { Client::New };
    let with_blank_replies = has_error(&[Cause::EmptyContent, Cause::Thinking, Cause::UnsignedThinking]);
    let may_be_too_long =
        has_error(&[Cause::Over(Limit::Tokens)]) || options.limits.iter().any(|(limit, _)| *limit == Limit::Tokens);

    for message in request::messages(outline, thread, client, with_blank_replies) {
        for record in message.records.into_iter().filter(|&record| claude.is_examined(record)) {
            conversation.push(message.is_assistant, claude.part(record));
        }
    }
    conversation.is_foreign = messages::is_foreign(&conversation);
    place_refusals(claude, &mut conversation);
    if claude.mode == Mode::Scrub {
        add_poisoned_others(claude, &mut conversation, options);
    } else if may_be_too_long {
        conversation.usage = usage(claude, &conversation)?;
    }
    Ok(conversation)
}

impl Claude {
    fn part(&self, record: usize) -> Part<'_> {
        let entry = &self.outline.entries[record];
        // A queued string is wrapped in a reminder before it is sent, so it may be empty.
        let is_wrapped = entry.kind == RecordKind::Queued && entry.form == Form::Text;
        let is_blank = || !matches!(entry.slots[0].shape, Shape::Text { fill: Fill::Filled, .. });
        let is_message = matches!(entry.kind, RecordKind::User | RecordKind::Assistant);
        Part {
            record,
            extent: self.extent(record),
            slots: if is_wrapped && is_blank() { &[] } else { &entry.slots },
            first_slot: 0,
            is_real_reply: entry.is_real_reply(),
            is_message,
            is_removable: self.is_removable(record),
            is_anchor: is_message && self.thread.is_on_path(record),
            is_foreign: entry.flags.is_foreign,
            is_injected: entry.flags.is_meta,
            has_lone_surrogate: entry.has_lone_surrogate,
        }
    }

    /// A record can be removed only if it has a parent for its children to link to, and no compaction names it.
    pub(super) fn is_removable(&self, record: usize) -> bool {
        let has_heir = match self.thread.parent(record) {
            Some((Some(parent), link)) => link != Link::Summarised && self.outline.entries[parent].uuid.is_some(),
            _ => false,
        };
        has_heir && !self.thread.is_preserved(record)
    }

    /// A scrub leaves a damaged line as it is.
    pub(super) fn is_examined(&self, record: usize) -> bool {
        let line = self.outline.entries[record].line;
        self.mode != Mode::Scrub || self.outline.damage.binary_search_by_key(&line, |damage| damage.line).is_err()
    }

    pub(super) fn read<T>(&self, draft: &Draft, record: usize, take: impl FnOnce(&Record) -> T) -> Result<T> {
        let extent = self.extent(record);
        let json = draft.read(extent, 0..extent.len)?;
        Parser::default().parse(&json).map(|value| take(&Record::new(value))).ok_or(Error::FileChanged)
    }
}

/// Adds the poisoned records that are not sent, since the scrub promises to mend every record.
fn add_poisoned_others<'a>(claude: &'a Claude, conversation: &mut Conversation<'a>, options: &Options) {
    let mut is_in = vec![false; claude.outline.entries.len()];
    conversation.parts.iter().for_each(|part| is_in[part.record] = true);
    for (record, entry) in claude.outline.entries.iter().enumerate() {
        if !is_in[record] && is_poisoned(entry, options) && claude.is_examined(record) {
            conversation
                .push(entry.kind == RecordKind::Assistant, Part { is_real_reply: false, ..claude.part(record) });
        }
    }
}

pub fn is_poisoned(entry: &Entry, options: &Options) -> bool {
    let limits = API.limits.with_all(&options.limits);
    (entry.kind.is_conversation() || entry.kind == RecordKind::Mention)
        && entry.slots.iter().any(|slot| rules::concerns_scrub(&slot.shape, &limits))
}

/// The saved errors. Each one's `parts` holds its place in the live thread until `place_refusals` converts it.
fn refusals(claude: &Claude, draft: &Draft) -> Result<Vec<Refusal>> {
    let (entries, live) = (&claude.outline.entries, &claude.thread.live);
    let last_reply = live.iter().rposition(|&record| entries[record].is_real_reply());
    let mut refusals = Vec::new();
    for (place, &record) in
        live.iter().enumerate().filter(|&(_, &record)| entries[record].kind == RecordKind::SavedError)
    {
        let mut refusal = claude.read(draft, record, |error| refusal(error, record, entries[record].line, place))?;
        // A store is never written, so an error's cause is still there at every load, even after later replies.
        refusal.is_current = claude.mode == Mode::Store || Some(place) > last_reply;
        refusals.push(refusal);
    }
    Ok(refusals)
}

fn refusal(error: &Record, record: usize, line: u32, place: usize) -> Refusal {
    let [kind, api_error, details, params, answered] =
        error.value.pick(["error", "apiError", "errorDetails", "apiErrorParams", ANSWERED]);
    let shown = error.content.items().map(|block| block.get("text")).chain([error.content]);
    // The API's own words come first: they have the exact figures.
    let mut pieces: Vec<String> = Vec::new();
    for piece in [details, params.get("server_message")].into_iter().chain(shown).filter_map(Value::filled_text) {
        pieces.retain(|earlier| !piece.contains(earlier));
        pieces.extend(pieces.iter().all(|earlier| !earlier.contains(&piece)).then_some(piece));
    }
    let mut refusal = Refusal::saved(record, line, place, pieces.join("\n"), kind.is("invalid_request"));
    if ["authentication_failed", "billing_error", "rate_limit", "max_output_tokens"].iter().any(|other| kind.is(other))
    {
        refusal.cause = Cause::Unrelated;
    }
    refusal.is_marker =
        api_error.is("media_removed") || (details.kind() == Kind::String && refusal.cause.is_about_media());
    refusal.is_answered = answered.is_true();
    refusal
}

fn place_refusals(claude: &Claude, conversation: &mut Conversation) {
    if !conversation.refusals.is_empty() {
        let mut places: Vec<_> = conversation.parts.iter().map(|part| claude.thread.place(part.record)).collect();
        places.sort_unstable();
        for refusal in &mut conversation.refusals {
            refusal.parts = places.partition_point(|&place| place < Some(refusal.parts));
        }
    }
}

fn usage(claude: &Claude, conversation: &Conversation) -> Result<Usage> {
    // Replies after the refusal are ignored: in a store, they report the healed request's size, not the entries'.
    let end = conversation.current(Cause::Over(Limit::Tokens)).next().map_or(usize::MAX, |refusal| refusal.parts);
    let replies = conversation.messages.iter().filter(|message| message.is_assistant && message.parts.start < end);
    let read = |reply: &crate::conversation::Message| -> Result<Option<(Reading, Vec<usize>)>> {
        // A reply that a compaction has preserved still reports the size from before the compaction.
        let parts = conversation.parts[reply.parts.clone()].iter();
        let records: Vec<_> = parts
            .filter(|part| part.is_real_reply && !claude.thread.is_preserved(part.record))
            .map(|part| part.record)
            .collect();
        let Some(&last) = records.last() else { return Ok(None) };
        let tokens = claude.read(conversation.draft, last, |record| record.request_tokens())?;
        Ok((tokens > 0).then_some((Reading { part: reply.parts.start, tokens }, records)))
    };
    let first = replies.clone().find_map(|reply| read(reply).transpose()).transpose()?;
    let (last, records) =
        replies.rev().take_while(|_| first.is_some()).find_map(|reply| read(reply).transpose()).transpose()?.unzip();
    Ok(Usage { first: first.map(|(reading, _)| reading), last, records: records.unwrap_or_default(), window: None })
}
