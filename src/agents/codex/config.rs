//! Reads the settings in a Codex home: `config.toml`, and each `<name>.config.toml`, which `--profile` chooses.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::iter;
use std::path::Path;

use serde::Deserialize;

use super::truncation::Budget;
use crate::error::{Error, Result};
use crate::import::lenient;
use crate::job::JobContext;

pub const DEFAULT_PROVIDER: &str = "openai";
/// Codex knows these without an entry in `model_providers`.
const BUILT_IN_PROVIDERS: [&str; 5] = [DEFAULT_PROVIDER, "oss", "ollama", "lmstudio", "amazon-bedrock"];
pub const DEFAULT_UNLOAD_SECONDS: u32 = 60;

/// One file's settings, or those of a profile inside it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    model: Option<String>,
    model_provider: Option<String>,
    model_providers: toml::Table,
    profile: Option<String>,
    profiles: BTreeMap<String, Settings>,
    tool_output_token_limit: Option<usize>,
    thread_unload_delay_secs: Option<u32>,
}

impl Settings {
    /// A missing file counts as an empty one.
    fn read(path: &Path, job: &JobContext) -> Result<Self> {
        let text = match lenient::read_side_file(path, job) {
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
}

pub struct Config {
    main: Settings,
    profile_files: Vec<Settings>,
}

impl Config {
    /// A profile's file that cannot be read is skipped with a warning, since plain `codex` does not need it.
    pub fn read(home: &Path, job: &JobContext) -> Result<Self> {
        let main = Settings::read(&home.join("config.toml"), job)?;
        let files = lenient::ending_in(".config.toml", home, job);
        let read = |(_, path): &(String, std::path::PathBuf)| lenient::attempt(path, job, Settings::read(path, job));
        Ok(Self { main, profile_files: files.iter().filter_map(read).collect() })
    }

    /// The settings that `codex` uses when it is given no flags. The first one that has a value decides.
    fn in_effect(&self) -> impl Iterator<Item = &Settings> {
        let profile = self.main.profile.as_ref().and_then(|name| self.main.profiles.get(name));
        profile.into_iter().chain([&self.main])
    }

    fn all(&self) -> impl Iterator<Item = &Settings> {
        iter::once(&self.main).chain(self.main.profiles.values()).chain(&self.profile_files)
    }

    /// The model of a new thread, unless that is left to Codex.
    pub fn model(&self) -> Option<&str> {
        self.in_effect().find_map(|settings| settings.model.as_deref())
    }

    /// The provider of a new thread, unless that is left to Codex.
    pub fn chosen_provider(&self) -> Option<&str> {
        self.in_effect().find_map(|settings| settings.model_provider.as_deref())
    }

    pub fn provider(&self) -> &str {
        self.chosen_provider().unwrap_or(DEFAULT_PROVIDER)
    }

    /// Whether Codex starts with this provider, either by default or under some profile.
    pub fn uses(&self, provider: &str) -> bool {
        self.provider() == provider || self.all().any(|settings| settings.model_provider.as_deref() == Some(provider))
    }

    pub fn defines(&self, provider: &str) -> bool {
        self.all().any(|settings| settings.model_providers.contains_key(provider))
    }

    /// Whether Codex can open a thread that is saved under this provider.
    pub fn knows(&self, provider: &str) -> bool {
        self.defines(provider) || BUILT_IN_PROVIDERS.contains(&provider)
    }

    /// How much of an output Codex sends, if the settings override the model's own policy.
    pub fn output_budget(&self) -> Option<Budget> {
        self.in_effect().find_map(|settings| settings.tool_output_token_limit).map(Budget::of_tokens)
    }

    /// How long the daemon keeps a thread after its last client has left.
    pub fn unload_seconds(&self) -> u32 {
        self.main.thread_unload_delay_secs.unwrap_or(DEFAULT_UNLOAD_SECONDS)
    }
}
