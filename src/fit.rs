//! Decides what to cut from a conversation so that it fits a token budget. The least valuable content is cut first, and
//! cutting stops as soon as the rest fits.
//!
//! This module sees only the size and priority of each piece, so both repair and import can use it. `text` has the
//! helpers with which they then shorten the content.

mod text;

pub use text::{abbreviate, clip, head, shortened_input};

/// The highest rate at which current models count text: one token for 2.1 bytes. For older models it is 2.85 bytes.
pub const TOKENS_PER_BYTE: f64 = 1.0 / 2.1;
/// The tokens assumed for a system prompt and its tools, when no figure is known.
pub const USUAL_OVERHEAD: u64 = 20_000;
/// The tokens assumed for an image of unknown size: what current models charge for 1920 by 1080 pixels.
pub const IMAGE_OF_UNKNOWN_SIZE: u64 = 2691;
/// The number of bytes of a replaced text that its placeholder keeps as a preview.
pub const PREVIEW_BYTES: usize = 160;
/// The tools with which Claude Code and Codex ask the user a question.
pub const QUESTION_TOOLS: [&str; 2] = ["AskUserQuestion", "request_user_input"];
/// The tokens of one placeholder, with a typical path and a preview.
const PLACEHOLDER_TOKENS: u64 = 220;
/// The fewest tokens that a clipped prompt or reply keeps, which is enough for its opening and its conclusion.
const SHORTEST_CLIP: u64 = 220;
/// Claude Code compacts on the next turn if fewer tokens than this are free in the window.
const MIN_FREE_TOKENS: u64 = 33_000;

/// The kind of content in a piece, which decides how early it is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutPriority {
    /// A tool's output or an image, which the model can usually fetch again.
    Result,
    /// A tool call's input.
    Input,
    /// A thinking block. If `is_bound` is true, any earlier cut invalidates its signature, so that cut removes it too.
    Thinking { is_bound: bool },
    /// Text that the client added to a user message, such as a skill's instructions.
    Injected,
    /// The text of a reply.
    Prose,
    /// A prompt that the user typed, or a summary.
    Typed,
    /// The user's answer inside a tool result. Its round is kept for as long as old prompts are.
    Answer,
    /// Content that is removed only with its whole round, such as the JSON around a message.
    Fixed,
    /// Content that is never cut, and whose round is never removed.
    Kept,
}

impl CutPriority {
    /// Returns whether the piece is a prompt, an answer from the user or the text of a reply.
    pub fn is_dialogue(self) -> bool {
        matches!(self, Self::Typed | Self::Answer | Self::Prose)
    }
}

/// A unit of the conversation that can be cut by itself, usually one content block.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub priority: CutPriority,
    pub tokens: u64,
    /// The number of the piece's round, counted in order. A round is either a prompt, or a reply with its tool results.
    pub round: usize,
    /// The piece's round is a prompt rather than a reply.
    pub is_in_prompt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Keep,
    /// The piece is replaced with a placeholder.
    Placeholder,
    /// The piece's start and end are kept, in about this many tokens.
    Clip(u64),
    /// The piece is removed with its whole round.
    Round,
}

impl Cut {
    /// Returns the number of bytes that this cut keeps of a text with `rate` tokens per byte.
    #[expect(clippy::cast_precision_loss, clippy::cast_sign_loss, reason = "an estimate of positive numbers")]
    pub fn kept_bytes(self, rate: f64) -> usize {
        if let Self::Clip(tokens) = self { (tokens as f64 / rate * 0.9) as usize } else { PREVIEW_BYTES }
    }
}

/// Returns the tokens that a conversation may use in `window`, after `overhead` for the system prompt and the tools.
/// The budget leaves room for further turns, and a margin because sizes are estimates.
pub fn budget(window: u64, overhead: u64) -> u64 {
    (window.saturating_sub(overhead) - room(window, overhead)) / 100 * 92
}

/// Returns the tokens of `window` to leave free for further turns.
pub fn room(window: u64, overhead: u64) -> u64 {
    let available = window.saturating_sub(overhead);
    if window >= 3 * MIN_FREE_TOKENS { MIN_FREE_TOKENS.min(available / 2) } else { available / 6 }
}

