//! Works out the cause of an API error.
//!
//! Structured evidence comes first: the HTTP status, the kind that the client saved, and the field that the error
//! names. Only that evidence can show an outage. The text of the message can only select a rule, or show that the
//! history is not the cause.

use super::parse::{ParsedError, is_in_name};
use super::target::{self, ErrorTarget};
use super::{Cause, ErrorKind, Figures, figures};
use crate::limits::Limit;

/// Phrases that appear only in a rejection, whatever status a gateway gives it. The first row that matches is used.
#[rustfmt::skip]
const KNOWN_MESSAGES: &[(Cause, &[&str])] = &[
    (Cause::MissingThinking, &["must be passed back", "reasoning_content is missing"]),
    (Cause::Unknown, &["must start with a thinking block", "violate our usage policy"]),
    (Cause::NoImages, &["support image input", "not support images", "not support image content"]),
    (Cause::NoImages, &["image input is not supported", "not a multimodal model", "not support vision"]),
    (Cause::NoImages, &["not support multimodal", "unknown variant `image_url`", "image_url is only supported by"]),
    (Cause::UnknownBlock, &["found using 'type'", "unknown variant `"]),
    (Cause::SystemPlace, &["role 'system' must"]),
    (Cause::Citation, &["for citation index"]),
    (Cause::UnansweredCall, &["ids were found without", "tool use concurrency", "without a corresponding"]),
    (Cause::UnansweredCall, &["must be followed by tool messages", "no tool output found for"]),
    (Cause::Unencrypted, &["encrypted function output content"]),
    (Cause::PartedThinking, &["without its required"]),
    (Cause::MissingSignature, &["signature: field required", "items are not persisted", "with id 'rs_"]),
    (Cause::MissingSignature, &[".content': array too long"]),
    (Cause::InvalidSignature, &["`signature` in `thinking`", "`data` in `redacted_thinking`"]),
    (Cause::InvalidSignature, &["`redacted_thinking` blocks in the latest", "each thinking block must contain"]),
    (Cause::InvalidSignature, &["the encrypted content", "invalid_encrypted_content", "cannot be `thinking`"]),
    (Cause::ServerTool, &["advisor tool result content", "invalid value: 'other'", "invalid `encrypted_content`"]),
    (Cause::ServerTool, &["encrypted_index", "decrypt web search result"]),
    (Cause::Caller, &["not found for tool use block"]),
    (Cause::Prefill, &["assistant message prefill", "must end with a user message"]),
    (Cause::TrailingWhitespace, &["cannot end with trailing whitespace"]),
    (Cause::ToolReference, &["tool reference '", "not found in available tools"]),
    (Cause::SyntheticReplyId, &["previous_message_id:"]),
    (Cause::LockedPdf, &["pdf specified is password protected", "pdf is password protected"]),
    (Cause::LongPdf, &["pdf pages may be", "pdf too large"]),
    (Cause::InvalidPdf, &["pdf specified was not valid", "pdf file was not valid", "could not process pdf"]),
    (Cause::UndecodableImage, &["could not process image", "image format image/", "represent a valid image"]),
    (Cause::UndecodableImage, &["invalid image in your last message"]),
    (Cause::BadImage, &["does not match the provided media type", "image appears to be"]),
    (Cause::BadImage, &["image cannot be empty", "image_url'. expected a valid url"]),
    (Cause::BadImage, &["image base64 size", "image was too large", "base64-encoded data url"]),
    (Cause::BadImage, &["image.source.base64: invalid base64", "image.source.base64.data: invalid base64"]),
    (Cause::BadImage, &["image.source.base64.media_type: field required", "'image/gif' or 'image/webp'"]),
    (Cause::RejectedImage, &[".image.source.", "image exceeds"]),
    (Cause::StrayResult, &["unexpected `tool_use_id`", "must have a single result", "no tool call found for"]),
    (Cause::CallId, &["ids must be unique", "duplicate tool_use id", "tool_use.id:", "tool_use_id: string"]),
    (Cause::CallId, &[".call_id'"]),
    (Cause::ResultWithoutId, &["requires call_id", "missing field `call_id`", "tool_call_id"]),
    (Cause::ItemId, &["expected an id that", "].id'"]),
    (Cause::ToolName, &["tool_use.name", "].name'"]),
    (Cause::ToolInput, &["tool_use.input", "].arguments", "function.arguments", "function arguments"]),
    (Cause::ErrorResult, &["if `is_error` is true"]),
    (Cause::EmptyContent, &["must be non-empty", "non-whitespace", "for empty text blocks", "have non-empty content"]),
    (Cause::EmptyContent, &[".text: field required", "content field in the message object"]),
    (Cause::Surrogate, &["low surrogate", "high surrogate"]),
    (Cause::DamagedFile, &["start with session metadata", "failed to parse thread id", "missing an ordinal"]),
    (Cause::DamagedFile, &["did not contain valid utf-8"]),
    (Cause::Disconnected, &["websocket closed by server before"]),
];

