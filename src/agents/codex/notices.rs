//! Why Codex would not list or open a thread, or would send only a part of it.

use std::path::Path;

use super::config::Config;
use super::files::{ARCHIVED, Lineage};
use super::record::RolloutLine;
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::import::Input;
use crate::import::reader::Head;
use crate::jsonl::Value;

/// Codex has written the provider into each header since this release of the 0.x series.
const FIRST_WITH_PROVIDER: u32 = 50;

fn of_provider(provider: &str, config: &Config) -> Option<Notice> {
    if config.uses(provider) {
        return None;
    }
    Some(if config.knows(provider) {
        NoticeKind::OtherProvider.because(format!(
            "Its model provider is \"{provider}\", and Codex lists only the threads of the one in use."
        ))
    } else {
        NoticeKind::ProviderGone.because(format!(
            "Its model provider, \"{provider}\", is not in Codex's config.toml, so Codex neither lists nor opens it."
        ))
    })
}

/// Codex gives the default provider to the threads that it finds when it first builds its database. That covers its own
/// old threads, but not one that another program writes later.
fn is_older_than_providers(meta: Value) -> bool {
    let version = meta.get("cli_version").text().unwrap_or_default();
    let minor = version.strip_prefix("0.").and_then(|rest| rest.split('.').next()?.parse().ok());
    let is_codexs = meta.get("originator").text().is_none_or(|name| name.starts_with("codex"));
    is_codexs && minor.is_none_or(|minor: u32| (1..FIRST_WITH_PROVIDER).contains(&minor))
}

/// What a rollout says up to the event of its first prompt.
#[derive(Default)]
struct Opening {
    provider: Option<String>,
    needs_provider: bool,
    has_prompt_event: bool,
}

impl Opening {
    fn of(input: &Input) -> Result<Self> {
        let mut opening = Self::default();
        input.records(|record| {
            match RolloutLine::new(record) {
                RolloutLine::Meta(meta) if opening.provider.is_none() => {
                    opening.provider = meta.get("model_provider").filled_text();
                    opening.needs_provider = !is_older_than_providers(meta);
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

pub fn of(path: &Path, input: &Input, head: &Head, config: Option<&Config>) -> Result<Vec<Notice>> {
    let (lineage, opening, mut notices) = (Lineage::read(input)?, Opening::of(input)?, Vec::new());
    if lineage.is_incomplete {
        let detail = "Its history starts in another thread's file, which is gone or cut short.";
        notices.push(NoticeKind::MissingParent.because(detail));
    }
    if let (Some(config), Some(provider)) = (config, &opening.provider) {
        notices.extend(of_provider(provider, config));
    } else if opening.needs_provider && opening.provider.is_none() {
        let detail =
            "Its header names no model provider, so Codex may file it under an empty name and refuse to open it.";
        notices.push(NoticeKind::NoProvider.because(detail));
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
