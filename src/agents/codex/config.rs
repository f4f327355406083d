//! Reads the settings in a Codex home: `config.toml`, and each `<name>.config.toml` that `codex --profile` can select.

use std::collections::BTreeMap;
use std::iter;
use std::path::Path;

use serde::Deserialize;

use super::truncation::Budget;
use crate::error::{Error, Result};
use crate::import::lenient;
use crate::job::JobContext;

pub const DEFAULT_PROVIDER: &str = "openai";
/// Codex accepts these providers without an entry in `model_providers`.
const BUILT_IN_PROVIDERS: [&str; 5] = [DEFAULT_PROVIDER, "oss", "ollama", "lmstudio", "amazon-bedrock"];
pub const DEFAULT_UNLOAD_SECONDS: u32 = 60;

/// The settings in one config file, or in one `[profiles.<name>]` table of that file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigTable {
    model: Option<String>,
    model_provider: Option<String>,
    model_providers: toml::Table,
    profile: Option<String>,
    profiles: BTreeMap<String, ConfigTable>,
    tool_output_token_limit: Option<usize>,
    thread_unload_delay_secs: Option<u32>,
}

impl ConfigTable {
    /// Parses the config file at `path`. A missing file counts as an empty one.
    fn read(path: &Path, job: &JobContext) -> Result<Self> {
        let text = match lenient::read_side_file(path, job) {
            Err(error) if error.is_missing() => String::new(),
            Err(Error::Io { source, .. }) => return Err(Error::at(path, source)),
            text => text?,
        };
        // Only the line's number is reported: the parser's message quotes the line, which may hold an API key.
        toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| text.floor_char_boundary(span.start));
            Error::BadConfig { path: path.to_owned(), line: text[..offset].split('\n').count() }
        })
    }
}

/// The settings from all config files in a Codex home.
pub struct Config {
    main: ConfigTable,
    profile_files: Vec<ConfigTable>,
}

impl Config {
    /// Reads the config files in `home`. An unreadable profile file is skipped with a warning, because Codex does not
    /// need it unless that profile is selected.
    pub fn read(home: &Path, job: &JobContext) -> Result<Self> {
        let main = ConfigTable::read(&home.join("config.toml"), job)?;
        let files = lenient::ending_in(".config.toml", home, job);
        let profiles = files.iter().filter_map(|(_, path)| lenient::attempt(path, job, ConfigTable::read(path, job)));
        Ok(Self { main, profile_files: profiles.collect() })
    }

    /// Returns the tables that apply when `codex` runs without flags, highest priority first.
    fn in_effect(&self) -> impl Iterator<Item = &ConfigTable> {
        let profile = self.main.profile.as_ref().and_then(|name| self.main.profiles.get(name));
        profile.into_iter().chain([&self.main])
    }

    fn all(&self) -> impl Iterator<Item = &ConfigTable> {
        iter::once(&self.main).chain(self.main.profiles.values()).chain(&self.profile_files)
    }

    /// Returns the model for new threads, if the config sets one.
    pub fn model(&self) -> Option<&str> {
        self.in_effect().find_map(|settings| settings.model.as_deref())
    }

    /// Returns the provider for new threads, if the config sets one.
    pub fn chosen_provider(&self) -> Option<&str> {
        self.in_effect().find_map(|settings| settings.model_provider.as_deref())
    }

    pub fn provider(&self) -> &str {
        self.chosen_provider().unwrap_or(DEFAULT_PROVIDER)
    }

    /// Returns whether this provider is selected, either by default or in any profile.
    pub fn uses(&self, provider: &str) -> bool {
        self.provider() == provider || self.all().any(|settings| settings.model_provider.as_deref() == Some(provider))
    }

    pub fn defines(&self, provider: &str) -> bool {
        self.all().any(|settings| settings.model_providers.contains_key(provider))
    }

    /// Returns whether Codex can open a thread that was saved with this provider.
    pub fn knows(&self, provider: &str) -> bool {
        self.defines(provider) || BUILT_IN_PROVIDERS.contains(&provider)
    }

    /// Returns how much of a tool output Codex sends, if the config overrides the model's own limit.
    pub fn output_budget(&self) -> Option<Budget> {
        self.in_effect().find_map(|settings| settings.tool_output_token_limit).map(Budget::from_tokens)
    }

    /// Returns how long Codex's daemon keeps a thread open after its last client has disconnected.
    pub fn unload_seconds(&self) -> u32 {
        self.main.thread_unload_delay_secs.unwrap_or(DEFAULT_UNLOAD_SECONDS)
    }
}
