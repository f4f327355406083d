//! Validates JSON as `JSON.parse` does and indexes it in one pass, without recursion and without decoding anything.
//!
//! We have our own parser for two reasons. Real lines hold lone surrogates, invalid UTF-8 and deep nesting, which
//! `serde_json` and `simd-json` reject. A splice also needs each value's byte range. On 108 MB of real sessions, this
//! parser is 3 times as fast as validation with `serde_json`, and 5 times as fast as `simd-json`'s tape.
#![expect(clippy::inline_always, reason = "code gets the processor's widest instructions only if it is inlined")]

use fearless_simd::{Level, Simd, dispatch};

use super::string::StringScanner;
use super::value::{Token, Value};
use crate::memory;

const NO_PARENT: u32 = u32::MAX;
/// An estimate of the memory that a reader or a rule allocates for each value in a document.
const KEPT_PER_TOKEN: usize = 320;
/// A text can exist in decoded, joined, edited and quoted form at once, in buffers that double as they grow.
const COPIES_OF_A_TEXT: usize = 5;
/// A byte that is not valid UTF-8 is decoded as U+FFFD, which is three bytes long.
const GROWTH_OF_INVALID_TEXT: usize = 3;
/// A document that needs less memory than this, such as one with a screenshot, makes no claim. Its copies fit in the
/// headroom, which is checked regularly during reading.
const LARGE_DOCUMENT: usize = 16 << 20;

/// Holds the index of the last document, and reuses its memory for the next.
#[derive(Default)]
pub struct Parser {
    tokens: Vec<Token>,
    /// The number of damaged lines that this parser has salvaged, plus the number of records found in them.
    pub(super) salvaged: usize,
}

impl Parser {
    /// Parses `json`. Returns `None` unless it is exactly one valid value, apart from whitespace.
    pub fn parse<'a>(&'a mut self, json: &'a [u8]) -> Option<Value<'a>> {
        self.parse_start(json).filter(|value| skip_space(json, value.span().end as usize) == json.len())
    }

    /// Parses the value at the start of `json`, and ignores whatever follows it.
    pub fn parse_start<'a>(&'a mut self, json: &'a [u8]) -> Option<Value<'a>> {
        self.tokens.clear();
        u32::try_from(json.len()).ok()?;
        dispatch!(Level::new(), simd => self.index(simd, json))?;
        let value = Value::new(json, &self.tokens);
        let for_text = value.span().len() * COPIES_OF_A_TEXT;
        let for_tokens = self.tokens.len() * KEPT_PER_TOKEN;
        if for_text + for_tokens >= LARGE_DOCUMENT {
            claim_working_memory(value.raw(), for_text, for_tokens);
        }
        Some(value)
    }

    #[inline(always)]
    fn index<S: Simd>(&mut self, simd: S, json: &[u8]) -> Option<()> {
        // `open` is the index of the innermost open array or object. Until a container is closed, its `size` field
        // holds the index of its parent.
        let mut open = NO_PARENT;
        let mut in_object = false;
        let mut at = 0;
        let mut strings = StringScanner::new(simd);
        loop {
            let mut first = peek(json, &mut at)?;
            if in_object {
                if first != b'"' {
                    return None;
                }
                at = self.push_string(&mut strings, json, at)?;
                if peek(json, &mut at)? != b':' {
                    return None;
                }
                at += 1;
                first = peek(json, &mut at)?;
            }
            match first {
                b'"' => at = self.push_string(&mut strings, json, at)?,
                b'{' | b'[' => {
                    self.push(Token { start: at as u32, end: 0, size: open, flags: 0 });
                    (open, in_object) = (self.tokens.len() as u32 - 1, first == b'{');
                    at += 1;
                    if !matches!(peek(json, &mut at)?, b'}' | b']') {
                        continue;
                    }
                }
                _ => at = self.push_leaf(at, at + scalar_length(&json[at..])?, 0),
            }
            // A value has ended. Close containers until a comma shows that one of them has another element.
            loop {
                if open == NO_PARENT {
                    return Some(());
                }
                let next = peek(json, &mut at)?;
                at += 1;
                if next == b',' {
                    break;
                }
                let closing = if in_object { b'}' } else { b']' };
                if next != closing {
                    return None;
                }
                let size = self.tokens.len() as u32 - open;
                let closed = &mut self.tokens[open as usize];
                closed.end = at as u32;
                open = std::mem::replace(&mut closed.size, size);
                in_object = self.tokens.get(open as usize).is_some_and(|outer| json[outer.start as usize] == b'{');
            }
        }
    }

    #[inline]
    fn push(&mut self, token: Token) {
        if self.tokens.len() == self.tokens.capacity() {
            self.grow();
        }
        self.tokens.push(token);
    }

    /// Grows the index, and claims the memory first. The index of a line of small values is eight times the line's
    /// size.
    #[cold]
    fn grow(&mut self) {
        memory::reserve(&mut self.tokens, 64);
    }

    #[inline(always)]
    fn push_string<S: Simd>(&mut self, strings: &mut StringScanner<S>, json: &[u8], quote: usize) -> Option<usize> {
        let (end, flags) = strings.skip(json, quote + 1)?;
        Some(self.push_leaf(quote, end, flags))
    }

    #[inline]
    fn push_leaf(&mut self, start: usize, end: usize, flags: u8) -> usize {
        self.push(Token { start: start as u32, end: end as u32, size: 1, flags });
        end
    }
}

/// Claims memory for the work that follows parsing. All code that copies a document or splits it up parses it first, so
/// this one claim covers every reader and rule.
#[cold]
fn claim_working_memory(json: &[u8], for_text: usize, for_tokens: usize) {
    let growth = if encoding_rs::Encoding::utf8_valid_up_to(json) == json.len() { 1 } else { GROWTH_OF_INVALID_TEXT };
    memory::claim(for_text * growth + for_tokens);
}

/// Moves `at` past whitespace and returns the byte there.
#[inline]
fn peek(json: &[u8], at: &mut usize) -> Option<u8> {
    let byte = *json.get(*at)?;
    if byte > b' ' {
        return Some(byte);
    }
    *at = skip_space(json, *at);
    json.get(*at).copied()
}

pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn skip_space(json: &[u8], at: usize) -> usize {
    at + json[at..].iter().take_while(|&&byte| is_space(byte)).count()
}

/// Returns the length of the number, `true`, `false` or `null` at the start of `json`.
#[inline(always)]
fn scalar_length(json: &[u8]) -> Option<usize> {
    match json {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => return Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some(5),
        _ => {}
    }
    let past_digits = |from: usize| {
        let count = json[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if count > 0 { Some(from + count) } else { None }
    };
    let mut at = usize::from(json.first() == Some(&b'-'));
    at = if json.get(at) == Some(&b'0') { at + 1 } else { past_digits(at)? };
    if json.get(at) == Some(&b'.') {
        at = past_digits(at + 1)?;
    }
    if matches!(json.get(at), Some(b'e' | b'E')) {
        at = past_digits(at + 1 + usize::from(matches!(json.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}
