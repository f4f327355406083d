//! Tests journals, their migration and expiry, and move records, on files in a temporary home.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::*;
use crate::error::Error;
use crate::fs::{self, Fingerprint, Lock, Original};
use crate::job::JobContext;
use crate::repair::FileEdits;

struct TestHome {
    store: Store,
    job: JobContext,
    _folder: TempDir,
}

impl TestHome {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { home: fs::real_path(folder.path()).unwrap(), agent: "claude" };
        Self { store, job: JobContext::default(), _folder: folder }
    }

    fn put(&self, relative: &str, text: &str) -> PathBuf {
        let path = self.store.home.join(relative);
        std::fs::create_dir_all(fs::parent(&path)).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    fn journals(&self, path: &Path) -> Journals {
        Journals::new(path.to_owned(), vec![(self.store.session("s"), path.to_owned())])
    }

    /// Replaces the file's first byte, as operation `number`.
    fn edit(&self, path: &Path, number: u64, with: &str) {
        let lock = Lock::acquire(path, &self.job).unwrap();
        let original = Original::open(path).unwrap();
        let fingerprint = Fingerprint::read(original.source(&self.job)).unwrap();
        let edits = FileEdits { replacements: vec![(0..1, with.into())], side_files: Vec::new() };
        let planned = Planned { original, fingerprint, edits: &edits, side_folder: None };
        self.journals(path).write(&lock, planned, Some(Operation::new(number, "s"))).unwrap();
    }

    fn restore(&self, path: &Path, number: u64) -> Result<bool, Error> {
        self.journals(path).restore(&Lock::acquire(path, &self.job).unwrap(), number, |_, _| Ending::MayMove)
    }

    fn stored(&self) -> Vec<PathBuf> {
        let mut paths = fs::descendants(&self.store.home.join("threadmend")).unwrap();
        paths.retain(|path| !path.ends_with(fs::GIT_IGNORE));
        paths
    }
}

fn text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn only_the_last_operation_can_be_restored() {
    let home = TestHome::new();
    let path = home.put("projects/a/s.jsonl", "1\n");
    home.edit(&path, 10, "22");
    home.edit(&path, 20, "3");
    assert!(!home.restore(&path, 10).unwrap());
    assert_eq!(text(&path), "32\n");
    assert!(home.restore(&path, 20).unwrap() && home.restore(&path, 10).unwrap());
    assert_eq!((text(&path), home.stored()), ("1\n".to_owned(), Vec::new()));
}

#[test]
fn undoing_a_copy_keeps_the_journal_and_undoing_a_moved_file_removes_it() {
    let home = TestHome::new();
    let path = home.put("projects/a/s.jsonl", "1\n");
    home.edit(&path, 10, "2");
    let copy = home.put("projects/b/s.jsonl", "2\n");
    assert!(home.restore(&copy, 10).unwrap());
    assert_eq!((text(&copy), home.stored().len()), ("1\n".to_owned(), 1));

    std::fs::rename(&path, &copy).unwrap();
    assert!(home.restore(&copy, 10).unwrap());
    assert_eq!((text(&copy), home.stored().len()), ("1\n".to_owned(), 0));
}

#[test]
fn the_bytes_decide_whether_a_pending_journal_stays() {
    for (bytes, kept) in [("2\n", 1), ("1\n", 0)] {
        let home = TestHome::new();
        let path = home.put("projects/a/s.jsonl", "1\n");
        home.edit(&path, 10, "2");
        let journal = home.stored().remove(0);
        std::fs::rename(&journal, journal.with_extension("pending")).unwrap();
        std::fs::write(&path, bytes).unwrap();
        home.journals(&path).resolve_pending(&Lock::acquire(&path, &home.job).unwrap()).unwrap();
        assert_eq!(home.stored(), vec![journal; kept]);
    }
}

#[test]
fn a_journal_with_a_damaged_header_is_not_skipped_for_an_older_one() {
    let home = TestHome::new();
    let path = home.put("projects/a/s.jsonl", "1\n");
    home.edit(&path, 10, "2");
    home.edit(&path, 20, "2");
    std::fs::write(&home.stored()[1], "").unwrap();
    let journals = home.journals(&path);
    let file = Original::open(&path).unwrap();
    assert!(matches!(journals.last(file.source(&home.job)).unwrap().unwrap().journal, Err(Error::BadJournal(_))));
}

