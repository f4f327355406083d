//! The model provider of a new thread. Codex sends a thread's whole history to the provider in its header, so a wrong
//! guess discloses it. A provider that Codex does not know only keeps the thread from opening.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;

use crate::agents::codex::files::{self, SESSIONS};
use crate::agents::codex::read::head;
use crate::error::{Error, Result};
use crate::import::writer::Destination;
use crate::import::{Input, lenient};
use crate::watch::Watch;

const DEFAULT: &str = "openai";
/// How many of the newest rollouts are asked, since some are damaged or too old to name a provider.
const THREADS_TO_ASK: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    model_provider: Option<String>,
    model_providers: toml::Table,
    profile: Option<String>,
    profiles: BTreeMap<String, Profile>,
}

#[derive(Deserialize)]
struct Profile {
    model_provider: Option<String>,
}

impl Config {
    /// A file that is not there is an empty one.
    fn read(path: &Path, watch: &Watch) -> Result<Self> {
        let text = match lenient::read_side_file(path, watch) {
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => String::new(),
            Err(Error::Io { source, .. }) => return Err(Error::at(path)(source)),
            text => text?,
        };
        // Only the line's number is reported: the parser's message quotes the line, which may hold an API key.
        toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| text.floor_char_boundary(span.start));
            Error::BadConfig { path: path.to_owned(), line: text[..offset].split('\n').count() }
        })
    }

    fn main(home: &Path, watch: &Watch) -> Result<Self> {
        Self::read(&home.join("config.toml"), watch)
    }

    /// Each `<name>.config.toml`, which `--profile` chooses.
    fn of_profiles(home: &Path, watch: &Watch) -> Vec<Self> {
        let files = lenient::ending_in(".config.toml", home, watch);
        files.iter().filter_map(|(_, path)| lenient::attempt(path, watch, Self::read(path, watch))).collect()
    }

    fn chosen(&self) -> Option<&String> {
        let profile = self.profile.as_ref().and_then(|name| self.profiles.get(name));
        profile.and_then(|profile| profile.model_provider.as_ref()).or(self.model_provider.as_ref())
    }

    fn names(&self, provider: &str) -> bool {
        let mut chosen = self.profiles.values().map(|profile| &profile.model_provider).chain([&self.model_provider]);
        self.model_providers.contains_key(provider) || chosen.any(|chosen| chosen.as_deref() == Some(provider))
    }
}

/// The provider that the person uses in this home, by the best sign that there is.
pub fn provider(home: &Path, watch: &Watch) -> Result<String> {
    if let Some(provider) = Config::main(home, watch)?.chosen() {
        tracing::debug!(provider, "config.toml names the provider");
        return Ok(provider.clone());
    }
    if let Some(provider) = of_newest_thread(home, watch) {
        tracing::debug!(provider, "taking the newest thread's provider");
        return Ok(provider);
    }
    let profiles = Config::of_profiles(home, watch);
    let provider = profiles.iter().find_map(Config::chosen).map_or(DEFAULT, String::as_str);
    tracing::debug!(provider, "taking a profile's provider, or the default");
    Ok(provider.to_owned())
}

/// A copy of a thread stays with its provider, unless the home has none by that name and is set to another.
pub fn for_copy(destination: &Destination, watch: &Watch) -> Result<String> {
    let home = destination.home;
    if let Some(named) = destination.provider {
        return Ok(named.to_owned());
    }
    let Some(own) = destination.source_provider else { return provider(home, watch) };
    let config = Config::main(home, watch)?;
    // The default needs no entry, so only a thread in this home shows that it is used here.
    let is_used_here = (own == DEFAULT && lies_in(home, destination.source_path))
        || config.names(own)
        || Config::of_profiles(home, watch).iter().any(|profile| profile.names(own));
    tracing::debug!(own, is_used_here, "weighing the source's provider");
    match config.chosen() {
        Some(chosen) if !is_used_here => Ok(chosen.clone()),
        _ => Ok(own.to_owned()),
    }
}

fn lies_in(home: &Path, rollout: Option<&Path>) -> bool {
    let real = |folder: &Path| crate::fs::real_path(folder).ok();
    rollout.and_then(files::home_of).and_then(real).is_some_and(|own| Some(own) == real(home))
}

fn of_newest_thread(home: &Path, watch: &Watch) -> Option<String> {
    let mut walk = crate::fs::Walk::default();
    let mut paths = walk.descendants(&home.join(SESSIONS), watch);
    lenient::warn_of(walk, home, watch);
    paths.retain(|path| files::thread_id(path).is_some());
    // A rollout's name starts with its time.
    paths.sort_unstable_by(|first, second| second.file_name().cmp(&first.file_name()));
    paths.iter().take(THREADS_TO_ASK).find_map(|path| {
        lenient::attempt(path, watch, Input::open(path, watch).and_then(|input| head::provider(&input)))?
    })
}
