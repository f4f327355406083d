//! Tells from an error's own words what was refused: in the APIs' wordings, their gateways', and the clients' own.

use super::own_words::{OwnWords, is_in_name};
use super::subject::{self, Subject};
use super::{Cause, Figures, Hint, figures};
use Strength::{Mention, Refusal};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strength {
    /// Only a refusal is worded so, whatever status a gateway gives it.
    Refusal,
    /// An outage could name the same thing, so something else must show that the request was at fault.
    Mention,
}

/// The first row that has a phrase found in the error gives the cause.
#[rustfmt::skip]
const WORDINGS: &[(Cause, Strength, &[&str])] = &[
    // The client's own complaint about a reply that a gateway has streamed badly.
    (Cause::Unrelated, Refusal, &["content block is not a", "content block not found"]),
    (Cause::MissingThinking, Refusal, &["must be passed back", "reasoning_content is missing"]),
    (Cause::Unknown, Refusal, &["must start with a thinking block", "violate our usage policy"]),
    (Cause::Unknown, Refusal, &["trying to download the file"]),
    (Cause::NoImages, Refusal, &["not support image", "support image input", "image input is not supported"]),
    (Cause::NoImages, Refusal, &["not a multimodal model", "not support vision", "not support multimodal"]),
    (Cause::NoImages, Refusal, &["unknown variant `image_url`", "image_url is only supported by"]),
    (Cause::UnknownBlock, Refusal, &["found using 'type'", "unknown variant `"]),
    (Cause::SystemPlace, Refusal, &["role 'system' must"]),
    (Cause::Citation, Refusal, &["for citation index"]),
    (Cause::UnansweredCall, Refusal, &["ids were found without", "tool use concurrency", "without a corresponding"]),
    (Cause::UnansweredCall, Refusal, &["must be followed by tool messages"]),
    (Cause::Unencrypted, Refusal, &["encrypted function output content"]),
    (Cause::PartedThinking, Refusal, &["without its required"]),
    (Cause::UnsignedThinking, Refusal, &["signature: field required", "items are not persisted", "with id 'rs_"]),
    (Cause::UnsignedThinking, Refusal, &[".content': array too long"]),
    (Cause::Thinking, Refusal, &["`signature` in `thinking`", "`data` in `redacted_thinking`", "cannot be `thinking`"]),
    (Cause::Thinking, Refusal, &["`thinking` or `", "the encrypted content", "invalid_encrypted_content"]),
    (Cause::Thinking, Mention, &["thinking block", "thinking` block", ".thinking."]),
    (Cause::ServerTool, Refusal, &["advisor tool result content", "invalid value: 'other'"]),
    (Cause::ServerTool, Mention, &["server_tool_use", "_tool_result` block", "_tool_result.", "encrypted_content"]),
    (Cause::ToolReference, Mention, &["tool reference"]),
    (Cause::SyntheticReplyId, Mention, &["previous_message_id"]),
    (Cause::LockedPdf, Refusal, &["pdf specified is password protected", "pdf is password protected"]),
    (Cause::LockedPdf, Mention, &["password protected"]),
    (Cause::LongPdf, Refusal, &["pdf pages may be", "pdf too large"]),
    (Cause::LongPdf, Mention, &["pdf pages"]),
    (Cause::InvalidPdf, Refusal, &["pdf specified was not valid", "pdf file was not valid", "could not process pdf"]),
    (Cause::UndecodableImage, Refusal, &["could not process image", "image format image/", "represent a valid image"]),
    (Cause::UndecodableImage, Refusal, &["invalid image in your last message"]),
    (Cause::BadImage, Refusal, &["does not match the provided media type", "image appears to be"]),
    (Cause::BadImage, Refusal, &["image cannot be empty", "image_url'. expected a valid url"]),
    (Cause::BadImage, Refusal, &["image base64 size", "image was too large", "base64-encoded data url"]),
    (Cause::BadImage, Refusal, &["image.source.base64: invalid base64", "image.source.base64.data: invalid base64"]),
    (Cause::BadImage, Refusal, &["image.source.base64.media_type: field required", "'image/gif' or 'image/webp'"]),
    (Cause::RefusedImage, Refusal, &[".image.source.", "image exceeds"]),
    (Cause::StrayResult, Refusal, &["unexpected `tool_use_id`", "must have a single result", "no tool call found for"]),
    (Cause::CallId, Refusal, &["ids must be unique", "duplicate tool_use id", "tool_use.id:", "tool_use_id: string"]),
    (Cause::CallId, Refusal, &[".call_id'"]),
    (Cause::ResultWithoutId, Refusal, &["requires call_id", "missing field `call_id`"]),
    (Cause::ResultWithoutId, Mention, &["call_id"]),
    (Cause::ItemId, Refusal, &["expected an id that", "].id'"]),
    (Cause::ToolName, Refusal, &["tool_use.name", "].name'"]),
    (Cause::ToolInput, Refusal, &["tool_use.input", "].arguments"]),
    (Cause::ToolInput, Mention, &["function.arguments", "function arguments", "call arguments"]),
    (Cause::ErrorResult, Refusal, &["if `is_error` is true"]),
    (Cause::EmptyContent, Refusal, &["must be non-empty", "non-whitespace", "for empty text blocks"]),
    (Cause::EmptyContent, Refusal, &[".text: field required", "content field in the message object"]),
    (Cause::EmptyContent, Mention, &["non-empty"]),
    (Cause::Surrogate, Refusal, &["low surrogate", "high surrogate"]),
    (Cause::DamagedFile, Refusal, &["start with session metadata", "failed to parse thread id", "missing an ordinal"]),
    (Cause::DamagedFile, Mention, &["valid utf-8"]),
    (Cause::Disconnected, Refusal, &["websocket closed by server before"]),
];

