//! Finds what an error itself says. Gateways wrap it in JSON, in Python's notation and in prose, several deep and often
//! cut short, so this reads quotes and brackets and needs no document to be whole.
//!
//! What an error echoes of the request, and the names that it quotes, are left out: a person can type any words, and
//! call a tool anything.

use super::subject;

/// The members that hold a message, or a further error.
const MESSAGE_KEYS: [&str; 11] =
    ["message", "msg", "error", "errors", "detail", "details", "cause", "reason", "raw", "body", "error_description"];
/// The members that hold a word such as `context_length_exceeded`, or a status.
const CODE_KEYS: [&str; 5] = ["type", "code", "status", "status_code", "statuscode"];
const ECHO_KEYS: [&str; 8] = ["input", "messages", "content", "request", "request_body", "payload", "prompt", "ctx"];
/// In prose, all after one of these is the request.
const ECHO_OPENINGS: [&str; 6] =
    ["input_value=", "request body:", "request was:", "original request:", "received request:", "input was:"];
const BEFORE_STATUS: [&str; 13] = [
    "error: ",
    "error (",
    "error ",
    "status ",
    "status: ",
    "status=",
    "code ",
    "code: ",
    "code=",
    "http ",
    "answered ",
    "returned ",
    "responded with ",
];
const DEEPEST_WRAPPER: u8 = 8;

#[derive(Default)]
pub struct ParsedError {
    /// The innermost HTTP status, since a gateway's own says little about what it passes on.
    pub status: Option<u16>,
    status_depth: u8,
    /// The HTTP status that the client received.
    pub outer_status: Option<u16>,
    /// The request's field that the error's body names, as OpenAI's errors do.
    pub param: Option<String>,
    /// One message to a line.
    pub as_written: String,
    /// The same in lower case.
    pub words: String,
    /// The quoted names, each with where it stands in `words`.
    pub names: Vec<(usize, String)>,
}

pub fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

impl ParsedError {
    pub fn new(text: &str, http_status: Option<u16>) -> Self {
        // A stream that breaks has status 200, which says nothing about the failure.
        let status = http_status.filter(|&status| status >= 400);
        let mut error = Self { status, outer_status: status, ..Self::default() };
        error.add_message(&text.replace(['“', '”'], "`"), 0);
        error.words = error.as_written.to_ascii_lowercase();
        error
    }

    fn add_message(&mut self, text: &str, depth: u8) {
        if depth > DEEPEST_WRAPPER {
            return;
        }
        self.as_written.push('\n');
        let mut quotes = Quotes { rest: text, unclosed: String::new() };
        let (mut braces, mut key) = (0usize, String::new());
        loop {
            let (prose, quoted) = quotes.next();
            if braces > 0 && CODE_KEYS.contains(&key.as_str()) {
                self.note_status(prose.trim_start_matches([':', ' ']), depth);
            }
            braces = (braces + prose.matches('{').count()).saturating_sub(prose.matches('}').count());
            if !self.add_prose(prose, depth) {
                break;
            }
            let Some(quoted) = quoted else { break };
            let is_key = prose.trim_end().ends_with(['{', ',']) && quotes.rest.trim_start().starts_with(':');
            if braces == 0 {
                self.add_quoted(prose, quoted, depth);
            } else if is_key {
                key = unescape(quoted).to_ascii_lowercase();
                self.add_member(&key, &mut quotes);
            } else if MESSAGE_KEYS.contains(&key.as_str()) || CODE_KEYS.contains(&key.as_str()) {
                self.add_message(&unescape(quoted), depth + 1);
            } else if key == "param" {
                self.param = Some(unescape(quoted));
            }
        }
        self.as_written.push('\n');
    }

