//! The output of a rule: findings and their fixes. A fix describes a change in terms that suit every agent, and each
//! agent's own code turns it into bytes.

use std::ops::Range;

use super::{Harm, SideFile};
use crate::conversation::{Block, Conversation};
use crate::image::Format;
use crate::placeholder::Placeholder;

/// One change to a transcript.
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
    /// Replaces bytes outside any record, such as a fragment that a crash left. An empty range at the end of the file
    /// appends.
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
    /// Sets an image's media type.
    Relabel(Format),
    /// Replaces the payload with plain base64. `format` is `None` for a document.
    Payload {
        base64: String,
        format: Option<Format>,
    },
    /// Removes the block's `cache_control` field.
    Uncache,
    /// Removes these fields.
    Forget(Vec<String>),
    CallId(String),
    Name(String),
    /// Replaces a tool call's input with this JSON object.
    Input(String),
    /// Replaces the whole content of a tool result with this text.
    Output(String),
}

#[derive(Clone)]
pub enum PartChange {
    Remove,
    /// Replaces the whole content of the part with this text.
    Fill(String),
    /// Replaces the item with a plain message that holds this text.
    ToMessage(String),
    /// Adds a block, given as JSON, at the part's start.
    Prepend(String),
    /// Moves the tool results in front of the other blocks.
    ResultsFirst,
    /// Replaces each lone UTF-16 surrogate with U+FFFD.
    FixSurrogates,
    /// Replaces each control character, except tabs and line breaks, with U+FFFD.
    EscapeControls,
    /// Removes these fields from the part's item.
    Forget(Vec<String>),
}

#[derive(Clone)]
pub enum RecordChange {
    Remove,
    /// Gives the record a new parent. `is_after_loss` is true if its original parent was destroyed.
    Relink {
        parent: Option<usize>,
        is_after_loss: bool,
    },
    /// Stops a saved error from making the client strip an image.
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

/// The location of a finding: a record's index in the outline, or a line that holds no record.
#[derive(Clone, Copy)]
pub enum Site {
    Record(usize),
    Line { file: u32, line: u32 },
}

/// A fault that a rule found, with the fixes that correct it.
pub struct Finding {
    pub site: Site,
    /// Describes the fault and then the fix. Users see this text both before and after a repair, so it must make sense
    /// at both times. It must never quote the conversation.
    pub detail: String,
    pub fixes: Vec<Fix>,
    /// Overrides the rule's `harm` if this finding is less serious than usual.
    pub harm: Option<Harm>,
}

impl Finding {
    /// Creates a finding. `action` says what the fixes do, and completes the sentence "the fix ...".
    pub fn new(site: Site, fault: &str, action: &str, fixes: Vec<Fix>) -> Self {
        crate::memory::count_item();
        Self { site, detail: format!("{fault}; the fix {action}"), fixes, harm: None }
    }

    pub fn for_block(
        conversation: &Conversation,
        block: Block,
        fault: &str,
        action: &str,
        change: BlockChange,
    ) -> Self {
        Self::new(Site::Record(conversation.part_of(block).record), fault, action, vec![Fix::for_block(block, change)])
    }

    pub fn for_part(conversation: &Conversation, part: usize, fault: &str, action: &str, change: PartChange) -> Self {
        Self::new(Site::Record(conversation.parts[part].record), fault, action, vec![Fix::Part { part, change }])
    }

    pub fn for_record(record: usize, fault: &str, action: &str, change: RecordChange) -> Self {
        Self::new(Site::Record(record), fault, action, vec![Fix::Record { record, change }])
    }

    pub fn removal(conversation: &Conversation, block: Block, fault: &str, placeholder: Placeholder) -> Self {
        Self::for_block(conversation, block, fault, "removes it", BlockChange::Remove { placeholder })
    }
}

impl Fix {
    pub fn for_block(block: Block, change: BlockChange) -> Self {
        Self::Block { part: block.part, slot: block.index, change }
    }

    /// Returns the index of the part that this fix changes.
    pub fn part(&self) -> Option<usize> {
        match *self {
            Self::Block { part, .. } | Self::Part { part, .. } => Some(part),
            Self::Record { .. } | Self::Gap { .. } | Self::Save(_) => None,
        }
    }
}
