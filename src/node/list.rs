//! Exposes the list of all agents' sessions to JavaScript.

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::job::Job;
use super::{Promise, number, path_text};
use crate::agents::Agent;
use crate::sessions::list;

#[napi(object, object_to_js = false)]
pub struct ListOptions {
    #[napi(ts_type = "import('../index.js').AgentFormat[]")]
    pub formats: Vec<Agent>,
    pub folders: Folders,
    pub cwd: Option<String>,
    pub limit: Option<i64>,
    pub counts_messages: bool,
}

#[napi(object, object_from_js = false)]
pub struct ListedSession {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Agent,
    pub id: String,
    pub file_path: String,
    pub cwd: Option<String>,
    pub preview: Option<String>,
    pub title: Option<String>,
    pub message_count: Option<u32>,
    pub modified_at: f64,
    pub bytes: f64,
}

impl From<list::Row> for ListedSession {
    fn from(row: list::Row) -> Self {
        Self {
            format: row.agent,
            id: row.id,
            file_path: path_text(&row.file_path),
            cwd: row.cwd,
            preview: row.preview,
            title: row.title,
            message_count: row.message_count.map(|count| count as u32),
            modified_at: number(row.modified_at),
            bytes: number(row.bytes),
        }
    }
}

#[napi(catch_unwind, ts_return_type = "Promise<ListedSession[]>")]
pub fn list_sessions<'env>(env: &'env Env, job: &Job, options: ListOptions) -> Promise<'env, Vec<ListedSession>> {
    let query = list::Query {
        searches_turns: false,
        agents: options.formats,
        homes: options.folders.into(),
        cwd: options.cwd.map(Into::into),
        limit: options.limit.map(|limit| limit.unsigned_abs() as usize),
        count_messages: options.counts_messages,
    };
    job.run(env, move |context| Ok(list::list(&query, context)?.into_iter().map(ListedSession::from).collect()))
}
