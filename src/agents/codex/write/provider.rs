//! Chooses the model provider of a new thread. Codex sends a thread's whole history to the provider in its header, so a
//! wrong guess would disclose the conversation. Naming a provider that Codex does not know is the lesser risk: it only
//! stops the thread from opening.

use std::path::Path;

use crate::agents::codex::config::{Config, DEFAULT_PROVIDER};
use crate::agents::codex::files;
use crate::error::Result;
use crate::import::writer::Destination;
use crate::job::JobContext;

/// Returns the provider for a copied session. A provider that the caller names always wins. Otherwise a copy of a Codex
/// thread keeps that thread's provider, unless the destination home does not have it and selects another one. Any other
/// copy gets the provider that `codex` uses without flags.
pub fn for_copy(destination: &Destination, job: &JobContext) -> Result<String> {
    if let Some(named) = destination.provider {
        return Ok(named.to_owned());
    }
    let config = Config::read(destination.home, job)?;
    let Some(own) = destination.source_provider else { return Ok(config.provider().to_owned()) };
    // The default provider needs no entry in config.toml, so it also counts as used if the source thread is in this
    // home.
    let is_used_here = config.uses(own)
        || config.defines(own)
        || (own == DEFAULT_PROVIDER && is_in_home(destination.home, destination.source_path));
    tracing::debug!(own, is_used_here, "checked whether this home uses the source's provider");
    let provider = if is_used_here { own } else { config.chosen_provider().unwrap_or(own) };
    Ok(provider.to_owned())
}

fn is_in_home(home: &Path, rollout: Option<&Path>) -> bool {
    let real = |folder: &Path| crate::fs::real_path(folder).ok();
    rollout.and_then(files::home_of).and_then(real).is_some_and(|own| Some(own) == real(home))
}
