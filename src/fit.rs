//! Decides what a conversation gives up to fit a budget of tokens. It sees only sizes, so a repair and an import use
//! it alike. The least valuable goes first, and it stops as soon as the rest fits.

use crate::jsonl::{Kind as JsonKind, Parser, Value, quote};

/// The most that today's models charge for text: a token for 2.1 bytes. Older ones take 2.85.
pub const TOKENS_PER_BYTE: f64 = 1.0 / 2.1;
/// The tokens assumed for a system prompt and its tools, when no figure is known.
pub const USUAL_OVERHEAD: u64 = 20_000;
pub const PICTURE_OF_UNKNOWN_SIZE: u64 = 1568;
/// How much of a replaced text its note keeps as a preview.
const PREVIEW_BYTES: usize = 160;
/// What the note for one piece costs, with a path and a preview.
const NOTE_TOKENS: u64 = 220;
/// With less room than this below the window, Claude Code compacts on the next turn.
const ROOM_TO_GO_ON: u64 = 33_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worth {
    /// A tool's output or a picture, which the model can usually fetch again.
    Result,
    Input,
    /// `is_bound`: any cut before this thinking invalidates its signature, so it is removed along with that cut.
    Thinking {
        is_bound: bool,
    },
    /// Text that the client sent in the user's name, such as a skill's.
    Injected,
    /// What the model said.
    Prose,
    /// What a person typed, or a summary.
    Typed,
    /// Envelopes, and anything else that is removed only with its whole round.
    Fixed,
}

#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub worth: Worth,
    pub tokens: u64,
    /// A round is a prompt, or a reply with its results. They are numbered in order.
    pub round: usize,
    /// Its round is a prompt.
    pub is_in_prompt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Keep,
    /// The piece is replaced with a note.
    Note,
    /// The piece's start and end are kept, in about this many tokens.
    Clip(u64),
    /// The piece is removed with its whole round.
    Round,
}

impl Cut {
    /// How many bytes this cut keeps of a text that is charged `rate` tokens a byte.
    #[expect(clippy::cast_precision_loss, clippy::cast_sign_loss, reason = "an estimate of positive numbers")]
    pub fn kept_bytes(self, rate: f64) -> usize {
        if let Self::Clip(tokens) = self { (tokens as f64 / rate * 0.9) as usize } else { PREVIEW_BYTES }
    }
}

/// The tokens that a conversation may use in `window`, after `overhead` for the system prompt and the tools. It leaves
/// room for further turns, and a margin because sizes are estimates.
pub fn budget(window: u64, overhead: u64) -> u64 {
    (window.saturating_sub(overhead) - room(window, overhead)) / 100 * 92
}

/// The tokens of `window` that are left free for further turns.
pub fn room(window: u64, overhead: u64) -> u64 {
    let available = window.saturating_sub(overhead);
    if window >= 3 * ROOM_TO_GO_ON { ROOM_TO_GO_ON.min(available / 2) } else { available / 6 }
}

