//! The window that a conversation must fit.

use std::fmt;

use super::measure::Measured;
use crate::api_error::{ApiError, ErrorStatus};
use crate::conversation::{Conversation, Shape};
use crate::fit;

/// The two windows that Claude Code knows.
const USUAL_WINDOW: u64 = 200_000;
const LARGE_WINDOW: u64 = 1_000_000;
/// If a conversation of fewer tokens is refused as too long, the tools or the system prompt are to blame.
const TOO_SMALL_TO_BLAME: u64 = 8000;

#[derive(Clone, Copy)]
pub struct Window {
    pub tokens: u64,
    is_guess: bool,
}

impl Window {
    /// Nothing if the conversation fits, or is too small to be at fault. `given` is the caller's limit.
    pub fn new(
        conversation: &Conversation,
        measured: &Measured,
        error: Option<&ApiError>,
        given: Option<u64>,
    ) -> Option<Self> {
        let (size, known) = (measured.size(), |tokens| Self { tokens, is_guess: false });
        let Some(error) = error else { return given.filter(|&given| size > given).map(known) };
        // The caller knows which model comes next, and the saved error may be another model's.
        if let (Some(given), Some(_)) = (given, error.saved) {
            return (size + fit::room(given, measured.overhead) > given).then(|| known(given));
        }
        if let Some(named) = error.figures.limit {
            return Some(known(named.min(given.unwrap_or(u64::MAX))));
        }
        if measured.tokens() < TOO_SMALL_TO_BLAME {
            return None;
        }
        // The error names no window, but shows that the window is no larger than the present size.
        if let Some(window) = given.or(conversation.usage.window) {
            return Some(known(window.min(size)));
        }
        let likely = if size > LARGE_WINDOW / 10 * 9 { LARGE_WINDOW } else { USUAL_WINDOW };
        let accepted = if may_have_shrunk(conversation, error) { 0 } else { measured.accepted };
        tracing::debug!(size, likely, accepted, "the error names no window");
        Some(Self { tokens: likely.max(accepted).min(size), is_guess: true })
    }
}

/// Whether there is a sign that the window is no longer the one that took the last accepted request.
fn may_have_shrunk(conversation: &Conversation, error: &ApiError) -> bool {
    let is_second = conversation
        .errors
        .iter()
        .any(|earlier| earlier.status == ErrorStatus::Handled && earlier.cause == error.cause);
    let after_reply = conversation.last_reply().and_then(|reply| conversation.messages.get(reply + 1));
    let is_mid_turn = after_reply.is_some_and(|message| {
        conversation.blocks_in(message).iter().any(|block| matches!(block.shape(), Shape::Result { .. }))
    });
    // A client that refuses to send goes by the window of the model chosen now, which can change between turns.
    let is_clients_own = error.saved.is_some() && !error.has_http_status();
    is_second || (is_clients_own && !is_mid_turn)
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_guess {
            write!(out, "the error names no limit, so a window of {} is a guess", self.tokens)
        } else {
            write!(out, "the model takes {}", self.tokens)
        }
    }
}
