//! Interprets an API error that a client saved in a transcript or that a host passed in.
//!
//! `parse` extracts the error message from any gateway's wrapper. `classify` works out the `cause` from that message,
//! using `figures` to read limits and `target` to see which request field the error names. `status` decides whether the
//! error is still active, from the events after it, such as a reply or the `mark` that a repair leaves.

mod cause;
mod classify;
mod figures;
mod mark;
mod parse;
mod status;
mod target;

pub use cause::Cause;
pub use figures::Figures;
pub use mark::{MARK, Mark};
use parse::ParsedError;
pub use status::{ErrorStatus, Event, assign_statuses};
use xxhash_rust::xxh3::xxh3_64;

/// The most bytes of an error that are kept. Anything longer is an echo of the request, which parsing would copy many
/// times.
const LONGEST_TEXT: usize = 1 << 20;
/// A word of at least this length that contains a digit is treated as an id or a time, which differs between requests.
const SHORTEST_ID: usize = 8;

pub struct ApiError {
    /// The record and the line in which the error is saved. `None` for an error that the caller passed.
    pub saved: Option<(usize, u32)>,
    /// The number of the conversation's parts that the rejected request held.
    pub parts: usize,
    pub status: ErrorStatus,
    /// The repair in progress has fixed the cause, and must not look for a second one.
    pub is_fixed: bool,
    /// The saved error makes the client strip the nearest image or document before it, on every load.
    pub is_marker: bool,
    pub cause: Cause,
    pub figures: Figures,
    /// The full text of the error, for reports.
    pub text: String,
    parsed: ParsedError,
}

/// The kind of error that a client has saved beside the error's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Unstated,
    /// The API rejected the request.
    Rejected,
    TooLong,
    /// The server or the connection failed. A gateway may report a rejection that way too.
    Server,
    /// The account has a problem with billing, its login or a rate limit.
    Account,
    /// The error is about the model or another setting of the request.
    Setting,
}

impl ApiError {
    /// Parses and classifies an error. `http_status` is the status that the client saved beside the text, if any.
    pub fn new(mut text: String, kind: ErrorKind, http_status: Option<u16>) -> Self {
        crate::memory::count_item();
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.shrink_to_fit();
        let parsed = ParsedError::new(&text, http_status);
        let (cause, figures) = classify::classify(&parsed, kind);
        let status = ErrorStatus::Active;
        Self { saved: None, parts: usize::MAX, status, is_fixed: false, is_marker: false, cause, figures, text, parsed }
    }

    /// Copies the cause of `earlier` if the caller has passed the same error and its text alone says too little. A
    /// client saves an error's kind beside its text, but the caller has only the text. For example, only the saved kind
    /// shows that "You've hit your limit" is an outage.
    fn inherit_cause(&mut self, earlier: &Self) {
        // The saved text may have details before the message that the host gets, and the SDK may add a prefix.
        let is_copy = || earlier.text.lines().next_back().is_some_and(|message| self.text.contains(message));
        let says_too_little = match earlier.cause {
            Cause::Outage => !self.cause.is_known(),
            Cause::Unknown | Cause::BadRequest => self.cause == Cause::Unconfirmed,
            _ => false,
        };
        if self.saved.is_none() && earlier.status != ErrorStatus::Past && says_too_little && is_copy() {
            self.cause = earlier.cause;
        }
    }

    pub fn is_active(&self) -> bool {
        self.status == ErrorStatus::Active
    }

    /// Returns whether the error still blocks the session. Of these errors, only an active one allows content to be
    /// removed.
    pub fn is_unhandled(&self) -> bool {
        matches!(self.status, ErrorStatus::Active | ErrorStatus::Repeated)
    }

    /// Returns whether the error is active and no rule has fixed its cause yet.
    pub fn needs_fix(&self) -> bool {
        self.is_active() && !self.is_fixed
    }

    /// Returns the name under which a mark stores the cause. For an unknown cause, the name holds a hash of the
    /// message.
    pub fn cause_name(&self) -> String {
        if self.cause.is_known() {
            return self.cause.to_string();
        }
        // A client puts "API Error: 400" before a message that a host passes without it.
        let is_label = |word: &&str| matches!(*word, "api" | "error") || word.parse::<u16>().is_ok();
        let is_id = |word: &&str| word.len() >= SHORTEST_ID && word.contains(|digit: char| digit.is_ascii_digit());
        let words = self.parsed.lowercase.split(|character: char| !character.is_alphanumeric());
        let words = words.filter(|word| !word.is_empty()).skip_while(is_label);
        let message: String = words.chain(self.names()).filter(|word| !is_id(word)).collect();
        format!("unknown-{:016x}", xxh3_64(message.as_bytes()))
    }

    /// Returns whether the error has an HTTP status. An error without one may come from the client itself.
    pub fn has_http_status(&self) -> bool {
        self.parsed.status.is_some()
    }

    /// Returns whether the error message contains `phrase`, ignoring case.
    pub fn says(&self, phrase: &str) -> bool {
        self.parsed.lowercase.contains(&phrase.to_ascii_lowercase())
    }

    /// Returns the names that the error message puts in quotes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parsed.names.iter().map(|(_, name)| name.as_str())
    }

    /// Returns the quoted name that follows one of `phrases`, such as `x` in `input tag 'x'`.
    pub fn name_after(&self, phrases: &[&str]) -> Option<&str> {
        let follows =
            |&&(at, _): &&(usize, String)| phrases.iter().any(|phrase| self.parsed.lowercase[..at].ends_with(phrase));
        self.parsed.names.iter().find(follows).map(|(_, name)| name.as_str())
    }

    /// Returns the words in the error message that could be an id.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let texts = self.names().chain([self.parsed.message.as_str()]);
        texts.flat_map(|text| text.split(|character: char| !parse::is_in_name(character)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause_name(text: &str) -> String {
        ApiError::new(text.to_owned(), ErrorKind::Rejected, None).cause_name()
    }

    #[test]
    fn the_names_that_marks_store_do_not_change() {
        let names = [
            ("Prompt is too long", "over-tokens"),
            ("413 Request too large", "over-request-bytes"),
            ("many-image requests: 2000 pixels", "over-side-over20-images"),
            ("Invalid `signature` in `thinking` block", "invalid-signature"),
            ("Could not process image", "undecodable-image"),
            ("PDF too large", "long-pdf"),
            ("400 something new", "unknown-47b0c5521ad5393c"),
        ];
        for (text, name) in names {
            assert_eq!(cause_name(text), name);
        }
    }

    #[test]
    fn an_unknown_error_is_known_by_its_message_and_not_by_its_request_id() {
        let name = cause_name("400 Rejected (code 7), trace 0a1b2c3d4e5f");
        assert_eq!(cause_name("API Error: 400 Rejected (code 7), trace 9f8e7d6c5b4a"), name);
        assert_ne!(cause_name("400 Rejected (code 8), trace 0a1b2c3d4e5f"), name);
    }
}
