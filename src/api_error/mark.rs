//! The mark that a repair leaves in a transcript, so that one error never causes two removals.

use serde::Serialize;

use crate::jsonl::{Kind, Value};

/// The field that holds a mark. Clients ignore it.
pub const MARK: &str = "answeredByThreadmend";

/// Stands for the causes of all the errors before the mark.
const ALL_CAUSES: &str = "*";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Mark {
    /// The causes that the repair dealt with, as `ApiError::cause_name` gives them.
    pub causes: Vec<String>,
    /// A client had the session open during the repair, and sends the old history until it reloads the session.
    #[serde(rename = "clientOpen")]
    pub is_client_open: bool,
}

impl Mark {
    /// Marks of earlier releases list no causes, and cover every error before them. Such a mark is a number, the
    /// time of the repair, if a client had the session open.
    pub fn read(mark: Value) -> Self {
        let [causes, client_open] = mark.pick(["causes", "clientOpen"]);
        if causes.kind() != Kind::Array {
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
