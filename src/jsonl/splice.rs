//! Edits to JSON as replacements of byte ranges, so that every other byte stays as it is.

use super::{Span, Value, escape};

#[derive(Debug)]
pub struct Splice {
    pub span: Span,
    pub with: Vec<u8>,
}

/// `json` after `splices`, which are in order.
pub fn apply(json: &[u8], splices: &[Splice]) -> Vec<u8> {
    let (mut edited, mut copied) = (Vec::with_capacity(json.len()), 0);
    for Splice { span, with } in splices {
        edited.extend(&json[copied..span.start as usize]);
        edited.extend(with);
        copied = span.end as usize;
    }
    edited.extend(&json[copied..]);
    edited
}

/// Where valid JSON escapes a control character other than a tab or a line break, as `\u0000`.
pub fn control_escapes(json: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'\\', json.get(at..)?)?;
            let escape = escape::unicode_escape(&json[start..]);
            at = start + escape.map_or(2, |(_, length)| length);
            if let Some((Some(character), _)) = escape
                && character < ' '
                && !matches!(character, '\t' | '\n' | '\r')
            {
                return Some(start..at);
            }
        }
    })
}

/// Whether `json`, which starts inside a string, goes past its end.
fn ends_string(json: &[u8]) -> bool {
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => return true,
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
    false
}

/// Edits to one document.
#[derive(Default)]
pub struct Splices(Vec<Splice>);

impl Splices {
    pub fn replace(&mut self, span: Span, with: impl Into<Vec<u8>>) {
        self.0.push(Splice { span, with: with.into() });
    }

    pub fn insert(&mut self, at: u32, text: impl Into<Vec<u8>>) {
        self.replace(at..at, text);
    }

    /// Sets a member of `object` to `json`, adding it if need be.
    pub fn set(&mut self, object: Value, key: &str, json: &str) {
        let value = object.get(key);
        if value.is_present() {
            self.replace(value.span(), json);
        } else {
            let comma = if object.members().next().is_some() { "," } else { "" };
            self.insert(object.span().start + 1, format!("{}:{json}{comma}", escape::quote(key)));
        }
    }

    pub fn remove_members(&mut self, object: Value, keys: &[&str]) {
        let is_doomed = |key: Value| keys.iter().any(|doomed| key.is(doomed));
        self.remove(object.members().map(|(key, value)| (key.span().start..value.span().end, is_doomed(key))));
    }

    /// Removes the values that begin at `starts` from whichever arrays inside `outer` they are in.
    pub fn remove_within(&mut self, outer: Value, mut starts: Vec<u32>) {
        starts.sort_unstable();
        if starts.is_empty() {
            return;
        }
        for array in outer.descendants() {
            self.remove(array.items().map(|item| (item.span(), starts.binary_search(&item.span().start).is_ok())));
        }
    }

    /// Removes each run of doomed elements with the comma after it, or, at the end, the comma before it.
    fn remove(&mut self, elements: impl Iterator<Item = (Span, bool)>) {
        let mut run: Option<Span> = None;
        let mut kept_end = None;
        for (span, is_doomed) in elements {
            if is_doomed {
                run = Some(run.map_or(span.start, |run| run.start)..span.end);
                continue;
            }
            if let Some(run) = run.take() {
                self.replace(run.start..span.start, "");
            }
            kept_end = Some(span.end);
        }
        if let Some(run) = run {
            self.replace(kept_end.unwrap_or(run.start)..run.end, "");
        }
    }

    pub fn replace_lone_surrogates(&mut self, value: Value) {
        self.replace_escapes(value, escape::lone_surrogates(value.raw()));
    }

    pub fn replace_controls(&mut self, value: Value) {
        self.replace_escapes(value, control_escapes(value.raw()));
    }

    /// The escapes of one string share a splice, since there can be millions.
    fn replace_escapes(&mut self, value: Value, escapes: impl Iterator<Item = std::ops::Range<usize>>) {
        let (json, start, earlier) = (value.raw(), value.span().start, self.0.len());
        for escape in escapes {
            let span = start + escape.start as u32..start + escape.end as u32;
            if let Some(last) = self.0[earlier..].last_mut()
                && let between = &json[(last.span.end - start) as usize..escape.start]
                && !ends_string(between)
            {
                last.with.extend(between);
                last.with.extend(br"\ufffd");
                last.span.end = span.end;
            } else {
                self.replace(span, r"\ufffd");
            }
        }
    }

    /// The edits in order, without those that lie inside a range that another replaces.
    pub fn finish(mut self) -> Vec<Splice> {
        self.0.sort_by_key(|Splice { span, .. }| (span.start, !span.is_empty(), std::cmp::Reverse(span.end)));
        let mut reached = 0;
        self.0.retain(|Splice { span, .. }| {
            let is_outside = span.start >= reached;
            reached = reached.max(span.end);
            is_outside
        });
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonl::Parser;

    fn edited(json: &str, edit: impl Fn(&mut Splices, Value)) -> String {
        let mut splices = Splices::default();
        edit(&mut splices, Parser::default().parse(json.as_bytes()).unwrap());
        String::from_utf8(apply(json.as_bytes(), &splices.finish())).unwrap()
    }

    #[test]
    fn removes_any_subset_of_an_array() {
        for doomed in 0..16u32 {
            let is_doomed = |item: Value| doomed >> item.number::<u32>().unwrap() & 1 == 1;
            let json = edited("[ 0, 1 ,2,3 ]", |splices, array| {
                splices.remove_within(
                    array,
                    array.items().filter(|&item| is_doomed(item)).map(|item| item.span().start).collect(),
                );
            });
            let kept: Vec<u32> = (0..4).filter(|item| doomed >> item & 1 == 0).collect();
            assert_eq!(serde_json::from_str::<Vec<u32>>(&json).unwrap(), kept);
        }
    }

    #[test]
    fn an_outer_edit_supersedes_those_inside_it() {
        let json = edited(r#"{"a":"\ud83d","b":"\\ud83d \udc00","a":1}"#, |splices, object| {
            splices.replace_lone_surrogates(object);
            splices.remove_members(object, &["a"]);
            splices.set(object, "c", "2");
        });
        assert_eq!(json, r#"{"c":2,"b":"\\ud83d \ufffd"}"#);
    }
}
