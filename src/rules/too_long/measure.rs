//! Estimates what each block costs, from the sizes that the API itself has reported where there are any.

use crate::conversation::{Block, Conversation, Media, Reading, Refusal, Shape, Side};
use crate::fit::{self, Cut, PICTURE_OF_UNKNOWN_SIZE, Piece, USUAL_OVERHEAD, Worth};
use crate::image::{self, Tier};
use crate::rules::thinking;

/// The lowest and the highest rate that real text is charged, in tokens a byte.
const RATES: (f64, f64) = (1.0 / 5.0, 1.0 / 1.4);
/// A PDF's page costs about 2,000 tokens, and takes about 60,000 characters.
const PDF_CHARACTERS_PER_TOKEN: u64 = 30;
/// What a block's own JSON adds to its text, which the API does not charge for.
const ENVELOPE_BYTES: usize = 24;

pub struct Measured<'a> {
    pub pieces: Vec<Piece>,
    /// For each piece, its part and its block. Every part ends with a piece that has no block.
    pub places: Vec<(usize, Option<Block<'a>>)>,
    /// The tokens of the system prompt and the tools, which a transcript does not show.
    pub overhead: u64,
    /// Tokens a byte.
    pub rate: f64,
}

/// A block's size before it is priced: `bytes` of text, and `tokens` for pictures, whose cost is known.
#[derive(Clone, Copy, Default)]
struct Weight {
    bytes: u64,
    tokens: u64,
}

impl<'a> Measured<'a> {
    pub fn new(conversation: &Conversation<'a>, refusal: Option<&Refusal>) -> Self {
        let (mut measured, weights) = Self::unpriced(conversation);
        let before = |part: usize| {
            let count = measured.places.partition_point(|&(of, _)| of < part);
            let add = |sum: Weight, weight: &Weight| Weight {
                bytes: sum.bytes + weight.bytes,
                tokens: sum.tokens + weight.tokens,
            };
            weights[..count].iter().fold(Weight::default(), add)
        };
        let named = refusal.and_then(|refusal| Some(Reading { part: refusal.parts, tokens: refusal.figures.count? }));
        let usage = &conversation.usage;
        // Some gateways report figures that cannot be true.
        let is_credible = |reading: &Reading| reading.tokens >= fit::tokens(before(reading.part).bytes, RATES.0 / 2.0);
        let mut surplus = 0;
        if let Some(last) = named.or(usage.last.filter(is_credible)) {
            let sent = before(last.part);
            let at_usual_rate = |weight: Weight| weight.tokens + fit::tokens(weight.bytes, fit::TOKENS_PER_BYTE);
            let first = usage.first.filter(|first| first.part < last.part && first.tokens < last.tokens);
            let unexplained = last.tokens.saturating_sub(at_usual_rate(sent));
            let overhead = first.map_or(USUAL_OVERHEAD.min(unexplained.max(last.tokens / 8)), |first| {
                first.tokens.saturating_sub(at_usual_rate(before(first.part)))
            });
            #[expect(clippy::cast_precision_loss, reason = "an estimate")]
            let rate = last.tokens.saturating_sub(overhead + sent.tokens) as f64 / sent.bytes.max(1) as f64;
            measured.rate = rate.clamp(RATES.0, RATES.1);
            measured.overhead = last.tokens.saturating_sub(sent.tokens + fit::tokens(sent.bytes, measured.rate));
            surplus = measured.overhead.saturating_sub(overhead.min(USUAL_OVERHEAD));
        } else if refusal.is_some() {
            measured.overhead = USUAL_OVERHEAD.min(fit::tokens(before(usize::MAX).bytes, measured.rate) / 8);
        }
        for (piece, weight) in measured.pieces.iter_mut().zip(weights) {
            piece.tokens = weight.tokens + fit::tokens(weight.bytes, measured.rate);
        }
        measured.charge_to_documents(surplus);
        measured
    }

    /// A PDF costs by its pages, which its size says little about. So tokens that nothing else explains are charged to
    /// the PDFs.
    fn charge_to_documents(&mut self, surplus: u64) {
        let size = |&(_, block): &(usize, Option<Block>)| {
            block
                .and_then(|block| block.shape().media())
                .filter(|media| !media.is_image)
                .map_or(0, |pdf| pdf.len as u128)
        };
        let total: u128 = self.places.iter().map(size).sum();
        for (piece, place) in self.pieces.iter_mut().zip(&self.places).filter(|_| total > 0) {
            let share = (u128::from(surplus) * size(place) / total) as u64;
            piece.tokens += share;
            self.overhead -= share;
        }
    }

