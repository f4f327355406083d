//! Estimates what each block costs, from the sizes that the API itself has reported where there are any.

use crate::api_error::ApiError;
use crate::conversation::{Block, Conversation, Media, Reading, Shape, Side};
use crate::error::Result;
use crate::fit::{self, CutPriority, IMAGE_OF_UNKNOWN_SIZE, Piece, USUAL_OVERHEAD};
use crate::image::{self, Tier};
use crate::placeholder::Placeholder;
use crate::rules::thinking;

/// The lowest and the highest rate that real text is charged, in tokens a byte.
const RATES: (f64, f64) = (1.0 / 5.0, 1.0 / 1.4);
/// What older models charge for text.
const OLDER_RATE: f64 = 1.0 / 2.85;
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
    /// The tokens of the last request that was answered, or 0 if that is not known.
    pub accepted: u64,
}

/// A block's size before it is priced.
#[derive(Clone, Copy, Default)]
struct Weight {
    /// Of text.
    bytes: u64,
    /// Of pictures and documents, at the price of current models and at that of older ones.
    tokens: u64,
    older_tokens: u64,
}

impl<'a> Measured<'a> {
    pub fn new(conversation: &Conversation<'a>, error: Option<&ApiError>) -> Result<Self> {
        let (mut measured, mut weights) = Self::unpriced(conversation, first_counted_message(conversation))?;
        let usage = &conversation.usage;
        // Some gateways report figures that cannot be true.
        let is_credible = |reading: &Reading| {
            reading.tokens >= fit::tokens(measured.before(&weights, reading.part).bytes, RATES.0 / 2.0)
        };
        let reported = usage.last.filter(is_credible);
        let named = error.and_then(|error| Some(Reading { part: error.parts, tokens: error.figures.count? }));
        measured.accepted = reported.map_or(0, |reading| reading.tokens);
        let mut surplus = 0;
        if let Some(last) = named.or(reported) {
            surplus = measured.calibrate(&mut weights, usage.first, last);
        } else if error.is_some() {
            measured.overhead =
                USUAL_OVERHEAD.min(fit::tokens(measured.before(&weights, usize::MAX).bytes, measured.rate) / 8);
        }
        for (piece, weight) in measured.pieces.iter_mut().zip(weights) {
            piece.tokens = weight.tokens + fit::tokens(weight.bytes, measured.rate);
        }
        measured.charge_to_documents(surplus);
        Ok(measured)
    }

    /// Prices every byte alike, a picture's too, for a limit that may be on the request's size.
    pub fn by_bytes(conversation: &Conversation<'a>) -> Result<Self> {
        let (mut measured, weights) = Self::unpriced(conversation, 0)?;
        for ((piece, weight), (_, block)) in measured.pieces.iter_mut().zip(weights).zip(&measured.places) {
            let media = block.filter(|block| block.shape().media().is_some());
            piece.tokens = fit::tokens(media.map_or(weight.bytes, |media| media.slot.span.len() as u64), measured.rate);
        }
        Ok(measured)
    }

    /// The weight of the parts before `part`.
    fn before(&self, weights: &[Weight], part: usize) -> Weight {
        let mut sum = Weight::default();
        for weight in &weights[..self.places.partition_point(|&(of, _)| of < part)] {
            sum.bytes += weight.bytes;
            sum.tokens += weight.tokens;
        }
        sum
    }

    /// Sets the rate and the overhead so that they explain `last`. Returns the tokens that only an unusually large
    /// overhead explains.
    fn calibrate(&mut self, weights: &mut [Weight], first: Option<Reading>, last: Reading) -> u64 {
        let sent = self.before(weights, last.part);
        let first = first.filter(|first| first.part < last.part && first.tokens < last.tokens);
        // The model is an older one if the request was too small for its pictures at today's price.
        if sent.tokens + fit::tokens(sent.bytes, OLDER_RATE) > last.tokens {
            for weight in &mut *weights {
                weight.tokens = weight.older_tokens;
            }
        }
        let sent = self.before(weights, last.part);
        let at_usual_rate = |weight: Weight| weight.tokens + fit::tokens(weight.bytes, fit::TOKENS_PER_BYTE);
        let overhead = match first {
            Some(first) => first.tokens.saturating_sub(at_usual_rate(self.before(weights, first.part))),
            None => USUAL_OVERHEAD.min(last.tokens.saturating_sub(at_usual_rate(sent)).max(last.tokens / 8)),
        };
        #[expect(clippy::cast_precision_loss, reason = "an estimate")]
        let rate = last.tokens.saturating_sub(overhead + sent.tokens) as f64 / sent.bytes.max(1) as f64;
        self.rate = rate.clamp(RATES.0, RATES.1);
        self.overhead = last.tokens.saturating_sub(sent.tokens + fit::tokens(sent.bytes, self.rate));
        self.overhead.saturating_sub(overhead.min(USUAL_OVERHEAD))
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
        if total == 0 {
            return;
        }
        for (piece, place) in self.pieces.iter_mut().zip(&self.places) {
            let share = (u128::from(surplus) * size(place) / total) as u64;
            piece.tokens += share;
            self.overhead -= share;
        }
    }