    /// Deals with the members whose value is not to be read string by string.
    fn add_member(&mut self, key: &str, quotes: &mut Quotes) {
        if ECHO_KEYS.contains(&key) {
            quotes.skip_value();
        } else if key == "loc" {
            // `["body", "messages", 3]` is what other servers write as `body.messages.3`.
            let steps = quotes.skip_value().split(|character| !is_in_name(character)).filter(|step| !step.is_empty());
            self.as_written.extend(["\n", &steps.collect::<Vec<_>>().join("."), ":"]);
        }
    }

    /// Returns whether the message goes on after `prose`.
    fn add_prose(&mut self, prose: &str, depth: u8) -> bool {
        let lower = prose.to_ascii_lowercase();
        let echo = ECHO_OPENINGS.iter().filter_map(|opening| lower.find(opening)).min();
        let end = echo.unwrap_or(prose.len());
        let mut start = 0;
        for (at, _) in lower[..end].match_indices(['4', '5']) {
            let opens_line = lower[..at].ends_with('\n') || (at == 0 && self.as_written.ends_with('\n'));
            if (opens_line || BEFORE_STATUS.iter().any(|before| lower[..at].ends_with(before)))
                && self.note_status(&lower[at..], depth)
                && let Some(cause) = lower[at + 3..end].strip_prefix("; cause: ")
            {
                // What comes before is the relay's own account of its provider and its model.
                start = end - cause.len();
                self.as_written.push('\n');
            }
        }
        for word in prose[start..end].split_inclusive(char::is_whitespace) {
            let is_name = word.contains("://") || word.contains("mcp__");
            self.as_written.push_str(if is_name { "… " } else { word });
        }
        echo.is_none()
    }

    /// Returns whether `text` starts with a status.
    fn note_status(&mut self, text: &str, depth: u8) -> bool {
        let digits = text.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
        let Ok(status @ 400..600) = digits.parse::<u16>() else { return false };
        if digits.len() == 3 && depth >= self.status_depth {
            (self.status, self.status_depth) = (Some(status), depth);
            self.outer_status.get_or_insert(status);
        }
        digits.len() == 3
    }

    /// For a quotation in prose, which is a wrapped message or else a name.
    fn add_quoted(&mut self, before: &str, quoted: &str, depth: u8) {
        let text = unescape(quoted);
        let label = before.trim_end_matches([' ', ':', '=']);
        let last_word =
            label.rsplit(|character| !is_in_name(character)).next().unwrap_or_default().to_ascii_lowercase();
        let is_labelled = before[label.len()..].contains([':', '=']) && MESSAGE_KEYS.contains(&last_word.as_str());
        let follows_status = self.status.is_some_and(|status| last_word == status.to_string());
        if is_labelled || follows_status || text.starts_with("{\"error\"") || text.starts_with("{\"type\":\"error\"") {
            return self.add_message(&text, depth + 1);
        }
        let mark = &quoted[..1];
        let shown = if is_the_apis_own(&text, mark == "`") { text.as_str() } else { "…" };
        let at = self.as_written.len();
        self.as_written.extend([mark, shown, mark]);
        self.names.push((at, text));
    }
}

/// Whether a quoted name is a field or a value of the API, and not something that a person has chosen.
fn is_the_apis_own(name: &str, is_in_backticks: bool) -> bool {
    if name.contains(char::is_whitespace) || name.contains("mcp__") {
        return false;
    }
    is_in_backticks
        || ["type", "other", "system"].contains(&name)
        || name.starts_with("image/")
        || name.starts_with("rs_")
        || subject::from_path(name).is_some()
}

/// Splits a text at its quotations.
struct Quotes<'a> {
    rest: &'a str,
    /// The marks that have been found to have no partner, and so are not searched for one again.
    unclosed: String,
}

