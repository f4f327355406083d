//! Parses one line of a transcript into a `Record`, which borrows from that line. The record's kind and flags say how a
//! client treats it.

use super::NonMessageKind;
use crate::api_error::MARK;
use crate::conversation::{Fill, Id};
use crate::jsonl::{Kind, Value};

/// The start of the error message that a failed `/compact` prints.
pub const FAILED_COMPACTION: &str = "Error during compaction: ";

/// The value of a record's parent link. `Unstated` means that the field is missing or holds no id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    Unstated,
    Null,
    Named(Id),
}

impl Parent {
    pub fn from_link(link: Value) -> Self {
        match Id::from_value(link) {
            Some(id) => Self::Named(id),
            None if link.kind() == Kind::Null => Self::Null,
            None => Self::Unstated,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    User,
    Assistant,
    /// A prompt that the user typed during a tool call. It is saved as an attachment, with no `user` record.
    Queued,
    /// A file that a prompt names with `@`. Its content is in this attachment, not in the prompt.
    Mention,
    /// An API error, saved as an `assistant` record. It is never sent.
    SavedError,
    /// The system record that marks a compaction.
    Boundary,
    /// A record that has a parent link but is not a message: an attachment, a progress update, a system notice or a
    /// virtual record.
    NonMessage,
    /// `last-prompt`, which names the record that a resume starts from.
    Bookmark,
    /// `summary`, which gives the session a title and names the record that was last at the time.
    Title,
    /// Any other record. It is not part of the tree.
    Bookkeeping,
}

impl RecordKind {
    pub fn is_conversation(self) -> bool {
        matches!(self, Self::User | Self::Assistant | Self::Queued)
    }

    pub fn is_conversation_or_error(self) -> bool {
        self.is_conversation() || self == Self::SavedError
    }

    pub fn is_in_chain(self) -> bool {
        !matches!(self, Self::Bookmark | Self::Title | Self::Bookkeeping)
    }

    /// Returns the field in which a record of this kind names the record before it.
    pub fn link_key(self) -> &'static str {
        match self {
            Self::Boundary => "logicalParentUuid",
            Self::Bookmark | Self::Title => "leafUuid",
            _ => "parentUuid",
        }
    }
}

pub struct Record<'a> {
    pub value: Value<'a>,
    pub kind: RecordKind,
    pub uuid: Value<'a>,
    pub parent: Parent,
    /// The `message`, or a queued prompt's `attachment`.
    pub body: Value<'a>,
    /// The content that the client sends: a string or an array of blocks.
    pub content: Value<'a>,
    /// A reply is saved as one record for each block. All those records share this id.
    pub reply_id: Value<'a>,
    pub timestamp: Value<'a>,
    /// A prompt's number on its branch, which newer clients write.
    pub turn: Option<u32>,
    pub flags: Flags,
}

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent flags of the format")]
pub struct Flags {
    pub is_sidechain: bool,
    /// The client wrote the record, but sends it as a user message.
    pub is_meta: bool,
    pub is_summary: bool,
    /// The client generated this reply itself, without calling the API.
    pub is_synthetic: bool,
    /// The reply came from a model that is not Claude, so the client uses another provider's endpoint.
    pub is_foreign: bool,
    /// The record is a bookmark that a rewind wrote, rather than the end of a turn.
    pub is_explicit: bool,
    /// The kind of a `RecordKind::NonMessage` record. Every other record has `Unknown`.
    pub non_message: NonMessageKind,
    pub release: Release,
    /// The record has a `MARK` field, which a repair writes for the errors that it has handled.
    pub is_marked: bool,
    /// The record is the output of a failed `/compact`, which is the only place where that error is saved.
    pub is_failed_compaction: bool,
    /// The record is the output of a `/model` that chose a model.
    pub is_model_change: bool,
}

/// The version of the client that wrote a record, grouped by behaviour. A record with no version counts as current.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Release {
    /// Such a client sends even replies that are only whitespace.
    Before2_1,
    /// Such a client neither writes nor follows a bookmark's `leafUuid`.
    BeforeBookmarks,
    #[default]
    Current,
}

impl Release {
    fn from_version(version: Value) -> Self {
        match &*version.bytes_or_empty() {
            [b'0' | b'1', b'.', ..] | [b'2', b'.', b'0', b'.', ..] => Self::Before2_1,
            // Comparing the length first makes the digit strings compare as numbers.
            [b'2', b'.', b'1', b'.', patch @ ..] if (patch.len(), patch) < (3, b"120") => Self::BeforeBookmarks,
            _ => Self::Current,
        }
    }
}

