//! Reads from an error message which limit was exceeded, and the numbers that the message gives for it.

use crate::limits::Limit;

/// The request limit assumed when an error names none.
const DOCUMENTED_REQUEST_BYTES: u64 = 32 << 20;
/// OpenAI measures an image in square patches with this many pixels on each side.
const PATCH_PIXELS: u64 = 32;

/// The numbers in an error message about a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub limit: Option<u64>,
    /// The tokens that the request had or, for the limit on images, the document pages that were counted against it.
    pub count: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Bytes,
    Pixels,
    Tokens,
    /// A number of characters or items, or a number with no unit.
    Count,
}

/// Each row has a limit, its unit, and the phrases that come before its number, in order. The first match is used.
const LIMITS: &[(Limit, Unit, &[&str])] = &[
    (Limit::SideOver20Images, Unit::Pixels, &["many-image requests"]),
    (Limit::ImageSide, Unit::Pixels, &["image dimensions exceed max allowed size"]),
    (Limit::ImageBase64, Unit::Bytes, &["image exceeds", "bytes >"]),
    (Limit::ImageBase64, Unit::Bytes, &["image exceeds"]),
    (Limit::ImageSide, Unit::Pixels, &["image exceeds"]),
    (Limit::ImageBase64, Unit::Bytes, &["image base64 size", "limit"]),
    (Limit::ImageBase64, Unit::Count, &["image_url': string too long", "maximum length"]),
    (Limit::Images, Unit::Count, &["too many images", ">"]),
    (Limit::Images, Unit::Count, &["exceeded maximum number of images"]),
    (Limit::ToolName, Unit::Count, &["tool_use.name", "at most"]),
    (Limit::ToolName, Unit::Count, &["].name': string too long", "maximum length"]),
    (Limit::ToolInput, Unit::Count, &["].arguments': string too long", "maximum length"]),
    (Limit::ToolInput, Unit::Count, &["].input': string too long", "maximum length"]),
    (Limit::ToolOutput, Unit::Count, &["].output': string too long", "maximum length"]),
];

/// Returns the limit that an error says was exceeded, with its numbers. `message` must be in lower case.
pub fn named_limit(message: &str, status: Option<u16>) -> Option<(Limit, Figures)> {
    if let Some(figures) = too_long(message) {
        return Some((Limit::Tokens, figures));
    }
    let only = |limit| Figures { limit: Some(limit), count: None };
    for &(limit, unit, phrases) in LIMITS {
        if let Some(value) = number_after(message, phrases, unit) {
            return Some((limit, only(value)));
        }
    }
    if let Some(limit) = number_after(message, &["too much media", "images >"], Unit::Count) {
        let pages = number_after(message, &["too much media"], Unit::Count);
        return Some((Limit::Images, Figures { limit: Some(limit), count: pages }));
    }
    if let Some(patches) = number_after(message, &["patches after processing", "limit of"], Unit::Count) {
        return Some((Limit::ImageSide, only(patches.isqrt() * PATCH_PIXELS)));
    }
    // A sixteenth is left for the system prompt and the tools, which a transcript does not show.
    too_large(message, status).map(|bytes| (Limit::RequestBytes, only(bytes - bytes / 16)))
}

/// Returns the limit in bytes if the error says that the request is too large.
fn too_large(message: &str, status: Option<u16>) -> Option<u64> {
    const PHRASES: [&str; 6] = [
        "request_too_large",
        "request exceeds the maximum size",
        "request too large",
        "payload too large",
        "request entity too large",
        "total image size is",
    ];
    const TO_LIMIT: [&str; 9] = [
        "limit of",
        "limit is",
        "maximum size of",
        "maximum size is",
        "maximum of",
        "max",
        "exceeds the",
        "exceeds",
        ">",
    ];
    if status != Some(413) && !PHRASES.iter().any(|phrase| message.contains(phrase)) {
        return None;
    }
    let stated = TO_LIMIT.iter().find_map(|phrase| number_after(message, &[phrase], Unit::Bytes));
    Some(stated.unwrap_or(DOCUMENTED_REQUEST_BYTES))
}

