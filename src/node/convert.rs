//! Exposes three functions to JavaScript: converting a session, creating one from a host's messages, and sanitising a
//! reply for export as Markdown.

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::import::{Dropped, History, Omitted, SessionSource};
use super::job::Job;
use super::{Promise, path_text};
use crate::agents::Agent;
use crate::import::Input;
use crate::sessions::convert::{self, Conversion, Converted};

#[napi(object, object_to_js = false)]
pub struct ConvertOptions {
    #[napi(ts_type = "'claude' | 'codex'")]
    pub to: Agent,
    pub folders: Folders,
    pub cwd: Option<String>,
    pub max_tokens: Option<i64>,
    pub history: History,
    pub keeps_images: bool,
    pub provider: Option<String>,
    pub hands_over: bool,
    pub id: Option<String>,
    pub title: Option<String>,
}

impl From<ConvertOptions> for Conversion {
    fn from(options: ConvertOptions) -> Self {
        Self {
            to: options.to,
            homes: options.folders.into(),
            cwd: options.cwd.map(Into::into),
            max_tokens: options.max_tokens.map(i64::unsigned_abs),
            history: options.history.into(),
            keep_images: options.keeps_images,
            provider: options.provider,
            hands_over: options.hands_over,
            id: options.id,
            title: options.title,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct ConvertedSession {
    pub session_id: String,
    pub file_path: String,
    pub cwd: String,
    pub provider: Option<String>,
    pub dropped: Dropped,
    pub omitted: Option<Omitted>,
}

impl From<Converted> for ConvertedSession {
    fn from(converted: Converted) -> Self {
        Self {
            session_id: converted.session_id,
            file_path: path_text(&converted.file_path),
            cwd: converted.cwd,
            provider: converted.provider,
            dropped: Dropped::new(&converted.dropped, &converted.omitted),
            omitted: Omitted::if_any(&converted.omitted),
        }
    }
}

#[napi(catch_unwind, ts_return_type = "Promise<ConvertedSession>")]
pub fn convert_session<'env>(
    env: &'env Env,
    job: &Job,
    source: SessionSource,
    options: ConvertOptions,
) -> Promise<'env, ConvertedSession> {
    job.run(env, move |context| convert::convert(&source.open(context)?, &options.into()).map(ConvertedSession::from))
}

/// Creates a session from the job's text, which holds one message on each line.
#[napi(catch_unwind, ts_return_type = "Promise<ConvertedSession>")]
pub fn create_session<'env>(env: &'env Env, job: &mut Job, options: ConvertOptions) -> Promise<'env, ConvertedSession> {
    let text = job.take_text();
    job.run(env, move |context| {
        convert::create(&Input::text(&text, context), &options.into()).map(ConvertedSession::from)
    })
}

/// Sanitises Markdown for an export. Returns `null` if the text can only be shown safely as code.
#[napi(catch_unwind)]
pub fn sanitize_markdown(text: String) -> Option<String> {
    crate::markdown::sanitize(&text)
}
