//! Expresses edits to JSON as replacements of byte ranges, so that every other byte stays as it is.

use super::{Span, Value, control_escapes, escape};

/// Replaces the bytes in `span` by `with`.
#[derive(Debug)]
pub struct Splice {
    pub span: Span,
    pub with: Vec<u8>,
}

/// Returns `json` with `splices` applied. The splices must be in order.
pub fn apply(json: &[u8], splices: &[Splice]) -> Vec<u8> {
    let mut edited = Vec::with_capacity(json.len());
    let mut copied = 0;
    for Splice { span, with } in splices {
        edited.extend(&json[copied..span.start as usize]);
        edited.extend(with);
        copied = span.end as usize;
    }
    edited.extend(&json[copied..]);
    edited
}

/// Returns whether `json`, which starts inside a string, contains that string's closing quote.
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

/// Collects the edits to one JSON document, in any order.
#[derive(Default)]
pub struct Splices(Vec<Splice>);

impl Splices {
    pub fn replace(&mut self, span: Span, with: impl Into<Vec<u8>>) {
        self.0.push(Splice { span, with: with.into() });
    }

    pub fn insert(&mut self, at: u32, text: impl Into<Vec<u8>>) {
        self.replace(at..at, text);
    }

    /// Sets the field `key` of `object` to `json`, and adds the field if it is missing.
    pub fn set(&mut self, object: Value, key: &str, json: &str) {
        let value = object.get(key);
        if value.is_present() {
            self.replace(value.span(), json);
        } else {
            let comma = if object.fields().next().is_some() { "," } else { "" };
            self.insert(object.span().start + 1, format!("{}:{json}{comma}", escape::quote(key)));
        }
    }

    /// Works like `set`, for a string.
    pub fn set_text(&mut self, object: Value, key: &str, text: &str) {
        self.set(object, key, &escape::quote(text));
    }

    pub fn remove_fields(&mut self, object: Value, keys: &[&str]) {
        self.remove(object.fields().map(|(key, value)| (key.span().start..value.span().end, key.is_any(keys))));
    }

    /// Removes the array elements that begin at the offsets in `starts`, at any depth inside `outer`.
    pub fn remove_within(&mut self, outer: Value, mut starts: Vec<u32>) {
        starts.sort_unstable();
        if starts.is_empty() {
            return;
        }
        for array in outer.descendants() {
            self.remove(array.items().map(|item| (item.span(), starts.binary_search(&item.span().start).is_ok())));
        }
    }

    /// Removes the elements that are paired with `true`. Each run of removed elements also loses the comma after it or,
    /// at the end of the list, the comma before it.
    fn remove(&mut self, elements: impl Iterator<Item = (Span, bool)>) {
        let mut run: Option<Span> = None;
        let mut kept_end = None;
        for (span, is_removed) in elements {
            if is_removed {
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

    /// Replaces each of `escapes` with U+FFFD. All the escapes in one string share a splice, because there can be
    /// millions.
    fn replace_escapes(&mut self, value: Value, escapes: impl Iterator<Item = std::ops::Range<usize>>) {
        let json = value.raw();
        let start = value.span().start;
        let earlier = self.0.len();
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

    /// Returns the edits in order. An edit is dropped if it lies inside a range that another edit replaces.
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
        for removed in 0..16u32 {
            let is_removed = |item: Value| removed >> item.number::<u32>().unwrap() & 1 == 1;
            let json = edited("[ 0, 1 ,2,3 ]", |splices, array| {
                splices.remove_within(
                    array,
                    array.items().filter(|&item| is_removed(item)).map(|item| item.span().start).collect(),
                );
            });
            let kept: Vec<u32> = (0..4).filter(|item| removed >> item & 1 == 0).collect();
            assert_eq!(serde_json::from_str::<Vec<u32>>(&json).unwrap(), kept);
        }
    }

    #[test]
    fn an_outer_edit_supersedes_those_inside_it() {
        let json = edited(r#"{"a":"\ud83d","b":"\\ud83d \udc00","a":1}"#, |splices, object| {
            splices.replace_lone_surrogates(object);
            splices.remove_fields(object, &["a"]);
            splices.set(object, "c", "2");
        });
        assert_eq!(json, r#"{"c":2,"b":"\\ud83d \ufffd"}"#);
    }
}
