//! Chooses the model provider of a new thread. Codex sends a thread's whole history to the provider in its header, so a
//! wrong guess would disclose it. A provider that Codex does not know only keeps the thread from opening.

use std::path::Path;

use crate::agents::codex::config::{Config, DEFAULT_PROVIDER};
use crate::agents::codex::files;
use crate::error::Result;
use crate::import::writer::Destination;
use crate::job::JobContext;

/// A copy goes to the provider that plain `codex` uses, unless the caller names one. A copy of a Codex thread stays with
/// that thread's provider, unless the home has none by that name and is set to another.
pub fn for_copy(destination: &Destination, job: &JobContext) -> Result<String> {
    if let Some(named) = destination.provider {
        return Ok(named.to_owned());
    }
    let config = Config::read(destination.home, job)?;
    let Some(own) = destination.source_provider else { return Ok(config.provider().to_owned()) };
    // The default needs no entry, so only a thread in this home shows that it is used here.
    let is_used_here = config.uses(own)
        || config.defines(own)
        || (own == DEFAULT_PROVIDER && lies_in(destination.home, destination.source_path));
    tracing::debug!(own, is_used_here, "weighing the source's provider");
    Ok(config.chosen_provider().filter(|_| !is_used_here).unwrap_or(own).to_owned())
}

fn lies_in(home: &Path, rollout: Option<&Path>) -> bool {
    let real = |folder: &Path| crate::fs::real_path(folder).ok();
    rollout.and_then(files::home_of).and_then(real).is_some_and(|own| Some(own) == real(home))
}
