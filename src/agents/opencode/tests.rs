//! Tests the cases that need a second connection to the database, which the JavaScript tests cannot open.

use std::path::PathBuf;

use rusqlite::Connection;
use tempfile::TempDir;

use crate::agents::sqlite::Claim;
use crate::error::Result;
use crate::import::{self, Input, Message, Options, Part};
use crate::job::JobContext;

const SCHEMA: &str = "
    PRAGMA journal_mode = wal;
    PRAGMA wal_autocheckpoint = 0;
    CREATE TABLE session_v2 (id TEXT PRIMARY KEY, directory TEXT);
    CREATE TABLE session_message (id TEXT PRIMARY KEY, session_id TEXT, type TEXT, seq INTEGER, data TEXT);
    INSERT INTO session_v2 VALUES ('ses', '/srv');";

/// A database that opencode has open.
struct Running {
    writer: Connection,
    path: PathBuf,
    /// The writer uses the same SQLite library as the reader, which a real host's writer would not.
    _claim: Claim,
    _folder: TempDir,
}

impl Running {
    fn new(schema: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = crate::fs::real_path(folder.path()).unwrap().join("opencode.db");
        let claim = Claim::take(&path).unwrap();
        let writer = Connection::open(&path).unwrap();
        writer.execute_batch(schema).unwrap();
        Self { writer, path, _claim: claim, _folder: folder }
    }

    fn save(&self, seq: u32, type_: &str, data: &str) {
        let sql = "INSERT INTO session_message VALUES ('m' || ?1, 'ses', ?2, ?1, ?3)";
        self.writer.execute(sql, (seq, type_, data)).unwrap();
    }

    fn import(&self) -> Result<import::Imported> {
        let job = JobContext::default();
        import::import(
            &super::OpencodeReader,
            &Input::open(&self.path, &job)?.with_session(Some("ses".to_owned())),
            Options::default(),
        )
    }
}

#[test]
fn reads_what_is_committed_to_the_log_and_writes_nothing() {
    let running = Running::new(SCHEMA);
    running.save(1, "user", r#"{"text":"only in the log"}"#);
    running.writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    running.save(2, "user", r#"{"text":"not committed"}"#);
    let files = || ["db", "db-wal"].map(|extension| std::fs::read(running.path.with_extension(extension)).unwrap());
    let before = files();
    let imported = running.import().unwrap();
    assert_eq!((imported.head.preview.as_deref(), imported.messages.len()), (Some("only in the log"), 1));
    assert!(files() == before);
    running.writer.execute_batch("COMMIT").unwrap();
    assert_eq!(running.import().unwrap().messages.len(), 2);
}

#[test]
fn a_locked_database_has_its_own_error_code() {
    let running = Running::new(&format!("PRAGMA locking_mode = exclusive; {SCHEMA}"));
    assert_eq!(running.import().err().unwrap().code(), "ERR_DATABASE_LOCKED");
}

#[test]
fn a_view_is_not_taken_for_a_table() {
    let running = Running::new(
        "CREATE TABLE session_v2 (id TEXT);
         CREATE TABLE credential (id TEXT, session_id TEXT, type TEXT, seq INTEGER, data TEXT);
         CREATE VIEW session_message AS SELECT * FROM credential;
         INSERT INTO session_v2 VALUES ('ses');",
    );
    assert_eq!(running.import().err().unwrap().code(), "ERR_UNKNOWN_FORMAT");
}

#[test]
fn a_reply_in_rows_of_its_own_is_read_in_order_and_a_damaged_row_is_counted() {
    let running = Running::new(SCHEMA);
    running.save(1, "user", r#"{"text":"q"}"#);
    running.save(2, "assistant", r#"{"content":[{"type":"text","text":"stale"}]}"#);
    running.save(3, "user", r#"{"text":"#);
    let parts = r#"
        CREATE TABLE session_part (message_id TEXT, ordinal INTEGER, type TEXT, call_id TEXT, data TEXT);
        INSERT INTO session_part VALUES
            ('m2', 1, 'tool', 'c', '{"name":"read","state":{"status":"completed","input":{},"content":[]}}'),
            ('m2', 0, 'text', NULL, '{"text":"a"}');"#;
    running.writer.execute_batch(parts).unwrap();
    let imported = running.import().unwrap();
    let call = Part::Call { id: "c".to_owned(), name: "read".to_owned(), args: "{}".to_owned() };
    assert_eq!(imported.messages[1], Message::Assistant(vec![Part::Text("a".to_owned()), call]));
    assert_eq!((imported.messages.len(), imported.dropped.records), (3, 1));
}

#[test]
fn a_text_file_in_the_blob_table_is_read_and_a_missing_one_is_counted() {
    let running = Running::new(SCHEMA);
    running
        .writer
        .execute_batch("CREATE TABLE blob (hash TEXT, data BLOB); INSERT INTO blob VALUES ('h', x'6869');")
        .unwrap();
    let file = |hash| format!(r#"{{"mime":"text/plain","name":"a.txt","uri":"media:{hash}"}}"#);
    running.save(1, "user", &format!(r#"{{"text":"q","files":[{},{}]}}"#, file("h"), file("gone")));
    let imported = running.import().unwrap();
    let attached = Part::Text("[attached file: a.txt]\nhi\n\n[document omitted on import]".to_owned());
    assert_eq!(imported.messages[1], Message::User(import::Origin::Automation, vec![attached]));
    assert_eq!(imported.omitted.documents, 1);
}