/// A cut for each piece, and the tokens left after the cuts. Those exceed `budget` only if the last round alone does.
pub fn cuts(pieces: &[Piece], budget: u64) -> (Vec<Cut>, u64) {
    let total = pieces.iter().map(|piece| piece.tokens).sum();
    let mut fitting = Fitting { pieces, cuts: vec![Cut::Keep; pieces.len()], total, budget, first_cut: pieces.len() };
    let all = || 0..pieces.len();

    let last_round = pieces.last().map_or(0, |piece| piece.round);
    // A piece that nearly fills the budget alone is shortened first, so that the others are not cut in vain.
    for index in all().filter(|&index| pieces[index].tokens > budget / 10 * 9) {
        match pieces[index] {
            // What has just been typed is what the person wants answered.
            Piece { worth: Worth::Typed, round, tokens, .. } if round == last_round => {
                if tokens > budget / 50 * 49 {
                    fitting.shorten(index, fitting.room_for(index).max(budget / 2));
                }
            }
            _ => fitting.shorten(index, budget / 8),
        }
    }
    let newest = fitting.start_of_newest_results();
    let is_old = |index: usize| index < newest && pieces[index].round < last_round;
    for index in (0..newest).filter(|&index| pieces[index].worth == Worth::Result) {
        fitting.note(index);
    }
    let is_working = |&index: &usize| matches!(pieces[index].worth, Worth::Input | Worth::Thinking { .. });
    for index in all().filter(is_working).filter(|&index| is_old(index)).chain(all().filter(is_working)) {
        fitting.note(index);
    }
    for index in all().filter(|&index| pieces[index].worth == Worth::Injected && is_old(index)) {
        fitting.note(index);
    }
    // Prompts are about 1% of a usual session, so they stay when their replies go, unless they fill half the budget.
    let newest_round = pieces.get(newest).map_or(last_round, |piece| piece.round);
    let prompts_fit = fitting.clip_long_prompts(newest_round, budget / 2);
    fitting.drop_rounds(newest_round, !prompts_fit);
    for index in all().filter(|&index| pieces[index].worth == Worth::Result) {
        fitting.note(index);
    }
    fitting.drop_rounds(last_round, false);
    fitting.drop_rounds(last_round, true);
    let mut largest: Vec<_> = all().filter(|&index| fitting.cuts[index] == Cut::Keep).collect();
    largest.sort_by_key(|&index| std::cmp::Reverse(pieces[index].tokens));
    for index in largest {
        fitting.shorten(index, fitting.room_for(index));
    }
    (fitting.cuts, fitting.total)
}

pub fn size_after(piece: Piece, cut: Cut) -> u64 {
    match cut {
        Cut::Keep => piece.tokens,
        Cut::Note if matches!(piece.worth, Worth::Thinking { .. }) => 0,
        Cut::Note => NOTE_TOKENS,
        Cut::Clip(tokens) => tokens + NOTE_TOKENS,
        Cut::Round => 0,
    }
}

struct Fitting<'a> {
    pieces: &'a [Piece],
    cuts: Vec<Cut>,
    /// The tokens left after the cuts so far.
    total: u64,
    budget: u64,
    first_cut: usize,
}

impl Fitting<'_> {
    fn size(&self, index: usize) -> u64 {
        size_after(self.pieces[index], self.cuts[index])
    }

    fn set(&mut self, index: usize, cut: Cut) {
        self.total -= self.size(index);
        self.cuts[index] = cut;
        self.total += self.size(index);
        let first_before = self.first_cut;
        self.first_cut = first_before.min(index);
        for later in (index + 1..first_before).rev() {
            if self.pieces[later].worth == (Worth::Thinking { is_bound: true }) && self.cuts[later] == Cut::Keep {
                self.total -= self.size(later);
                self.cuts[later] = Cut::Note;
            }
        }
    }

    fn note(&mut self, index: usize) {
        let is_free = matches!(self.pieces[index].worth, Worth::Thinking { .. });
        if self.total > self.budget
            && self.cuts[index] == Cut::Keep
            && (is_free || self.size(index) > NOTE_TOKENS * 3 / 2)
        {
            self.set(index, Cut::Note);
        }
    }

    /// Clips a text to `tokens`. An input or thinking cannot be clipped, and is cut as by `note`.
    fn shorten(&mut self, index: usize, tokens: u64) {
        match self.pieces[index].worth {
            Worth::Fixed => {}
            Worth::Input | Worth::Thinking { .. } => self.note(index),
            _ if self.total > self.budget && self.size(index) > tokens + NOTE_TOKENS => {
                self.set(index, Cut::Clip(tokens));
            }
            _ => {}
        }
    }

    /// The tokens to which a piece must be clipped for the whole to fit.
    fn room_for(&self, index: usize) -> u64 {
        self.pieces[index].tokens.saturating_sub(self.total.saturating_sub(self.budget) + NOTE_TOKENS + 1)
    }

    /// Clips the longest prompts before round `end` until all of those come to `share`, and returns whether they do.
    /// The long ones are pastes and notifications, and the short ones are instructions, which must not go in their place.
    fn clip_long_prompts(&mut self, end: usize, share: u64) -> bool {
        let is_old_prompt = |&index: &usize| self.pieces[index].is_in_prompt && self.pieces[index].round < end;
        let prompts: Vec<_> = (0..self.pieces.len()).filter(is_old_prompt).collect();
        let mut size: u64 = prompts.iter().map(|&index| self.size(index)).sum();
        let thresholds = std::iter::successors(Some(share / 2), |threshold| Some(threshold / 2));
        for threshold in thresholds.take_while(|&threshold| threshold >= NOTE_TOKENS) {
            for &index in &prompts {
                if size > share && self.size(index) > threshold {
                    size -= self.size(index);
                    self.shorten(index, NOTE_TOKENS);
                    size += self.size(index);
                }
            }
        }
        size <= share
    }

    /// Where the newest results start: those that fit, with all after them, in a third of the budget. The very last
    /// result may take the whole budget.
    fn start_of_newest_results(&self) -> usize {
        let (mut start, mut kept) = (self.pieces.len(), 0);
        for index in (0..self.pieces.len()).rev() {
            kept += self.size(index);
            if kept > self.budget / 3 && (start < self.pieces.len() || kept > self.budget) {
                break;
            }
            if self.pieces[index].worth == Worth::Result {
                start = index;
            }
        }
        start
    }

    /// Drops the rounds before `end`, oldest first.
    fn drop_rounds(&mut self, end: usize, with_prompts: bool) {
        let (pieces, mut start) = (self.pieces, 0);
        for round in pieces.chunk_by(|first, second| first.round == second.round) {
            if self.total <= self.budget || round[0].round >= end {
                return;
            }
            if with_prompts || !round[0].is_in_prompt {
                (start..start + round.len()).for_each(|index| self.set(index, Cut::Round));
            }
            start += round.len();
        }
    }
}

