//! Reads another agent's session: a reader for each format -> items -> one thread builder -> messages.

mod builder;
pub mod convert;
pub mod detect;
mod input;
pub mod item;
pub mod ledger;
pub mod lenient;
mod list;
pub mod markup;
pub mod names;
pub mod reader;
mod shorten;
pub mod time;

pub use builder::{Message, ToolResult};
pub use detect::Undetected;
pub use input::Input;
pub use item::{Origin, Part};
pub use list::{Query, list};

use crate::agents::{claude, codex, copilot, cursor, gemini, opencode, pi};
use crate::error::{Error, Result};
use item::{Item, Loss};
use reader::Reader;

/// In the order in which they are shown a sample: the looser a reader's test, the later it comes.
pub static READERS: [&Reader; 7] = [
    &pi::READER,
    &gemini::READER,
    &copilot::READER,
    &opencode::READER,
    &cursor::READER,
    &codex::read::READER,
    &claude::read::READER,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum History {
    /// What the agent would send.
    #[default]
    Live,
    /// Also the turns that were compacted.
    Full,
    /// Also the turns that were compacted or abandoned.
    All,
}

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent options")]
pub struct Options {
    /// Detected when absent.
    pub format: Option<String>,
    /// The formats that a detected one must be among. Any will do when absent.
    pub formats: Option<Vec<String>>,
    pub history: History,
    pub keep_images: bool,
    /// Counts thinking as unmapped, for a provider that refuses what it has not signed.
    pub drop_thinking: bool,
    /// Also looks for the title where the agent keeps it in another file.
    pub find_title: bool,
    pub max_tokens: Option<u64>,
    /// `max_tokens` is a model's whole window, so room for further turns must be left in it.
    pub needs_room: bool,
    /// The format of the agent that is to go on, where that is known.
    pub target: Option<&'static str>,
}

#[derive(Debug)]
pub struct Imported {
    pub format: &'static str,
    pub messages: Vec<Message>,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub title: Option<String>,
    pub started_at: Option<i64>,
    pub dropped: Dropped,
    pub omitted: Omitted,
}

/// What could not be read or paired.
#[derive(Debug, Default)]
pub struct Dropped {
    pub tool_results: usize,
    pub messages: usize,
    pub records: usize,
}

/// Conversation that was understood and is not carried.
#[derive(Debug, Default, PartialEq)]
pub struct Omitted {
    pub images: usize,
    pub documents: usize,
    pub abandoned: usize,
    pub compacted: usize,
    pub inherited: usize,
    pub unmapped: usize,
    pub shortened: usize,
}

/// The conversation that the agent would resume.
///
/// # Errors
/// When the format is unknown or was not asked for, the input cannot be read, or it is past one of our own limits.
pub fn import(input: &Input, options: &Options) -> Result<Imported> {
    let reader = choose_reader(input, options)?;
    let mut gathered = (reader.read)(input, options)?;
    if options.drop_thinking {
        let thinking = gathered.items.iter_mut().filter(|item| matches!(item, Item::Assistant(Part::Thinking(_))));
        thinking.for_each(|item| *item = Item::Lost(Loss::Unmapped));
    }
    let mut messages =
        input.watch.compute(|| builder::build(gathered.items, &mut gathered.dropped, &mut gathered.omitted));
    if let Some(tokens) = options.max_tokens {
        // Another agent's models count tokens differently.
        let is_comparable = options.history == History::Live && options.target.is_none_or(|name| name == reader.name);
        let last_request = gathered.last_request.filter(|_| is_comparable);
        let window = shorten::Window { tokens, needs_room: options.needs_room, last_request };
        input.watch.compute(|| shorten::to_window(&mut messages, window, &mut gathered.omitted));
    }
    Ok(Imported {
        format: reader.name,
        messages,
        cwd: gathered.head.cwd,
        preview: gathered.head.preview,
        title: gathered.head.title,
        started_at: gathered.started_at,
        dropped: gathered.dropped,
        omitted: gathered.omitted,
    })
}

fn reader_named(name: &str) -> Option<&'static Reader> {
    READERS.into_iter().find(|reader| reader.name == name)
}

fn choose_reader(input: &Input, options: &Options) -> Result<&'static Reader> {
    let is_wanted =
        |reader: &Reader| options.formats.as_ref().is_none_or(|all| all.iter().any(|one| one == reader.name));
    match (options.format.as_deref().and_then(reader_named), detect::reader_of(input)?) {
        (Some(named), _) if input.is_database() && !(named.recognises)(reader::Sample::Database) => {
            Err(Error::UnknownFormat("it is a SQLite database, which that format's agent does not write"))
        }
        (None, Err(cause)) | (_, Err(cause @ Undetected::Qwen)) => Err(cause.into()),
        (Some(named), _) => Ok(named),
        (None, Ok(detected)) if is_wanted(detected) => Ok(detected),
        (None, Ok(detected)) => Err(Error::FormatNotAskedFor { agent: detected.agent, format: detected.name }),
    }
}

/// The name of the input's format, judged by its first records.
///
/// # Errors
/// When the input cannot be read.
pub fn detect(input: &Input) -> Result<Result<&'static str, Undetected>> {
    Ok(detect::reader_of(input)?.map(|reader| reader.name))
}

/// What a picker would show of the session, if its format is known.
///
/// # Errors
/// When the input cannot be read.
pub fn head(input: &Input) -> Result<reader::Head> {
    detect::reader_of(input)?.map_or_else(|_| Ok(reader::Head::default()), |reader| (reader.head)(input))
}