impl<'a> Quotes<'a> {
    /// The prose up to the next quotation, and that with its marks.
    fn next(&mut self) -> (&'a str, Option<&'a str>) {
        let text = self.rest;
        for (start, mark) in text.match_indices(['"', '\'', '`']) {
            let is_apostrophe = mark == "'" && text[..start].ends_with(char::is_alphanumeric);
            if is_apostrophe || self.unclosed.contains(mark) {
                continue;
            }
            let end = match closing_mark(&text[start..]) {
                Some(at) => start + at + 1,
                // JSON that was cut short.
                None if mark == "\"" => text.len(),
                None => {
                    self.unclosed.push_str(mark);
                    continue;
                }
            };
            self.rest = &text[end..];
            return (&text[..start], Some(&text[start..end]));
        }
        (std::mem::take(&mut self.rest), None)
    }

    /// Passes over the value of the member whose key has just been read, and returns it.
    fn skip_value(&mut self) -> &'a str {
        let (whole, mut depth) = (self.rest, 0usize);
        loop {
            let start = whole.len() - self.rest.len();
            let (prose, quoted) = self.next();
            for (at, character) in prose.char_indices() {
                match character {
                    ',' | '}' | ']' if depth == 0 => {
                        self.rest = &whole[start + at..];
                        return &whole[..start + at];
                    }
                    '{' | '[' => depth += 1,
                    '}' | ']' => depth -= 1,
                    _ => {}
                }
            }
            if quoted.is_none() {
                return whole;
            }
        }
    }
}

/// Where the quotation that opens `text` closes.
fn closing_mark(text: &str) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        let is_apostrophe = byte == b'\'' && bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric);
        if byte == bytes[0] && !is_apostrophe {
            return Some(at);
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    None
}

/// The text between a quotation's marks. Python's escapes are JSON's, and `\'`.
fn unescape(quoted: &str) -> String {
    let inner = quoted[1..].strip_suffix(&quoted[..1]).unwrap_or(&quoted[1..]);
    let (mut text, mut characters) = (String::new(), inner.chars());
    while let Some(character) = characters.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        text.push(match characters.next() {
            Some('n' | 'r') => '\n',
            Some('t') => ' ',
            Some('u') => {
                let digits: String = characters.by_ref().take(4).collect();
                u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            Some(escaped) => escaped,
            None => break,
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn finds_the_message_and_the_status_inside_each_wrapper() {
        for text in [
            r#"API Error: 400 {"type":"error","error":{"message":"too \u003e long"}}"#,
            r#"API Error: 502 {"msg":"upstream answered 400: {\"error\":{\"message\":\"too > long\"}}","code":502}"#,
            r#"API Error: 500 {"error":{"code":400,"metadata":{"raw":"{\"message\":\"too > long\"}"}}}"#,
            "Error code: 400 - {'error': {'message': 'too > long', 'param': None}}",
            r#"status 400: Exception - b'{"error":{"message":"too > long"#,
            "failed. Provider: P; model: m; upstream_status: HTTP 400; cause: too > long",
            r#"400 error="too > long""#,
        ] {
            let own = ParsedError::new(text, None);
            assert!(own.status == Some(400) && own.words.contains("too > long"), "{text}: {}", own.words);
        }
    }

    #[test]
    fn leaves_out_echoes_and_names() {
        for text in [
            r#"422 {"detail":[{"input":[{"type":"text","text":"a ] secret","error":"secret"}],"msg":"kept"}]}"#,
            r#"400 {"request":{"message":"secret"},"note":"secret","message":"kept"}"#,
            "400 kept [type=string_type, input_value=secret words]",
            "400 The model's value 'it's a secret' is not kept",
            "400 tool mcp__secret__get at https://secret.example is not kept",
        ] {
            let words = ParsedError::new(text, None).words;
            assert!(words.contains("kept") && !words.contains("secret"), "{text}: {words}");
        }
    }

    proptest! {
        #![proptest_config(crate::invariants::seeded(2000))]

        #[test]
        fn any_text_can_be_read(text in r#"(["'`\\{}\[\]:, é]|400|loc|input|message|u00|; cause: ){0,24}"#) {
            let own = ParsedError::new(&text, None);
            prop_assert!(own.names.iter().all(|&(at, _)| own.words.is_char_boundary(at)));
        }
    }
}
