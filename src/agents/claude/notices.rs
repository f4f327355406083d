//! Why Claude Code's picker would not show a session.

use std::path::Path;

use memchr::memmem;

use super::files::{self, PROJECTS};
use super::profile::PROJECT_VARIABLE;
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::fs;
use crate::import::Input;
use crate::jsonl::{Parser, Value};

/// How much of each end of a file the picker reads.
pub const PICKER_READS: u64 = 64 << 10;

/// What the picker sees of who the session is for. It searches the text at the file's ends and parses no records, so a
/// field counts only if it lies within those bytes.
pub struct Marks {
    entrypoint: Option<String>,
    /// The start of the file has no `entrypoint`, as when the first prompt holds a screenshot, so the last one counts.
    pub goes_by_last_entrypoint: bool,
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

/// The values of the fields named `key` in `text`, as words.
fn values(text: &[u8], key: &str) -> Vec<String> {
    let label = format!("\"{key}\":");
    let mut parser = Parser::default();
    let value = |at: usize| {
        parser.parse_start(&text[at + label.len()..]).filter(|value| !value.is_nullish()).map(Value::to_words)
    };
    memmem::find_iter(text, &label).filter_map(value).collect()
}

impl Marks {
    pub fn of(input: &Input) -> Result<Self> {
        let source = input.source();
        let head = source.read(0..source.len.min(PICKER_READS))?;
        let first = |key| values(&head, key).into_iter().next();
        let mut entrypoint = first("entrypoint");
        let goes_by_last_entrypoint = entrypoint.is_none();
        if goes_by_last_entrypoint {
            entrypoint = values(&source.read(source.len.saturating_sub(PICKER_READS)..source.len)?, "entrypoint").pop();
        }
        let mut first_message = None;
        input.records_with_lines(usize::MAX, |record, line| {
            first_message = FirstMessage::from_record(record).filter(|_| line.offset < PICKER_READS);
            first_message.is_none() && line.offset < PICKER_READS
        })?;
        Ok(Self {
            entrypoint,
            goes_by_last_entrypoint,
            has_team: first("teamName").is_some_and(|team| !team.is_empty()),
            is_nested: first("nestedSession").is_some_and(|flag| flag == "true"),
            kind: first("sessionKind"),
            first_message,
        })
    }

    pub fn is_of_sdk(&self) -> bool {
        self.entrypoint.as_ref().is_some_and(|entrypoint| entrypoint.starts_with("sdk-"))
    }
}

pub fn of_marks(input: &Input) -> Result<Vec<Notice>> {
    let (marks, mut notices) = (Marks::of(input)?, Vec::new());
    if marks.is_of_sdk() {
        let detail = "The Agent SDK or `claude -p` started it, so the picker hides it.";
        notices.push(NoticeKind::StartedBySdk.because(detail));
    }
    if marks.has_team {
        notices.push(NoticeKind::Team.because("It was part of an agent team from its start, so the picker hides it."));
    }
    if marks.is_nested {
        notices.push(NoticeKind::Nested.because("It was started from inside another session, so the picker hides it."));
    }
    if marks.first_message == Some(FirstMessage::Sidechain) {
        notices.push(NoticeKind::Sidechain.because("It opens with a subagent's message, so the picker hides it."));
    }
    if marks.first_message == Some(FirstMessage::Loop) {
        notices.push(NoticeKind::Background.because("It opens with /loop, so the picker hides it."));
    } else if matches!(marks.kind.as_deref(), Some("daemon" | "daemon-worker" | "bg")) {
        notices.push(NoticeKind::Background.because("It ran in the background, so the picker may hide it."));
    }
    Ok(notices)
}

/// `path` lies in the config folder `home`, and its records say that it ran in `cwd`. `pinned` is the project that
/// the client uses for every working folder, if there is one.
pub fn of_place(path: &Path, home: &Path, cwd: Option<&str>, pinned: Option<&str>) -> Vec<Notice> {
    let mut notices = Vec::new();
    if path.ancestors().nth(2) != Some(&home.join(PROJECTS)) {
        notices.push(NoticeKind::TooDeep.because("Its file lies one folder too deep, where Claude Code never looks."));
    } else if let Some(pinned) = pinned {
        if !fs::parent(path).ends_with(pinned) {
            let detail = format!("It is not filed under \"{pinned}\", the project that {PROJECT_VARIABLE} names.");
            notices.push(NoticeKind::OtherFolder.because(detail));
        }
    } else if let Some(cwd) = cwd {
        notices.extend(of_folder(path, cwd));
    }
    if path.is_symlink() {
        notices.push(NoticeKind::Link.because("Its file is a symbolic link, so the picker hides it."));
    }
    if !files::transcript_name(path).is_some_and(files::is_uuid) {
        notices
            .push(NoticeKind::FileName.because("Its file is not named after a session's id, so the picker hides it."));
    }
    notices
}

fn of_folder(path: &Path, cwd: &str) -> Option<Notice> {
    // A client knows its working folder by its real path.
    let Ok(real) = fs::working_folder(cwd.as_ref()) else {
        // If it is filed elsewhere, it has followed its folder to a new name.
        if !files::is_filed_under(path, cwd.as_ref()) {
            return None;
        }
        let detail = format!("The folder that it ran in is gone, and only that one's picker shows it: {cwd}");
        return Some(NoticeKind::FolderGone.because(detail));
    };
    if !files::is_filed_under(path, &real) {
        let detail = format!("It is filed under another folder than the one that it ran in: {}", real.display());
        return Some(NoticeKind::OtherFolder.because(detail));
    }
    let here = std::env::current_dir().ok()?;
    if !files::is_filed_under(path, &here) || fs::working_folder(&here).ok()? == real {
        return None;
    }
    let detail =
        format!("It ran in a folder that is filed under the same name as this one, so it may be hidden here: {cwd}");
    Some(NoticeKind::SameName.because(detail))
}