    fn unpriced(conversation: &Conversation<'a>, first_message: usize) -> Result<(Self, Vec<Weight>)> {
        let mut measured =
            Self { pieces: Vec::new(), places: Vec::new(), overhead: 0, rate: fit::TOKENS_PER_BYTE, accepted: 0 };
        let (mut weights, mut round, mut was_in_prompt) = (Vec::new(), 0, false);
        for message in &conversation.messages[first_message..] {
            let is_result = |block: &&Block| matches!(block.shape(), Shape::Result { .. });
            let last_result = conversation.blocks_in(message).iter().rfind(is_result).map(|block| block.part as usize);
            for part in message.parts.clone() {
                // A result stays with its call, even if a prompt stands between them.
                let is_in_prompt = !message.is_assistant && Some(part) > last_result;
                let opens_reply = message.is_assistant && part == message.parts.start;
                round += usize::from(opens_reply || (is_in_prompt && !was_in_prompt));
                was_in_prompt = is_in_prompt;
                let mut add = |priority, block, weight| {
                    measured.pieces.push(Piece { priority, tokens: 0, round, is_in_prompt });
                    measured.places.push((part, block));
                    weights.push(weight);
                };
                let blocks = conversation.blocks_of(part);
                for ((index, &block), unsent) in blocks.iter().enumerate().zip(conversation.parts[part].unsent_bytes())
                {
                    let holds_blocks =
                        !block.slot.is_nested && blocks.get(index + 1).is_some_and(|next| next.slot.is_nested);
                    let (priority, weight) = weigh(conversation, block, message.is_assistant, holds_blocks)?;
                    add(priority, Some(block), Weight { bytes: weight.bytes.saturating_sub(unsent), ..weight });
                }
                add(CutPriority::Fixed, None, Weight { bytes: 0, tokens: 4, older_tokens: 4 });
            }
        }
        Ok((measured, weights))
    }

    /// Of the conversation alone.
    pub fn tokens(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.tokens).sum()
    }

    pub fn size(&self) -> u64 {
        self.overhead + self.tokens()
    }
}

/// The model does not see the messages before the last summary.
fn first_counted_message(conversation: &Conversation) -> usize {
    let summary = conversation.blocks.iter().rfind(|block| matches!(block.shape(), Shape::Summary));
    summary.map_or(0, |summary| conversation.message_of(summary.part as usize))
}

fn weigh(
    conversation: &Conversation,
    block: Block,
    is_assistant: bool,
    holds_blocks: bool,
) -> Result<(CutPriority, Weight)> {
    let (part, bytes) = (conversation.part_of(block), block.slot.span.len().saturating_sub(ENVELOPE_BYTES) as u64);
    let text = |bytes| Weight { bytes, ..Weight::default() };
    Ok(match block.shape() {
        // A document of plain text.
        Shape::Media(media) if !media.is_inline && !media.is_image && bytes > IMAGE_OF_UNKNOWN_SIZE => {
            (CutPriority::Result, text(bytes))
        }
        Shape::Media(media) => {
            let [tokens, older_tokens] = [Tier::HIGH, Tier::STANDARD].map(|tier| media_tokens(media, tier));
            (CutPriority::Result, Weight { bytes: 0, tokens, older_tokens })
        }
        Shape::Text { .. } if block.slot.is_nested => (priority_of_output(conversation, block)?, text(bytes)),
        Shape::Text { .. } => {
            let priority = match conversation.note_in(block)? {
                Some(Placeholder::Answer { .. }) => CutPriority::Answer,
                Some(Placeholder::Call { .. } | Placeholder::Output { .. }) => CutPriority::Result,
                Some(_) => CutPriority::Fixed,
                None if part.is_injected => CutPriority::Injected,
                None if is_assistant => CutPriority::Prose,
                None => CutPriority::Typed,
            };
            (priority, text(bytes))
        }
        Shape::Result { .. } if holds_blocks => (CutPriority::Fixed, text(32)),
        Shape::Result { side: Side::Client, .. } => (priority_of_output(conversation, block)?, text(bytes)),
        Shape::Call { side: Side::Client, .. } => (CutPriority::Input, text(bytes)),
        // Other providers refuse a call without its thinking.
        Shape::Thinking { .. } if conversation.is_foreign || part.is_foreign => (CutPriority::Fixed, text(bytes)),
        // Much of the block is its signature, which is charged at about half the rate of text.
        Shape::Thinking { .. } => {
            (CutPriority::Thinking { is_bound: thinking::is_bound(conversation, block) }, text(bytes * 2 / 3))
        }
        Shape::Summary => (CutPriority::Kept, text(bytes)),
        _ => (CutPriority::Fixed, text(bytes)),
    })
}

fn priority_of_output(conversation: &Conversation, block: Block) -> Result<CutPriority> {
    Ok(if conversation.is_typed_answer(block)? { CutPriority::Answer } else { CutPriority::Result })
}

fn media_tokens(media: &Media, tier: Tier) -> u64 {
    match media.size {
        Some(size) => image::tokens(size, tier).into(),
        None if media.is_image || !media.is_inline => IMAGE_OF_UNKNOWN_SIZE,
        None => media.len as u64 / PDF_CHARACTERS_PER_TOKEN,
    }
}
