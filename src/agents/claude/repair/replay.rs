//! Repeats earlier repairs for a session store. We never write to a store, so each load must redo the repairs of
//! earlier loads.
//!
//! The thread is therefore repaired in stretches, in the order in which it grew. Each stretch ends at an error, and is
//! repaired as it was by the first load after that error. So an error has the same effect on the earlier history at
//! every load, and the token counts in later replies match the repaired history.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::{ClaudeTranscript as Claude, errors};
use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::error::Result;
use crate::jsonl::Draft;
use crate::limits::Limit;

/// How much two token counts of the same request can differ, because of the reminders that a client adds.
const SLACK_TOKENS: u64 = 2000;
/// Each stretch costs a pass over the thread. Beyond this many, the oldest are joined, so that a load takes linear
/// time.
const MAX_STRETCHES: usize = 16;

/// The state of a replay. Each error is identified by the outline index of its record.
#[derive(Default)]
pub struct StoreReplay {
    /// The stretches that are still to be repaired. After them, the whole thread is repaired once more.
    stretches: VecDeque<Stretch>,
    /// The errors that may come from a client that stayed open, and so never loaded the repair of an earlier error.
    repeats: HashSet<usize>,
    /// The errors whose limit a later accepted request exceeded, which shows that the session has moved to another
    /// model.
    disproved: HashSet<usize>,
}

#[derive(Default)]
struct Stretch {
    errors: HashSet<usize>,
    /// The record after the last error, if there is one.
    end: Option<usize>,
}

impl StoreReplay {
    pub fn new(claude: &Claude, draft: &Draft) -> Result<Self> {
        let mut replay = Self::default();
        let live = &claude.thread.live;
        if !live.iter().any(|&record| errors::is_error(claude.entry(record))) {
            return Ok(replay);
        }
        let sizes = Sizes::new(claude, draft)?;
        let mut start = 0;
        // The errors between two replies are judged together, because a load at that time saw no other active error.
        for run in live.split(|&record| claude.entry(record).is_real_reply()) {
            let errors = errors::read(claude, draft, start..start + run.len(), Vec::new())?;
            replay.add_run(claude, &sizes, &errors);
            start += run.len() + 1;
        }
        while replay.stretches.len() > MAX_STRETCHES {
            replay.join_with_next(0);
        }
        Ok(replay)
    }

    /// Adds a stretch for each active error in `errors`, which all occurred between the same two replies.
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

    /// Returns the live records up to the end of the current stretch.
    pub fn so_far<'a>(&self, claude: &'a Claude) -> &'a [usize] {
        let live = &claude.thread.live;
        let end = self.stretches.front().and_then(|stretch| claude.thread.place(stretch.end?));
        &live[..end.unwrap_or(live.len())]
    }

    /// Gives the errors the statuses that they had at the load that the current stretch repeats.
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

    /// Moves on to the next stretch. Returns false if there was no stretch left.
    pub fn advance(&mut self) -> bool {
        self.stretches.pop_front().is_some()
    }
}

/// Returns whether the API later accepted a request that breaks the limit in `error`.
fn is_disproved(claude: &Claude, sizes: &Sizes, error: &ApiError) -> bool {
    let most_images = match (error.cause, error.figures.limit) {
        (Cause::Over(Limit::Tokens), _) => return sizes.outgrows(error),
        (Cause::NoImages, _) => 0,
        (Cause::Over(Limit::Images), Some(limit)) => limit,
        _ => return false,
    };
    images_accepted(claude, &claude.thread.live[error.parts + 1..]) > most_images
}

/// Counts the images in `records` that a reply has answered before the next error.
fn images_accepted(claude: &Claude, records: &[usize]) -> u64 {
    let mut sent = 0;
    let mut accepted = 0;
    for entry in records.iter().map(|&record| claude.entry(record)) {
        if errors::is_error(entry) {
            break;
        }
        sent += entry.slots.iter().filter(|slot| slot.shape.is_image()).count() as u64;
        if entry.is_real_reply() {
            accepted = sent;
        }
    }
    accepted
}

/// The size of the thread at each of its records.
struct Sizes(Vec<SizeAtRecord>);

#[derive(Clone, Copy, Default)]
struct SizeAtRecord {
    /// The bytes of all the content up to here.
    bytes: u64,
    /// The tokens of the last request that the API accepted up to here.
    last_accepted: u64,
    /// The tokens of the largest request that the API accepted from here on.
    largest_later: u64,
}

impl Sizes {
    fn new(claude: &Claude, draft: &Draft) -> Result<Self> {
        let mut sizes = Vec::new();
        let mut size = SizeAtRecord::default();
        for &record in &claude.thread.live {
            let entry = claude.entry(record);
            let is_reply = entry.is_real_reply() && !claude.thread.is_preserved(record);
            let tokens = if is_reply { claude.read(draft, record, |reply| reply.request_tokens())? } else { 0 };
            if !errors::is_error(entry) {
                let blocks = entry.slots.iter().filter(|slot| !slot.is_nested);
                size.bytes += blocks.map(|slot| slot.span.len() as u64).sum::<u64>();
            }
            if tokens > 0 {
                size.last_accepted = tokens;
            }
            sizes.push(SizeAtRecord { largest_later: tokens, ..size });
        }
        let mut largest = 0;
        for size in sizes.iter_mut().rev() {
            largest = largest.max(size.largest_later);
            size.largest_later = largest;
        }
        Ok(Self(sizes))
    }

    /// Returns whether the session later continued with a larger context window than the one that `overflow` reports.
    fn outgrows(&self, overflow: &ApiError) -> bool {
        let SizeAtRecord { last_accepted, largest_later, .. } = self.0[overflow.parts];
        // If the error names no limit, we assume that the window was a quarter larger than the last accepted request.
        let guess = if last_accepted > 0 { last_accepted + last_accepted / 4 } else { u64::MAX };
        largest_later > overflow.figures.limit.unwrap_or(guess)
    }

    /// Returns whether `later` can come from a client that never loaded the repair of `earlier`. Only token counts can
    /// rule that out, because such a client's count would have grown by about what was added between the two errors.
    fn may_repeat(&self, earlier: &ApiError, later: &ApiError) -> bool {
        let (Some(then), Some(now)) = (earlier.figures.count, later.figures.count) else { return true };
        let added = self.0[later.parts].bytes - self.0[earlier.parts].bytes;
        (then + added / 5).saturating_sub(SLACK_TOKENS) <= now && now <= then + added + SLACK_TOKENS
    }
}