/// Returns a cut for each piece, and the tokens that remain. They exceed `budget` only if nothing more can be cut.
pub fn cuts(pieces: &[Piece], budget: u64) -> (Vec<Cut>, u64) {
    let fitting = Fitting::new(pieces, budget, PLACEHOLDER_TOKENS);
    (fitting.cuts, fitting.total)
}

/// The cuts chosen for a list of pieces.
pub struct Fitting<'a> {
    pieces: &'a [Piece],
    pub cuts: Vec<Cut>,
    /// The tokens left after the cuts so far.
    pub total: u64,
    budget: u64,
    placeholder_tokens: u64,
    first_cut: usize,
    /// The round of the latest prompt, which the user is waiting to have answered.
    latest_prompt: Option<usize>,
}

impl<'a> Fitting<'a> {
    /// Chooses the cuts, in the steps that docs/too-long.md lists. A step does nothing once the conversation fits.
    pub fn new(pieces: &'a [Piece], budget: u64, placeholder_tokens: u64) -> Self {
        let mut fitting = Self {
            pieces,
            cuts: vec![Cut::Keep; pieces.len()],
            total: pieces.iter().map(|piece| piece.tokens).sum(),
            budget,
            placeholder_tokens,
            first_cut: pieces.len(),
            latest_prompt: pieces.iter().rfind(|piece| piece.priority == CutPriority::Typed).map(|piece| piece.round),
        };
        fitting.shorten_oversized();
        fitting.cut_old_content();
        fitting.cut_recent_content();
        fitting
    }

    /// Shortens each piece that nearly fills the budget by itself. This comes first, so that other pieces are not cut
    /// needlessly.
    fn shorten_oversized(&mut self) {
        let oversized: Vec<_> =
            (0..self.pieces.len()).filter(|&index| self.size(index) > self.budget / 10 * 9).collect();
        let (latest, others): (Vec<_>, Vec<_>) = oversized.into_iter().partition(|&index| self.is_latest_prompt(index));
        for index in others {
            match self.pieces[index].priority {
                CutPriority::Typed => self.clip_as_needed(index, self.budget / 8),
                _ => self.shorten(index, self.budget / 8),
            }
        }
        for index in latest {
            if self.size(index) <= self.budget / 50 * 49 {
                continue;
            }
            // The latest prompt must be clipped anyway, so leave room for other prompts and replies and for recent tool
            // results.
            let is_other_dialogue = |&other: &usize| other != index && self.pieces[other].priority.is_dialogue();
            let dialogue: u64 = (0..self.pieces.len()).filter(is_other_dialogue).map(|other| self.size(other)).sum();
            self.clip_as_needed(index, (self.budget / 4 * 3).saturating_sub(dialogue).max(self.budget / 2));
        }
    }

    fn cut_old_content(&mut self) {
        let pieces = self.pieces;
        let last_round = self.last_round();
        let recent = self.start_of_recent();
        let newest_results = self.start_of_newest_results();
        let old = newest_results.min(pieces.partition_point(|piece| piece.round < last_round));
        let is_input_or_thinking = |priority| matches!(priority, CutPriority::Input | CutPriority::Thinking { .. });
        self.replace_all(newest_results, |priority| priority == CutPriority::Result);
        self.replace_all(old, is_input_or_thinking);
        self.replace_all(pieces.len(), is_input_or_thinking);
        self.replace_all(old, |priority| priority == CutPriority::Injected);
        self.clip_all(old.min(recent), CutPriority::Prose, SHORTEST_CLIP);
        // Prompts are only about 1% of a typical session, so they are kept when their replies are removed, unless they
        // fill half the budget.
        let newest_round = pieces.get(newest_results).map_or(last_round, |piece| piece.round);
        let prompts_fit = self.clip_long_prompts(newest_round, self.budget / 2);
        self.drop_rounds(newest_round, !prompts_fit);
    }

