//! Exposes three functions to JavaScript: converting a session, creating one from a host's messages, and sanitising a
//! reply for export as Markdown.

use napi_derive::napi;

use super::Promise;
use super::import::SessionSource;
use super::job::Job;
use crate::import::Input;
use crate::sessions::convert::{self, Conversion, Converted};

#[napi(catch_unwind)]
pub fn convert_session(job: &Job, source: SessionSource, conversion: Conversion) -> Promise<Converted> {
    job.run(move |context| convert::convert(&source.open(context)?, &conversion))
}

/// Creates a session from the job's text, which holds one message on each line.
#[napi(catch_unwind)]
pub fn create_session(job: &mut Job, conversion: Conversion) -> Promise<Converted> {
    let text = job.take_text();
    job.run(move |context| convert::create(&Input::text(&text, context), &conversion))
}

/// Sanitises Markdown for an export. Returns `null` if the text can only be shown safely as code.
#[napi(catch_unwind)]
pub fn sanitize_markdown(text: String) -> Option<String> {
    crate::markdown::sanitize(&text)
}