/// Returns the token counts if the error says that the conversation exceeds the context window.
fn too_long(message: &str) -> Option<Figures> {
    // Each row has a message's opening, the phrases before the request's token count, and the phrases before the limit.
    const NUMBERED: [(&str, &[&str], &[&str]); 5] = [
        ("prompt is too long: ", &[], &[">"]),
        ("exceed context limit", &[], &[">"]),
        ("maximum context length is", &["resulted in"], &[]),
        ("the input (", &[], &["context length"]),
        ("prompt token count of", &[], &["exceeds the limit of"]),
    ];
    const UNNUMBERED: [&str; 6] = [
        "exceeds the context window",
        "context_length_exceeded",
        "context_window_exceeded",
        "ran out of room in the model's context window",
        "input is too long for requested model",
        "maximum context length is",
    ];
    // Users type these phrases too, and a content filter may repeat a prompt without quotes, so they count only at the
    // start of a clause.
    const EVERYDAY: [&str; 3] = ["prompt is too long", "context limit reached", "conversation too long"];
    for (opening, to_count, to_limit) in NUMBERED {
        let Some((_, rest)) = message.split_once(opening) else { continue };
        let number = |phrases| number_after(rest, phrases, Unit::Tokens);
        let is_in_other_unit = to_count.is_empty() && number(to_count).is_none();
        let Some(window) = number(to_limit) else { continue };
        // In "190000 + 32000 > 200000", the 32000 tokens are reserved for the reply.
        let reserved = if opening.starts_with("exceed") { number(&[" + "]).unwrap_or(0) } else { 0 };
        if window > reserved && !is_in_other_unit {
            return Some(Figures { limit: Some(window - reserved), count: number(to_count) });
        }
    }
    let is_too_long = UNNUMBERED.iter().any(|phrase| message.contains(phrase))
        || EVERYDAY.iter().any(|phrase| starts_a_clause(message, phrase));
    is_too_long.then(Figures::default)
}

fn starts_a_clause(message: &str, phrase: &str) -> bool {
    message.match_indices(phrase).any(|(at, _)| {
        let before = message[..at].trim_end_matches("the ").trim_end_matches("your ");
        !before.trim_end_matches(' ').ends_with(char::is_alphabetic)
    })
}

