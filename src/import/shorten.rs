//! Fits imported messages into a context window. `crate::fit` decides what to cut. This module makes the cuts, and
//! leaves placeholders that say what was removed and how large it was.

use super::copy::omitted_reply;
use super::reader::Reader;
use super::{CopyOptions, Message, Omitted, Origin, Part};
use crate::fit::{self, Cut, CutPriority, Piece};
use crate::image::{self, ImageInfo, Payload, Tier};
use crate::placeholder::{Placeholder, Subject};

/// The estimated tokens for the structure around a message or a call, apart from its content.
const ENVELOPE_TOKENS: u64 = 12;

/// The fewest tokens per byte that real text can cost. Some gateways report impossibly low counts, which are ignored.
const LOWEST_RATE: f64 = 1.0 / 5.0;

pub struct Shortener<'a> {
    /// The size of the context window.
    pub tokens: u64,
    /// The token count that the API reported for the last request, if the same kind of model will continue the session.
    pub last_request: Option<u64>,
    pub copy: Option<&'a CopyOptions>,
    /// The reader of the agent that wrote the conversation. This is `None` for a host's messages.
    pub reader: Option<&'a dyn Reader>,
}

impl Shortener<'_> {
    pub fn apply(&self, messages: &mut Vec<Message>, omitted: &mut Omitted) {
        let rate =
            self.last_request.and_then(|tokens| tokens_per_byte(messages, tokens)).unwrap_or(fit::TOKENS_PER_BYTE);
        // In a copy, a prompt whose reply is removed gets a placeholder reply, so reserve tokens for that extra
        // message.
        let prompt_envelopes = if self.copy.is_some() { 3 } else { 1 };
        let pieces = pieces(messages, rate, prompt_envelopes);
        let overhead = fit::USUAL_OVERHEAD.min(self.tokens / 8);
        let room = if self.copy.is_some_and(|copy| copy.needs_room) { fit::room(self.tokens, overhead) } else { 0 };
        let size: u64 = pieces.iter().map(|piece| piece.tokens).sum();
        if overhead + room + size <= self.tokens {
            return;
        }
        let (cuts, left) = fit::cuts(&pieces, fit::budget(self.tokens, overhead));
        tracing::debug!(window = self.tokens, size, left, "cutting an import to fit");
        let mut cuts = pieces.iter().zip(cuts);
        let mut kept = Vec::new();
        let mut first_dropped = None;
        let mut dropped_bytes = 0;
        for mut message in std::mem::take(messages) {
            let is_dropped = cuts.next().is_some_and(|(_, cut)| cut == Cut::Round);
            for (part, (piece, cut)) in message.parts_mut().zip(&mut cuts) {
                omitted.shortened += u32::from(cut != Cut::Keep);
                match cut {
                    Cut::Keep => {}
                    Cut::Round => dropped_bytes += part.size(),
                    Cut::Placeholder | Cut::Clip(_) => self.shorten_part(part, piece.priority, cut.kept_bytes(rate)),
                }
            }
            if is_dropped {
                let follows_prompt = matches!(kept.last(), Some(Message::User(Origin::Human, _)));
                if self.copy.is_some() && follows_prompt && matches!(message, Message::Assistant(_)) {
                    kept.push(Message::Assistant(vec![omitted_reply()]));
                }
                first_dropped.get_or_insert(kept.len());
                continue;
            }
            if let Message::Assistant(parts) = &mut message {
                parts.retain(|part| !matches!(part, Part::Thinking(text) if text.is_empty()));
                if parts.is_empty() {
                    parts.push(Part::placeholder(&Placeholder::removed(Subject::Thinking)));
                }
            }
            kept.push(message);
        }
        if let Some(place) = first_dropped {
            let placeholder = self.placeholder(Subject::EarlierTurns, dropped_bytes);
            kept.insert(place, Message::User(Origin::Automation, vec![Part::Text(placeholder)]));
        }
        *messages = kept;
    }

    fn placeholder(&self, what: Subject, bytes: usize) -> String {
        Placeholder::cut(what, bytes, self.copy.and_then(|copy| copy.original.clone())).to_string()
    }

    /// Replaces a part with a placeholder, or with `kept_bytes` of its text around a placeholder.
    fn shorten_part(&self, part: &mut Part, priority: CutPriority, kept_bytes: usize) {
        let bytes = part.size();
        match part {
            Part::Thinking(text) => text.clear(),
            Part::Call { args, .. } => *args = fit::shortened_input(args, &self.placeholder(Subject::Input, bytes)),
            Part::Image { .. } => *part = Part::Text(self.placeholder(Subject::AnImage, bytes / 4 * 3)),
            Part::Text(text) if priority == CutPriority::Result => {
                let placeholder = self.placeholder(Subject::MostOfOutput, bytes);
                let body = self.reader.map_or(text.as_str(), |reader| reader.output_body(text));
                *text = fit::clip(body, kept_bytes, &placeholder);
            }
            Part::Text(text) => *text = fit::clip(text, kept_bytes, &self.placeholder(Subject::MostOfText, bytes)),
        }
    }
}

