//! An error that the API answered a request with, as a client saved it or a host caught it.

use super::wording::{Blame, Cause, Figures, read};

pub struct Refusal {
    /// The record and the line in which the error is saved. `None` for an error that a host caught.
    pub saved: Option<(usize, u32)>,
    /// How many of the conversation's parts the refused request held.
    pub parts: usize,
    /// No real reply follows the error, so the session is still stuck on it.
    pub is_current: bool,
    /// The saved error makes the client strip the nearest picture or document before it, on every load.
    pub is_marker: bool,
    /// A repair has dealt with its cause.
    pub is_answered: bool,
    pub cause: Cause,
    pub figures: Figures,
    pub text: String,
}

impl Refusal {
    /// `is_invalid_request`: the client saved a sign, besides `text`, that the request was at fault.
    pub fn saved(record: usize, line: u32, parts: usize, text: String, is_invalid_request: bool) -> Self {
        let origin = if is_invalid_request { Blame::Request } else { Blame::Unknown };
        Self { saved: Some((record, line)), ..Self::new(parts, text, origin) }
    }

    /// An error that a host passes on. The host would not do so unless it blamed the request.
    pub fn caught(parts: usize, text: String) -> Self {
        Self::new(parts, text, Blame::Request)
    }

    fn new(parts: usize, text: String, origin: Blame) -> Self {
        let (cause, figures) = read(&text.to_ascii_lowercase(), origin);
        Self { saved: None, parts, is_current: true, is_marker: false, is_answered: false, cause, figures, text }
    }

    /// The error's text split at quotes, so that each quoted name is one of the pieces.
    pub fn quoted(&self) -> impl Iterator<Item = &str> {
        self.text.split(['\'', '"', '`', '\\'])
    }

    /// The quoted text that follows one of `phrases`: `x` in `Input tag 'x'`.
    pub fn quoted_after(&self, phrases: &[&str]) -> Option<&str> {
        let rest = phrases.iter().find_map(|phrase| self.text.split_once(phrase))?.1;
        rest.split(['\'', '"', '`', '\\']).find(|piece| !piece.is_empty())
    }

    /// The words of the error that could be an id.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|character: char| !character.is_ascii_alphanumeric() && !matches!(character, '_' | '-'))
    }
}