/// How the words of errors that are not about the conversation start. They can come with status 400, or with none.
#[rustfmt::skip]
const UNRELATED: &[&str] = &[
    // The account.
    "api key", "api-key", "x-api-key", "invalid_api_key", "authenticat", "unauthorized", "oauth", "/login",
    "not logged in", "log in again", "sign in again", "access token", "refresh token", "credential", "organization",
    "billing", "credit", "payment", "arrearage", "good standing", "extra usage", "spend", "subscription",
    "insufficient account", "insufficient balance", "insufficient fund", "insufficient permission", "insufficient_",
    "quota", "rate limit", "rate_limit", "usage limit", "hit your limit", "reached your limit", "limit reached",
    "terms of service", "consumer terms", "budget has been", "budget_exceeded", "余额", "额度",
    "token is expired", "token has expired", "environment variable", "location is not supported", "your region",
    // The model, and the request's settings.
    "invalid model", "model identifier", "model name", "model not", "model provider", "model_not_found",
    "unknown model", "unsupported model", "not a valid model", "selected model", "does not exist",
    "not supported when using", "on-demand throughput", "requires a newer version", "anthropic-beta", "max_tokens",
    "max_output_tokens", "input_schema", "thinking.type", "temperature", "service_tier", "模型不存在",
    // The reply.
    "content filtering", "output token maximum",
    // The server and the connection.
    "overloaded", "high demand", "high load", "at capacity", "server error", "server_error", "bad gateway",
    "service unavailable", "temporarily unavailable", "an error occurred while processing your request",
    "timed out", "timeout", "etimedout", "econn", "enotfound", "fetch failed", "socket hang up", "socket connection",
    "connection error", "connection closed", "connection reset", "connection refused", "connection failed",
    "unable to connect", "error sending request", "error decoding response body", "transport error", "network error",
    "stream closed before", "stream ended", "terminated", "aborted", "ssl ", "certificate",
    "malformed response", "page not found", "premature close", "epipe", "without sending any chunks",
    // The client itself.
    "agent loop died", "failed to spawn",
];

const DOWN: [&str; 4] = ["overloaded", "unavailable", "timed out", "try again later"];

pub fn read(own: &OwnWords, hint: Hint) -> (Cause, Figures) {
    let words = own.words.as_str();
    let subject = subject::of(words);
    // Checked first, since a rate limit can be worded like a request that is too large.
    // A filter can answer 403 because of one message.
    let is_forbidden = own.status == Some(403) && subject != Some(Subject::Conversation);
    let is_about_account = hint == Hint::Account
        || is_forbidden
        || matches!(own.status, Some(401 | 402 | 407 | 408 | 429 | 499))
        || ["tokens per min", "tokens per day"].iter().any(|phrase| words.contains(phrase));
    if is_about_account || (subject == Some(Subject::Setting) && hint != Hint::TooLong) {
        return (Cause::Unrelated, Figures::default());
    }
    match figures::named_limit(words, own.status) {
        Some((limit, figures)) => (Cause::Over(limit), figures),
        None if hint == Hint::TooLong => (Cause::Over(crate::limits::Limit::Tokens), Figures::default()),
        None => (cause(own, hint, subject == Some(Subject::Conversation)), Figures::default()),
    }
}

fn cause(own: &OwnWords, hint: Hint, names_a_message: bool) -> Cause {
    let words = own.words.as_str();
    let blames_request = names_a_message || words.contains("invalid_request");
    let has_failed = hint == Hint::Outage || words.contains("api_error");
    let is_outage = !blames_request && own.status.map_or(has_failed, |status| status >= 500);
    let is_elsewhere = !names_a_message && UNRELATED.iter().any(|phrase| starts_a_word(words, phrase));
    let is_refused = blames_request || (own.status.is_some() || hint == Hint::BadRequest) && !is_outage;
    // Gateways pass a refusal on under such a status too, but then do not say that they are down.
    let beyond_status = words.replacen("503 service unavailable", "", 1);
    if is_outage && own.status.is_some() && DOWN.iter().any(|phrase| beyond_status.contains(phrase)) {
        return Cause::Unrelated;
    }
    for &(cause, strength, phrases) in WORDINGS {
        let counts = strength == Refusal || (is_refused && !is_elsewhere);
        if counts && phrases.iter().any(|phrase| words.contains(phrase)) {
            return cause;
        }
    }
    if is_outage || is_elsewhere {
        return Cause::Unrelated;
    }
    if words.lines().any(|line| line.trim() == "bad request") { Cause::BadRequest } else { Cause::Unknown }
}