    fn cut_recent_content(&mut self) {
        let all = self.pieces.len();
        let last_round = self.last_round();
        self.clip_all(all, CutPriority::Result, 0);
        self.clip_all(all, CutPriority::Injected, 0);
        self.clip_all(all, CutPriority::Prose, SHORTEST_CLIP);
        self.drop_rounds(last_round, false);
        self.clip_all(all, CutPriority::Answer, SHORTEST_CLIP);
        self.clip_long_prompts(last_round, 0);
        self.drop_rounds(last_round, true);
        let mut rest: Vec<_> = (0..all).collect();
        rest.sort_by_key(|&index| (self.is_latest_prompt(index), std::cmp::Reverse(self.size(index))));
        for index in rest {
            self.clip_as_needed(index, if self.is_latest_prompt(index) { SHORTEST_CLIP } else { 0 });
        }
    }

    /// Returns a piece's tokens after its cut.
    pub fn size(&self, index: usize) -> u64 {
        let piece = self.pieces[index];
        match self.cuts[index] {
            Cut::Keep => piece.tokens,
            Cut::Placeholder if matches!(piece.priority, CutPriority::Thinking { .. }) => 0,
            Cut::Placeholder => self.placeholder_tokens,
            Cut::Clip(tokens) => tokens + self.placeholder_tokens,
            Cut::Round => 0,
        }
    }

    fn fits(&self) -> bool {
        self.total <= self.budget
    }

    fn last_round(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.round)
    }

    fn is_latest_prompt(&self, index: usize) -> bool {
        self.pieces[index].priority == CutPriority::Typed && Some(self.pieces[index].round) == self.latest_prompt
    }

    /// Records a cut and updates the total. Later thinking whose signature the cut invalidates is removed too.
    fn set(&mut self, index: usize, cut: Cut) {
        self.total -= self.size(index);
        self.cuts[index] = cut;
        self.total += self.size(index);
        let first_before = self.first_cut;
        self.first_cut = first_before.min(index);
        for later in index + 1..first_before {
            if self.pieces[later].priority == (CutPriority::Thinking { is_bound: true })
                && self.cuts[later] == Cut::Keep
            {
                self.total -= self.size(later);
                self.cuts[later] = Cut::Placeholder;
            }
        }
    }

    /// Returns whether a cut to `tokens` is needed and saves enough. The margin keeps a placeholder from being cut
    /// again.
    fn is_worth_cutting(&self, index: usize, tokens: u64) -> bool {
        !self.fits() && self.size(index) > tokens + self.placeholder_tokens * 3 / 2
    }

    fn replace(&mut self, index: usize) {
        let needs_no_placeholder = matches!(self.pieces[index].priority, CutPriority::Thinking { .. });
        if self.is_worth_cutting(index, 0) || (needs_no_placeholder && !self.fits() && self.cuts[index] == Cut::Keep) {
            self.set(index, Cut::Placeholder);
        }
    }

    fn replace_all(&mut self, end: usize, is_wanted: impl Fn(CutPriority) -> bool) {
        for index in 0..end {
            if self.cuts[index] == Cut::Keep && is_wanted(self.pieces[index].priority) {
                self.replace(index);
            }
        }
    }

    /// Clips a text to `tokens`. A tool input or thinking cannot be clipped, and is replaced instead.
    fn shorten(&mut self, index: usize, tokens: u64) {
        match self.pieces[index].priority {
            CutPriority::Fixed | CutPriority::Kept => {}
            CutPriority::Input | CutPriority::Thinking { .. } => self.replace(index),
            _ if tokens == 0 => self.replace(index),
            _ if self.is_worth_cutting(index, tokens) => self.set(index, Cut::Clip(tokens)),
            _ => {}
        }
    }

    /// Clips a piece just enough for the conversation to fit, but keeps at least `least` tokens.
    fn clip_as_needed(&mut self, index: usize, least: u64) {
        let excess = self.total.saturating_sub(self.budget).max(self.placeholder_tokens);
        self.shorten(index, self.size(index).saturating_sub(excess + self.placeholder_tokens).max(least));
    }

    fn clip_all(&mut self, end: usize, priority: CutPriority, least: u64) {
        for index in 0..end {
            if self.pieces[index].priority == priority {
                self.clip_as_needed(index, least);
            }
        }
    }

    /// Clips the longest prompts before round `end` until those prompts total at most `share` tokens, and returns
    /// whether they do. Long prompts are usually pastes and notifications, so they are cut to protect the short ones,
    /// which are instructions.
    fn clip_long_prompts(&mut self, end: usize, share: u64) -> bool {
        let is_old_prompt = |&index: &usize| {
            let Piece { is_in_prompt, round, .. } = self.pieces[index];
            is_in_prompt && round < end && Some(round) != self.latest_prompt
        };
        let prompts: Vec<_> = (0..self.pieces.len()).filter(is_old_prompt).collect();
        let mut size: u64 = prompts.iter().map(|&index| self.size(index)).sum();
        let mut longest = self.budget / 20 * 9;
        while longest >= SHORTEST_CLIP {
            for &index in &prompts {
                if size > share {
                    size -= self.size(index);
                    self.clip_as_needed(index, longest);
                    size += self.size(index);
                }
            }
            longest /= 2;
        }
        size <= share
    }

    /// Returns the index of the first recent piece. The recent pieces are the last ones that fit in a third of the
    /// budget.
    fn start_of_recent(&self) -> usize {
        let mut kept = 0;
        for index in (0..self.pieces.len()).rev() {
            kept += self.size(index);
            if kept > self.budget / 3 {
                return index + 1;
            }
        }
        0
    }

    /// Returns the index of the first recent tool result. The last result counts as recent whatever its own size.
    fn start_of_newest_results(&self) -> usize {
        let all = self.pieces.len();
        let recent = self.start_of_recent();
        let is_result = |&index: &usize| self.pieces[index].priority == CutPriority::Result;
        let is_within_budget =
            |&last: &usize| (last + 1..all).map(|index| self.size(index)).sum::<u64>() <= self.budget;
        (recent..all).find(is_result).or_else(|| (0..recent).rfind(is_result).filter(is_within_budget)).unwrap_or(all)
    }

    /// Drops the rounds before `end`, oldest first.
    fn drop_rounds(&mut self, end: usize, with_prompts: bool) {
        let mut start = 0;
        for round in self.pieces.chunk_by(|first, second| first.round == second.round) {
            let Piece { round: number, is_in_prompt, .. } = round[0];
            if self.fits() || number >= end {
                return;
            }
            let stays =
                Some(number) == self.latest_prompt || round.iter().any(|piece| piece.priority == CutPriority::Kept);
            let is_typed = is_in_prompt || round.iter().any(|piece| piece.priority == CutPriority::Answer);
            if !stays && (with_prompts || !is_typed) {
                for index in start..start + round.len() {
                    self.set(index, Cut::Round);
                }
            }
            start += round.len();
        }
    }
}