/// Finds each of `phrases` in order and returns the number after the last, unless its unit is not the `wanted` one.
fn number_after(message: &str, phrases: &[&str], wanted: Unit) -> Option<u64> {
    let mut rest = message;
    for phrase in phrases {
        rest = rest.split_once(phrase)?.1;
    }
    let rest = rest.trim_start_matches([' ', ':', '(']);
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').unwrap_or(rest.len());
    let number: f64 = rest[..end].trim_end_matches(['.', ',']).replace(',', "").parse().ok()?;
    let word = rest[end..].trim_start_matches([' ', '-']).split(|c: char| !c.is_ascii_alphabetic()).next()?;
    // Sizes are binary, as in the APIs' own errors.
    let (unit, scale) = match word {
        "b" | "byte" | "bytes" => (Unit::Bytes, 1.0),
        "kb" | "kib" | "kilobytes" => (Unit::Bytes, 1024.0),
        "mb" | "mib" | "megabyte" | "megabytes" => (Unit::Bytes, 1024.0 * 1024.0),
        "gb" | "gib" | "gigabytes" => (Unit::Bytes, 1024.0 * 1024.0 * 1024.0),
        "px" | "pixel" | "pixels" => (Unit::Pixels, 1.0),
        "token" | "tokens" => (Unit::Tokens, 1.0),
        "k" => (Unit::Tokens, 1e3),
        "m" | "million" => (Unit::Tokens, 1e6),
        "characters" | "chars" | "words" => (Unit::Count, 1.0),
        // A size with no unit, or with one that is not known here, could be anything.
        _ if matches!(wanted, Unit::Bytes | Unit::Pixels) => return None,
        _ => (wanted, 1.0),
    };
    #[expect(clippy::cast_sign_loss, reason = "it has no sign")]
    let value = (number * scale) as u64;
    if unit == wanted && value > 0 { Some(value) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_limit(text: &str) -> Option<(Limit, Figures)> {
        named_limit(&text.to_ascii_lowercase(), None)
    }

    #[test]
    fn reads_the_limit_out_of_each_wording() {
        let cases = [
            ("image exceeds 5 MB maximum: 6521204 bytes > 5242880 bytes", Limit::ImageBase64, 5_242_880),
            ("Image base64 size (5.5MB) exceeds API limit (3.5MB). Please resize", Limit::ImageBase64, 3_670_016),
            ("image exceeds 20 MiB limit", Limit::ImageBase64, 20 << 20),
            ("image exceeds 900KB", Limit::ImageBase64, 900 << 10),
            ("image exceeds 4096 px on a side", Limit::ImageSide, 4096),
            ("image dimensions exceed max allowed size: 8000 pixels", Limit::ImageSide, 8000),
            ("exceed max allowed size for many-image requests: 2000 pixels", Limit::SideOver20Images, 2000),
            ("exceeds the dimension limit for many-image requests (2000px).", Limit::SideOver20Images, 2000),
            ("needs 40000 patches after processing, exceeding the limit of 10000.", Limit::ImageSide, 3200),
            ("too many images and documents: 104 + 1 > 100", Limit::Images, 100),
            ("tool_use.name: String should have at most 64 characters", Limit::ToolName, 64),
            ("Payload too large: 2.1 MB exceeds 1 MB limit", Limit::RequestBytes, 15 << 16),
            ("Request exceeds the maximum size", Limit::RequestBytes, 30 << 20),
            ("Request too large (max 16MB). Try with a smaller file.", Limit::RequestBytes, 15 << 20),
            ("Total image size is 70.1MB, which exceeds the allowed limit of 64.0MB", Limit::RequestBytes, 60 << 20),
            ("'input[3].output': string too long. Expected a maximum length 900, but", Limit::ToolOutput, 900),
        ];
        for (text, limit, value) in cases {
            assert_eq!(read_limit(text), Some((limit, Figures { limit: Some(value), count: None })), "{text}");
        }
    }

    #[test]
    fn a_size_in_an_unknown_unit_is_no_limit() {
        for text in ["image exceeds 25 megapixels", "image exceeds 20 Mo", "image exceeds 2 minutes"] {
            assert_eq!(read_limit(text), None, "{text}");
        }
    }

    #[test]
    fn reads_each_way_of_saying_too_long() {
        let cases = [
            ("prompt is too long: 210000 tokens > 200000 maximum", Some(210_000), Some(200_000)),
            ("`max_tokens` exceed context limit: 190000 + 32000 > 200000", Some(190_000), Some(168_000)),
            ("maximum context length is 128,000 tokens. Yours resulted in 130000", Some(130_000), Some(128_000)),
            ("maximum context length is 128k tokens", None, Some(128_000)),
            ("maximum context length is 1M tokens", None, Some(1_000_000)),
            ("The input (140000 tokens) is over the context length (131072 tokens)", Some(140_000), Some(131_072)),
            ("prompt token count of 150000 exceeds the limit of 128000", Some(150_000), Some(128_000)),
            ("prompt is too long: 900000 characters > 800000 maximum", None, None),
            ("Your input exceeds the context window of this model", None, None),
            ("Prompt is too long", None, None),
        ];
        for (text, count, limit) in cases {
            assert_eq!(read_limit(text), Some((Limit::Tokens, Figures { limit, count })), "{text}");
        }
    }
}