/// Estimates the tokens per byte, given the `tokens` of the request that the last reply answered. That request also
/// held content that an import leaves out, so the estimate is an upper bound. Returns `None` unless it is below the
/// default rate.
#[expect(clippy::cast_precision_loss, reason = "an estimate")]
fn tokens_per_byte(messages: &mut [Message], tokens: u64) -> Option<f64> {
    let last_reply = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)))?;
    let parts = messages[..last_reply].iter_mut().flat_map(Message::parts_mut);
    let bytes: usize = parts.filter(|part| !matches!(part, Part::Image { .. })).map(|part| part.size()).sum();
    Some(tokens as f64 / bytes as f64).filter(|rate| (LOWEST_RATE..fit::TOKENS_PER_BYTE).contains(rate))
}

/// Describes the messages to `fit`. Each message gives one piece for its envelope, followed by one piece for each part.
fn pieces(messages: &mut [Message], rate: f64, prompt_envelopes: usize) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut round = 0;
    let mut questions = Vec::new();
    for message in messages {
        let first = pieces.len();
        let (is_in_prompt, text, envelopes) = match message {
            Message::User(Origin::Automation, _) => (true, CutPriority::Injected, 1),
            Message::User(..) => (true, CutPriority::Typed, prompt_envelopes),
            Message::Assistant(parts) => (false, CutPriority::Prose, parts.len()),
            Message::Tool(results) => (false, CutPriority::Result, results.len()),
        };
        round += usize::from(text != CutPriority::Result);
        pieces.push(Piece {
            priority: CutPriority::Fixed,
            tokens: ENVELOPE_TOKENS * envelopes as u64,
            round,
            is_in_prompt,
        });
        pieces.extend(message.parts_mut().map(|part| {
            let by_size = fit::tokens(part.size() as u64, rate);
            let (priority, tokens) = match part {
                Part::Text(_) => (text, by_size),
                Part::Thinking(_) => (CutPriority::Thinking { is_bound: false }, by_size),
                Part::Call { .. } => (CutPriority::Input, by_size),
                Part::Image { data, .. } => (CutPriority::Result, image_tokens(data)),
            };
            Piece { priority, tokens, round, is_in_prompt }
        }));
        match message {
            Message::Assistant(parts) => questions = parts.iter().filter_map(question_id).collect(),
            Message::Tool(results) => {
                let calls = results.iter().flat_map(|result| result.parts.iter().map(|_| &result.call_id));
                for (piece, _) in pieces[first + 1..].iter_mut().zip(calls).filter(|(_, id)| questions.contains(*id)) {
                    piece.priority = CutPriority::Answer;
                }
            }
            Message::User(..) => {}
        }
    }
    pieces
}

/// Returns the call's id if `part` calls a tool that asks the user a question.
fn question_id(part: &Part) -> Option<String> {
    let Part::Call { id, name, .. } = part else { return None };
    fit::QUESTION_TOOLS.contains(&name.as_str()).then(|| id.clone())
}

fn image_tokens(base64: &str) -> u64 {
    let size = ImageInfo::inspect(&Payload::lenient(base64.as_bytes())).and_then(|image| image.size);
    size.map_or(fit::IMAGE_OF_UNKNOWN_SIZE, |size| image::tokens(size, Tier::HIGH).into())
}
