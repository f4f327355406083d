//! The texts in brackets that threadmend leaves in a conversation, to tell the model what stood in their place.

use std::fmt;

/// Transcripts keep their notes for good, so a wording that has been released must go on parsing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placeholder {
    /// `[image removed: it is empty]`
    Removed {
        what: Subject,
        reason: Option<String>,
        saved_to: Option<String>,
    },
    /// `[most of this text (3.0KB) was removed to fit the context window]`
    Cut {
        what: Subject,
        size: String,
        saved_to: Option<String>,
    },
    /// A tool call, for an endpoint that takes none. `Output` is its result.
    Call {
        name: String,
        input: String,
    },
    Output {
        text: String,
    },
    /// A result that holds what the user answered.
    Answer {
        text: String,
    },
    /// `[image omitted on import]`
    Omitted(Subject),
    /// Ends a conversion, to tell the next model where the conversation came from.
    Handover {
        text: String,
    },
    MissingStart,
    UnreadableStart,
    NoOutput,
    NoContent,
    Interrupted,
    FailedSilently,
    /// Stands where a message must stay and has nothing left to say.
    Gone,
    /// Stands where there is no room for words.
    Elided,
}

/// What a note stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Image,
    Document,
    Thinking,
    Block,
    Reference,
    Result,
    RepeatedResult,
    RepeatedCall,
    InterruptedCall,
    ServerCall,
    AImage,
    ADocument,
    Input,
    MostOfOutput,
    MostOfText,
    EarlierTurns,
    Reply,
}

const SUBJECTS: [(Subject, &str); 17] = [
    (Subject::Image, "image"),
    (Subject::Document, "document"),
    (Subject::Thinking, "thinking"),
    (Subject::Block, "block"),
    (Subject::Reference, "reference"),
    (Subject::Result, "tool result"),
    (Subject::RepeatedResult, "repeated tool result"),
    (Subject::RepeatedCall, "repeated tool call"),
    (Subject::InterruptedCall, "interrupted tool call"),
    (Subject::ServerCall, "server tool call"),
    (Subject::AImage, "a picture"),
    (Subject::ADocument, "a document"),
    (Subject::Input, "this input"),
    (Subject::MostOfOutput, "most of this output"),
    (Subject::MostOfText, "most of this text"),
    (Subject::EarlierTurns, "a stretch of earlier turns"),
    (Subject::Reply, "reply"),
];

const ON_IMPORT: &str = " omitted on import";
const HANDOVER: &str = "handover from threadmend: ";
const MISSING_START: &str = "the start of this conversation is missing";
const UNREADABLE_START: &str = "the start of this conversation could not be read";
const NO_OUTPUT: &str = "no output";
const NO_CONTENT: &str = "no content";
const INTERRUPTED: &str = "the call was interrupted: no result was recorded";
const FAILED_SILENTLY: &str = "the tool failed without output";
const TO_FIT: &str = " was removed to fit the context window";
const SAVED_TO: &str = ", and saved to: ";
const CALL: &str = "[earlier tool call: ";
const OUTPUT: &str = "[earlier tool result]";
const ANSWER: &str = "[earlier answer from the user]\n";

impl Placeholder {
    pub const fn removed(what: Subject) -> Self {
        Self::Removed { what, reason: None, saved_to: None }
    }

    pub fn removed_because(what: Subject, reason: &str) -> Self {
        Self::Removed { what, reason: Some(reason.to_owned()), saved_to: None }
    }

    /// `saved_to` is the file from which the model can read the `bytes` back.
    pub fn cut(what: Subject, bytes: usize, saved_to: Option<String>) -> Self {
        Self::Cut { what, size: size_in_words(bytes), saved_to }
    }

