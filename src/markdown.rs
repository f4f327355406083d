//! Makes a model's Markdown safe to put into a larger document, and keeps its formatting.
//!
//! A reply may repeat text from any file or web page. It must therefore not be able to run HTML, load an image, hide
//! text, imitate one of the document's own headings, or leave a code block open over the turns that follow. Code is
//! never changed.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag};

/// Headings are moved down by this many levels, because the document's own headings use the first two.
const DEMOTION: usize = 2;
const DEEPEST_HEADING: usize = 6;
const SCRIPT_SCHEMES: [&str; 3] = ["javascript:", "vbscript:", "data:"];
/// This heading is appended to a text before parsing. If it is not parsed as a heading, the text has left a block open.
const PROBE: &str = "\n\n# end";

/// Returns `text` with unsafe syntax escaped and its headings demoted. Returns `None` if that does not make the text
/// safe, in which case the caller must show it as code.
pub fn sanitize(text: &str) -> Option<String> {
    // Trim whitespace after fences. Our parser allows no tab after a closing fence, but the specification and other
    // renderers do.
    let lines = text.lines().map(|line| if line.trim_end().ends_with(['`', '~']) { line.trim_end() } else { line });
    let text = &lines.collect::<Vec<_>>().join("\n");
    // Mask the characters that may need escaping before we parse, because escaping a tag changes what counts as code.
    let openers: Vec<usize> = (0..text.len()).filter(|&at| is_opener(text.as_bytes(), at)).collect();
    let mut masked = [text, PROBE].concat();
    for &at in &openers {
        masked.replace_range(at..=at, "%");
    }

    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut code = Vec::new();
    for (event, range) in parse(&masked).into_offset_iter().filter(|(_, range)| range.start < text.len()) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if range.end == masked.len() => {
                let opening = &text[range.start..];
                let length = opening.bytes().take_while(|byte| *byte == opening.as_bytes()[0]).count();
                edits.push((text.len()..text.len(), format!("\n{}", &opening[..length])));
                code.push(range);
            }
            Event::Start(Tag::CodeBlock(_)) | Event::Code(_) => code.push(range),
            Event::Start(Tag::Heading { level, .. }) => edits.extend(demote(text, range, level)),
            Event::Start(Tag::Link { dest_url, .. }) if is_script(&dest_url) => edits.push(escape(range.start)),
            _ => {}
        }
    }
    edits.extend(openers.into_iter().filter(|&at| !is_inside(&code, at)).map(escape));
    edits.sort_by_key(|(range, _)| range.start);

    let mut result = String::with_capacity(text.len() + edits.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        result.push_str(text.get(copied..range.start)?);
        result.push_str(&replacement);
        copied = range.end;
    }
    result.push_str(&text[copied..]);
    if is_safe(&result) && !has_ambiguous_table(&result) { Some(result) } else { None }
}

fn parse(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// Returns whether a line looks like a table's delimiter row, but is neither in a table nor clearly inside a code
/// block. Renderers disagree on where a table can start, and therefore on which text around it is code.
fn has_ambiguous_table(text: &str) -> bool {
    let mut clear = Vec::new();
    for (event, range) in parse(text).into_offset_iter() {
        let second_line = || text[range.clone()].find('\n').map_or(range.end, |end| range.start + end + 1);
        match event {
            Event::Start(Tag::Table(_)) => clear.push(range),
            Event::Start(Tag::CodeBlock(_)) if !text[range.start..second_line()].contains('|') => clear.push(range),
            _ => {}
        }
    }
    let mut end = 0;
    let mut follows_pipe = false;
    text.split_inclusive('\n').any(|line| {
        end += line.len();
        let is_rule =
            follows_pipe && line.contains('-') && line.chars().all(|character| "|-:> \t\n".contains(character));
        follows_pipe = line.contains('|');
        is_rule && !is_inside(&clear, end - 1)
    })
}

/// Returns whether one of `ranges` contains `at`. The ranges must be in order and must not overlap.
fn is_inside(ranges: &[Range<usize>], at: usize) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.start <= at)
}

/// Returns whether the character at `at` could create HTML, an image, or a link definition. A link definition is unsafe
/// because its text is not displayed.
fn is_opener(text: &[u8], at: usize) -> bool {
    let is_escaped = || text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    match text[at] {
        b'<' => !is_escaped() && !is_web_address(&text[at + 1..]),
        b'!' => text.get(at + 1) == Some(&b'[') && !is_escaped(),
        b':' => text[..at].ends_with(b"]"),
        _ => false,
    }
}

/// Returns whether `rest`, the text after a `<`, completes a link such as `<https://example.com>`.
fn is_web_address(rest: &[u8]) -> bool {
    let end = || rest.iter().find(|byte| !byte.is_ascii_graphic() || b"<>`|".contains(byte));
    (rest.starts_with(b"https://") || rest.starts_with(b"http://")) && end() == Some(&b'>')
}

fn is_script(url: &str) -> bool {
    let url: String = url.chars().filter(char::is_ascii_graphic).take(16).collect();
    SCRIPT_SCHEMES.iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme))
}

fn escape(at: usize) -> (Range<usize>, String) {
    (at..at, "\\".to_owned())
}

/// Returns the edits that move a heading down by `DEMOTION` levels.
fn demote(text: &str, heading: Range<usize>, level: HeadingLevel) -> Vec<(Range<usize>, String)> {
    let start = heading.start..heading.start;
    let source = text[heading.start..heading.end.min(text.len())].trim_end();
    if !source.contains('\n') {
        return vec![(start, "#".repeat(DEMOTION.min(DEEPEST_HEADING - level as usize)))];
    }
    // An underlined heading can only be of level 1 or 2, so we convert it to the `#` form.
    let underline = heading.start + source.trim_end_matches(['=', '-']).len()..heading.start + source.len();
    vec![(start, "#".repeat(level as usize + DEMOTION) + " "), (underline, String::new())]
}

/// Parses the escaped text again, and returns whether it is free of everything that this module must prevent.
fn is_safe(text: &str) -> bool {
    let probed = [text, PROBE].concat();
    let mut has_ended = false;
    for (event, range) in parse(&probed).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) if range.start > text.len() => has_ended = true,
            Event::Start(Tag::Heading { level, .. }) if level as usize <= DEMOTION => return false,
            Event::Start(Tag::Link { dest_url, .. }) if is_script(&dest_url) => return false,
            // Renderers agree on indented code only if it follows a blank line.
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
                if probed[range.clone()].contains(['<', '['])
                    && !probed[..range.start].trim_end_matches([' ', '\t']).ends_with("\n\n") =>
            {
                return false;
            }
            Event::Start(Tag::Image { .. }) | Event::Html(_) | Event::InlineHtml(_) => return false,
            _ => {}
        }
    }
    has_ended
}
