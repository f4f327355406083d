//! Parses the XML-like tags that agents wrap around the text they add to a prompt. An XML parser would not work,
//! because the text inside the tags is not escaped.

/// An element at the start of a text. `rest` is the text after its closing tag.
pub struct Element<'a> {
    pub name: &'a str,
    pub inner: &'a str,
    pub rest: &'a str,
}

/// Returns the name of the tag that `text` starts with, and the text after that tag.
fn opening(text: &str) -> Option<(&str, &str)> {
    let tag = text.trim_start().strip_prefix('<')?;
    let (name, after) = tag.split_at(tag.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')?);
    if name.is_empty() || !after.starts_with(['>', ' ']) {
        return None;
    }
    Some((name, after.split_once('>')?.1))
}

/// Returns the element that `text` starts with. The element ends at the first closing tag with its name.
pub fn leading(text: &str) -> Option<Element<'_>> {
    let (name, body) = opening(text)?;
    let (inner, rest) = body.split_once(&format!("</{name}>"))?;
    Some(Element { name, inner, rest })
}

/// Returns the element's name if all of `text` is one element. A prompt that only starts with a tag gives `None`.
pub fn whole(text: &str) -> Option<&str> {
    let (name, body) = opening(text)?;
    let open = format!("<{name}>");
    let close = format!("</{name}>");
    let inner = body.trim_end().strip_suffix(&close)?;
    // `<a>x</a> text <a>y</a>` starts and ends with the right tags, but it is two elements.
    let is_one =
        inner.split_once(&close).is_none_or(|(before, after)| before.contains(&open) || !after.contains(&open));
    is_one.then_some(name)
}

/// Returns the trimmed contents of the first `name` element anywhere in `text`.
pub fn inner<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0.trim())
}
