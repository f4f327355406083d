//! Converting a session.

use napi::Env;
use napi::bindgen_prelude::PromiseRaw;
use napi_derive::napi;

use super::agents::Folders;
use super::import::{Dropped, History, Omitted, SessionSource};
use super::job::Job;
use super::path_text;
use crate::agents::Agent;
use crate::sessions::convert::{self, Conversion};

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

#[napi(catch_unwind, ts_return_type = "Promise<ConvertedSession>")]
pub fn convert_session<'env>(
    env: &'env Env,
    job: &Job,
    source: SessionSource,
    options: ConvertOptions,
) -> napi::Result<PromiseRaw<'env, ConvertedSession>> {
    let conversion = Conversion {
        to: options.to,
        homes: options.folders.into(),
        cwd: options.cwd.map(Into::into),
        max_tokens: options.max_tokens.map(i64::unsigned_abs),
        history: options.history.into(),
        keep_images: options.keeps_images,
        provider: options.provider,
        hands_over: options.hands_over,
    };
    job.run(env, move |watch| {
        let converted = convert::convert(&source.open(watch)?, &conversion)?;
        Ok(ConvertedSession {
            session_id: converted.session_id,
            file_path: path_text(&converted.file_path),
            cwd: converted.cwd,
            provider: converted.provider,
            dropped: Dropped::new(&converted.dropped, &converted.omitted),
            omitted: Omitted::if_any(&converted.omitted),
        })
    })
}
