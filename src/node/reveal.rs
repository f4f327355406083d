//! Exposes reveal to JavaScript. A reveal makes Claude Code sessions appear in the session picker of a working folder.

use std::path::PathBuf;

use napi_derive::napi;

use super::Promise;
use super::find::Search;
use super::job::Job;
use crate::agents::backend::Links;
use crate::agents::claude::reveal::{RevealRequest, Revealed, RevealedProject, Revealer};
use crate::agents::{Agent, Homes};
use crate::error::{Error, Result};
use crate::sessions::Backends;

const NO_PICKER: Error = Error::NotRevealable("only Claude Code's picker depends on the folder that holds a file");

/// Returns Claude Code's home, in which a whole project is revealed. Fails if the search excludes Claude Code.
pub fn claude_home(backends: &Backends) -> Result<PathBuf> {
    if backends.searched.contains(&Agent::Claude) { Ok(backends.homes.home(Agent::Claude)) } else { Err(NO_PICKER) }
}

#[napi(catch_unwind)]
pub fn reveal_session(job: &Job, path: PathBuf, homes: Homes, request: RevealRequest) -> Promise<Revealed> {
    job.run(move |context| {
        let backends = Backends::new(homes);
        let own = backends.identify(&path, Links::Search, context)?;
        if own.agent != Agent::Claude {
            return Err(NO_PICKER);
        }
        Revealer::new(own.file.store.home, &backends.homes, &request, context)?.reveal_session(&own.file.path)
    })
}

#[napi(catch_unwind)]
pub fn reveal_project(job: &Job, from: PathBuf, search: Search, request: RevealRequest) -> Promise<RevealedProject> {
    job.run(move |context| {
        let backends = &search.into_backends();
        Revealer::new(claude_home(backends)?, &backends.homes, &request, context)?.reveal_project(&from)
    })
}
