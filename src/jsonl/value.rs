//! A JSON value as a range of its line. Lookups never fail: what is not there is a value of `Kind::Missing`.

use std::borrow::Cow;

use super::{Span, escape, slice, string, text};

#[derive(Clone, Copy)]
pub struct Token {
    pub start: u32,
    pub end: u32,
    /// The number of tokens in this value, itself included. An object's keys are tokens too.
    pub size: u32,
    /// A string's `ESCAPED` and `LONE_SURROGATE`.
    pub flags: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Missing,
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy, Default)]
pub struct Value<'a> {
    /// The whole document, which spans are relative to.
    json: &'a [u8],
    /// This value's token, then those of its descendants in document order. Empty when it is missing.
    tokens: &'a [Token],
}

impl<'a> Value<'a> {
    pub(super) fn new(json: &'a [u8], tokens: &'a [Token]) -> Self {
        Self { json, tokens }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.tokens.first().map(|token| self.json[token.start as usize]) {
            None => Kind::Missing,
            Some(b'"') => Kind::String,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Boolean,
            Some(_) => Kind::Number,
        }
    }

    pub fn is_present(self) -> bool {
        !self.tokens.is_empty()
    }

    pub fn is_nullish(self) -> bool {
        matches!(self.kind(), Kind::Missing | Kind::Null)
    }

    /// JavaScript's `??`.
    pub fn or(self, other: Self) -> Self {
        if self.is_nullish() { other } else { self }
    }

    #[inline]
    pub fn span(self) -> Span {
        self.tokens.first().map_or(0..0, |token| token.start..token.end)
    }

