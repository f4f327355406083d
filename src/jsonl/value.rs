//! Represents a parsed JSON value as a byte range of its line. Lookups never fail: a field that does not exist is
//! returned as a value of `Kind::Missing`.

use std::borrow::Cow;

use super::{Span, escape, slice, string, text};

/// One entry in the parser's index: the byte range of a value or of an object's key.
#[derive(Clone, Copy)]
pub struct Token {
    pub start: u32,
    pub end: u32,
    /// The number of tokens in this value, itself included. An object's keys are tokens too.
    pub size: u32,
    /// The `ESCAPED` and `LONE_SURROGATE` flags, if the token is a string.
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
    /// This value's token, followed by those of its descendants in document order. A missing value has no tokens.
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

    pub fn is_string(self) -> bool {
        self.kind() == Kind::String
    }

    pub fn is_array(self) -> bool {
        self.kind() == Kind::Array
    }

    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    pub fn is_present(self) -> bool {
        !self.tokens.is_empty()
    }

    pub fn is_nullish(self) -> bool {
        matches!(self.kind(), Kind::Missing | Kind::Null)
    }

    /// Returns `other` if this value is missing or null, like JavaScript's `??`.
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

    /// Returns the tokens inside this value, or none if the value is not of `kind`.
    #[inline]
    fn within(self, kind: Kind) -> &'a [Token] {
        if self.kind() == kind { &self.tokens[1..] } else { &[] }
    }

    /// Returns the elements of an array. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.within(Kind::Array);
        std::iter::from_fn(move || {
            let tokens = rest.split_off(..rest.first()?.size as usize)?;
            Some(Self { json: self.json, tokens })
        })
    }

    /// Returns the keys and values of an object. Any other value has none.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = self.within(Kind::Object);
        std::iter::from_fn(move || {
            let (key, value) = rest.split_off(..=rest.get(1)?.size as usize)?.split_at(1);
            Some((Self { json: self.json, tokens: key }, Self { json: self.json, tokens: value }))
        })
    }

    /// Looks up several fields in one pass. If a key is repeated, the last value wins, as in JavaScript.
    #[expect(clippy::inline_always, reason = "the keys must be constants, or each comparison calls memcmp")]
    #[inline(always)]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut values = [Self::default(); N];
        for (key, value) in self.fields() {
            let key = key.bytes_or_empty();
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

    /// Returns the first of the fields `keys` that is neither missing nor null.
    pub fn first_of<const N: usize>(self, keys: [&str; N]) -> Self {
        self.pick(keys).into_iter().fold(Self::default(), Self::or)
    }

    /// Returns this value and everything nested in it, including keys, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        (0..self.tokens.len()).map(move |index| self.descendant(index))
    }

    /// Returns the value whose first token is `self.tokens[index]`.
    #[inline]
    fn descendant(self, index: usize) -> Self {
        Self { json: self.json, tokens: &self.tokens[index..][..self.tokens[index].size as usize] }
    }

    /// Returns the nested value that starts at `offset`, or a missing value if none starts there.
    pub fn at(self, offset: u32) -> Self {
        let found = self.tokens.binary_search_by_key(&offset, |token| token.start);
        found.map_or(Self { tokens: &[], ..self }, |index| self.descendant(index))
    }

    /// Returns a string's contents, which may not be valid UTF-8. They are borrowed unless they hold escapes.
    #[inline(always)]
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        // Unescaping is not inlined, because `bytes` runs for every key of every record and keys seldom have escapes.
        #[inline(never)]
        fn unescaped(contents: &[u8]) -> Vec<u8> {
            escape::unescape(contents, <[u8]>::to_vec)
        }
        let [b'"', contents @ .., _] = self.raw() else { return None };
        Some(if self.tokens[0].flags == 0 { contents.into() } else { unescaped(contents).into() })
    }

    /// Returns a string's contents, with U+FFFD in place of lone surrogates and invalid UTF-8.
    pub fn text(self) -> Option<String> {
        self.with_bytes(lossy)
    }

    /// Works like `bytes`, but treats any other value as an empty string.
    #[inline]
    pub fn bytes_or_empty(self) -> Cow<'a, [u8]> {
        self.bytes().unwrap_or_default()
    }

    /// Works like `text`, but treats any other value as an empty string.
    pub fn text_or_empty(self) -> String {
        self.text().unwrap_or_default()
    }

    /// Passes a string's contents to `take`. Unlike `bytes`, this allocates no copy when the string holds escapes.
    pub fn with_bytes<T>(self, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let [b'"', contents @ .., _] = self.raw() else { return None };
        Some(if self.tokens[0].flags == 0 { take(contents) } else { escape::unescape(contents, take) })
    }

    /// Returns a string's contents, or `None` if the string is empty.
    pub fn non_empty_text(self) -> Option<String> {
        self.text().filter(|text| !text.is_empty())
    }

    /// Returns whether this value is a string equal to `text`.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        self.bytes().is_some_and(|bytes| *bytes == *text.as_bytes())
    }

    /// Returns whether this value is a string equal to one of `texts`.
    #[inline]
    pub fn is_any(self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_plain_word(self) -> bool {
        self.bytes().is_some_and(|word| text::is_plain_word(&word))
    }

    /// Returns the number of characters in a string, up to `u16::MAX`. Returns 0 for any other value.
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

    /// Returns whether values are nested more than `limit` levels deep.
    pub fn is_deeper_than(self, limit: usize) -> bool {
        let mut open_ends = Vec::new();
        self.tokens.len() > limit
            && self.tokens.iter().any(|token| {
                while open_ends.pop_if(|end| *end <= token.start).is_some() {}
                open_ends.push(token.end);
                open_ends.len() > limit
            })
    }

    /// Returns the value's JSON on one line, with U+FFFD in place of lone surrogates and invalid UTF-8.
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

    /// Returns the value's JSON in a form that does not depend on the original whitespace or escapes.
    pub fn to_compact_json(self) -> String {
        let mut json = String::new();
        let mut at = self.span().start;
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

    /// Returns the value as readable text: the contents of a string, or the JSON of any other value.
    pub fn to_display_text(self) -> String {
        self.text().unwrap_or_else(|| self.to_compact_json())
    }
}

/// Decodes UTF-8 like `String::from_utf8_lossy`, but validates with SIMD.
fn lossy(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0.into_owned()
}
