//! Reads the API errors that clients save, in the API's wording and in their own.

use super::limits::Limit;
use crate::agents::claude::Record;
use crate::jsonl::{Kind, Value};

/// The request limit assumed when an error names none.
const DOCUMENTED_REQUEST_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Over(Limit, u64),
    /// An image's label, encoding or size, all of which can be checked without decoding it.
    BadImage,
    UndecodableImage,
    InvalidPdf,
    LockedPdf,
    LongPdf,
    Thinking,
    UnansweredCall,
    ServerTool,
    ToolReference,
    SyntheticReplyId,
    Unknown,
}

pub struct SavedError {
    /// Its index in the outline.
    pub record: usize,
    /// No real reply follows it. Only then does it blame anything.
    pub is_current: bool,
    /// On every load, the client takes the nearest picture or document before it out of the request.
    pub is_marker: bool,
    pub cause: Cause,
    text: String,
}

impl SavedError {
    pub fn new(index: usize, record: &Record, is_current: bool) -> Self {
        let [api_error, details, params] = record.value.pick(["apiError", "errorDetails", "apiErrorParams"]);
        let shown = record.content.items().map(|block| block.get("text")).chain([record.content]);
        // The API's own words come first: they have the exact figures.
        let parts = [details, params.get("server_message")].into_iter().chain(shown);
        let text = parts.filter_map(Value::text).collect::<Vec<_>>().join("\n");
        let cause = Cause::of(&text.to_ascii_lowercase());
        let is_marker = api_error.is("media_removed") || (details.kind() == Kind::String && cause.is_about_media());
        Self { record: index, is_current, is_marker, cause, text }
    }

    /// What stands between quotes, among other pieces.
    pub fn quoted(&self) -> impl Iterator<Item = &str> {
        self.text.split(['\'', '"', '`'])
    }

    /// The words of the error that could be a tool's id.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|character: char| !character.is_ascii_alphanumeric() && !matches!(character, '_' | '-'))
    }
}

impl Cause {
    fn of(text: &str) -> Self {
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if let Some((limit, value)) = named_limit(text).filter(|&(_, value)| value > 0) {
            Self::Over(limit, value)
        } else if has(&[
            "tool_use` ids were found without",
            "tool_use ids were found without",
            "without a corresponding",
            "tool use concurrency",
        ]) {
            Self::UnansweredCall
        } else if has(&["thinking block", ".thinking."]) || (has(&["thinking`"]) && has(&["block"])) {
            Self::Thinking
        } else if has(&["server_tool_use", "_tool_result", "advisor tool result", "encrypted_content"]) {
            Self::ServerTool
        } else if has(&["tool reference"]) {
            Self::ToolReference
        } else if has(&["previous_message_id"]) {
            Self::SyntheticReplyId
        } else if has(&["pdf"]) && has(&["password protected"]) {
            Self::LockedPdf
        } else if has(&["pdf pages", "pdf too large"]) {
            Self::LongPdf
        } else if has(&["pdf specified was not valid", "pdf file was not valid", "could not process pdf"]) {
            Self::InvalidPdf
        } else if has(&["could not process image", "image format image/"]) {
            Self::UndecodableImage
        } else if has(&[
            ".image.source.",
            "does not match the provided media type",
            "image appears to be",
            "image base64 size",
        ]) {
            Self::BadImage
        } else {
            Self::Unknown
        }
    }

    pub fn is_about_pdf(self) -> bool {
        matches!(self, Self::InvalidPdf | Self::LockedPdf | Self::LongPdf)
    }

    fn is_about_media(self) -> bool {
        let is_media_limit = matches!(self, Self::Over(limit, _) if limit != Limit::ToolName);
        is_media_limit || self.is_about_pdf() || matches!(self, Self::BadImage | Self::UndecodableImage)
    }
}

fn named_limit(text: &str) -> Option<(Limit, u64)> {
    let after = |phrases: &[&str]| phrases.iter().try_fold(text, |rest, phrase| Some(rest.split_once(phrase)?.1));
    let named = |limit, phrases: &[&str]| Some((limit, quantity(after(phrases)?)?));
    let is_too_large = ["request_too_large", "request exceeds the maximum size", "request too large"]
        .iter()
        .any(|phrase| text.contains(phrase));
    named(Limit::SideOver20Images, &["many-image requests"])
        .or_else(|| named(Limit::ImageSide, &["image dimensions exceed max allowed size"]))
        .or_else(|| named(Limit::ImageBase64, &["image exceeds", "bytes >"]))
        .or_else(|| named(Limit::ImageBase64, &["image exceeds"]))
        .or_else(|| named(Limit::ImageBase64, &["image base64 size", "limit"]))
        .or_else(|| named(Limit::Images, &["too many images", ">"]))
        .or_else(|| named(Limit::Images, &["too much media", "images >"]))
        .or_else(|| named(Limit::ToolName, &["tool_use.name", "at most"]))
        .or_else(|| {
            let stated = after(&["request too large (max"]).and_then(quantity).unwrap_or(DOCUMENTED_REQUEST_BYTES);
            // The system prompt and the tools are part of the request and not of the transcript.
            is_too_large.then_some((Limit::RequestBytes, stated - stated / 16))
        })
}

/// The number that `text` starts with, after punctuation. Megabytes are binary, as in the API's errors.
fn quantity(text: &str) -> Option<u64> {
    let text = text.trim_start_matches([' ', ':', '(']);
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number: f64 = digits.trim_end_matches('.').parse().ok()?;
    #[expect(clippy::cast_sign_loss, reason = "it has no sign")]
    Some((number * if unit.trim_start().starts_with("mb") { 1_048_576.0 } else { 1.0 }) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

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
        ];
        for (text, limit, value) in cases {
            assert_eq!(Cause::of(&text.to_ascii_lowercase()), Cause::Over(limit, value), "{text}");
        }
    }

    #[test]
    fn an_outage_or_a_setting_blames_nothing() {
        assert_eq!(Cause::of("api error: 529 overloaded, still thinking"), Cause::Unknown);
        assert_eq!(Cause::of("this strategy requires `thinking` to be enabled"), Cause::Unknown);
    }
}
