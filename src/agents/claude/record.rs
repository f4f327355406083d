//! One line of a transcript, borrowed.

use super::NonMessageKind;
use crate::api_error::MARK;
use crate::conversation::{Fill, Id};
use crate::jsonl::{Kind, Value};

/// How the message of a failed `/compact` starts.
pub const FAILED_COMPACTION: &str = "Error during compaction: ";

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
    /// A prompt typed during a tool call. It has no `user` record.
    Queued,
    /// A file that a prompt names with `@`. Its content is in this attachment, not in the prompt.
    Mention,
    /// An API error, saved as an `assistant` record. It is never sent.
    SavedError,
    /// Where the history was compacted.
    Boundary,
    /// In the chain, but not conversation: attachments, progress, system notes, virtual records.
    NonMessageKind,
    /// `last-prompt`, which names the record that a resume starts from.
    Bookmark,
    /// `summary`, which gives the session a title and names the record that was last at the time.
    Title,
    Bookkeeping,
}

impl RecordKind {
    pub fn is_conversation(self) -> bool {
        matches!(self, Self::User | Self::Assistant | Self::Queued)
    }

    pub fn is_in_chain(self) -> bool {
        !matches!(self, Self::Bookmark | Self::Title | Self::Bookkeeping)
    }

    /// The member in which such a record names the one before it.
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
    /// What the client replays: a string or blocks.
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
    /// Sent as the user's, but written by the client.
    pub is_meta: bool,
    pub is_summary: bool,
    /// A reply that the client made up.
    pub is_synthetic: bool,
    /// A reply of a model that is not Claude, so the client talks to another provider's endpoint.
    pub is_foreign: bool,
    /// A bookmark that a rewind set, rather than the end of a turn.
    pub is_explicit: bool,
    /// Which kind of `NonMessageKind` it is.
    pub aside: NonMessageKind,
    pub release: Release,
    /// It has a `MARK`.
    pub is_marked: bool,
    /// It is the output of a `/compact` that failed, which is the only place where that error is saved.
    pub is_failed_compaction: bool,
    /// It is the output of a `/model` that chose a model.
    pub is_model_change: bool,
}

/// The client that wrote a record, as far as its behaviour differs. A record that names none counts as current.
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
        match &*version.bytes().unwrap_or_default() {
            [b'0' | b'1', b'.', ..] | [b'2', b'.', b'0', b'.', ..] => Self::Before2_1,
            // Comparing the length first orders digits as numbers.
            [b'2', b'.', b'1', b'.', patch @ ..] if (patch.len(), patch) < (3, b"120") => Self::BeforeBookmarks,
            _ => Self::Current,
        }
    }
}

