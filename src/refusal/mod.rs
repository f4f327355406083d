//! An error that the API answered a request with, as a client saved it or a host caught it, and what it proves.

mod cause;
mod figures;
mod own_words;
mod subject;
mod wording;

pub use cause::Cause;
pub use figures::Figures;
use own_words::OwnWords;

/// In bytes. What an error has beyond this is an echo of the request, and reading it would copy it many times.
const LONGEST_TEXT: usize = 1 << 20;

pub struct Refusal {
    /// The record and the line in which the error is saved. `None` for an error that a host caught.
    pub saved: Option<(usize, u32)>,
    /// How many of the conversation's parts the refused request held.
    pub parts: usize,
    pub standing: Standing,
    /// The saved error makes the client strip the nearest picture or document before it, on every load.
    pub is_marker: bool,
    pub cause: Cause,
    pub figures: Figures,
    /// To be quoted. Nothing is concluded from this.
    pub text: String,
    own: OwnWords,
    hint: Hint,
}

/// What an error still proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A reply follows it, so the session has got past it.
    Past,
    /// It is about a request that an earlier repair has changed since.
    Spent,
    Open,
    /// This repair has found its culprit, and must not look for another.
    Answered,
}

/// What a client has saved about an error, besides its words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    None,
    BadRequest,
    TooLong,
    /// The server or the connection failed. A gateway may report a refusal that way too.
    Outage,
    /// Billing, a login or a rate limit.
    Account,
}

impl Refusal {
    pub fn saved(record: usize, line: u32, parts: usize, text: String, hint: Hint) -> Self {
        Self { saved: Some((record, line)), ..Self::new(parts, text, hint) }
    }

    /// An error that a host passes on. The host would not do so unless it blamed the request.
    pub fn caught(parts: usize, text: String) -> Self {
        Self::new(parts, text, Hint::BadRequest)
    }

    fn new(parts: usize, mut text: String, hint: Hint) -> Self {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.shrink_to_fit();
        let own = OwnWords::of(&text);
        let (cause, figures) = wording::read(&own, hint);
        Self { saved: None, parts, standing: Standing::Open, is_marker: false, cause, figures, text, own, hint }
    }

    /// Reads the error again without `prompt`, if it repeats that. A filter may do so with no quotes or label.
    pub fn leave_out_echo(&mut self, prompt: &str) {
        let prompt = prompt.trim();
        if prompt.contains(' ') && self.own.as_written.contains(prompt) {
            self.own = OwnWords::of(&self.own.as_written.replace(prompt, " ")).with_status(self.own.status);
            (self.cause, self.figures) = wording::read(&self.own, self.hint);
        }
    }

    /// Whether rules may go by it.
    pub fn is_proof(&self) -> bool {
        matches!(self.standing, Standing::Open | Standing::Answered) && self.cause != Cause::Unrelated
    }

    pub fn is_open(&self) -> bool {
        self.standing == Standing::Open
    }

    /// Without a status, an error may be the client's own.
    pub fn has_status(&self) -> bool {
        self.own.status.is_some()
    }

    /// Whether its own message has `phrase`, in any case.
    pub fn says(&self, phrase: &str) -> bool {
        self.own.words.contains(&phrase.to_ascii_lowercase())
    }

    /// The names that its own message puts in quotes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.own.names.iter().map(|(_, name)| name.as_str())
    }

    /// The name that follows one of `phrases`: `x` in `input tag 'x'`.
    pub fn name_after(&self, phrases: &[&str]) -> Option<&str> {
        let follows =
            |&&(at, _): &&(usize, String)| phrases.iter().any(|phrase| self.own.words[..at].ends_with(phrase));
        self.own.names.iter().find(follows).map(|(_, name)| name.as_str())
    }

    /// The words of its own message that could be an id.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let texts = self.names().chain([self.own.as_written.as_str()]);
        texts.flat_map(|text| text.split(|character: char| !own_words::is_in_name(character)))
    }
}
