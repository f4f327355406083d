//! Classifies the records that have a parent link but are not messages, such as attachments, progress updates and
//! system notices. The kind decides whether a client loads the record and whether it sends it.

use crate::jsonl::Value;

/// The content of the system record that replaces a removed leaf, so that clients still resume the same branch.
pub const PLACEHOLDER: &str = "A damaged record was removed here.";

/// The kind of a `RecordKind::NonMessage` record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NonMessageKind {
    /// Clients do not load a record of this type.
    #[default]
    Unknown,
    /// An attachment that is sent as user text.
    Reminder,
    /// A local slash command or its output, which is sent as user text too.
    Command,
    /// Any other attachment, or a virtual record. Clients load it but never send it.
    Unsent,
    /// A system record that is only displayed, such as a retry or a turn's duration.
    Notice,
    /// A progress update. Clients drop it on loading, and link its children to its parent.
    Progress {
        /// The progress of a hook that runs before a prompt. Such a record is never written late.
        opens_turn: bool,
    },
}

/// The attachment types that Claude Code 2.1.112 sends as text. Newer types do not matter here, because the clients
/// that know them move attachments out of a reply before they send it.
const REMINDERS: [&str; 38] = [
    "agent_listing_delta",
    "agent_mention",
    "async_hook_response",
    "auto_mode",
    "auto_mode_exit",
    "budget_usd",
    "compact_file_reference",
    "critical_system_reminder",
    "date_change",
    "deferred_tools_delta",
    "diagnostics",
    "directory",
    "edited_text_file",
    "file",
    "hook_additional_context",
    "hook_blocking_error",
    "hook_stopped_continuation",
    "invoked_skills",
    "mcp_instructions_delta",
    "mcp_resource",
    "nested_memory",
    "opened_file_in_ide",
    "output_style",
    "output_token_usage",
    "pdf_reference",
    "plan_file_reference",
    "plan_mode",
    "plan_mode_exit",
    "plan_mode_reentry",
    "relevant_memories",
    "selected_lines_in_ide",
    "skill_listing",
    "task_reminder",
    "task_status",
    "todo_reminder",
    "token_usage",
    "ultrathink_effort",
    "verify_plan_reminder",
];

impl NonMessageKind {
    pub(super) fn from_record(record: Value, type_: &[u8], attachment: Value) -> Self {
        match type_ {
            b"attachment" if is_reminder(attachment) => Self::Reminder,
            b"attachment" | b"user" | b"assistant" => Self::Unsent,
            b"system" if record.get("subtype").is("local_command") => Self::Command,
            b"system" if record.get("content").is(PLACEHOLDER) => Self::Unsent,
            b"system" => Self::Notice,
            b"progress" => Self::Progress { opens_turn: runs_before_prompt(record.get("data")) },
            _ => Self::Unknown,
        }
    }

    /// Returns whether clients keep a record of this kind when they load a transcript.
    pub fn is_loaded(self) -> bool {
        !matches!(self, Self::Unknown | Self::Progress { .. })
    }

    pub fn is_progress(self) -> bool {
        matches!(self, Self::Progress { .. })
    }
}

fn is_reminder(attachment: Value) -> bool {
    let type_ = attachment.get("type");
    type_.is_any(&REMINDERS)
        || (type_.is("hook_success") && runs_before_prompt(attachment) && !attachment.get("content").is(""))
}

fn runs_before_prompt(hook: Value) -> bool {
    let event = hook.get("hookEvent");
    event.is_any(&["SessionStart", "UserPromptSubmit"])
}
