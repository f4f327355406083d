//! A store is never written, so each load must repeat the repairs of earlier loads.
//!
//! The thread is therefore repaired in stretches, as it grew. Each stretch ends at an error, and is repaired as the
//! load after that error found it. So an error applies to what came before it in the same way at every load, and the
//! sizes that later replies report are those of the repaired history.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::{ClaudeTranscript as Claude, errors};
use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::error::Result;
use crate::jsonl::Draft;
use crate::limits::Limit;

/// How far two counts of one request can differ, by the reminders that a client adds.
const SLACK_TOKENS: u64 = 2000;
/// Each stretch costs a pass over the thread. Beyond this many, the oldest are joined, which keeps a load linear.
const MOST_STRETCHES: usize = 16;

/// Errors are named by their records.
#[derive(Default)]
pub struct Replay {
    /// The stretches that are still to be repaired. After them, the whole thread is repaired once more.
    stretches: VecDeque<Stretch>,
    /// The errors that may come from a client that stayed open, and so never loaded the repair of an earlier error.
    repeats: HashSet<usize>,
    /// The errors after which the API accepted more than they allowed, so the session has moved to another model.
    disproved: HashSet<usize>,
}

#[derive(Default)]
struct Stretch {
    errors: HashSet<usize>,
    /// The record after the last error, if there is one.
    end: Option<usize>,
}

impl Replay {
    pub fn new(claude: &Claude, draft: &Draft) -> Result<Self> {
        let mut replay = Self::default();
        let live = &claude.thread.live;
        if !live.iter().any(|&record| errors::is_error(&claude.outline.entries[record])) {
            return Ok(replay);
        }
        let sizes = Sizes::new(claude, draft)?;
        let mut start = 0;
        // A load between two replies saw only the errors since the first of them.
        for run in live.split(|&record| claude.outline.entries[record].is_real_reply()) {
            let errors = errors::read(claude, draft, start..start + run.len(), Vec::new())?;
            replay.add_run(claude, &sizes, &errors);
            start += run.len() + 1;
        }
        while replay.stretches.len() > MOST_STRETCHES {
            replay.join_with_next(0);
        }
        Ok(replay)
    }

    fn add_run(&mut self, claude: &Claude, sizes: &Sizes, errors: &[ApiError]) {
        let live = &claude.thread.live;
        let mut newest_by_cause: HashMap<Cause, &ApiError> = HashMap::default();
        for error in errors.iter().filter(|error| error.is_active() && error.cause.is_known()) {
            let record = live[error.parts];
            if is_disproved(claude, sizes, error) {
                self.disproved.insert(record);
                continue;
            }
            let end = live.get(error.parts + 1).copied();
            self.stretches.push_back(Stretch { errors: HashSet::from_iter([record]), end });
            let earlier = newest_by_cause.insert(error.cause, error);
            // A repeat only extends the earlier error's stretch, so that one repair covers what was added in between.
            if let Some(earlier) = earlier.filter(|earlier| sizes.may_repeat(earlier, error)) {
                self.repeats.insert(record);
                while self.stretches.back().is_some_and(|last| !last.errors.contains(&live[earlier.parts])) {
                    self.join_with_next(self.stretches.len() - 2);
                }
            }
        }
    }

    fn join_with_next(&mut self, index: usize) {
        let next = self.stretches.remove(index + 1).unwrap_or_default();
        self.stretches[index].errors.extend(next.errors);
        self.stretches[index].end = next.end;
    }

