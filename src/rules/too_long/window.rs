//! Works out the size of the context window that a conversation must fit, from the error, the caller's limit and the
//! transcript.
//!
//! The window is `maxTokens`, or a passed error's limit if that is lower. Failing those, it is a saved error's limit,
//! then the window that a rollout has saved, and then a guess of 200,000, or 1,000,000 above 900,000 tokens. A guess is
//! never smaller than a request that succeeded, unless the model may have changed: that is when the session is rejected
//! a second time, or the client itself rejects it between turns.

use std::fmt;

use super::measure::Measured;
use crate::api_error::{ApiError, ErrorStatus};
use crate::conversation::{Conversation, Shape};
use crate::fit;

/// Claude Code's models have one of these two window sizes.
const USUAL_WINDOW: u64 = 200_000;
const LARGE_WINDOW: u64 = 1_000_000;
/// If a conversation with fewer tokens than this is rejected as too long, the tools or the system prompt are the cause.
const MIN_TOKENS_TO_SHORTEN: u64 = 8000;

#[derive(Clone, Copy)]
pub struct Window {
    pub tokens: u64,
    is_guess: bool,
}

impl Window {
    /// Returns the window, or `None` if the conversation fits or is too small to be the cause. `given` is the caller's
    /// token limit.
    pub fn new(
        conversation: &Conversation,
        measured: &Measured,
        error: Option<&ApiError>,
        given: Option<u64>,
    ) -> Option<Self> {
        let size = measured.size();
        let known = |tokens| Self { tokens, is_guess: false };
        let Some(error) = error else { return given.filter(|&given| size > given).map(known) };
        // The caller's limit overrides a saved error, which may be about a model that is no longer in use.
        if let (Some(given), Some(_)) = (given, error.saved) {
            return (size + fit::room(given, measured.overhead) > given).then(|| known(given));
        }
        if let Some(named) = error.figures.limit {
            return Some(known(named.min(given.unwrap_or(u64::MAX))));
        }
        if measured.tokens() < MIN_TOKENS_TO_SHORTEN {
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

/// Returns whether the window may have shrunk since the last accepted request.
fn may_have_shrunk(conversation: &Conversation, error: &ApiError) -> bool {
    let has_recurred = conversation
        .errors
        .iter()
        .any(|earlier| earlier.status == ErrorStatus::Handled && earlier.cause == error.cause);
    let after_reply = conversation.last_reply().and_then(|reply| conversation.messages.get(reply + 1));
    let is_mid_turn = after_reply.is_some_and(|message| conversation.has_block(message, Shape::is_result));
    // An error without an HTTP status comes from the client, which checks the window of the currently selected model.
    // The user can select another model between turns.
    let is_from_client = error.saved.is_some() && !error.has_http_status();
    has_recurred || (is_from_client && !is_mid_turn)
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_guess {
            write!(out, "the error names no limit, so the context window is assumed to be {}", self.tokens)
        } else {
            write!(out, "the model's limit is {}", self.tokens)
        }
    }
}
