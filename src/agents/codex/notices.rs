//! Builds the notices that explain why Codex would not list or open a thread, or would send only part of its history.

use std::path::Path;

use super::config::Config;
use super::files::{ARCHIVED, Lineage};
use super::record::RolloutLine;
use crate::agents::notice::{Notice, NoticeKind};
use crate::error::Result;
use crate::import::Input;
use crate::import::reader::Head;
use crate::jsonl::Value;

/// Codex has written the provider into every header since this minor version (0.50).
const FIRST_WITH_PROVIDER: u32 = 50;

fn provider_notice(provider: &str, config: &Config) -> Option<Notice> {
    if config.uses(provider) {
        return None;
    }
    Some(if config.knows(provider) {
        NoticeKind::OtherProvider.because(format!(
            "The thread's model provider is \"{provider}\", and Codex lists only the current provider's threads."
        ))
    } else {
        NoticeKind::ProviderGone.because(format!(
            "The thread's model provider \"{provider}\" is not in config.toml, so Codex neither lists nor opens it."
        ))
    })
}

/// Returns whether the header comes from a Codex release that did not save the provider yet.
///
/// Codex assigns the default provider to the threads that exist when it first builds its database. That covers its own
/// old threads, but not a thread that another program writes later.
fn is_older_than_providers(meta: Value) -> bool {
    let version = meta.get("cli_version").text_or_empty();
    let minor = version.strip_prefix("0.").and_then(|rest| rest.split('.').next()?.parse().ok());
    let is_from_codex = meta.get("originator").text().is_none_or(|name| name.starts_with("codex"));
    is_from_codex && minor.is_none_or(|minor: u32| (1..FIRST_WITH_PROVIDER).contains(&minor))
}

/// Facts from the start of a rollout, up to the event that displays its first prompt.
#[derive(Default)]
struct RolloutStart {
    provider: Option<String>,
    needs_provider: bool,
    has_prompt_event: bool,
}

impl RolloutStart {
    fn read(input: &Input) -> Result<Self> {
        let mut start = Self::default();
        input.records(|record| {
            match RolloutLine::new(record) {
                RolloutLine::Meta(meta) if start.provider.is_none() => {
                    start.provider = meta.get("model_provider").non_empty_text();
                    start.needs_provider = !is_older_than_providers(meta);
                }
                RolloutLine::Event(event) => {
                    let [type_, item] = event.pick(["type", "item"]);
                    start.has_prompt_event = type_.is("user_message") || item.get("type").is("UserMessage");
                }
                _ => {}
            }
            !start.has_prompt_event
        })?;
        Ok(start)
    }
}

/// Returns the notices for the rollout at `path`. Without a `config`, the thread's provider cannot be checked.
pub fn collect(path: &Path, input: &Input, head: &Head, config: Option<&Config>) -> Result<Vec<Notice>> {
    let lineage = Lineage::read(input)?;
    let start = RolloutStart::read(input)?;
    let mut notices = Vec::new();
    if lineage.is_incomplete {
        let detail = "The thread's history starts in another thread's file, which is missing or truncated.";
        notices.push(NoticeKind::MissingParent.because(detail));
    }
    if let (Some(config), Some(provider)) = (config, &start.provider) {
        notices.extend(provider_notice(provider, config));
    } else if start.needs_provider && start.provider.is_none() {
        let detail =
            "The thread's header names no model provider, so Codex may record an empty one and fail to open it.";
        notices.push(NoticeKind::NoProvider.because(detail));
    }
    if path.ancestors().any(|folder| folder.ends_with(ARCHIVED)) {
        notices.push(NoticeKind::Archived.because("The thread is archived, so Codex neither lists nor opens it."));
    }
    // A fork inherits its first prompt, and Codex's internal threads are not meant to be listed.
    let needs_prompt = head.is_session && lineage.header.base.is_none() && !lineage.header.is_internal;
    if needs_prompt && (!start.has_prompt_event || head.preview.is_none()) {
        notices.push(
            NoticeKind::NoPrompt.because("The thread has no prompt to display, so Codex's resume picker may hide it."),
        );
    }
    Ok(notices)
}