    #[inline]
    pub fn raw(self) -> &'a [u8] {
        slice(self.json, &self.span())
    }

    /// The tokens within this value, if it is of `kind`.
    #[inline]
    fn within(self, kind: Kind) -> &'a [Token] {
        if self.kind() == kind { &self.tokens[1..] } else { &[] }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.within(Kind::Array);
        std::iter::from_fn(move || {
            let tokens = rest.split_off(..rest.first()?.size as usize)?;
            Some(Self { json: self.json, tokens })
        })
    }

    /// An object's keys and values.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = self.within(Kind::Object);
        std::iter::from_fn(move || {
            let (key, value) = rest.split_off(..=rest.get(1)?.size as usize)?.split_at(1);
            Some((Self { json: self.json, tokens: key }, Self { json: self.json, tokens: value }))
        })
    }

    /// Several members in one pass. Of a repeated key the last counts, as in JavaScript.
    #[expect(clippy::inline_always, reason = "the keys must be constants, or each comparison calls memcmp")]
    #[inline(always)]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut values = [Self::default(); N];
        for (key, value) in self.members() {
            let key = key.bytes().unwrap_or_default();
            for (wanted, picked) in keys.iter().zip(&mut values) {
                if wanted.as_bytes() == &*key {
                    *picked = value;
                }
            }
        }
        values
    }

    pub fn get(self, key: &str) -> Self {
        self.pick([key])[0]
    }

    /// The first of the members `keys` that is neither missing nor null.
    pub fn first_of<const N: usize>(self, keys: [&str; N]) -> Self {
        self.pick(keys).into_iter().fold(Self::default(), Self::or)
    }

    /// This value and all within it, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let value = move |index: usize| Self {
            json: self.json,
            tokens: &self.tokens[index..][..self.tokens[index].size as usize],
        };
        (0..self.tokens.len()).map(value)
    }

    /// The value within this one that starts at `offset`.
    pub fn at(self, offset: u32) -> Self {
        let found = self.tokens.binary_search_by_key(&offset, |token| token.start);
        let tokens = found.map_or(&[][..], |index| &self.tokens[index..][..self.tokens[index].size as usize]);
        Self { json: self.json, tokens }
    }

    /// A string's contents, borrowed unless they hold escapes. They may not be UTF-8.
    #[inline(always)]
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        // This runs for every key of every record, and a key seldom has an escape.
        #[inline(never)]
        fn unescaped(contents: &[u8]) -> Vec<u8> {
            escape::unescape(contents, <[u8]>::to_vec)
        }
        let [b'"', contents @ .., _] = self.raw() else { return None };
        Some(if self.tokens[0].flags == 0 { contents.into() } else { unescaped(contents).into() })
    }

    /// A string's contents, with U+FFFD for lone surrogates and invalid UTF-8.
    pub fn text(self) -> Option<String> {
        self.with_bytes(lossy)
    }

    /// Lends `take` a string's contents. Unlike `bytes`, it makes no copy for the caller to keep.
    pub fn with_bytes<T>(self, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let [b'"', contents @ .., _] = self.raw() else { return None };
        Some(if self.tokens[0].flags == 0 { take(contents) } else { escape::unescape(contents, take) })
    }

    /// A string's contents, unless they are empty.
    pub fn filled_text(self) -> Option<String> {
        self.text().filter(|text| !text.is_empty())
    }

    #[inline]
    pub fn is(self, text: &str) -> bool {
        self.bytes().is_some_and(|bytes| *bytes == *text.as_bytes())
    }

    pub fn is_plain_word(self) -> bool {
        self.bytes().is_some_and(|word| text::is_plain_word(&word))
    }

    /// How many characters a string has, as far as 16 bits count; 0 for any other value.
    pub fn char_count(self) -> u16 {
        let count = |text: Cow<[u8]>| text.iter().filter(|&&byte| byte & 0xc0 != 0x80).take(u16::MAX.into()).count();
        self.bytes().map_or(0, count) as u16
    }

    pub fn is_true(self) -> bool {
        self.raw() == b"true"
    }

    pub fn number<N: std::str::FromStr>(self) -> Option<N> {
        str::from_utf8(self.raw()).ok()?.parse().ok()
    }

    pub fn has_lone_surrogate(self) -> bool {
        self.tokens.iter().any(|token| token.flags & string::LONE_SURROGATE != 0)
    }

    /// Whether containers are nested more than `limit` deep.
    pub fn is_deeper_than(self, limit: usize) -> bool {
        let mut open_ends = Vec::new();
        self.tokens.len() > limit
            && self.tokens.iter().any(|token| {
                while open_ends.pop_if(|end| *end <= token.start).is_some() {}
                open_ends.push(token.end);
                open_ends.len() > limit
            })
    }

    /// The value's JSON, with U+FFFD for lone surrogates and invalid UTF-8, and on one line.
    pub fn to_json(self) -> String {
        let mut json = Cow::Borrowed(self.raw());
        if self.has_lone_surrogate() {
            escape::lone_surrogates(self.raw()).for_each(|half| json.to_mut()[half].copy_from_slice(br"\ufffd"));
        }
        if memchr::memchr2(b'\n', b'\r', &json).is_some() {
            json.to_mut().retain(|&byte| byte != b'\n' && byte != b'\r');
        }
        lossy(&json)
    }

    /// The value's JSON, the same however it was spaced or escaped.
    pub fn to_compact_json(self) -> String {
        let (mut json, mut at) = (String::new(), self.span().start);
        let add_syntax = |json: &mut String, between: Span| {
            let bytes = slice(self.json, &between).iter();
            json.extend(bytes.filter(|byte| !byte.is_ascii_whitespace()).map(|&byte| char::from(byte)));
        };
        for (span, text) in self.descendants().filter_map(|value| Some((value.span(), value.text()?))) {
            add_syntax(&mut json, at..span.start);
            json += &escape::quote(&text);
            at = span.end;
        }
        add_syntax(&mut json, at..self.span().end);
        json
    }

    /// For a reader: a string's text, or any other value's JSON.
    pub fn to_words(self) -> String {
        self.text().unwrap_or_else(|| self.to_compact_json())
    }
}

/// Like `String::from_utf8_lossy`, but it validates with SIMD.
fn lossy(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0.into_owned()
}