    /// The live records of the present stretch, and of those before it.
    pub fn so_far<'a>(&self, claude: &'a Claude) -> &'a [usize] {
        let live = &claude.thread.live;
        let end = self.stretches.front().and_then(|stretch| claude.thread.place(stretch.end?));
        &live[..end.unwrap_or(live.len())]
    }

    /// Gives the errors the statuses that they had at the load which the present stretch stands for.
    pub fn adjust_statuses(&self, errors: &mut [ApiError]) {
        for error in errors {
            let Some((record, _)) = error.saved else { continue };
            if self.stretches.front().is_some_and(|stretch| stretch.errors.contains(&record)) {
                error.status = ErrorStatus::Active;
            } else if self.disproved.contains(&record) {
                error.status = ErrorStatus::Past;
            } else if self.repeats.contains(&record) && error.status == ErrorStatus::Handled {
                error.status = ErrorStatus::Repeated;
            }
        }
    }

    pub fn advance(&mut self) -> bool {
        self.stretches.pop_front().is_some()
    }
}

fn is_disproved(claude: &Claude, sizes: &Sizes, error: &ApiError) -> bool {
    let most_images = match (error.cause, error.figures.limit) {
        (Cause::Over(Limit::Tokens), _) => return sizes.outgrows(error),
        (Cause::NoImages, _) => 0,
        (Cause::Over(Limit::Images), Some(limit)) => limit,
        _ => return false,
    };
    images_accepted(claude, &claude.thread.live[error.parts + 1..]) > most_images
}

/// How many of the images among `records` a reply has answered, up to the next error.
fn images_accepted(claude: &Claude, records: &[usize]) -> u64 {
    let mut sent = 0;
    let mut accepted = 0;
    for entry in records.iter().map(|&record| &claude.outline.entries[record]) {
        if errors::is_error(entry) {
            break;
        }
        sent += entry.slots.iter().filter(|slot| slot.shape.media().is_some_and(|media| media.is_image)).count() as u64;
        if entry.is_real_reply() {
            accepted = sent;
        }
    }
    accepted
}

/// The thread's size at each place in it.
struct Sizes(Vec<Size>);

#[derive(Clone, Copy, Default)]
struct Size {
    /// The bytes of all the content up to here.
    bytes: u64,
    /// The tokens of the last request that was accepted up to here, and of the largest one from here on.
    last_accepted: u64,
    largest_later: u64,
}

impl Sizes {
    fn new(claude: &Claude, draft: &Draft) -> Result<Self> {
        let mut sizes = Vec::new();
        let mut size = Size::default();
        for &record in &claude.thread.live {
            let entry = &claude.outline.entries[record];
            let is_reply = entry.is_real_reply() && !claude.thread.is_preserved(record);
            let tokens = if is_reply { claude.read(draft, record, |reply| reply.request_tokens())? } else { 0 };
            if !errors::is_error(entry) {
                let blocks = entry.slots.iter().filter(|slot| !slot.is_nested);
                size.bytes += blocks.map(|slot| slot.span.len() as u64).sum::<u64>();
            }
            if tokens > 0 {
                size.last_accepted = tokens;
            }
            sizes.push(Size { largest_later: tokens, ..size });
        }
        let mut largest = 0;
        for size in sizes.iter_mut().rev() {
            largest = largest.max(size.largest_later);
            size.largest_later = largest;
        }
        Ok(Self(sizes))
    }

    /// Whether the session has gone on in a larger window than the one that `overflow` shows.
    fn outgrows(&self, overflow: &ApiError) -> bool {
        let Size { last_accepted, largest_later, .. } = self.0[overflow.parts];
        // With no limit named, the window was little more than what it had just accepted.
        let guess = if last_accepted > 0 { last_accepted + last_accepted / 4 } else { u64::MAX };
        largest_later > overflow.figures.limit.unwrap_or(guess)
    }

    /// Whether `later` can come from a client that never loaded the repair of `earlier`. Only a count of tokens can
    /// show otherwise, because that client's count would have grown by what was added in between.
    fn may_repeat(&self, earlier: &ApiError, later: &ApiError) -> bool {
        let (Some(then), Some(now)) = (earlier.figures.count, later.figures.count) else { return true };
        let added = self.0[later.parts].bytes - self.0[earlier.parts].bytes;
        (then + added / 5).saturating_sub(SLACK_TOKENS) <= now && now <= then + added + SLACK_TOKENS
    }
}
