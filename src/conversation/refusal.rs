//! An error that the API answered a request with, as a client saved it or a host caught it.

use super::wording::{Blame, Cause, Figures, read};

pub struct Refusal {
    /// The record that it is saved in, and its line. A host's has none.
    pub saved: Option<(usize, u32)>,
    /// The refused request held so many of the conversation's parts.
    pub parts: usize,
    /// No real reply follows it. Only then does it blame anything.
    pub is_current: bool,
    /// On every load, the client takes the nearest picture or document before it out of the request.
    pub is_marker: bool,
    /// A repair has dealt with its cause.
    pub is_answered: bool,
    pub cause: Cause,
    pub figures: Figures,
    pub text: String,
}

impl Refusal {
    /// `is_invalid_request`: apart from the text, the client has said that the request was at fault.
    pub fn saved(record: usize, line: u32, parts: usize, text: String, is_invalid_request: bool) -> Self {
        let origin = if is_invalid_request { Blame::Request } else { Blame::Unknown };
        Self { saved: Some((record, line)), ..Self::new(parts, text, origin) }
    }

    /// A host passes an error on because it takes the request for the cause.
    pub fn caught(parts: usize, text: String) -> Self {
        Self::new(parts, text, Blame::Request)
    }

    fn new(parts: usize, text: String, origin: Blame) -> Self {
        let (cause, figures) = read(&text.to_ascii_lowercase(), origin);
        Self { saved: None, parts, is_current: true, is_marker: false, is_answered: false, cause, figures, text }
    }

    /// What stands between quotes, among other pieces.
    pub fn quoted(&self) -> impl Iterator<Item = &str> {
        self.text.split(['\'', '"', '`', '\\'])
    }

    /// What stands between the quotes that follow one of `phrases`.
    pub fn quoted_after(&self, phrases: &[&str]) -> Option<&str> {
        let rest = phrases.iter().find_map(|phrase| self.text.split_once(phrase))?.1;
        rest.split(['\'', '"', '`', '\\']).find(|piece| !piece.is_empty())
    }

    /// The words of the error that could be an id.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|character: char| !character.is_ascii_alphanumeric() && !matches!(character, '_' | '-'))
    }
}