/// At most the first `bytes` of `text`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The start and the end of `text` in at most `bytes`, with `note` between them.
pub fn clip(text: &str, bytes: usize, note: &str) -> String {
    let bytes = bytes.min(text.len());
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    format!("{}\n{note}\n{tail}", head(text, bytes / 2))
}

/// A tool call's input with `note` in place of each long value. The short ones say what the call was about.
pub fn shortened_input(input: &str, note: &str) -> String {
    const LONGEST_VALUE: usize = 160;
    const MOST_MEMBERS: usize = 8;
    let mut parser = Parser::default();
    let object = parser.parse(input.as_bytes()).filter(|input| input.kind() == JsonKind::Object).unwrap_or_default();
    let mut notes = std::iter::once(note).chain(std::iter::repeat("[removed]"));
    let mut member = |(key, value): (Value, Value)| {
        let short = Some(value).filter(|value| value.raw().len() <= LONGEST_VALUE).map(Value::to_json);
        let key = quote(head(&key.text().unwrap_or_default(), 64));
        format!("{key}:{}", short.unwrap_or_else(|| quote(notes.next().unwrap_or_default())))
    };
    let mut members: Vec<_> = object.members().take(MOST_MEMBERS).map(&mut member).collect();
    members.extend(notes.next().filter(|unused| *unused == note).map(|note| format!(r#""note":{}"#, quote(note))));
    format!("{{{}}}", members.join(","))
}

/// The note for removed content. `path` is the side file from which the model can read that content back.
pub fn removal_note(what: &str, bytes: usize, path: Option<String>) -> String {
    let saved = path.map_or_else(String::new, |path| format!(", and saved to: {path}"));
    format!("[{what} ({}) was removed to fit the context window{saved}]", size_in_words(bytes))
}

/// A size as Claude Code writes one.
#[expect(clippy::cast_precision_loss, reason = "it is rounded to a tenth")]
pub fn size_in_words(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} bytes"),
        1024..0x10_0000 => format!("{:.1}KB", bytes as f64 / 1024.0),
        _ => format!("{:.1}MB", bytes as f64 / 1_048_576.0),
    }
}

/// `bytes` at `rate` tokens each.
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
            let piece = |worth, tokens| Piece { worth, tokens, round: index * 2 + 1, is_in_prompt: false };
            let prompt = Piece { worth: Worth::Typed, tokens: 100, round: index * 2, is_in_prompt: true };
            [prompt, piece(Worth::Prose, prose), piece(Worth::Input, input), piece(Worth::Result, result)]
        };
        rounds.iter().enumerate().flat_map(round).collect()
    }

    fn cut_pieces(rounds: &[(u64, u64, u64)], budget: u64) -> Vec<(usize, Cut)> {
        cuts(&session(rounds), budget).0.into_iter().enumerate().filter(|(_, cut)| *cut != Cut::Keep).collect()
    }

    #[test]
    fn the_oldest_results_go_first_and_no_more_than_must() {
        assert_eq!(cut_pieces(&[(10, 1000, 5000); 10], 52_000), [(3, Cut::Note), (7, Cut::Note)]);
    }

    #[test]
    fn old_inputs_go_before_the_newest_results() {
        let cut = cut_pieces(&[(10, 9000, 1000); 10], 85_000);
        assert_eq!(cut.iter().filter(|(index, _)| index % 4 == 2).count(), 2);
        assert!(cut.iter().all(|&(index, _)| index < 32));
    }

    #[test]
    fn a_giant_does_not_cost_the_others() {
        assert_eq!(cut_pieces(&[(10, 10, 5000), (10, 10, 900_000)], 80_000), [(7, Cut::Clip(10_000))]);
    }

    #[test]
    fn old_replies_go_last_and_their_prompts_stay() {
        assert_eq!(cut_pieces(&[(5000, 10, 10); 10], 47_000), [1, 2, 3].map(|index| (index, Cut::Round)));
    }

    fn prompt(worth: Worth, tokens: u64, round: usize) -> Piece {
        Piece { worth, tokens, round, is_in_prompt: true }
    }

    #[test]
    fn a_short_instruction_outlasts_injected_text_and_long_pastes() {
        for worth in [Worth::Injected, Worth::Typed] {
            let long = (1..11).map(|round| prompt(worth, 20_000, round));
            let pieces: Vec<_> = [prompt(Worth::Typed, 20, 0)].into_iter().chain(long).collect();
            let (cuts, left) = cuts(&pieces, 100_000);
            assert!(cuts[0] == Cut::Keep && !cuts.contains(&Cut::Round) && left <= 100_000, "{cuts:?}");
        }
    }

    #[test]
    fn injected_text_goes_before_a_paste() {
        let pieces = [prompt(Worth::Typed, 30_000, 0), prompt(Worth::Injected, 30_000, 1), prompt(Worth::Typed, 9, 2)];
        assert_eq!(cuts(&pieces, 50_000).0, [Cut::Keep, Cut::Note, Cut::Keep]);
    }

    #[test]
    fn the_newest_prompt_stays_whole_if_it_can_and_else_keeps_half_the_budget() {
        let with_prompt = |tokens| [session(&[(10, 10, 9000); 10]), vec![prompt(Worth::Typed, tokens, 20)]].concat();
        assert_eq!(cuts(&with_prompt(95_000), 100_000).0.pop(), Some(Cut::Keep));
        assert_eq!(cuts(&with_prompt(300_000), 100_000).0.pop(), Some(Cut::Clip(50_000)));
    }

    proptest! {
        #![proptest_config(crate::invariants::seeded(500))]

        #[test]
        fn any_session_fits(rounds in vec((0..9000u64, 0..9000u64, 0..90_000u64), 1..40), budget in 2000..200_000u64) {
            let pieces = session(&rounds);
            let (cuts, left) = cuts(&pieces, budget);
            prop_assert!(left <= budget, "{left} tokens");
            let fits_as_it_is = pieces.iter().map(|piece| piece.tokens).sum::<u64>() <= budget;
            prop_assert_eq!(cuts.iter().all(|cut| *cut == Cut::Keep), fits_as_it_is);
        }
    }
}
