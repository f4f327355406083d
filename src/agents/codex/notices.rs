//! Why Codex would not list or open a thread, or would send only a part of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::files::{ARCHIVED, Lineage};
use super::record::RolloutLine;
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::import::reader::Head;
use crate::import::{Input, lenient};
use crate::watch::Watch;

const DEFAULT_PROVIDER: &str = "openai";
/// Codex knows these without an entry in `model_providers`.
const BUILT_IN_PROVIDERS: [&str; 5] = [DEFAULT_PROVIDER, "oss", "ollama", "lmstudio", "amazon-bedrock"];

/// `config.toml`, a profile inside it, or a profile's own `<name>.config.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    model_provider: Option<String>,
    #[expect(clippy::zero_sized_map_values, reason = "it is a table in the file, of which only the keys matter")]
    model_providers: BTreeMap<String, IgnoredAny>,
    profiles: BTreeMap<String, Config>,
}

/// The model providers that a home's settings name.
#[derive(Default)]
pub struct Providers {
    defined: BTreeSet<String>,
    /// Those that Codex starts with, under any profile.
    chosen: BTreeSet<String>,
}

impl Providers {
    /// `None` if the settings are not valid, so that nothing can be said.
    pub fn of(home: &Path, watch: &Watch) -> Option<Self> {
        let read = |path: &Path| toml::from_str::<Config>(&lenient::side_file(path, watch).unwrap_or_default()).ok();
        let mut main = read(&home.join("config.toml"))?;
        main.model_provider.get_or_insert_with(|| DEFAULT_PROVIDER.to_owned());
        let mut providers = Self::default();
        providers.add(main);
        for (_, path) in lenient::ending_in(".config.toml", home, watch) {
            providers.add(read(&path)?);
        }
        Some(providers)
    }

    fn add(&mut self, config: Config) {
        self.defined.extend(config.model_providers.into_keys());
        self.chosen.extend(config.model_provider);
        for profile in config.profiles.into_values() {
            self.add(profile);
        }
    }

    fn notice_for(&self, provider: &str) -> Option<Notice> {
        if self.chosen.contains(provider) {
            return None;
        }
        Some(if self.defined.contains(provider) || BUILT_IN_PROVIDERS.contains(&provider) {
            NoticeKind::OtherProvider.because(format!(
                "Its model provider is \"{provider}\", and Codex lists only the threads of the one in use."
            ))
        } else {
            NoticeKind::ProviderGone.because(format!(
                "Its model provider, \"{provider}\", is not in Codex's config.toml, so Codex neither lists nor opens it."
            ))
        })
    }
}

/// What a rollout says up to the event of its first prompt.
#[derive(Default)]
struct Opening {
    provider: Option<String>,
    has_prompt_event: bool,
}

impl Opening {
    fn of(input: &Input) -> Result<Self> {
        let mut opening = Self::default();
        input.records(|record| {
            match RolloutLine::new(record) {
                RolloutLine::Meta(meta) if opening.provider.is_none() => {
                    opening.provider = meta.get("model_provider").filled_text();
                }
                RolloutLine::Event(event) => {
                    let [type_, item] = event.pick(["type", "item"]);
                    opening.has_prompt_event = type_.is("user_message") || item.get("type").is("UserMessage");
                }
                _ => {}
            }
            !opening.has_prompt_event
        })?;
        Ok(opening)
    }
}

pub fn of(path: &Path, input: &Input, head: &Head, providers: Option<&Providers>) -> Result<Vec<Notice>> {
    let (lineage, opening, mut notices) = (Lineage::of(input)?, Opening::of(input)?, Vec::new());
    if lineage.is_incomplete {
        let detail = "Its history starts in another thread's file, which is gone or cut short.";
        notices.push(NoticeKind::MissingParent.because(detail));
    }
    if let (Some(providers), Some(provider)) = (providers, &opening.provider) {
        notices.extend(providers.notice_for(provider));
    }
    if path.ancestors().any(|folder| folder.ends_with(ARCHIVED)) {
        notices.push(NoticeKind::Archived.because("It is archived, so Codex neither lists nor opens it."));
    }
    // A fork inherits its first prompt, and Codex's own threads are not meant to be listed.
    let needs_prompt = head.is_session && lineage.own.base.is_none() && !lineage.own.is_internal;
    if needs_prompt && (!opening.has_prompt_event || head.preview.is_none()) {
        notices.push(NoticeKind::NoPrompt.because("It has no prompt for Codex's picker to show, so that may hide it."));
    }
    Ok(notices)
}
