//! What a rule asks for. It says what is to change; each agent knows how that becomes bytes.

use std::ops::Range;

use super::Harm;
use super::SideFile;
use crate::conversation::{Block, Conversation};
use crate::image::Format;
use crate::placeholder::Placeholder;

pub enum Fix {
    Block {
        part: usize,
        slot: usize,
        change: BlockChange,
    },
    Part {
        part: usize,
        change: PartChange,
    },
    /// `record` is an index into the outline, since the record need not be part of the conversation.
    Record {
        record: usize,
        change: RecordChange,
    },
    /// Replaces bytes outside any record: what a crash left, or an empty range at the end to append there.
    Gap {
        file: u32,
        range: Range<u64>,
        with: Vec<u8>,
    },
    /// Saves removed content in a side file, from which the model can read it back.
    Save(SideFile),
}

#[derive(Clone)]
pub enum BlockChange {
    /// If removing the block would leave a message or a result empty, `placeholder` takes its place.
    Remove {
        placeholder: Placeholder,
    },
    ToText(String),
    Relabel(Format),
    /// Replaces the payload with plain base64. `format` is `None` for a document.
    Payload {
        base64: String,
        format: Option<Format>,
    },
    Uncache,
    /// Removes these members.
    Forget(Vec<String>),
    CallId(String),
    Name(String),
    /// The JSON of an object.
    Input(String),
    /// Text in place of all that a result holds.
    Output(String),
}

#[derive(Clone)]
pub enum PartChange {
    Remove,
    /// Text in place of all its content.
    Fill(String),
    /// Replaces the item with a plain message that holds this text.
    ToMessage(String),
    /// Adds a block, given as JSON, at the part's start.
    Prepend(String),
    ResultsFirst,
    FixSurrogates,
    /// Writes U+FFFD for each control character but tabs and line breaks.
    EscapeControls,
    /// Removes these members of the part's item.
    Forget(Vec<String>),
}

#[derive(Clone)]
pub enum RecordChange {
    Remove,
    /// `is_after_loss`: the record that was its parent has been destroyed.
    Relink {
        parent: Option<usize>,
        is_after_loss: bool,
    },
    /// Stops a saved error from making the client strip a picture.
    Dismiss,
    /// Sets the record's mark, given as JSON.
    Mark(String),
    /// Sets the id of the reply that the record is a part of.
    MessageId(String),
    /// Sets the size of the request that the record reports, in tokens.
    Usage(u64),
    /// Replaces a span of the record's bytes. This must not change what the conversation says.
    Rewrite {
        span: Range<u32>,
        with: Vec<u8>,
    },
}

/// Where a finding is.
#[derive(Clone, Copy)]
pub enum Site {
    Record(usize),
    Line { file: u32, line: u32 },
}

pub struct Finding {
    pub site: Site,
    /// The fault, then its cure. It must read well both before and after a repair, and never quote the conversation.
    pub detail: String,
    pub fixes: Vec<Fix>,
    /// Set where it does less harm than its rule's findings usually do.
    pub harm: Option<Harm>,
}

impl Finding {
    pub fn new(site: Site, fault: &str, cure: &str, fixes: Vec<Fix>) -> Self {
        crate::memory::count_finding();
        Self { site, detail: format!("{fault}; the repair {cure}"), fixes, harm: None }
    }

    pub fn of_block(conversation: &Conversation, block: Block, fault: &str, cure: &str, change: BlockChange) -> Self {
        Self::new(Site::Record(conversation.part_of(block).record), fault, cure, vec![Fix::for_block(block, change)])
    }

    pub fn of_part(conversation: &Conversation, part: usize, fault: &str, cure: &str, change: PartChange) -> Self {
        Self::new(Site::Record(conversation.parts[part].record), fault, cure, vec![Fix::Part { part, change }])
    }

    pub fn of_record(record: usize, fault: &str, cure: &str, change: RecordChange) -> Self {
        Self::new(Site::Record(record), fault, cure, vec![Fix::Record { record, change }])
    }

    pub fn removal(conversation: &Conversation, block: Block, fault: &str, placeholder: Placeholder) -> Self {
        Self::of_block(conversation, block, fault, "removes it", BlockChange::Remove { placeholder })
    }
}

impl Fix {
    pub fn for_block(block: Block, change: BlockChange) -> Self {
        Self::Block { part: block.part as usize, slot: block.index as usize, change }
    }

    /// The part of the conversation that it changes.
    pub fn part(&self) -> Option<usize> {
        match *self {
            Self::Block { part, .. } | Self::Part { part, .. } => Some(part),
            Self::Record { .. } | Self::Gap { .. } | Self::Save(_) => None,
        }
    }
}
