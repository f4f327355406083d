//! Extracts the message and the HTTP status from the text of an error.
//!
//! Gateways wrap an error in JSON, Python literals or prose, often several levels deep, and often truncate it. So this
//! parser only follows quotes and brackets, and does not need a complete document.
//!
//! Echoes of the request and quoted names are left out of the message. A user can type anything and give a tool any
//! name, and that text must not be mistaken for the API's own.

use super::target;

/// The fields that hold a message or a nested error.
const MESSAGE_KEYS: [&str; 11] =
    ["message", "msg", "error", "errors", "detail", "details", "cause", "reason", "raw", "body", "error_description"];
/// The fields that hold a status, or a code such as `context_length_exceeded`.
const CODE_KEYS: [&str; 5] = ["type", "code", "status", "status_code", "statuscode"];
/// The fields that echo the request.
const ECHO_KEYS: [&str; 8] = ["input", "messages", "content", "request", "request_body", "payload", "prompt", "ctx"];
/// Outside JSON, everything after one of these phrases is an echo of the request.
const ECHO_OPENINGS: [&str; 6] =
    ["input_value=", "request body:", "request was:", "original request:", "received request:", "input was:"];
/// A number after one of these phrases may be an HTTP status.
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
    /// The innermost HTTP status. A gateway's own status says little about the error that it forwards.
    pub status: Option<u16>,
    status_depth: u8,
    /// The HTTP status that the client received.
    pub outer_status: Option<u16>,
    /// The request's field that the error's body names, as OpenAI's errors do.
    pub param: Option<String>,
    /// The extracted messages, one on each line.
    pub message: String,
    /// A copy of `message` in lower case.
    pub lowercase: String,
    /// The quoted names, each with its byte offset in `message`.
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
        error.lowercase = error.message.to_ascii_lowercase();
        error
    }

    fn add_message(&mut self, text: &str, depth: u8) {
        if depth > DEEPEST_WRAPPER {
            return;
        }
        self.message.push('\n');
        let mut quotes = Quotes { rest: text, unclosed: String::new() };
        let mut braces = 0usize;
        let mut key = String::new();
        loop {
            let (prose, quoted) = quotes.next();
            if braces > 0 && CODE_KEYS.contains(&key.as_str()) {
                self.record_status(prose.trim_start_matches([':', ' ']), depth);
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
                self.add_field(&key, &mut quotes);
            } else if MESSAGE_KEYS.contains(&key.as_str()) || CODE_KEYS.contains(&key.as_str()) {
                self.add_message(&unescape(quoted), depth + 1);
            } else if key == "param" {
                self.param = Some(unescape(quoted));
            }
        }
        self.message.push('\n');
    }

    /// Handles the fields that need special treatment: skips an echo of the request, and converts `loc` to a field
    /// path.
    fn add_field(&mut self, key: &str, quotes: &mut Quotes) {
        if ECHO_KEYS.contains(&key) {
            quotes.skip_value();
        } else if key == "loc" {
            // `["body", "messages", 3]` is what other servers write as `body.messages.3`.
            let steps = quotes.skip_value().split(|character| !is_in_name(character)).filter(|step| !step.is_empty());
            self.message.extend(["\n", &steps.collect::<Vec<_>>().join("."), ":"]);
        }
    }

    /// Adds unquoted text to the message. Returns false if an echo of the request starts in `prose`, which ends the
    /// message.
    fn add_prose(&mut self, prose: &str, depth: u8) -> bool {
        let lower = prose.to_ascii_lowercase();
        let echo = ECHO_OPENINGS.iter().filter_map(|opening| lower.find(opening)).min();
        let end = echo.unwrap_or(prose.len());
        let mut start = 0;
        for (at, _) in lower[..end].match_indices(['4', '5']) {
            let opens_line = lower[..at].ends_with('\n') || (at == 0 && self.message.ends_with('\n'));
            if (opens_line || BEFORE_STATUS.iter().any(|before| lower[..at].ends_with(before)))
                && self.record_status(&lower[at..], depth)
                && let Some(cause) = lower[at + 3..end].strip_prefix("; cause: ")
            {
                // The text before "cause:" is the relay's description of its provider and model, so it is skipped.
                start = end - cause.len();
                self.message.push('\n');
            }
        }
        for word in prose[start..end].split_inclusive(char::is_whitespace) {
            let is_name = word.contains("://") || word.contains("mcp__");
            self.message.push_str(if is_name { "… " } else { word });
        }
        echo.is_none()
    }

    /// Records the HTTP error status at the start of `text`, and returns whether there is one.
    fn record_status(&mut self, text: &str, depth: u8) -> bool {
        let digits = text.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
        let Ok(status @ 400..600) = digits.parse::<u16>() else { return false };
        if digits.len() == 3 && depth >= self.status_depth {
            self.status = Some(status);
            self.status_depth = depth;
            self.outer_status.get_or_insert(status);
        }
        digits.len() == 3
    }

    /// Adds a quoted string that stands outside JSON. It is either a wrapped error message or a name.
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
        let quote = &quoted[..1];
        let shown = if is_api_term(&text, quote == "`") { text.as_str() } else { "…" };
        let at = self.message.len();
        self.message.extend([quote, shown, quote]);
        self.names.push((at, text));
    }
}

