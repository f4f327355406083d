//! Makes any agent's session a thread that providers accept: a reader -> items -> one builder -> messages.

mod builder;
mod input;
pub mod item;
pub mod ledger;
pub mod lenient;
pub mod markup;
pub mod names;
pub mod reader;
mod shorten;
pub mod time;
pub mod writer;

pub use builder::{Message, ToolResult};
pub use input::{BROKEN_DOCUMENT, Input};
pub use item::{Origin, Part};

use crate::error::Result;
use item::{Item, Loss};
use reader::Reader;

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
    pub history: History,
    pub keep_images: bool,
    /// Counts thinking as unmapped, for a provider that refuses what it has not signed.
    pub drop_thinking: bool,
    /// Also looks for the title where the agent keeps it in another file.
    pub find_title: bool,
    pub max_tokens: Option<u64>,
    /// `max_tokens` is a model's whole window, so room for further turns must be left in it.
    pub needs_room: bool,
    /// Another agent is to go on, whose models count tokens differently.
    pub changes_agent: bool,
}

#[derive(Debug)]
pub struct Imported {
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
/// When the input cannot be read, or is past one of our own limits.
pub fn import(reader: &dyn Reader, input: &Input, options: &Options) -> Result<Imported> {
    let mut gathered = reader.read(input, options)?;
    if options.drop_thinking {
        let thinking = gathered.items.iter_mut().filter(|item| matches!(item, Item::Assistant(Part::Thinking(_))));
        thinking.for_each(|item| *item = Item::Lost(Loss::Unmapped));
    }
    let mut messages =
        input.watch.compute(|| builder::build(gathered.items, &mut gathered.dropped, &mut gathered.omitted));
    if let Some(tokens) = options.max_tokens {
        let is_comparable = options.history == History::Live && !options.changes_agent;
        let last_request = if is_comparable { gathered.last_request } else { None };
        let window = shorten::Window { tokens, needs_room: options.needs_room, last_request };
        input.watch.compute(|| shorten::to_window(&mut messages, window, &mut gathered.omitted));
    }
    Ok(Imported {
        messages,
        cwd: gathered.head.cwd,
        preview: gathered.head.preview,
        title: gathered.head.title,
        started_at: gathered.started_at,
        dropped: gathered.dropped,
        omitted: gathered.omitted,
    })
}
