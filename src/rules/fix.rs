//! What a rule asks for. It says what is to change; each agent knows how that becomes bytes.

use std::ops::Range;

use crate::conversation::{Block, Conversation};
use crate::image::Format;
use crate::undo::SideFile;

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
    /// By its index in the outline: it need not be part of the conversation.
    Record {
        record: usize,
        change: RecordChange,
    },
    /// Bytes that are no record: what a crash left, or what is added at the end.
    Gap {
        file: u32,
        range: Range<u64>,
        with: Vec<u8>,
    },
    /// Keeps what is taken out where the model can read it back.
    Save(SideFile),
}

#[derive(Clone)]
pub enum BlockChange {
    /// Where that would leave a message or a result empty, `note` takes the block's place.
    Remove {
        note: &'static str,
    },
    ToText(String),
    Relabel(Format),
    /// Plain base64 in place of the payload. A document has no format.
    Payload {
        base64: String,
        format: Option<Format>,
    },
    Uncache,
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
    /// Adds a result at its start which says that the call with this id, given as JSON, was interrupted.
    Answer(String),
    ResultsFirst,
    MendSurrogates,
}

#[derive(Clone)]
pub enum RecordChange {
    Remove,
    /// `is_after_loss`: the record that was its parent has been destroyed.
    Relink {
        parent: Option<usize>,
        is_after_loss: bool,
    },
    /// A saved error strips no picture from now on.
    Dismiss,
    /// A saved error's cause has been repaired.
    MarkAnswered,
    /// The size of the request that it reports.
    Usage(u64),
    /// Takes this member out of the object that starts at `at`.
    Forget {
        at: u32,
        key: &'static str,
    },
    /// Other bytes in place of a span of it, which leave the request's content as it is.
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
    /// The fault, and then its cure. It reads well both before a repair and after it, and quotes no conversation.
    pub detail: String,
    pub fixes: Vec<Fix>,
}

impl Finding {
    pub fn new(site: Site, fault: &str, cure: &str, fixes: Vec<Fix>) -> Self {
        Self { site, detail: format!("{fault}; the repair {cure}"), fixes }
    }

    pub fn of_block(conversation: &Conversation, block: Block, fault: &str, cure: &str, change: BlockChange) -> Self {
        Self::new(Site::Record(conversation.part_of(block).record), fault, cure, vec![Fix::of(block, change)])
    }

    pub fn of_part(conversation: &Conversation, part: usize, fault: &str, cure: &str, change: PartChange) -> Self {
        Self::new(Site::Record(conversation.parts[part].record), fault, cure, vec![Fix::Part { part, change }])
    }

    pub fn of_record(record: usize, fault: &str, cure: &str, change: RecordChange) -> Self {
        Self::new(Site::Record(record), fault, cure, vec![Fix::Record { record, change }])
    }

    pub fn removal(conversation: &Conversation, block: Block, fault: &str, note: &'static str) -> Self {
        Self::of_block(conversation, block, fault, "removes it", BlockChange::Remove { note })
    }

    /// Replaces a picture or a document with a note that tells the model what went and why.
    pub fn stub(conversation: &Conversation, block: Block, reason: &str) -> Self {
        let is_document = block.shape().media().is_some_and(|media| !media.is_image);
        let (what, name) = if is_document { ("a document", "document") } else { ("a picture", "image") };
        let note = BlockChange::ToText(format!("[{name} removed: {reason}]"));
        Self::of_block(conversation, block, &format!("{what} is refused: {reason}"), "puts a note in its place", note)
    }
}

impl Fix {
    pub fn of(block: Block, change: BlockChange) -> Self {
        Self::Block { part: block.part as usize, slot: block.index as usize, change }
    }
}
