//! Formats and parses placeholders: the texts in brackets that threadmend leaves in a conversation to tell the model
//! what was removed or changed.

use std::fmt;

/// A placeholder's content. Transcripts keep their placeholders forever, so every wording that has been released must
/// still parse.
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
    /// A tool call that was converted to text, for an endpoint that does not accept it.
    Call {
        name: String,
        input: String,
    },
    /// A tool result that was converted to text.
    Output {
        text: String,
    },
    /// A tool result with the user's answer that was converted to text.
    Answer {
        text: String,
    },
    /// `[image omitted on import]`
    Omitted(Subject),
    /// The text at the end of a converted session, which tells the next model where the conversation came from.
    Handover {
        text: String,
    },
    MissingStart,
    UnreadableStart,
    NoOutput,
    NoContent,
    Interrupted,
    FailedSilently,
    /// `[removed]`, for a message that must stay although all its content is gone.
    Gone,
    /// `[…]`, for a place that has no room for a longer placeholder.
    Elided,
}

/// The kind of content that a placeholder replaces.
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
    AnImage,
    ADocument,
    Input,
    MostOfOutput,
    MostOfText,
    EarlierTurns,
    Reply,
}

/// The text of each `Subject`. `Display` indexes this table, so it must be in the same order as the enum.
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
    (Subject::AnImage, "a picture"),
    (Subject::ADocument, "a document"),
    (Subject::Input, "this input"),
    (Subject::MostOfOutput, "most of this output"),
    (Subject::MostOfText, "most of this text"),
    (Subject::EarlierTurns, "a stretch of earlier turns"),
    (Subject::Reply, "reply"),
];

const ON_IMPORT: &str = " omitted on import";
const HANDOVER: &str = "handover from threadmend: ";
/// The placeholders that always have the same text.
const FIXED: [(Placeholder, &str); 8] = [
    (Placeholder::MissingStart, "the start of this conversation is missing"),
    (Placeholder::UnreadableStart, "the start of this conversation could not be read"),
    (Placeholder::NoOutput, "no output"),
    (Placeholder::NoContent, "no content"),
    (Placeholder::Interrupted, "the call was interrupted: no result was recorded"),
    (Placeholder::FailedSilently, "the tool failed without output"),
    (Placeholder::Gone, "removed"),
    (Placeholder::Elided, "…"),
];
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

    /// Creates the placeholder for `bytes` bytes that were cut. `saved_to` is the file from which the model can read
    /// them.
    pub fn cut(what: Subject, bytes: usize, saved_to: Option<String>) -> Self {
        Self::Cut { what, size: format_size(bytes), saved_to }
    }

    /// Parses `text` if the whole of it is a placeholder.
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
        let inner = text.strip_prefix('[')?.strip_suffix(']')?;
        if let Some(text) = inner.strip_prefix(HANDOVER) {
            return Some(Self::Handover { text: text.to_owned() });
        }
        FIXED
            .into_iter()
            .find(|(_, text)| *text == inner)
            .map(|(fixed, _)| fixed)
            .or_else(|| Self::parse_removal(inner))
    }

    fn parse_removal(inner: &str) -> Option<Self> {
        if inner.contains('\n') {
            return None;
        }
        let (inner, saved_to) = match inner.split_once(SAVED_TO) {
            Some((inner, path)) => (inner, Some(path.to_owned())),
            None => (inner, None),
        };
        let (what, rest) = SUBJECTS.iter().find_map(|&(what, name)| Some((what, inner.strip_prefix(name)?)))?;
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

    /// Returns a shorter form without the reason, size or path, for a place that has little room.
    pub fn terse(&self) -> Self {
        match *self {
            Self::Removed { what, .. } | Self::Cut { what, .. } => Self::removed(what),
            _ => self.clone(),
        }
    }

    /// Returns the kind of content that a `Removed` or `Cut` placeholder replaces.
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
        let optional = |prefix, text: &Option<String>| match text {
            Some(text) => format!("{prefix}{text}"),
            None => String::new(),
        };
        let inside_brackets = match self {
            Self::Call { name, input } => return write!(out, "{CALL}{name}] {input}"),
            Self::Output { text } => return write!(out, "{OUTPUT}\n{text}"),
            Self::Answer { text } => return write!(out, "{ANSWER}{text}"),
            Self::Removed { what, reason, saved_to } => {
                &format!("{what} removed{}{}", optional(": ", reason), optional(SAVED_TO, saved_to))
            }
            Self::Cut { what, size, saved_to } => &format!("{what} ({size}){TO_FIT}{}", optional(SAVED_TO, saved_to)),
            Self::Omitted(what) => &format!("{what}{ON_IMPORT}"),
            Self::Handover { text } => &format!("{HANDOVER}{text}"),
            _ => FIXED.iter().find(|(fixed, _)| fixed == self).ok_or(fmt::Error)?.1,
        };
        write!(out, "[{inside_brackets}]")
    }
}

/// Formats a size in the way that Claude Code does, such as "58.6KB".
#[expect(clippy::cast_precision_loss, reason = "it is rounded to a tenth")]
pub fn format_size(bytes: usize) -> String {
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
    fn each_placeholder_parses_as_it_prints() {
        let path = || Some("/a [b], c/d.txt".to_owned());
        let mut placeholders = vec![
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
            placeholders.push(Placeholder::removed(what));
            placeholders.push(Placeholder::Omitted(what));
            placeholders.push(Placeholder::Removed { what, reason: Some("it is: (odd)".into()), saved_to: path() });
            placeholders.push(Placeholder::cut(what, 3000, path()));
        }
        for placeholder in placeholders {
            assert_eq!(Placeholder::parse(&placeholder.to_string()), Some(placeholder));
        }
    }

    #[test]
    fn a_users_bracketed_text_is_not_a_placeholder() {
        for text in ["[file removed]", "[image removed] by whom?", r#"[{"image":"was removed"}]"#, "[images removed]"] {
            assert_eq!(Placeholder::parse(text), None, "{text}");
        }
    }
}
