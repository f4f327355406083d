//! Tests how repairs are grouped into operations and undone, using sessions in a temporary home.

use std::path::PathBuf;

use tempfile::TempDir;

use super::find::on_disk;
use super::history::{Change, history};
use super::undo::{UndoSettings, undo_change};
use super::*;
use crate::agents::{Agent, Homes};
use crate::error::{Error, Result};
use crate::fs;
use crate::job::JobContext;
use crate::repair::State;

const PROMPT: &str = r#"{"type":"user","uuid":"u1","parentUuid":null,"message":{"role":"user","content":"hi"}}"#;
const REPLY: &str =
    r#"{"type":"assistant","uuid":"u2","parentUuid":"u1","message":{"role":"assistant","content":"ho"}}"#;

struct Fixture {
    backends: Backends,
    job: JobContext,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let user_home = fs::real_path(folder.path()).unwrap();
        Self {
            backends: Backends::new(Homes { user_home, ..Homes::default() }),
            job: JobContext::default(),
            _folder: folder,
        }
    }

    /// Writes a transcript whose last line is truncated.
    fn broken(&self, name: &str) -> PathBuf {
        let path = self.backends.homes.home(Agent::Claude).join(format!("projects/-app/{name}.jsonl"));
        std::fs::create_dir_all(fs::parent(&path)).unwrap();
        std::fs::write(&path, format!("{PROMPT}\n{{\"torn\n")).unwrap();
        path
    }

    fn repair(&self, name: &str, operation: Option<u64>) -> PathBuf {
        let path = self.broken(name);
        let settings = RepairSettings { keeps_journal: true, operation, ..RepairSettings::default() };
        assert!(repair_session(&self.backends, &path, None, &settings, &self.job).unwrap().files[0].is_changed);
        path
    }

    fn history(&self) -> Vec<Change<'_>> {
        history(&self.backends, &on_disk(&self.backends, &self.job).unwrap().sessions, true, &self.job).unwrap()
    }

    fn sessions_per_operation(&self) -> Vec<usize> {
        self.history().iter().map(|change| change.sessions.len()).collect()
    }

    fn undo(&self, index: usize, is_named: bool) -> Result<usize> {
        let change = self.history().remove(index);
        Ok(undo_change(&self.backends, change, is_named, UndoSettings::default(), &self.job)?.files.len())
    }
}

#[test]
fn repairs_that_share_a_number_are_one_operation() {
    let fixture = Fixture::new();
    fixture.repair("a", Some(5));
    fixture.repair("b", Some(5));
    fixture.repair("c", None);
    assert_eq!(fixture.sessions_per_operation(), [1, 2]);
    assert_eq!(fixture.undo(1, true).unwrap(), 2);
    assert_eq!(fixture.sessions_per_operation(), [1]);
}

#[test]
fn a_repair_leaves_its_operation_if_the_session_has_had_a_later_one() {
    let fixture = Fixture::new();
    fixture.repair("a", Some(9));
    fixture.repair("a", Some(5));
    assert!(fixture.history()[0].number > 9);
}

#[test]
fn an_operation_below_a_later_one_is_not_undone() {
    let fixture = Fixture::new();
    fixture.repair("a", Some(5));
    fixture.repair("a", Some(9));
    assert!(matches!(fixture.undo(1, true), Err(Error::ChangedAgain(_))));
}

#[test]
fn a_reply_stops_only_an_undo_that_was_not_asked_for_by_name() {
    let fixture = Fixture::new();
    let path = fixture.repair("a", None);
    std::fs::write(&path, format!("{PROMPT}\n{REPLY}\n")).unwrap();
    assert!(matches!(fixture.undo(0, false), Err(Error::RepliedSince { id }) if id == "a"));
    assert_eq!(fixture.undo(0, true).unwrap(), 1);
}

#[test]
fn a_dry_run_reports_each_subagent_and_writes_nothing() {
    let fixture = Fixture::new();
    let paths = [fixture.broken("a"), fixture.broken("a/subagents/agent-x")];
    let settings = RepairSettings { is_dry_run: true, ..RepairSettings::default() };
    let report = repair_session(&fixture.backends, &paths[0], None, &settings, &fixture.job).unwrap();
    let files: Vec<_> = report.files.iter().map(|file| (&file.path, file.is_subagent, file.is_changed)).collect();
    assert_eq!(files, [(&paths[0], false, false), (&paths[1], true, false)]);
    assert_ne!(report.state(), State::Healthy);
    assert_eq!(fs::descendants(&fixture.backends.homes.home(Agent::Claude)).unwrap().len(), 2);
}