/// Vaguer phrases, which count only if the error also names a message, as in `messages.3.content.0`.
const VAGUE_MESSAGES: &[(Cause, &[&str])] = &[
    (Cause::InvalidSignature, &["thinking block", "thinking` block", ".thinking."]),
    (Cause::ServerTool, &["server_tool_use", "_tool_result` block", "_tool_result.", "encrypted_content"]),
    (Cause::LockedPdf, &["password protected"]),
    (Cause::LongPdf, &["pdf pages"]),
    (Cause::ResultWithoutId, &["call_id"]),
    (Cause::ToolInput, &["call arguments"]),
    (Cause::EmptyContent, &["non-empty"]),
];

/// Phrases that suggest a problem with the account or a setting. Their only effect is to prevent the last resort.
#[rustfmt::skip]
const ELSEWHERE: &[&str] = &[
    "api key", "/login", "organization", "billing", "credit", "balance", "quota", "budget", "usage limit",
    "extra usage", "good standing", "余额", "额度", "invalid model", "unknown model", "model identifier", "model not",
    "model_not_found", "selected model", "not supported when using", "requires a newer version", "beta",
    "anthropic-beta", "max_tokens", "input_schema", "content filtering", "unsupported model", "not a valid model",
    "model does not exist", "does not exist or you do not have access", "supported api model", "invalid value: 'tools'",
];

/// Phrases with which an SDK reports a request that got no response.
const NO_ANSWER: [&str; 6] = ["connection", "timed out", "fetch failed", "socket", "econn", "aborted"];

/// Phrases that show that a server is down. A 5xx status alone does not, because gateways also use it for rejections.
const DOWN: [&str; 4] = ["overloaded", "unavailable", "timed out", "try again later"];

/// The types in an error's body that stand for a 5xx status. An error in the middle of a stream has no status.
const SERVER_ERROR_TYPES: [&str; 3] = ["api_error", "overloaded_error", "server_error"];

pub fn classify(error: &ParsedError, kind: ErrorKind) -> (Cause, Figures) {
    let text = error.lowercase.as_str();
    let target = target::find(error);
    // A content filter can answer 403 because of one message, and a gateway can answer 500.
    let names_a_message = target == Some(ErrorTarget::Conversation);
    let blames_request = names_a_message || text.contains("invalid_request");
    let is_account = !names_a_message && (kind == ErrorKind::Account || error.status.is_some_and(is_account_status));
    let has_server_type = kind == ErrorKind::Server || text.lines().any(|line| SERVER_ERROR_TYPES.contains(&line));
    let is_server = !blames_request && error.status.map_or(has_server_type, |status| status >= 500);
    // A rate limit can be worded like a request that is too large.
    let is_setting = kind == ErrorKind::Setting
        || (target == Some(ErrorTarget::Setting) && kind != ErrorKind::TooLong)
        || contains_any(text, &["tokens per min", "tokens per day"]);
    let beyond_status = text.replacen("503 service unavailable", "", 1);
    let is_down = is_server && error.status.is_some() && contains_any(&beyond_status, &DOWN);

    if !(is_account || is_setting || is_down) {
        if let Some((limit, figures)) = figures::named_limit(text, error.status) {
            return (Cause::Over(limit), figures);
        }
        if let Some(cause) = known_cause(text, kind, names_a_message) {
            return (cause, Figures::default());
        }
    }
    let cause = if is_account || is_server {
        // A 5xx or account status inside a rejection, as in "400 upstream answered 503", does not prove an outage.
        let is_inside_rejection = error.outer_status.is_some_and(|status| status < 500 && !is_account_status(status));
        if is_inside_rejection && kind != ErrorKind::Account { Cause::Unconfirmed } else { Cause::Outage }
    } else if is_setting || (!names_a_message && ELSEWHERE.iter().any(|phrase| starts_a_word(text, phrase))) {
        Cause::Elsewhere
    } else if !blames_request
        && error.status.is_none()
        && (kind != ErrorKind::Rejected || contains_any(text, &NO_ANSWER))
    {
        Cause::Unconfirmed
    } else if text.lines().any(|line| line.trim() == "bad request") {
        Cause::BadRequest
    } else {
        Cause::Unknown
    };
    (cause, Figures::default())
}

/// Returns whether the status is about a login, billing, a timeout or a rate limit.
fn is_account_status(status: u16) -> bool {
    matches!(status, 401 | 402 | 403 | 407 | 408 | 429 | 499)
}

fn known_cause(text: &str, kind: ErrorKind, names_a_message: bool) -> Option<Cause> {
    if kind == ErrorKind::TooLong {
        return Some(Cause::Over(Limit::Tokens));
    }
    let mut rows = KNOWN_MESSAGES.iter().chain(if names_a_message { VAGUE_MESSAGES } else { &[] });
    rows.find(|(_, phrases)| contains_any(text, phrases)).map(|&(cause, _)| cause)
}

fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn starts_a_word(text: &str, phrase: &str) -> bool {
    text.match_indices(phrase).any(|(at, _)| !text[..at].ends_with(is_in_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all_are(expected: Cause, texts: &[&str]) {
        for text in texts {
            assert_eq!(classify(&ParsedError::new(text, None), ErrorKind::Unstated).0, expected, "{text}");
        }
    }

    #[test]
    fn a_status_or_an_error_type_shows_an_outage() {
        assert_all_are(
            Cause::Outage,
            &[
                "API Error: 529 Overloaded, still thinking",
                "API Error: 429 Request too large for this model: tokens per minute",
                "API Error: 503 Could not process PDF: service unavailable",
                r#"API Error: {"type":"error","error":{"type":"api_error","message":"Something went wrong"}}"#,
                "API Error: 499 status code (no body)",
                "API Error: 500 upstream stream ended inside a thinking block",
                "API Error: 502 no answer after a server_tool_use block",
            ],
        );
    }

    #[test]
    fn what_the_client_saved_comes_before_the_text() {
        let cause = |text, kind, status| classify(&ParsedError::new(text, status), kind).0;
        assert_eq!(cause("Could not process image", ErrorKind::Account, Some(400)), Cause::Outage);
        assert_eq!(cause("Could not process image", ErrorKind::Setting, None), Cause::Elsewhere);
        assert_eq!(cause("Try again", ErrorKind::Unstated, Some(529)), Cause::Outage);
        assert_eq!(cause("The stream broke", ErrorKind::Unstated, Some(200)), Cause::Unconfirmed);
        assert_eq!(cause("Overloaded", ErrorKind::Unstated, Some(400)), Cause::Unknown);
    }

    #[test]
    fn text_alone_never_shows_an_outage() {
        assert_all_are(
            Cause::Unconfirmed,
            &[
                "Request timed out",
                "API Error: Content block is not a thinking block",
                r#"API Error: 400 {"message":"upstream answered 429: Request too large"}"#,
                "stream disconnected before completion: Upstream request failed",
            ],
        );
    }

    #[test]
    fn an_error_about_the_account_or_a_setting_points_elsewhere() {
        assert_all_are(
            Cause::Elsewhere,
            &[
                "API Error: 400 Your credit balance is too low to access the Anthropic API",
                "API Error: 400 invalid beta flag",
                "API Error: 400 Unexpected value(s) `context-1m` for the `anthropic-beta` header.",
                "API Error: 400 metadata.user_id: string too long",
                "stream disconnected before completion: Request too large for gpt-5 on tokens per min (TPM): \
                 Limit 30000",
                "API Error: 400 body.thinking.type: Input should be 'enabled' or 'disabled'",
                "API Error: 400 system: text content blocks must be non-empty",
                "API Error: 400 tools.3: Input tag 'image' found using 'type' does not match any of the expected tags",
                r#"{"error":{"message":"Invalid 'tools[2].name': string too long. Expected a maximum length 8"}}"#,
                r#"{"error":{"message":"That value must be non-empty.","param":"tools[0].name"}}"#,
                r#"API Error: 422 {"detail":[{"loc":["body","tools",0],"msg":"must be non-empty"}]}"#,
                r#"API Error: 404 {"error":{"type":"not_found_error","message":"model: gone"}}"#,
            ],
        );
    }

    #[test]
    fn any_other_rejection_may_be_about_the_history() {
        assert_all_are(
            Cause::Unknown,
            &[
                "API Error: 400 File file_011 does not exist",
                "API Error: 400 Updates come back as thinking blocks.",
                "API Error: 400 This plan does not support image generation",
                "API Error: 400 Blocked: “why does it say Prompt is too long?”",
                "API Error: 400 Flagged: why does it say prompt is too long?",
                "unexpected status 403 Forbidden: messages[3] was flagged by moderation",
                "API Error: 400 The request timed out while trying to download the file.",
                "unexpected status 404 Not Found: no such thing, url: https://billing.example/v1",
                "API Error: 400 The tool 'billing timeout' was refused",
                "Provider: Credit Relay; model: m; upstream_status: HTTP 400; cause: no",
                r#"{"error":{"message":"Over the budget for one item.","param":"input[3]"}}"#,
            ],
        );
    }

    #[test]
    fn a_gateway_that_wants_thinking_back_does_not_blame_it() {
        assert_all_are(Cause::MissingThinking, &["400 `content[].thinking` blocks must be passed back to the API."]);
    }

    #[test]
    fn a_rejection_counts_under_a_gateways_own_status() {
        assert_all_are(
            Cause::InvalidSignature,
            &[
                r#"unexpected status 503 Service Unavailable: {"error":{"code":"invalid_encrypted_content"}}"#,
                "API Error: 500 messages.1.content.0: this thinking block is not in order",
                r#"API Error: 424 {"msg":"***.***.content.0: Invalid `data` in `redacted_thinking` block"}"#,
            ],
        );
    }

    #[test]
    fn each_provider_words_a_missing_call_id_in_its_own_way() {
        assert_all_are(
            Cause::ResultWithoutId,
            &[
                "400 Failed to deserialize the JSON body into the target type: input: missing field `call_id` \
                 at line 1",
                "400 Function call output requires call_id",
                "400 tool_call_id  is not found",
                "400 a tool message must have tool_call_id",
            ],
        );
    }
}