fn starts_a_word(words: &str, phrase: &str) -> bool {
    words.match_indices(phrase).any(|(at, _)| !words[..at].ends_with(is_in_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all_are(expected: Cause, texts: &[&str]) {
        for text in texts {
            assert_eq!(read(&OwnWords::of(text), Hint::None).0, expected, "{text}");
        }
    }

    #[test]
    fn an_outage_or_an_account_is_no_refusal_of_the_conversation() {
        assert_all_are(
            Cause::Unrelated,
            &[
                "API Error: 529 Overloaded, still thinking",
                "API Error: 400 Your credit balance is too low to access the Anthropic API",
                "API Error: 400 The provided model identifier is invalid.",
                "API Error: 429 Request too large for this model: tokens per minute",
                "Invalid API key. Please run /login",
                "Request timed out",
                "API Error: 503 Could not process PDF: service unavailable",
                r#"API Error: {"type":"error","error":{"type":"api_error","message":"Something went wrong"}}"#,
                "API Error: Server error mid-response. The response above may be incomplete.",
                "API Error: 400 Budget has been exceeded! Current cost: 10.2",
                "API Error: 499 status code (no body)",
                "Missing environment variable: `RELAY_KEY`.",
                "API Error: Content block is not a thinking block",
                "API Error: 500 upstream stream ended inside a thinking block",
                "API Error: 502 no answer after a server_tool_use block",
                r#"API Error: 400 {"message":"upstream answered 429: Request too large"}"#,
                "stream disconnected before completion: Request too large for gpt-5 on tokens per min (TPM): Limit 30000",
                "stream disconnected before completion: error sending request for url (https://a.example/v1)",
            ],
        );
    }

    #[test]
    fn the_same_words_about_a_setting_are_not_about_the_conversation() {
        assert_all_are(
            Cause::Unrelated,
            &[
                "API Error: 400 body.thinking.type: Input should be 'enabled' or 'disabled'",
                "API Error: 400 system: text content blocks must be non-empty",
                "API Error: 400 tools: Tool names must be unique.",
                "API Error: 400 tools.3: Input tag 'image' found using 'type' does not match any of the expected tags",
                r#"{"error":{"message":"Invalid 'tools[2].name': string too long. Expected a maximum length 8"}}"#,
                r#"API Error: 422 {"detail":[{"loc":["body","tools",0],"msg":"must be non-empty"}]}"#,
                r#"API Error: 404 {"error":{"type":"not_found_error","message":"model: gone"}}"#,
            ],
        );
    }

    #[test]
    fn words_that_are_not_known_may_be_about_the_conversation() {
        assert_all_are(
            Cause::Unknown,
            &[
                "Request blocked.",
                "API Error: 400 Blocked: “why does it say Prompt is too long?”",
                "unexpected status 403 Forbidden: messages[3] was flagged by moderation",
                "API Error: 400 The request timed out while trying to download the file.",
                "stream disconnected before completion: Rejected (code 7)",
                "unexpected status 404 Not Found: no such thing, url: https://billing.example/v1",
                "API Error: 400 The tool 'billing timeout' was refused",
                r#"API Error: 400 Unexpected value "why does it say Prompt is too long?""#,
                "Provider: Credit Relay; model: m; upstream_status: HTTP 400; cause: no",
                r#"Error running remote compact task: {"error":{"message":"Invalid 'input': array too long."}}"#,
            ],
        );
    }

    #[test]
    fn a_gateway_that_wants_thinking_back_does_not_blame_it() {
        assert_all_are(Cause::MissingThinking, &["400 `content[].thinking` blocks must be passed back to the API."]);
    }

    #[test]
    fn a_refusal_counts_under_a_gateways_own_status() {
        assert_all_are(
            Cause::Thinking,
            &[
                r#"unexpected status 503 Service Unavailable: {"error":{"code":"invalid_encrypted_content"}}"#,
                "API Error: 500 messages.1.content.0: each thinking block must contain thinking",
                r#"API Error: 424 {"msg":"***.***.content.0: Invalid `data` in `redacted_thinking` block"}"#,
            ],
        );
    }

    #[test]
    fn each_provider_words_a_missing_call_id_in_its_own_way() {
        assert_all_are(
            Cause::ResultWithoutId,
            &[
                "400 Failed to deserialize the JSON body into the target type: input: missing field `call_id` at line 1",
                "400 Function call output requires call_id",
                "400 tool_call_id  is not found",
                "400 a tool message must have tool_call_id",
            ],
        );
    }
}