    fn unpriced(conversation: &Conversation<'a>) -> (Self, Vec<Weight>) {
        let mut measured = Self { pieces: Vec::new(), places: Vec::new(), overhead: 0, rate: fit::TOKENS_PER_BYTE };
        let (mut weights, mut round, mut was_in_prompt) = (Vec::new(), 0, false);
        let mut blocks = conversation.blocks.iter().copied().peekable();
        for message in &conversation.messages {
            for part in message.parts.clone() {
                let is_result = |slot: &crate::conversation::Slot| matches!(slot.shape, Shape::Result { .. });
                let is_in_prompt = !message.is_assistant && !conversation.parts[part].slots.iter().any(is_result);
                // A result stays with its call, even if a prompt stands between them.
                let opens_reply = message.is_assistant && part == message.parts.start;
                let results_follow =
                    || (part..message.parts.end).any(|later| conversation.parts[later].slots.iter().any(is_result));
                let is_in_prompt = is_in_prompt && (was_in_prompt || !results_follow());
                round += usize::from(opens_reply || (is_in_prompt && !was_in_prompt));
                was_in_prompt = is_in_prompt;
                let mut add = |worth, block, weight| {
                    measured.pieces.push(Piece { worth, tokens: 0, round, is_in_prompt });
                    measured.places.push((part, block));
                    weights.push(weight);
                };
                while let Some(block) = blocks.next_if(|block| block.part as usize == part) {
                    let holds_blocks = !block.slot.is_nested && blocks.peek().is_some_and(|next| next.slot.is_nested);
                    let (worth, weight) = weigh(conversation, block, message.is_assistant, holds_blocks);
                    add(worth, Some(block), weight);
                }
                add(Worth::Fixed, None, Weight { bytes: 0, tokens: 4 });
            }
        }
        (measured, weights)
    }

    pub fn tokens(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.tokens).sum()
    }

    /// The tokens of the parts before `part` once `cuts` are made. `left` is the whole conversation's tokens by then.
    pub fn tokens_before(&self, part: usize, cuts: &[Cut], left: u64) -> u64 {
        let later = self.places.partition_point(|&(of, _)| of < part)..self.pieces.len();
        left.saturating_sub(later.map(|index| fit::size_after(self.pieces[index], cuts[index])).sum())
    }
}

fn weigh(conversation: &Conversation, block: Block, is_assistant: bool, holds_blocks: bool) -> (Worth, Weight) {
    let bytes = block.slot.span.len().saturating_sub(ENVELOPE_BYTES) as u64;
    let text = |bytes| Weight { bytes, tokens: 0 };
    match block.shape() {
        // A document of plain text.
        Shape::Media(media) if !media.is_inline && !media.is_image && bytes > PICTURE_OF_UNKNOWN_SIZE => {
            (Worth::Result, text(bytes))
        }
        Shape::Media(media) => (Worth::Result, Weight { bytes: 0, tokens: media_tokens(media) }),
        Shape::Text { .. } if block.slot.is_nested => (Worth::Result, text(bytes)),
        Shape::Text { .. } if conversation.part_of(block).is_injected => (Worth::Injected, text(bytes)),
        Shape::Text { .. } => (if is_assistant { Worth::Prose } else { Worth::Typed }, text(bytes)),
        Shape::Result { .. } if holds_blocks => (Worth::Fixed, text(32)),
        Shape::Result { side: Side::Client, .. } => (Worth::Result, text(bytes)),
        Shape::Call { side: Side::Client, .. } => (Worth::Input, text(bytes)),
        // Other providers refuse a call without its thinking.
        Shape::Thinking { .. } if conversation.is_foreign || conversation.part_of(block).is_foreign => {
            (Worth::Fixed, text(bytes))
        }
        // Much of the block is its signature, which is charged at about half the rate of text.
        Shape::Thinking { .. } => {
            (Worth::Thinking { is_bound: thinking::is_bound(conversation, block) }, text(bytes * 2 / 3))
        }
        _ => (Worth::Fixed, text(bytes)),
    }
}

fn media_tokens(media: &Media) -> u64 {
    match media.size {
        Some(size) => image::tokens(size, Tier::STANDARD).into(),
        None if media.is_image || !media.is_inline => PICTURE_OF_UNKNOWN_SIZE,
        None => media.len as u64 / PDF_CHARACTERS_PER_TOKEN,
    }
}