impl<'a> Record<'a> {
    pub fn new(value: Value<'a>) -> Self {
        let [mut type_, mut uuid, mut parent, mut message, mut attachment, mut timestamp] = [Value::default(); 6];
        let (mut flags, mut is_error, mut is_virtual, mut turn) = (Flags::default(), false, false, None);
        for (key, member) in value.members() {
            match &*key.bytes().unwrap_or_default() {
                b"type" => type_ = member,
                b"uuid" => uuid = member,
                b"parentUuid" => parent = member,
                b"message" => message = member,
                b"attachment" => attachment = member,
                b"timestamp" => timestamp = member,
                b"isSidechain" => flags.is_sidechain = member.is_true(),
                b"isMeta" => flags.is_meta = member.is_true(),
                b"isCompactSummary" => flags.is_summary = member.is_true(),
                b"isApiErrorMessage" => is_error = member.is_true(),
                b"isVirtual" => is_virtual = member.is_true(),
                b"explicit" => flags.is_explicit = member.is_true(),
                b"version" => flags.release = Release::from_version(member),
                b"turnPosition" => turn = member.get("turnIndex").number(),
                key if key == MARK.as_bytes() => flags.is_marked = true,
                _ => {}
            }
        }
        let type_ = type_.bytes().unwrap_or_default();
        let kind = match &*type_ {
            b"user" | b"assistant" if is_virtual => RecordKind::NonMessageKind,
            b"user" => RecordKind::User,
            b"assistant" if is_error => RecordKind::SavedError,
            b"assistant" => RecordKind::Assistant,
            b"attachment" if attachment.get("type").is("queued_command") => RecordKind::Queued,
            b"attachment" if is_mention(attachment) => RecordKind::Mention,
            b"system" if value.get("subtype").is("compact_boundary") => RecordKind::Boundary,
            b"last-prompt" => RecordKind::Bookmark,
            b"summary" => RecordKind::Title,
            _ if uuid.kind() == Kind::String && parent.is_present() => RecordKind::NonMessageKind,
            _ => RecordKind::Bookkeeping,
        };
        if kind == RecordKind::NonMessageKind {
            flags.aside = NonMessageKind::from_record(value, &type_, attachment);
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
        let output = if flags.aside == NonMessageKind::Command { value.get("content") } else { content };
        if matches!(kind, RecordKind::User | RecordKind::NonMessageKind) {
            flags.is_failed_compaction = is_failed_compaction(output.raw());
            flags.is_model_change = output.raw().starts_with(b"\"<local-command-stdout>Set model to ");
        }
        flags.is_synthetic = model.is("<synthetic>");
        flags.is_foreign = !flags.is_synthetic && model.bytes().is_some_and(|model| !is_claude_model(&model));
        Self { value, kind, uuid, parent, body, content, reply_id, timestamp, turn, flags }
    }

    /// The size of the request that a reply answered, or 0 if it reports none.
    pub fn request_tokens(&self) -> u64 {
        let counts =
            self.body.get("usage").pick(["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
        counts.into_iter().filter_map(Value::number::<u32>).map(u64::from).sum()
    }

    /// The values whose text can reach the API. An aside's can, since the client turns asides into reminders.
    pub fn sent(&self) -> [Value<'a>; 3] {
        match self.kind {
            RecordKind::Queued | RecordKind::Mention | RecordKind::NonMessageKind => {
                self.value.pick(["attachment", "rendered", "content"])
            }
            _ => [self.content, Value::default(), Value::default()],
        }
    }
}

/// `output` is a command's output as JSON. Older clients put `Error: ` before the message.
fn is_failed_compaction(output: &[u8]) -> bool {
    let Some(message) = output.strip_prefix(b"\"<local-command-stderr>") else { return false };
    message.strip_prefix(b"Error: ").unwrap_or(message).starts_with(FAILED_COMPACTION.as_bytes())
}

/// Newer clients leave a mentioned PDF's `base64` empty and do not send the PDF, so such a record does not count. Nor
/// does an empty file, which is sent as a reminder that says so.
fn is_mention(attachment: Value) -> bool {
    let [type_, content] = attachment.pick(["type", "content"]);
    let [kind, file] = content.pick(["type", "file"]);
    type_.is("file")
        && match &*kind.bytes().unwrap_or_default() {
            b"image" => true,
            b"pdf" => file.get("base64").raw().len() > 2,
            b"text" => Fill::from_text(file.get("content")) == Fill::Filled,
            b"notebook" => file.get("cells").kind() == Kind::Array,
            _ => false,
        }
}

fn is_claude_model(model: &[u8]) -> bool {
    let has = |name: &str| model.windows(name.len()).any(|window| window.eq_ignore_ascii_case(name.as_bytes()));
    model.is_empty() || ["claude", "opus", "sonnet", "haiku"].into_iter().any(has)
}

/// Whether `value` has a shape that only Claude Code writes.
pub fn is_claude_record(value: Value) -> bool {
    let [type_, message, uuid, parent] = value.pick(["type", "message", "uuid", "parentUuid"]);
    match &*type_.bytes().unwrap_or_default() {
        b"user" | b"assistant" if message.kind() == Kind::Object => true,
        b"last-prompt" | b"queue-operation" | b"file-history-snapshot" | b"api-request-route" => true,
        b"summary" => value.get("leafUuid").is_present(),
        _ => uuid.is_present() && parent.is_present(),
    }
}