/// Returns whether a quoted name is one of the API's own fields or values, rather than a name that a user chose.
fn is_api_term(name: &str, is_in_backticks: bool) -> bool {
    if name.contains(char::is_whitespace) || name.contains("mcp__") {
        return false;
    }
    is_in_backticks
        || ["type", "other", "system"].contains(&name)
        || name.starts_with("image/")
        || name.starts_with("rs_")
        || target::from_path(name).is_some()
}

/// Splits a text into quoted strings and the text between them.
struct Quotes<'a> {
    rest: &'a str,
    /// The quote characters that are known to have no closing quote, so that the text is not searched for one again.
    unclosed: String,
}

impl<'a> Quotes<'a> {
    /// Returns the text up to the next quoted string, and that string with its quotes.
    fn next(&mut self) -> (&'a str, Option<&'a str>) {
        let text = self.rest;
        for (start, quote) in text.match_indices(['"', '\'', '`']) {
            let is_apostrophe = quote == "'" && text[..start].ends_with(char::is_alphanumeric);
            if is_apostrophe || self.unclosed.contains(quote) {
                continue;
            }
            let end = match closing_quote(&text[start..]) {
                Some(at) => start + at + 1,
                // An unclosed double quote means that the JSON was truncated.
                None if quote == "\"" => text.len(),
                None => {
                    self.unclosed.push_str(quote);
                    continue;
                }
            };
            self.rest = &text[end..];
            return (&text[..start], Some(&text[start..end]));
        }
        (std::mem::take(&mut self.rest), None)
    }

    /// Skips the value of the field whose key has just been read, and returns that value.
    fn skip_value(&mut self) -> &'a str {
        let whole = self.rest;
        let mut depth = 0usize;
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

/// Returns the offset of the quote that closes the string at the start of `text`.
fn closing_quote(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        let is_apostrophe = byte == b'\'' && bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric);
        if byte == bytes[0] && !is_apostrophe {
            return Some(at);
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    None
}

/// Returns the unescaped content of a quoted string. JSON's escapes are understood, and so is Python's `\'`.
fn unescape(quoted: &str) -> String {
    let inner = quoted[1..].strip_suffix(&quoted[..1]).unwrap_or(&quoted[1..]);
    let mut text = String::new();
    let mut characters = inner.chars();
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
            let parsed = ParsedError::new(text, None);
            assert!(
                parsed.status == Some(400) && parsed.lowercase.contains("too > long"),
                "{text}: {}",
                parsed.lowercase
            );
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
            let lowercase = ParsedError::new(text, None).lowercase;
            assert!(lowercase.contains("kept") && !lowercase.contains("secret"), "{text}: {lowercase}");
        }
    }

    proptest! {
        #![proptest_config(crate::invariants::seeded(2000))]

        #[test]
        fn any_text_can_be_read(text in r#"(["'`\\{}\[\]:, é]|400|loc|input|message|u00|; cause: ){0,24}"#) {
            let parsed = ParsedError::new(&text, None);
            prop_assert!(parsed.names.iter().all(|&(at, _)| parsed.lowercase.is_char_boundary(at)));
        }
    }
}
