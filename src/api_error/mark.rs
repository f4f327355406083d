//! The mark that a repair leaves in a transcript to record which errors it has handled, so that one error never causes
//! content to be removed twice.
//!
//! Clients ignore marks, and every later release must read all of these forms:
//!
//! - In Claude Code, the error's record gains `"answeredByThreadmend":{"causes":["over-tokens"],"clientOpen":false}`.
//!   If the error was passed in, or a client was open, the last turn's record gains that field too.
//! - In Codex, the error's `error` key becomes `fixed`. Where that is not possible, the same `answeredByThreadmend`
//!   field goes into an appended record.
//! - Earlier releases wrote marks without causes, which cover every error before them. In Claude Code the field's value
//!   was `true`, or a time if a client was open. In Codex the mark was the key `cured`, or an appended history.

use serde::Serialize;

use crate::jsonl::{Kind, Value};

/// The field that holds a mark. Clients ignore it.
pub const MARK: &str = "answeredByThreadmend";

/// A mark with this cause covers all the errors before it.
const ALL_CAUSES: &str = "*";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Mark {
    /// The causes that the repair handled, as `ApiError::cause_name` gives them.
    pub causes: Vec<String>,
    /// A client had the session open during the repair, and sends the old history until it reloads the session.
    #[serde(rename = "clientOpen")]
    pub is_client_open: bool,
}

impl Mark {
    /// Reads a mark from its JSON. A mark from an earlier release lists no causes and covers every error before it. If
    /// a client had the session open, such a mark is a number: the time of the repair.
    pub fn read(mark: Value) -> Self {
        let [causes, client_open] = mark.pick(["causes", "clientOpen"]);
        if !causes.is_array() {
            return Self { causes: vec![ALL_CAUSES.to_owned()], is_client_open: mark.kind() == Kind::Number };
        }
        Self { causes: causes.items().filter_map(Value::text).collect(), is_client_open: client_open.is_true() }
    }

    pub fn covers_all(&self) -> bool {
        self.causes.iter().any(|cause| cause == ALL_CAUSES)
    }

    pub fn add(&mut self, causes: impl IntoIterator<Item = String>) {
        self.causes.extend(causes);
        self.causes.sort();
        self.causes.dedup();
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
