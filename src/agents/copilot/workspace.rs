//! Reads `workspace.yaml`, which is beside a session's event log and is the only file that holds the session's title.

use foldhash::HashMap;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::import::reader::Head;
use crate::import::{Input, lenient};

/// Sets the head's id and title, and its working folder if the events gave none.
pub fn complete(head: &mut Head, input: &Input) {
    let Some(events) = input.path.as_deref().filter(|path| path.ends_with(super::EVENTS)) else { return };
    let yaml = lenient::side_file(&events.with_file_name("workspace.yaml"), input.job).unwrap_or_default();
    let mut fields = top_level_texts(&yaml);
    head.id = events.parent().and_then(|folder| Some(folder.file_name()?.to_str()?.to_owned()));
    head.title = fields.remove("name").or(fields.remove("summary"));
    head.cwd = head.cwd.take().or(fields.remove("cwd"));
}

/// Returns the top-level string fields, up to the first syntax error. The YAML is read as a stream of events and never
/// loaded, because aliases can expand a small file to any size.
fn top_level_texts(yaml: &str) -> HashMap<String, String> {
    let mut parser = Parser::new_from_str(yaml);
    let mut fields = HashMap::default();
    let mut depth = 0;
    let mut key = None;
    while let Ok((event, _)) = parser.next_token() {
        match event {
            Event::StreamEnd => break,
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                depth += 1;
                key = None;
            }
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            Event::Scalar(text, style, ..) if depth == 1 => match key.take() {
                None => key = Some(text),
                Some(_) if text.is_empty() || (style == TScalarStyle::Plain && matches!(&*text, "~" | "null")) => {}
                Some(key) => _ = fields.insert(key, text.trim_end().to_owned()),
            },
            _ => key = None,
        }
    }
    fields
}