impl<'a> Record<'a> {
    pub fn new(value: Value<'a>) -> Self {
        let [mut type_, mut uuid, mut parent, mut message, mut attachment, mut timestamp] = [Value::default(); 6];
        let mut flags = Flags::default();
        let mut is_error = false;
        let mut is_virtual = false;
        let mut turn = None;
        for (key, field) in value.fields() {
            match &*key.bytes_or_empty() {
                b"type" => type_ = field,
                b"uuid" => uuid = field,
                b"parentUuid" => parent = field,
                b"message" => message = field,
                b"attachment" => attachment = field,
                b"timestamp" => timestamp = field,
                b"isSidechain" => flags.is_sidechain = field.is_true(),
                b"isMeta" => flags.is_meta = field.is_true(),
                b"isCompactSummary" => flags.is_summary = field.is_true(),
                b"isApiErrorMessage" => is_error = field.is_true(),
                b"isVirtual" => is_virtual = field.is_true(),
                b"explicit" => flags.is_explicit = field.is_true(),
                b"version" => flags.release = Release::from_version(field),
                b"turnPosition" => turn = field.get("turnIndex").number(),
                key if key == MARK.as_bytes() => flags.is_marked = true,
                _ => {}
            }
        }
        let type_ = type_.bytes_or_empty();
        let kind = match &*type_ {
            b"user" | b"assistant" if is_virtual => RecordKind::NonMessage,
            b"user" => RecordKind::User,
            b"assistant" if is_error => RecordKind::SavedError,
            b"assistant" => RecordKind::Assistant,
            b"attachment" if attachment.get("type").is("queued_command") => RecordKind::Queued,
            b"attachment" if is_mention(attachment) => RecordKind::Mention,
            b"system" if value.get("subtype").is("compact_boundary") => RecordKind::Boundary,
            b"last-prompt" => RecordKind::Bookmark,
            b"summary" => RecordKind::Title,
            _ if uuid.is_string() && parent.is_present() => RecordKind::NonMessage,
            _ => RecordKind::Bookkeeping,
        };
        if kind == RecordKind::NonMessage {
            flags.non_message = NonMessageKind::from_record(value, &type_, attachment);
        }
        if kind.link_key() != "parentUuid" {
            parent = value.get(kind.link_key());
        }
        let parent = Parent::from_link(parent);
        let (body, [content, reply_id, model]) = match kind {
            RecordKind::User | RecordKind::Assistant | RecordKind::SavedError => {
                (message, message.pick(["content", "id", "model"]))
            }
            RecordKind::Queued => (attachment, [attachment.get("prompt"), Value::default(), Value::default()]),
            RecordKind::Mention => (attachment, [attachment.get("content"), Value::default(), Value::default()]),
            _ => Default::default(),
        };
        let output = if flags.non_message == NonMessageKind::Command { value.get("content") } else { content };
        if matches!(kind, RecordKind::User | RecordKind::NonMessage) {
            flags.is_failed_compaction = is_failed_compaction(output.raw());
            flags.is_model_change = output.raw().starts_with(b"\"<local-command-stdout>Set model to ");
        }
        flags.is_synthetic = model.is("<synthetic>");
        flags.is_foreign = !flags.is_synthetic && model.bytes().is_some_and(|model| !is_claude_model(&model));
        Self { value, kind, uuid, parent, body, content, reply_id, timestamp, turn, flags }
    }

    /// Returns the size in tokens of the request that this reply answered, or 0 if the reply reports none.
    pub fn request_tokens(&self) -> u64 {
        let counts =
            self.body.get("usage").pick(["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
        counts.into_iter().filter_map(Value::number::<u32>).map(u64::from).sum()
    }

    /// Returns the values whose text can reach the API. That includes the text of records that are not messages, since
    /// the client turns them into reminders.
    pub fn sent(&self) -> [Value<'a>; 3] {
        match self.kind {
            RecordKind::Queued | RecordKind::Mention | RecordKind::NonMessage => {
                self.value.pick(["attachment", "rendered", "content"])
            }
            _ => [self.content, Value::default(), Value::default()],
        }
    }
}

/// Returns whether `output`, a command's output as JSON, reports a failed `/compact`. Older clients put `Error: `
/// before the message.
fn is_failed_compaction(output: &[u8]) -> bool {
    let Some(message) = output.strip_prefix(b"\"<local-command-stderr>") else { return false };
    message.strip_prefix(b"Error: ").unwrap_or(message).starts_with(FAILED_COMPACTION.as_bytes())
}

/// Returns whether the attachment holds the content of a file that a prompt names with `@`.
///
/// Newer clients leave a PDF's `base64` empty and do not send the PDF, so such a record does not count. An empty file
/// does not count either, because the client sends only a reminder that it is empty.
fn is_mention(attachment: Value) -> bool {
    let [type_, content] = attachment.pick(["type", "content"]);
    let [kind, file] = content.pick(["type", "file"]);
    type_.is("file")
        && match &*kind.bytes_or_empty() {
            b"image" => true,
            b"pdf" => file.get("base64").raw().len() > 2,
            b"text" => Fill::from_text(file.get("content")) == Fill::Filled,
            b"notebook" => file.get("cells").is_array(),
            _ => false,
        }
}

fn is_claude_model(model: &[u8]) -> bool {
    let has = |name: &str| model.windows(name.len()).any(|window| window.eq_ignore_ascii_case(name.as_bytes()));
    model.is_empty() || ["claude", "opus", "sonnet", "haiku"].into_iter().any(has)
}

/// Returns whether `value` has a shape that only Claude Code writes.
pub fn is_claude_record(value: Value) -> bool {
    let [type_, message, uuid, parent] = value.pick(["type", "message", "uuid", "parentUuid"]);
    match &*type_.bytes_or_empty() {
        b"user" | b"assistant" if message.is_object() => true,
        b"last-prompt" | b"queue-operation" | b"file-history-snapshot" | b"api-request-route" => true,
        b"summary" => value.get("leafUuid").is_present(),
        _ => uuid.is_present() && parent.is_present(),
    }
}