#[test]
fn migration_merges_the_old_places_of_both_agents() {
    let home = TestHome::new();
    let id = "01a2b235-00f2-7293-8fe4-913c15b54180";
    let rollout = format!("rollout-2026-01-01T00-00-00-{id}.jsonl");
    for old in ["a/s.jsonl/000001.undo", "a/s.jsonl/missed", "a/s/subagents/agent-x.jsonl/000004.pending"] {
        home.put(&format!("threadmend/undo/{old}"), "");
    }
    home.put(&format!("threadmend/undo/{rollout}/000001.undo"), "");
    home.put("threadmend/claude/s/s.jsonl/projects/a/000001.undo", "");
    home.store.migrate(&home.job).unwrap();
    let expected = [
        "claude/s/agent-x.jsonl/projects/a/s/subagents/000001.pending",
        "claude/s/s.jsonl/projects/a/000001.undo",
        "claude/s/s.jsonl/projects/a/000002.undo",
        &format!("codex/{id}/{rollout}/sessions/000001.undo"),
    ];
    assert_eq!(home.stored(), expected.map(|path| home.store.home.join("threadmend").join(path)));
}

#[test]
fn journals_expire_only_when_they_are_old_and_their_session_is_gone() {
    for (days, is_listed, exists, kept) in
        [(31, false, false, 0), (29, false, false, 1), (31, true, false, 1), (31, false, true, 1)]
    {
        let home = TestHome::new();
        let path = home.put("projects/a/s.jsonl", "1\n");
        home.edit(&path, 10, "2");
        for stored in fs::descendants(&home.store.root()).unwrap() {
            let then = SystemTime::now() - Duration::from_hours(days * 24);
            File::options().write(true).open(stored).unwrap().set_modified(then).unwrap();
        }
        if !exists {
            std::fs::remove_file(&path).unwrap();
        }
        home.store.expire(|_| !is_listed, &home.job).unwrap();
        assert_eq!(home.stored().len(), kept, "{days} days, listed: {is_listed}, exists: {exists}");
    }
}

#[test]
fn no_id_leads_out_of_the_store() {
    let home = TestHome::new();
    for id in ["", ".", ".."] {
        assert_eq!(home.store.session(id).root, home.store.root().join("_"));
    }
}

#[cfg(unix)]
#[test]
fn moves_can_be_repeated_and_undone_from_any_point() {
    for made in 0..=2 {
        let home = TestHome::new();
        let output = home.put("projects/a/s/output.txt", "output");
        let origin = home.put("projects/a/s.jsonl", "session");
        let destination = home.put("projects/b/s.jsonl", "stub");
        let folder =
            Move { leaves_link: true, ..Move::new(&origin.with_extension(""), &destination.with_extension("")) };
        let moves = vec![folder, Move::displacing(&origin, &destination)];
        let route = Route { transcript: origin.clone(), origin, destination, moves };
        let owner = output.metadata().unwrap();
        let _lock = MoveRecord::lock(&home.store, fs::parent(&route.origin), &owner, &home.job).unwrap();
        let record = MoveRecord::create(&home.store, 10, "s", &route, &owner).unwrap();
        let before = fs::descendants(&home.store.home).unwrap();

        for one in route.moves[..made].iter().chain(&route.moves[..made]) {
            one.make(&owner, &home.job).unwrap();
        }
        assert_eq!(text(&output), "output");
        assert_eq!(text(&route.destination), if made == 2 { "session" } else { "stub" });
        for _ in 0..2 {
            route.fail_if_blocked().unwrap();
            record.revert(&record.read().unwrap()).unwrap();
        }
        assert_eq!((fs::descendants(&home.store.home).unwrap(), text(&route.destination)), (before, "stub".to_owned()));
    }
}

#[test]
fn a_number_follows_the_latest_even_if_that_is_in_the_future() {
    let future = u64::MAX / 2;
    assert_eq!(Operation::number_after(future), future + 1);
    assert!(Operation::number_after(0) < Operation::number_after(0));
}