/// Converts `bytes` to tokens, at `rate` tokens per byte.
#[expect(clippy::cast_precision_loss, clippy::cast_sign_loss, reason = "an estimate of positive numbers")]
pub fn tokens(bytes: u64, rate: f64) -> u64 {
    (bytes as f64 * rate).ceil() as u64
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each round is a prompt of 100 tokens, then a reply with an input and a result of the given sizes.
    fn session(rounds: &[(u64, u64, u64)]) -> Vec<Piece> {
        let round = |(index, &(prose, input, result)): (usize, &(u64, u64, u64))| {
            let piece = |priority, tokens| Piece { priority, tokens, round: index * 2 + 1, is_in_prompt: false };
            let prompt = Piece { priority: CutPriority::Typed, tokens: 100, round: index * 2, is_in_prompt: true };
            [
                prompt,
                piece(CutPriority::Prose, prose),
                piece(CutPriority::Input, input),
                piece(CutPriority::Result, result),
            ]
        };
        rounds.iter().enumerate().flat_map(round).collect()
    }

    fn cut_pieces(rounds: &[(u64, u64, u64)], budget: u64) -> Vec<(usize, Cut)> {
        cuts(&session(rounds), budget).0.into_iter().enumerate().filter(|(_, cut)| *cut != Cut::Keep).collect()
    }

    #[test]
    fn the_oldest_results_are_cut_first_and_only_as_needed() {
        assert_eq!(cut_pieces(&[(10, 1000, 5000); 10], 52_000), [(3, Cut::Placeholder), (7, Cut::Placeholder)]);
    }

    #[test]
    fn old_inputs_are_cut_before_the_newest_results() {
        let cut = cut_pieces(&[(10, 9000, 1000); 10], 85_000);
        assert_eq!(cut.iter().filter(|(index, _)| index % 4 == 2).count(), 2);
        assert!(cut.iter().all(|&(index, _)| index < 32));
    }

    #[test]
    fn only_an_oversized_piece_is_cut() {
        assert_eq!(cut_pieces(&[(10, 10, 5000), (10, 10, 900_000)], 80_000), [(7, Cut::Clip(10_000))]);
    }

    #[test]
    fn a_long_reply_is_clipped_before_any_is_removed() {
        assert_eq!(cut_pieces(&[(5000, 10, 10); 10], 47_000), [(1, Cut::Clip(580))]);
    }

    #[test]
    fn old_replies_are_removed_last_and_their_prompts_stay() {
        assert_eq!(cut_pieces(&[(300, 10, 10); 10], 4000), [1, 2, 3].map(|index| (index, Cut::Round)));
    }

    #[test]
    fn the_result_that_follows_the_newest_prompt_is_clipped_in_its_place() {
        let mut pieces = session(&[(10, 10, 70_000)]);
        pieces[0].tokens = 95_000;
        assert_eq!(cuts(&pieces, 100_000).0, [Cut::Keep, Cut::Keep, Cut::Keep, Cut::Clip(4760)]);
    }

    fn prompt(priority: CutPriority, tokens: u64, round: usize) -> Piece {
        Piece { priority, tokens, round, is_in_prompt: true }
    }

    #[test]
    fn a_short_instruction_outlasts_injected_text_and_long_pastes() {
        for priority in [CutPriority::Injected, CutPriority::Typed] {
            let long = (1..11).map(|round| prompt(priority, 20_000, round));
            let pieces: Vec<_> = [prompt(CutPriority::Typed, 20, 0)].into_iter().chain(long).collect();
            let (cuts, left) = cuts(&pieces, 100_000);
            assert!(cuts[0] == Cut::Keep && !cuts.contains(&Cut::Round) && left <= 100_000, "{cuts:?}");
        }
    }

    #[test]
    fn injected_text_is_cut_before_a_paste() {
        let pieces = [
            prompt(CutPriority::Typed, 30_000, 0),
            prompt(CutPriority::Injected, 30_000, 1),
            prompt(CutPriority::Typed, 9, 2),
        ];
        assert_eq!(cuts(&pieces, 50_000).0, [Cut::Keep, Cut::Placeholder, Cut::Keep]);
    }

    #[test]
    fn the_newest_prompt_stays_whole_if_it_can_and_else_keeps_at_least_half_the_budget() {
        let with_prompt =
            |tokens| [session(&[(10, 10, 9000); 10]), vec![prompt(CutPriority::Typed, tokens, 20)]].concat();
        assert_eq!(cuts(&with_prompt(95_000), 100_000).0.pop(), Some(Cut::Keep));
        assert_eq!(cuts(&with_prompt(300_000), 100_000).0.pop(), Some(Cut::Clip(73_900)));
    }

    proptest! {
        #![proptest_config(crate::invariants::seeded(500))]

        #[test]
        fn any_session_fits(rounds in vec((0..9000u64, 0..9000u64, 0..90_000u64), 1..40), budget in 2000..200_000u64) {
            let pieces = session(&rounds);
            let (cuts, left) = cuts(&pieces, budget);
            prop_assert!(left <= budget, "{left} tokens");
            prop_assert_eq!(cuts[pieces.len() - 4], Cut::Keep, "the newest prompt");
            let fits_as_it_is = pieces.iter().map(|piece| piece.tokens).sum::<u64>() <= budget;
            prop_assert_eq!(cuts.iter().all(|cut| *cut == Cut::Keep), fits_as_it_is);
        }
    }
}
