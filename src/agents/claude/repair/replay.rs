//! A store is never written, so each load repairs it anew. It is repaired as it grew: up to each error in turn, as a load
//! at that time found it. So an error applies to what came before it, in the same way at every load, and the sizes that
//! later replies report are those of what is left.

use foldhash::HashSet;

use super::{ClaudeTranscript as Claude, errors};
use crate::agents::claude::RecordKind;
use crate::error::Result;
use crate::jsonl::Draft;
use crate::limits::Limit;
use crate::refusal::{Cause, Refusal};

/// How far two counts of one request can differ, by the reminders that a client adds.
const SLACK_TOKENS: u64 = 2000;

#[derive(Default)]
pub struct Replay {
    /// For each stretch but the last, the first record after it. The next stretch comes last.
    ends: Vec<usize>,
    /// The errors that only repeat an earlier one, or that a later request has proved wrong.
    pub void: HashSet<usize>,
}

/// An error, and the bytes of all the content before it.
type Sent = (Refusal, u64);

impl Replay {
    pub fn of(claude: &Claude, draft: &Draft) -> Result<Self> {
        let (live, mut replay) = (&claude.thread.live, Self::default());
        let (mut since_reply, mut bytes, mut accepted) = (Vec::<Sent>::new(), 0, None);
        for (place, &record) in live.iter().enumerate() {
            let entry = &claude.outline.entries[record];
            if entry.is_real_reply() {
                since_reply.clear();
            }
            if entry.kind != RecordKind::SavedError {
                bytes +=
                    entry.slots.iter().filter(|slot| !slot.is_nested).map(|slot| slot.span.len() as u64).sum::<u64>();
                continue;
            }
            let refusal = claude.read(draft, record, |error| errors::refusal(claude, error, record, place))?;
            if matches!(refusal.cause, Cause::Unrelated | Cause::Unknown) {
                continue;
            }
            let earlier = since_reply.iter().rfind(|(earlier, _)| earlier.cause == refusal.cause);
            let mut is_void = earlier.is_some_and(|earlier| may_repeat(earlier, &refusal, bytes));
            if refusal.cause == Cause::Over(Limit::Tokens) {
                let accepted = match &accepted {
                    Some(accepted) => accepted,
                    None => accepted.insert(Accepted::of(claude, draft)?),
                };
                is_void |= accepted.outgrows(place, &refusal);
            }
            let most_pictures = match refusal.cause {
                Cause::NoImages => Some(0),
                Cause::Over(Limit::Images) => refusal.figures.limit,
                _ => None,
            };
            is_void |= most_pictures.is_some_and(|most| pictures_accepted(claude, &live[place + 1..]) > most);
            if is_void {
                replay.void.insert(record);
            } else {
                replay.ends.extend(live.get(place + 1));
                since_reply.push((refusal, bytes));
            }
        }
        replay.ends.reverse();
        Ok(replay)
    }

    /// The live records of the present stretch, and of those before it.
    pub fn so_far<'a>(&self, claude: &'a Claude) -> &'a [usize] {
        let live = &claude.thread.live;
        &live[..self.ends.last().and_then(|&end| claude.thread.place(end)).unwrap_or(live.len())]
    }

    pub fn advance(&mut self) -> bool {
        self.ends.pop().is_some()
    }
}

/// Whether `later` can come from a client that stayed open, and so never loaded what `earlier` led to. Only a count of
/// tokens can show otherwise: that client's would have grown by what was added in between.
fn may_repeat((earlier, bytes_then): &Sent, later: &Refusal, bytes: u64) -> bool {
    let (Some(then), Some(now)) = (earlier.figures.count, later.figures.count) else { return true };
    let added = bytes - bytes_then;
    (then + added / 5).saturating_sub(SLACK_TOKENS) <= now && now <= then + added + SLACK_TOKENS
}

/// How many of the pictures among `records` a reply has answered, up to the next error.
fn pictures_accepted(claude: &Claude, records: &[usize]) -> u64 {
    let (mut sent, mut accepted) = (0, 0);
    for entry in records.iter().map(|&record| &claude.outline.entries[record]) {
        if entry.kind == RecordKind::SavedError {
            break;
        }
        sent += entry.slots.iter().filter(|slot| slot.shape.media().is_some_and(|media| media.is_image)).count() as u64;
        if entry.is_real_reply() {
            accepted = sent;
        }
    }
    accepted
}

/// By place in the live thread: the tokens of the last request that was accepted before it, and of the largest after.
struct Accepted(Vec<(u64, u64)>);

impl Accepted {
    fn of(claude: &Claude, draft: &Draft) -> Result<Self> {
        let (mut sizes, mut last) = (Vec::new(), 0);
        for &record in &claude.thread.live {
            let is_reply = claude.outline.entries[record].is_real_reply() && !claude.thread.is_preserved(record);
            let tokens = if is_reply { claude.read(draft, record, |reply| reply.request_tokens())? } else { 0 };
            sizes.push((last, tokens));
            if tokens > 0 {
                last = tokens;
            }
        }
        let mut largest = 0;
        for (_, tokens) in sizes.iter_mut().rev() {
            largest = largest.max(*tokens);
            *tokens = largest;
        }
        Ok(Self(sizes))
    }

    /// Whether the session has gone on in a larger window than the one that the overflow at `place` shows.
    fn outgrows(&self, place: usize, overflow: &Refusal) -> bool {
        let (before, largest_after) = self.0[place];
        // With no limit named, the window was little more than what it had just taken.
        let window = overflow.figures.limit.unwrap_or(if before > 0 { before + before / 4 } else { u64::MAX });
        largest_after > window
    }
}
