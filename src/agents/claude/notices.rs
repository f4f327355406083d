//! Explains why Claude Code's session picker would not show a session. The reason is either a field in the transcript
//! or the location of the file.

use std::path::Path;

use memchr::memmem;

use super::files::{self, PROJECTS};
use super::profile::PROJECT_VARIABLE;
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::fs;
use crate::import::Input;
use crate::jsonl::{Parser, Value};

/// How many bytes the picker reads at each end of a file.
pub const PICKER_READ_BYTES: u64 = 64 << 10;

/// The fields by which the picker decides to hide a session. The picker searches the text at the file's ends and parses
/// no records, so a field counts only if it is within those bytes.
pub struct PickerFields {
    entrypoint: Option<String>,
    /// The start of the file has no `entrypoint`, as when the first prompt holds a screenshot, so the last one counts.
    pub uses_last_entrypoint: bool,
    pub has_team: bool,
    pub is_nested: bool,
    kind: Option<String>,
    first_message: Option<FirstMessage>,
}

#[derive(PartialEq)]
enum FirstMessage {
    Sidechain,
    Loop,
    Ordinary,
}

impl FirstMessage {
    fn from_record(record: Value) -> Option<Self> {
        let [is_sidechain, message] = record.pick(["isSidechain", "message"]);
        if !message.is_present() {
            None
        } else if is_sidechain.is_true() {
            Some(Self::Sidechain)
        } else if memmem::find(message.raw(), b"<command-name>/loop<").is_some() {
            Some(Self::Loop)
        } else {
            Some(Self::Ordinary)
        }
    }
}

/// Returns the value of each field named `key` in `text`, as a string.
fn values(text: &[u8], key: &str) -> Vec<String> {
    let label = format!("\"{key}\":");
    let mut parser = Parser::default();
    let value = |at: usize| {
        parser.parse_start(&text[at + label.len()..]).filter(|value| !value.is_nullish()).map(Value::to_display_text)
    };
    memmem::find_iter(text, &label).filter_map(value).collect()
}

impl PickerFields {
    pub fn read(input: &Input) -> Result<Self> {
        let source = input.source();
        let head = source.read_start(PICKER_READ_BYTES)?;
        let first = |key| values(&head, key).into_iter().next();
        let mut entrypoint = first("entrypoint");
        let uses_last_entrypoint = entrypoint.is_none();
        if uses_last_entrypoint {
            entrypoint = values(&source.read_end(PICKER_READ_BYTES)?, "entrypoint").pop();
        }
        let mut first_message = None;
        input.records_with_lines(u32::MAX, |record, line| {
            if line.offset >= PICKER_READ_BYTES {
                return false;
            }
            first_message = FirstMessage::from_record(record);
            first_message.is_none()
        })?;
        Ok(Self {
            entrypoint,
            uses_last_entrypoint,
            has_team: first("teamName").is_some_and(|team| !team.is_empty()),
            is_nested: first("nestedSession").is_some_and(|flag| flag == "true"),
            kind: first("sessionKind"),
            first_message,
        })
    }

    pub fn is_from_sdk(&self) -> bool {
        self.entrypoint.as_ref().is_some_and(|entrypoint| entrypoint.starts_with("sdk-"))
    }
}

/// Returns the reasons to hide the session that are in the transcript's content.
pub fn from_content(input: &Input) -> Result<Vec<Notice>> {
    let fields = PickerFields::read(input)?;
    let mut notices = Vec::new();
    let mut add = |kind: NoticeKind, detail| notices.push(kind.because(detail));
    if fields.is_from_sdk() {
        add(NoticeKind::StartedBySdk, "The Agent SDK or `claude -p` started this session, so the picker hides it.");
    }
    if fields.has_team {
        add(NoticeKind::Team, "This session started as part of an agent team, so the picker hides it.");
    }
    if fields.is_nested {
        add(NoticeKind::Nested, "This session was started from inside another session, so the picker hides it.");
    }
    if fields.first_message == Some(FirstMessage::Sidechain) {
        add(NoticeKind::Sidechain, "This session starts with a subagent's message, so the picker hides it.");
    }
    if fields.first_message == Some(FirstMessage::Loop) {
        add(NoticeKind::Background, "This session starts with /loop, so the picker hides it.");
    } else if matches!(fields.kind.as_deref(), Some("daemon" | "daemon-worker" | "bg")) {
        add(NoticeKind::Background, "This session ran in the background, so the picker may hide it.");
    }
    Ok(notices)
}

/// Returns the reasons to hide the session that come from the location of its file.
///
/// `path` is in the config folder `home`, and its records say that it ran in `cwd`. `pinned` is the project that the
/// client uses for every working folder, if one is set.
pub fn from_location(path: &Path, home: &Path, cwd: Option<&str>, pinned: Option<&str>) -> Vec<Notice> {
    let mut notices = Vec::new();
    if path.ancestors().nth(2) != Some(&home.join(PROJECTS)) {
        notices.push(NoticeKind::TooDeep.because("The file is one folder too deep, where Claude Code never looks."));
    } else if let Some(pinned) = pinned {
        if !fs::parent(path).ends_with(pinned) {
            let detail = format!("The file is not in \"{pinned}\", the project that {PROJECT_VARIABLE} names.");
            notices.push(NoticeKind::OtherFolder.because(detail));
        }
    } else if let Some(cwd) = cwd {
        notices.extend(from_working_folder(path, cwd));
    }
    if path.is_symlink() {
        notices.push(NoticeKind::Link.because("The file is a symbolic link, so the picker hides it."));
    }
    if !files::transcript_name(path).is_some_and(files::is_uuid) {
        notices.push(NoticeKind::FileName.because("The file name is not a session id, so the picker hides it."));
    }
    notices
}

fn from_working_folder(path: &Path, cwd: &str) -> Option<Notice> {
    // A client identifies its working folder by the real path, with links resolved.
    let Ok(real) = fs::working_folder(cwd.as_ref()) else {
        // The folder no longer exists. If the session is in another project, it has already moved with the folder.
        if !files::is_filed_under(path, cwd.as_ref()) {
            return None;
        }
        let detail = format!("The session's working folder is gone, and no other folder's picker shows it: {cwd}");
        return Some(NoticeKind::FolderGone.because(detail));
    };
    if !files::is_filed_under(path, &real) {
        let detail = format!("The file is not in the project of the session's working folder: {}", real.display());
        return Some(NoticeKind::OtherFolder.because(detail));
    }
    let here = std::env::current_dir().ok()?;
    if !files::is_filed_under(path, &here) || fs::working_folder(&here).ok()? == real {
        return None;
    }
    let detail =
        format!("The picker may hide this session here, as it ran in another folder with the same project name: {cwd}");
    Some(NoticeKind::SameName.because(detail))
}
