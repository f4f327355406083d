//! Why Claude Code's picker would not show a session.

use std::path::Path;

use memchr::memmem;

use super::files::{self, PROJECTS};
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::fs;
use crate::import::Input;
use crate::jsonl::Value;

/// How much of each end of a file the picker reads.
pub const PICKER_READS: u64 = 64 << 10;

/// What the first records say of who the session is for.
#[derive(Default)]
pub struct Marks {
    /// The first `entrypoint`. The later ones do not count.
    entrypoint: Option<String>,
    pub has_team: bool,
    /// The first `sessionKind`.
    kind: Option<String>,
    first_message: Option<FirstMessage>,
}

#[derive(PartialEq)]
enum FirstMessage {
    Sidechain,
    Loop,
    Ordinary,
}

impl Marks {
    pub fn of(input: &Input) -> Result<Self> {
        let mut marks = Self::default();
        input.records_with_lines(usize::MAX, |record, line| {
            if line.offset >= PICKER_READS {
                return false;
            }
            marks.observe(record);
            true
        })?;
        Ok(marks)
    }

    fn observe(&mut self, record: Value) {
        let [entrypoint, team, kind, is_sidechain, message] =
            record.pick(["entrypoint", "teamName", "sessionKind", "isSidechain", "message"]);
        self.has_team |= team.filled_text().is_some();
        if self.entrypoint.is_none() {
            self.entrypoint = entrypoint.text();
        }
        if self.kind.is_none() {
            self.kind = kind.text();
        }
        if self.first_message.is_some() || !message.is_present() {
            return;
        }
        self.first_message = Some(if is_sidechain.is_true() {
            FirstMessage::Sidechain
        } else if memmem::find(message.raw(), b"<command-name>/loop<").is_some() {
            FirstMessage::Loop
        } else {
            FirstMessage::Ordinary
        });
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
    if marks.first_message == Some(FirstMessage::Sidechain) {
        notices.push(NoticeKind::Sidechain.because("It opens with a subagent's message, so the picker hides it."));
    }
    if marks.first_message == Some(FirstMessage::Loop) {
        notices.push(NoticeKind::Background.because("It opens with /loop, so the picker hides it."));
    } else if matches!(marks.kind.as_deref(), Some("daemon" | "bg")) {
        notices.push(NoticeKind::Background.because("It ran in the background, so the picker may hide it."));
    }
    Ok(notices)
}

/// `path` lies in the config folder `home`, and its records say that it ran in `cwd`.
pub fn of_place(path: &Path, home: &Path, cwd: Option<&str>) -> Vec<Notice> {
    let mut notices = Vec::new();
    if path.ancestors().nth(2) != Some(&home.join(PROJECTS)) {
        notices.push(NoticeKind::TooDeep.because("Its file lies one folder too deep, where Claude Code never looks."));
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