    /// The note that `text` is, as a whole.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(rest) = text.strip_prefix(CALL) {
            let (name, input) = rest.split_once("] ")?;
            return Some(Self::Call { name: name.to_owned(), input: input.to_owned() });
        }
        if let Some(rest) = text.strip_prefix(OUTPUT) {
            return Some(Self::Output { text: rest.strip_prefix('\n').unwrap_or(rest).to_owned() });
        }
        if let Some(rest) = text.strip_prefix(ANSWER) {
            return Some(Self::Answer { text: rest.to_owned() });
        }
        match text.strip_prefix('[')?.strip_suffix(']')? {
            MISSING_START => Some(Self::MissingStart),
            UNREADABLE_START => Some(Self::UnreadableStart),
            NO_OUTPUT => Some(Self::NoOutput),
            NO_CONTENT => Some(Self::NoContent),
            INTERRUPTED => Some(Self::Interrupted),
            FAILED_SILENTLY => Some(Self::FailedSilently),
            "removed" => Some(Self::Gone),
            "…" => Some(Self::Elided),
            words => match words.strip_prefix(HANDOVER) {
                Some(text) => Some(Self::Handover { text: text.to_owned() }),
                None => Self::parse_removal(words),
            },
        }
    }

    fn parse_removal(words: &str) -> Option<Self> {
        if words.contains('\n') {
            return None;
        }
        let (words, saved_to) = match words.split_once(SAVED_TO) {
            Some((words, path)) => (words, Some(path.to_owned())),
            None => (words, None),
        };
        let (what, rest) = SUBJECTS.iter().find_map(|&(what, name)| Some((what, words.strip_prefix(name)?)))?;
        if rest == ON_IMPORT {
            return Some(Self::Omitted(what));
        }
        if let Some((size, ending)) = rest.strip_prefix(" (").and_then(|rest| rest.split_once(')')) {
            let is_ours = ending == TO_FIT || ending == " removed";
            return if is_ours { Some(Self::Cut { what, size: size.to_owned(), saved_to }) } else { None };
        }
        let reason = match rest.strip_prefix(" removed")? {
            "" => None,
            reason => Some(reason.strip_prefix(": ")?.to_owned()),
        };
        Some(Self::Removed { what, reason, saved_to })
    }

    /// The same without its reason, for a place that has no room for that.
    #[must_use]
    pub fn terse(&self) -> Self {
        match *self {
            Self::Removed { what, .. } | Self::Cut { what, .. } => Self::removed(what),
            _ => self.clone(),
        }
    }

    /// What a note of this kind stands for. Nothing for one that replaces nothing, or keeps all that it replaces.
    pub fn subject(&self) -> Option<Subject> {
        match *self {
            Self::Removed { what, .. } | Self::Cut { what, .. } => Some(what),
            _ => None,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(SUBJECTS[*self as usize].1)
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let saved_to = match self {
            Self::Removed { what, reason: None, saved_to } => {
                write!(out, "[{what} removed")?;
                saved_to
            }
            Self::Removed { what, reason: Some(reason), saved_to } => {
                write!(out, "[{what} removed: {reason}")?;
                saved_to
            }
            Self::Cut { what, size, saved_to } => {
                write!(out, "[{what} ({size}){TO_FIT}")?;
                saved_to
            }
            Self::Call { name, input } => return write!(out, "{CALL}{name}] {input}"),
            Self::Output { text } => return write!(out, "{OUTPUT}\n{text}"),
            Self::Answer { text } => return write!(out, "{ANSWER}{text}"),
            Self::Omitted(what) => return write!(out, "[{what}{ON_IMPORT}]"),
            Self::Handover { text } => return write!(out, "[{HANDOVER}{text}]"),
            Self::MissingStart => return write!(out, "[{MISSING_START}]"),
            Self::UnreadableStart => return write!(out, "[{UNREADABLE_START}]"),
            Self::NoOutput => return write!(out, "[{NO_OUTPUT}]"),
            Self::NoContent => return write!(out, "[{NO_CONTENT}]"),
            Self::Interrupted => return write!(out, "[{INTERRUPTED}]"),
            Self::FailedSilently => return write!(out, "[{FAILED_SILENTLY}]"),
            Self::Gone => return out.write_str("[removed]"),
            Self::Elided => return out.write_str("[…]"),
        };
        match saved_to {
            Some(path) => write!(out, "{SAVED_TO}{path}]"),
            None => out.write_str("]"),
        }
    }
}

/// A size as Claude Code writes one.
#[expect(clippy::cast_precision_loss, reason = "it is rounded to a tenth")]
pub fn size_in_words(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} bytes"),
        1024..0x10_0000 => format!("{:.1}KB", bytes as f64 / 1024.0),
        _ => format!("{:.1}MB", bytes as f64 / 1_048_576.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_note_parses_as_it_prints() {
        let path = || Some("/a [b], c/d.txt".to_owned());
        let mut notes = vec![
            Placeholder::Call { name: "Read".into(), input: r#"{"a":["b"] }"#.into() },
            Placeholder::Output { text: "one\ntwo".into() },
            Placeholder::Answer { text: "yes".into() },
            Placeholder::Handover { text: "From [here].".into() },
            Placeholder::MissingStart,
            Placeholder::UnreadableStart,
            Placeholder::NoOutput,
            Placeholder::NoContent,
            Placeholder::Interrupted,
            Placeholder::FailedSilently,
            Placeholder::Gone,
            Placeholder::Elided,
        ];
        for (what, _) in SUBJECTS {
            notes.push(Placeholder::removed(what));
            notes.push(Placeholder::Omitted(what));
            notes.push(Placeholder::Removed { what, reason: Some("it is: (odd)".into()), saved_to: path() });
            notes.push(Placeholder::cut(what, 3000, path()));
        }
        for placeholder in notes {
            assert_eq!(Placeholder::parse(&placeholder.to_string()), Some(placeholder));
        }
    }

    #[test]
    fn a_persons_brackets_are_no_note() {
        for text in ["[file removed]", "[image removed] by whom?", r#"[{"image":"was removed"}]"#, "[images removed]"] {
            assert_eq!(Placeholder::parse(text), None, "{text}");
        }
    }
}
