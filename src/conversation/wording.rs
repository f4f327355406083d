//! Tells from an error's words what was refused: in the APIs' wordings, their gateways', and the clients' own.

use super::Limit;

/// The request limit assumed when an error names none.
const DOCUMENTED_REQUEST_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Over(Limit),
    /// A picture's label or encoding, which can be checked without decoding it.
    BadImage,
    UndecodableImage,
    /// A picture, for a reason that is not known here.
    RefusedImage,
    InvalidPdf,
    LockedPdf,
    LongPdf,
    /// Thinking whose signature or encryption is invalid.
    Thinking,
    UnsignedThinking,
    /// Another provider wants its thinking sent back, so removing any would make matters worse.
    MissingThinking,
    /// Thinking without the item that came with it, or the other way round.
    PartedThinking,
    /// A part of another agent's message is labelled as encrypted, but is plain text.
    Unencrypted,
    UnansweredCall,
    /// A result with no call, or a second result for one call.
    StrayResult,
    ResultWithoutId,
    CallId,
    ItemId,
    ToolName,
    ToolInput,
    ErrorResult,
    ServerTool,
    ToolReference,
    UnknownBlock,
    EmptyContent,
    Surrogate,
    SyntheticReplyId,
    /// The client will not open the file.
    DamagedFile,
    /// The request as a whole, with no reason given.
    BadRequest,
    /// The server hung up, as it does in an outage and also on a request that is too large.
    Disconnected,
    /// A refusal of the conversation in words that are not known here.
    Unknown,
    /// An outage, or trouble with billing, a login or a setting. No edit of the conversation would help.
    Unrelated,
}

impl Cause {
    pub fn is_about_pdf(self) -> bool {
        matches!(self, Self::InvalidPdf | Self::LockedPdf | Self::LongPdf)
    }

    pub fn is_about_picture(self) -> bool {
        use Limit::{ImageBase64, ImageSide, SideOver20Images};
        matches!(self, Self::BadImage | Self::UndecodableImage | Self::RefusedImage)
            || matches!(self, Self::Over(ImageBase64 | ImageSide | SideOver20Images))
    }

    pub fn is_about_media(self) -> bool {
        self.is_about_pdf()
            || self.is_about_picture()
            || matches!(self, Self::Over(Limit::Images | Limit::RequestBytes))
    }
}

/// The numbers in an error about a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub limit: Option<u64>,
    /// How many tokens the request had. For the limit on pictures, how many document pages were counted against it.
    pub count: Option<u64>,
}

/// What an error is known to blame, before its words are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Request,
    Unknown,
}

