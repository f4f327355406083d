//! Estimates the tokens of each block. If the API has reported the size of a request, the estimates are calibrated to
//! match it.

use crate::api_error::ApiError;
use crate::conversation::{Block, Conversation, Media, Reading, Shape, Side};
use crate::error::Result;
use crate::fit::{self, CutPriority, IMAGE_OF_UNKNOWN_SIZE, Piece, USUAL_OVERHEAD};
use crate::image::{self, Tier};
use crate::placeholder::Placeholder;
use crate::rules::thinking;

/// The lowest and the highest number of tokens per byte that real text has.
const RATES: (f64, f64) = (1.0 / 5.0, 1.0 / 1.4);
/// The tokens per byte of text for older models.
const OLDER_RATE: f64 = 1.0 / 2.85;
/// A PDF page costs about 2,000 tokens and has about 60,000 base64 characters.
const PDF_CHARACTERS_PER_TOKEN: u64 = 30;
/// The size of the JSON around a block's text, which costs no tokens.
const ENVELOPE_BYTES: usize = 24;

/// A conversation split into pieces for the `fit` module, with a token estimate for each.
pub struct Measured<'a> {
    pub pieces: Vec<Piece>,
    /// The part and the block of each piece. Every part ends with a piece without a block, for its fixed cost.
    pub places: Vec<(usize, Option<Block<'a>>)>,
    /// The tokens of the system prompt and the tools, which a transcript does not show.
    pub overhead: u64,
    /// The tokens per byte of text.
    pub rate: f64,
    /// The tokens of the last request that was answered, or 0 if that is not known.
    pub accepted: u64,
}

/// A block's size, before its text is converted to tokens.
#[derive(Clone, Copy, Default)]
struct Weight {
    /// The bytes of text.
    bytes: u64,
    /// The tokens of images and documents for current models.
    tokens: u64,
    /// The tokens of images and documents for older models.
    older_tokens: u64,
}

impl<'a> Measured<'a> {
    /// Measures the conversation. The token count in `error` is preferred to the usage that the transcript records.
    pub fn new(conversation: &Conversation<'a>, error: Option<&ApiError>) -> Result<Self> {
        let (mut measured, mut weights) = Self::unpriced(conversation, first_counted_message(conversation))?;
        let usage = &conversation.usage;
        // Some gateways report token counts that are impossibly low.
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

    /// Measures the conversation at one rate for all bytes, including those of images. This suits a limit that may be
    /// on the request's size rather than its tokens.
    pub fn by_bytes(conversation: &Conversation<'a>) -> Result<Self> {
        let (mut measured, weights) = Self::unpriced(conversation, 0)?;
        for ((piece, weight), (_, block)) in measured.pieces.iter_mut().zip(weights).zip(&measured.places) {
            let media = block.filter(|block| block.shape().media().is_some());
            piece.tokens = fit::tokens(media.map_or(weight.bytes, |media| media.slot.span.len() as u64), measured.rate);
        }
        Ok(measured)
    }

    /// Returns the total weight of the parts before `part`.
    fn before(&self, weights: &[Weight], part: usize) -> Weight {
        let mut sum = Weight::default();
        for weight in &weights[..self.places.partition_point(|&(index, _)| index < part)] {
            sum.bytes += weight.bytes;
            sum.tokens += weight.tokens;
        }
        sum
    }

    /// Sets the rate and the overhead so that the estimate matches the reading `last`. Returns the number of tokens by
    /// which the overhead is larger than expected.
    fn calibrate(&mut self, weights: &mut [Weight], first: Option<Reading>, last: Reading) -> u64 {
        let sent = self.before(weights, last.part);
        let first = first.filter(|first| first.part < last.part && first.tokens < last.tokens);
        // If the reported count is too low for what current models charge for the images, the model must be an older
        // one.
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

    /// Moves `surplus` tokens from the overhead to the PDFs. A PDF is charged by its pages, which its size says little
    /// about, so PDFs are the likely source of unexplained tokens.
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

    /// Splits the conversation into pieces from `first_message` on, and returns the weight of each. Their tokens are
    /// left at 0 for the caller to set.
    fn unpriced(conversation: &Conversation<'a>, first_message: usize) -> Result<(Self, Vec<Weight>)> {
        conversation.claim_memory_for_fixes();
        let mut measured =
            Self { pieces: Vec::new(), places: Vec::new(), overhead: 0, rate: fit::TOKENS_PER_BYTE, accepted: 0 };
        let mut weights = Vec::new();
        let mut round = 0;
        let mut was_in_prompt = false;
        for message in &conversation.messages[first_message..] {
            let is_result = |block: &&Block| block.shape().is_result();
            let last_result = conversation.blocks_in(message).iter().rfind(is_result).map(|block| block.part);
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

    /// Returns the tokens of the conversation, without the overhead.
    pub fn tokens(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.tokens).sum()
    }

    /// Returns the tokens of the whole request, including the overhead.
    pub fn size(&self) -> u64 {
        self.overhead + self.tokens()
    }
}

/// Returns the index of the message with the last summary, or 0. The model does not see earlier messages.
fn first_counted_message(conversation: &Conversation) -> usize {
    let summary = conversation.blocks.iter().rfind(|block| matches!(block.shape(), Shape::Summary));
    summary.map_or(0, |summary| conversation.message_of(summary.part))
}

fn weigh(
    conversation: &Conversation,
    block: Block,
    is_assistant: bool,
    holds_blocks: bool,
) -> Result<(CutPriority, Weight)> {
    let part = conversation.part_of(block);
    let bytes = block.slot.span.len().saturating_sub(ENVELOPE_BYTES) as u64;
    let text = |bytes| Weight { bytes, ..Weight::default() };
    Ok(match block.shape() {
        // A large document without base64 data is plain text.
        Shape::Media(media) if !media.is_inline && !media.is_image && bytes > IMAGE_OF_UNKNOWN_SIZE => {
            (CutPriority::Result, text(bytes))
        }
        Shape::Media(media) => {
            let [tokens, older_tokens] = [Tier::HIGH, Tier::STANDARD].map(|tier| media_tokens(media, tier));
            (CutPriority::Result, Weight { bytes: 0, tokens, older_tokens })
        }
        Shape::Text { .. } if block.slot.is_nested => (priority_of_output(conversation, block)?, text(bytes)),
        Shape::Text { .. } => {
            let priority = match conversation.placeholder_in(block)? {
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
        // Other providers reject a tool call that has lost its thinking.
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
    Ok(if conversation.is_user_answer(block)? { CutPriority::Answer } else { CutPriority::Result })
}

fn media_tokens(media: &Media, tier: Tier) -> u64 {
    match media.size {
        Some(size) => image::tokens(size, tier).into(),
        None if media.is_image || !media.is_inline => IMAGE_OF_UNKNOWN_SIZE,
        None => media.len as u64 / PDF_CHARACTERS_PER_TOKEN,
    }
}
