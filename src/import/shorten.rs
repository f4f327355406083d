//! Fits imported messages to a context window. `fit` decides what goes; a note says what went and how large it was.

use super::{Message, Omitted, Origin, Part};
use crate::fit::{self, Cut, Piece, Worth, removal_note};
use crate::image::{self, Payload, Picture, Tier};

/// What a message's or a call's envelope costs.
const ENVELOPE_TOKENS: u64 = 12;

/// The fewest tokens that real text is charged for a byte. Some gateways report figures that cannot be true.
const LOWEST_RATE: f64 = 1.0 / 5.0;

#[derive(Clone, Copy)]
pub struct Window {
    pub tokens: u64,
    /// A conversation that fits, but leaves no room for further turns, is cut too.
    pub needs_room: bool,
    /// What the API charged for the last request, if the same kind of model is to go on.
    pub last_request: Option<u64>,
}

pub fn to_window(messages: &mut Vec<Message>, window: Window, omitted: &mut Omitted) {
    let Window { tokens: window, needs_room, last_request } = window;
    let rate = last_request.and_then(|tokens| rate_of(messages, tokens)).unwrap_or(fit::TOKENS_PER_BYTE);
    let (pieces, overhead) = (pieces(messages, rate), fit::USUAL_OVERHEAD.min(window / 8));
    let room = if needs_room { fit::room(window, overhead) } else { 0 };
    if overhead + room + pieces.iter().map(|piece| piece.tokens).sum::<u64>() <= window {
        return;
    }
    let (cuts, _) = fit::cuts(&pieces, fit::budget(window, overhead));
    let mut cuts = pieces.iter().zip(cuts);
    let (mut kept, mut first_dropped, mut dropped_bytes) = (Vec::new(), None, 0);
    for mut message in std::mem::take(messages) {
        let is_dropped = cuts.next().is_some_and(|(_, cut)| cut == Cut::Round);
        for (part, (piece, cut)) in message.parts_mut().zip(&mut cuts) {
            omitted.shortened += usize::from(cut != Cut::Keep);
            match cut {
                Cut::Keep => {}
                Cut::Round => dropped_bytes += part.size(),
                Cut::Note | Cut::Clip(_) => stand_in(part, piece.worth, cut.kept_bytes(rate)),
            }
        }
        if is_dropped {
            first_dropped.get_or_insert(kept.len());
            continue;
        }
        if let Message::Assistant(parts) = &mut message {
            parts.retain(|part| !matches!(part, Part::Thinking(text) if text.is_empty()));
            parts.extend(parts.is_empty().then(|| Part::Text("[thinking removed]".to_owned())));
        }
        kept.push(message);
    }
    if let Some(place) = first_dropped {
        let note = removal_note("a stretch of earlier turns", dropped_bytes, None);
        kept.insert(place, Message::User(Origin::Automation, vec![Part::Text(note)]));
    }
    *messages = kept;
}

/// Tokens a byte, given the `tokens` of the request that the last reply answered. That request also held what an
/// import leaves out, so the rate is an upper bound, and is used only where it is below the usual one.
#[expect(clippy::cast_precision_loss, reason = "an estimate")]
fn rate_of(messages: &mut [Message], tokens: u64) -> Option<f64> {
    let last_reply = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)))?;
    let parts = messages[..last_reply].iter_mut().flat_map(Message::parts_mut);
    let bytes: usize = parts.filter(|part| !matches!(part, Part::Image { .. })).map(|part| part.size()).sum();
    Some(tokens as f64 / bytes as f64).filter(|rate| (LOWEST_RATE..fit::TOKENS_PER_BYTE).contains(rate))
}

/// For each message its envelope, and then its parts.
fn pieces(messages: &mut [Message], rate: f64) -> Vec<Piece> {
    let (mut pieces, mut round) = (Vec::new(), 0);
    for message in messages {
        let (is_in_prompt, text, envelopes) = match message {
            Message::User(Origin::Automation, _) => (true, Worth::Injected, 1),
            Message::User(..) => (true, Worth::Typed, 1),
            Message::Assistant(parts) => (false, Worth::Prose, parts.len()),
            Message::Tool(results) => (false, Worth::Result, results.len()),
        };
        round += usize::from(text != Worth::Result);
        pieces.push(Piece { worth: Worth::Fixed, tokens: ENVELOPE_TOKENS * envelopes as u64, round, is_in_prompt });
        pieces.extend(message.parts_mut().map(|part| {
            let by_size = fit::tokens(part.size() as u64, rate);
            let (worth, tokens) = match part {
                Part::Text(_) => (text, by_size),
                Part::Thinking(_) => (Worth::Thinking { is_bound: false }, by_size),
                Part::Call { .. } => (Worth::Input, by_size),
                Part::Image { data, .. } => (Worth::Result, picture_tokens(data)),
            };
            Piece { worth, tokens, round, is_in_prompt }
        }));
    }
    pieces
}

fn picture_tokens(base64: &str) -> u64 {
    let size = Picture::inspect(&Payload::lenient(base64.as_bytes())).and_then(|picture| picture.size);
    size.map_or(fit::PICTURE_OF_UNKNOWN_SIZE, |size| image::tokens(size, Tier::STANDARD).into())
}

fn stand_in(part: &mut Part, worth: Worth, kept_bytes: usize) {
    let bytes = part.size();
    match part {
        Part::Thinking(text) => text.clear(),
        Part::Call { args, .. } => *args = fit::shortened_input(args, &removal_note("this input", bytes, None)),
        Part::Image { .. } => *part = Part::Text(removal_note("a picture", bytes / 4 * 3, None)),
        Part::Text(text) => {
            let what = if worth == Worth::Result { "most of this output" } else { "most of this text" };
            *text = fit::clip(text, kept_bytes, &removal_note(what, bytes, None));
        }
    }
}