/// The first row that has a phrase found in the error gives the cause.
const WORDINGS: &[(Cause, &[&str])] = &[
    // The client's own complaint about a reply that a gateway has streamed badly.
    (Cause::Unrelated, &["content block is not a", "content block not found"]),
    (Cause::MissingThinking, &["must be passed back", "reasoning_content is missing"]),
    (Cause::Unknown, &["must start with a thinking block"]),
    (Cause::UnknownBlock, &["found using 'type'", "unknown variant `"]),
    (Cause::UnansweredCall, &["ids were found without", "tool use concurrency", "without a corresponding"]),
    (Cause::UnansweredCall, &["must be followed by tool messages"]),
    (Cause::Unencrypted, &["encrypted function output content"]),
    (Cause::PartedThinking, &["without its required"]),
    (Cause::UnsignedThinking, &["signature: field required", "items are not persisted", "with id 'rs_"]),
    (Cause::UnsignedThinking, &[".content': array too long"]),
    (Cause::Thinking, &["thinking block", "thinking` block", ".thinking.", "cannot be `thinking`", "`thinking` or `"]),
    (Cause::Thinking, &["the encrypted content", "invalid_encrypted_content"]),
    (Cause::ServerTool, &["server_tool_use", "_tool_result", "advisor tool result", "encrypted_content"]),
    (Cause::ServerTool, &["invalid value: 'other'"]),
    (Cause::ToolReference, &["tool reference"]),
    (Cause::SyntheticReplyId, &["previous_message_id"]),
    (Cause::LockedPdf, &["password protected"]),
    (Cause::LongPdf, &["pdf pages", "pdf too large"]),
    (Cause::InvalidPdf, &["pdf specified was not valid", "pdf file was not valid", "could not process pdf"]),
    (Cause::UndecodableImage, &["could not process image", "image format image/", "represent a valid image"]),
    (Cause::UndecodableImage, &["invalid image in your last message"]),
    (Cause::BadImage, &["does not match the provided media type", "image appears to be", "image cannot be empty"]),
    (Cause::BadImage, &["image base64 size", "image was too large", "base64-encoded data url"]),
    (Cause::BadImage, &["image.source.base64: invalid base64", "image.source.base64.data: invalid base64"]),
    (Cause::BadImage, &["image.source.base64.media_type: field required", "'image/gif' or 'image/webp'"]),
    (Cause::RefusedImage, &[".image.source."]),
    (Cause::StrayResult, &["unexpected `tool_use_id`", "must have a single result", "no tool call found for"]),
    (Cause::ResultWithoutId, &["output requires call_id"]),
    (
        Cause::CallId,
        &["ids must be unique", "duplicate tool_use id", "tool_use.id:", "tool_use_id: string", ".call_id'"],
    ),
    (Cause::ItemId, &["expected an id that", "].id'"]),
    (Cause::ToolName, &["tool_use.name", "].name'"]),
    (
        Cause::ToolInput,
        &["tool_use.input", "].arguments", "function.arguments", "function arguments", "call arguments"],
    ),
    (Cause::ErrorResult, &["if `is_error` is true"]),
    (Cause::EmptyContent, &["non-empty", "non-whitespace", "for empty text blocks", ".text: field required"]),
    (Cause::Surrogate, &["low surrogate", "high surrogate"]),
    (Cause::DamagedFile, &["session metadata", "failed to parse thread id", "missing an ordinal", "valid utf-8"]),
    (Cause::BadRequest, &[r#"":"bad request""#, r#"": "bad request""#]),
    (Cause::Disconnected, &["websocket closed by server before"]),
    (Cause::Unknown, &["violate our usage policy"]),
];

const THINKING_FAULTS: [&str; 5] = ["signature", "encrypted", "modified", "bound to", "invalid_request"];

/// Phrases of errors that are not about the conversation, although they can come with status 400.
const UNRELATED: &[&str] = &[
    "api key",
    "api-key",
    "authenticat",
    "billing",
    "content filtering",
    "credit",
    "econn",
    "etimedout",
    "extra usage",
    "fetch failed",
    "insufficient account",
    "insufficient balance",
    "insufficient fund",
    "insufficient permission",
    "insufficient_",
    "arrearage",
    "good standing",
    "payment",
    "on-demand throughput",
    "requires a newer version",
    "invalid model",
    "/login",
    "model identifier",
    "model name",
    "model not",
    "model provider",
    "max_tokens",
    "input_schema",
    "thinking.type",
    "temperature",
    "model_not_found",
    "not supported when using",
    "oauth",
    "organization",
    "overloaded",
    "quota",
    "rate limit",
    "rate_limit",
    "selected model",
    "spend",
    "subscription",
    "timed out",
    "timeout",
    "unknown model",
    "unsupported model",
    "usage limit",
    "your limit",
    "connection error",
    "aborted",
    "model: ",
    "anthropic-beta",
    "does not exist",
    "terms of service",
    "consumer terms",
    "not a valid model",
    "socket hang up",
];

/// `text` is in lower case.
pub fn read(text: &str, origin: Blame) -> (Cause, Figures) {
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let status = status_in(text);
    // Checked first, since a rate limit can be worded like a request that is too large.
    if matches!(status, Some(401..=403 | 408 | 429)) || has(&["tokens per min", "tokens per day"]) {
        return (Cause::Unrelated, Figures::default());
    }
    if let Some((limit, figures)) = named_limit(text) {
        return (Cause::Over(limit), figures);
    }
    let is_about_request = status.map_or(origin == Blame::Request, |status| matches!(status, 400 | 413 | 422));
    let names_a_message = has(&["messages.", "messages[", "input["]);
    let cause = match WORDINGS.iter().find(|(_, phrases)| has(phrases)) {
        // The cure costs all of a session's thinking, so an outage that merely mentions thinking is not enough.
        Some((Cause::Thinking, _)) if !(is_about_request || names_a_message || has(&THINKING_FAULTS)) => {
            Cause::Unrelated
        }
        Some(&(cause, _)) => cause,
        None if text.trim() == "bad request" => Cause::BadRequest,
        None if is_about_request && (names_a_message || !has(UNRELATED)) => Cause::Unknown,
        None => Cause::Unrelated,
    };
    (cause, Figures::default())
}

/// The HTTP status with which a line of the error begins, after the client's own opening.
fn status_in(text: &str) -> Option<u16> {
    text.lines().find_map(|line| {
        let openings = ["api error: ", "unexpected status ", "last status: ", "error: "];
        let rest = openings.iter().find_map(|opening| Some(line.split_once(opening)?.1)).unwrap_or(line);
        let digits = rest.split(|character: char| !character.is_ascii_digit()).next()?;
        digits.parse().ok().filter(|status| (400..600).contains(status))
    })
}

fn named_limit(text: &str) -> Option<(Limit, Figures)> {
    let after = |phrases: &[&str]| phrases.iter().try_fold(text, |rest, phrase| Some(rest.split_once(phrase)?.1));
    let number = |phrases: &[&str]| quantity(after(phrases)?).filter(|&number| number > 0);
    let named = |limit, phrases: &[&str]| Some((limit, Figures { limit: Some(number(phrases)?), count: None }));
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let too_much_media = || {
        let limit = number(&["too much media", "images >"])?;
        Some((Limit::Images, Figures { limit: Some(limit), count: number(&["too much media"]) }))
    };
    let too_large = || {
        has(&["request_too_large", "request exceeds the maximum size", "request too large", "413 payload too large"])
            .then_some(())
            .or_else(|| (status_in(text) == Some(413)).then_some(()))?;
        let stated = number(&["request too large (max"]).unwrap_or(DOCUMENTED_REQUEST_BYTES);
        // A sixteenth is left for the system prompt and the tools, which a transcript does not show.
        Some((Limit::RequestBytes, Figures { limit: Some(stated - stated / 16), count: None }))
    };
    too_long(text)
        .map(|figures| (Limit::Tokens, figures))
        .or_else(|| named(Limit::SideOver20Images, &["many-image requests"]))
        .or_else(|| named(Limit::ImageSide, &["image dimensions exceed max allowed size"]))
        .or_else(|| named(Limit::ImageBase64, &["image exceeds", "bytes >"]))
        .or_else(|| named(Limit::ImageBase64, &["image exceeds"]))
        .or_else(|| named(Limit::ImageBase64, &["image base64 size", "limit"]))
        .or_else(|| named(Limit::ImageBase64, &["image_url': string too long", "maximum length"]))
        .or_else(|| named(Limit::Images, &["too many images", ">"]))
        .or_else(|| named(Limit::Images, &["exceeded maximum number of images"]))
        .or_else(too_much_media)
        .or_else(|| named(Limit::ToolName, &["tool_use.name", "at most"]))
        .or_else(|| named(Limit::ToolName, &["].name': string too long", "maximum length"]))
        .or_else(|| named(Limit::ToolInput, &["].arguments': string too long", "maximum length"]))
        .or_else(|| named(Limit::ToolInput, &["].input': string too long", "maximum length"]))
        .or_else(|| named(Limit::ToolOutput, &["].output': string too long", "maximum length"]))
        .or_else(too_large)
}

fn too_long(text: &str) -> Option<Figures> {
    // Each wording's opening, and the phrases that lead to the request's tokens and to the limit.
    const NUMBERED: [(&str, &[&str], &[&str]); 5] = [
        ("prompt is too long: ", &[], &[">"]),
        ("exceed context limit", &[], &[">"]),
        ("maximum context length is", &["resulted in"], &[]),
        ("the input (", &[], &["context length"]),
        ("prompt token count of", &[], &["exceeds the limit of"]),
    ];
    const UNNUMBERED: [&str; 8] = [
        "prompt is too long",
        "exceeds the context window",
        "context_length_exceeded",
        "context_window_exceeded",
        "ran out of room in the model's context window",
        "context limit reached",
        "conversation too long",
        "input is too long for requested model",
    ];
    let numbered = NUMBERED.iter().find_map(|(opening, to_count, to_limit)| {
        let rest = text.split_once(opening)?.1;
        let number = |phrases: &[&str]| {
            quantity(phrases.iter().try_fold(rest, |rest, phrase| Some(rest.split_once(phrase)?.1))?)
        };
        // In "190000 + 32000 > 200000", the 32000 reserved for the answer are subtracted from the window.
        let reserved = number(&[" + "]).filter(|_| opening.starts_with("exceed")).unwrap_or(0);
        let limit = number(to_limit)?.checked_sub(reserved).filter(|&limit| limit > 0)?;
        Some(Figures { limit: Some(limit), count: number(to_count) })
    });
    numbered.or_else(|| UNNUMBERED.iter().any(|phrase| text.contains(phrase)).then(Figures::default))
}

/// The number that `text` starts with, after punctuation. Megabytes are binary, as in the API's errors.
fn quantity(text: &str) -> Option<u64> {
    let text = text.trim_start_matches([' ', ':', '(']);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').unwrap_or(text.len());
    let (digits, unit) = text.split_at(end);
    let number: f64 = digits.trim_end_matches(['.', ',']).replace(',', "").parse().ok()?;
    #[expect(clippy::cast_sign_loss, reason = "it has no sign")]
    Some((number * if unit.trim_start().starts_with("mb") { 1_048_576.0 } else { 1.0 }) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> (Cause, Figures) {
        read(&text.to_ascii_lowercase(), Blame::Unknown)
    }

    #[test]
    fn reads_the_limit_out_of_each_wording() {
        let cases = [
            ("image exceeds 5 MB maximum: 6521204 bytes > 5242880 bytes", Limit::ImageBase64, 5_242_880),
            ("Image base64 size (5.5MB) exceeds API limit (3.5MB). Please resize", Limit::ImageBase64, 3_670_016),
            ("image dimensions exceed max allowed size: 8000 pixels", Limit::ImageSide, 8000),
            ("exceed max allowed size for many-image requests: 2000 pixels", Limit::SideOver20Images, 2000),
            ("exceeds the dimension limit for many-image requests (2000px).", Limit::SideOver20Images, 2000),
            ("too many images and documents: 104 + 1 > 100", Limit::Images, 100),
            ("tool_use.name: String should have at most 64 characters", Limit::ToolName, 64),
            ("413 Request exceeds the maximum size", Limit::RequestBytes, 30 << 20),
            ("Request too large (max 16MB). Try with a smaller file.", Limit::RequestBytes, 15 << 20),
            (
                "'input[3].output': string too long. Expected a string with maximum length 900, but",
                Limit::ToolOutput,
                900,
            ),
        ];
        for (text, limit, value) in cases {
            assert_eq!(of(text), (Cause::Over(limit), Figures { limit: Some(value), count: None }), "{text}");
        }
    }

    #[test]
    fn reads_each_way_of_saying_too_long() {
        let cases = [
            ("prompt is too long: 210000 tokens > 200000 maximum", Some(210_000), Some(200_000)),
            (
                "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
                Some(190_000),
                Some(168_000),
            ),
            (
                "This model's maximum context length is 128,000 tokens. However, your messages resulted in 130000",
                Some(130_000),
                Some(128_000),
            ),
            (
                "The input (140000 tokens) is longer than the model's context length (131072 tokens)",
                Some(140_000),
                Some(131_072),
            ),
            ("API Error: 400 prompt token count of 150000 exceeds the limit of 128000", Some(150_000), Some(128_000)),
            ("Your input exceeds the context window of this model", None, None),
            ("Prompt is too long", None, None),
        ];
        for (text, count, limit) in cases {
            assert_eq!(of(text), (Cause::Over(Limit::Tokens), Figures { limit, count }), "{text}");
        }
    }

    #[test]
    fn an_outage_or_an_account_is_no_refusal_of_the_conversation() {
        for text in [
            "API Error: 529 Overloaded, still thinking",
            "API Error: 400 Your credit balance is too low to access the Anthropic API",
            "API Error: 400 The provided model identifier is invalid.",
            "API Error: 429 Request too large for this model: tokens per minute",
            "Invalid API key. Please run /login",
            "Request timed out",
            "API Error: Content block is not a thinking block",
            "API Error: 500 upstream stream ended inside a thinking block",
            "API Error: 400 Access denied, please make sure your account is in good standing. Arrearage",
            "API Error: 400 Insufficient Balance",
            "stream disconnected before completion: Request too large for gpt-5 on tokens per min (TPM): Limit 30000",
        ] {
            assert_eq!(of(text).0, Cause::Unrelated, "{text}");
        }
    }

    #[test]
    fn a_gateway_that_wants_thinking_back_does_not_blame_it() {
        let (cause, _) = of("API Error: 400 `content[].thinking` blocks must be passed back to the API.");
        assert_eq!(cause, Cause::MissingThinking);
    }

    #[test]
    fn a_refusal_counts_when_a_gateway_wraps_it_in_an_outage() {
        let (cause, _) = of("API Error: 500 messages.1.content.0: Invalid `signature` in `thinking` block");
        assert_eq!(cause, Cause::Thinking);
    }
}
