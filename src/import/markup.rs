//! The XML-like tags that harnesses wrap around what they add to a prompt. Nothing inside them is escaped.

/// An element that a text starts with.
pub struct Element<'a> {
    pub name: &'a str,
    pub inner: &'a str,
    pub rest: &'a str,
}

fn opening(text: &str) -> Option<(&str, &str)> {
    let tag = text.trim_start().strip_prefix('<')?;
    let (name, after) = tag.split_at(tag.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')?);
    if name.is_empty() || !after.starts_with(['>', ' ']) {
        return None;
    }
    Some((name, after.split_once('>')?.1))
}

/// The element that `text` starts with, up to the first closing tag.
pub fn leading(text: &str) -> Option<Element<'_>> {
    let (name, body) = opening(text)?;
    let (inner, rest) = body.split_once(&format!("</{name}>"))?;
    Some(Element { name, inner, rest })
}

/// The name of the element that is all of `text`. A prompt that merely starts with such a tag is not one.
pub fn whole(text: &str) -> Option<&str> {
    let (name, body) = opening(text)?;
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    let inner = body.trim_end().strip_suffix(&close)?;
    // Two elements with words between them are not one.
    let is_one =
        inner.split_once(&close).is_none_or(|(before, after)| before.contains(&open) || !after.contains(&open));
    if is_one { Some(name) } else { None }
}

/// The contents of the first `name` element anywhere in `text`.
pub fn inner<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0.trim())
}
