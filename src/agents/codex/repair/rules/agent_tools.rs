//! The rule about the version of Codex's multi-agent tools. A thread keeps the version that it started with.

use super::Codex;
use crate::agents::codex::repair::outline::OutlineKind;
use crate::api_error::{ApiError, Cause};
use crate::rules::{Finding, Findings, OwnRule, RecordChange, RuleContext, RuleName};

/// The tools that version 2 adds or changes, and the namespace that holds them.
const NAMES: [&str; 7] =
    ["spawn_agent", "followup_task", "send_message", "wait_agent", "list_agents", "interrupt_agent", "collaboration"];

/// Finds a thread that is pinned to version 2 of the tools, after the API has rejected one of them with `Invalid Value:
/// 'tools'`. Some models do not accept them, and turning the feature off in config.toml does not affect existing
/// threads. The fix pins the thread to version 1.
pub const RULE: OwnRule<Codex> = OwnRule::new(RuleName::MultiAgentVersion, &[Cause::Elsewhere], check).universal();

fn check(codex: &Codex, context: &RuleContext) -> Findings {
    let is_about_tools = |error: &ApiError| error.ids().any(|word| NAMES.contains(&word));
    if !context.active_errors(Cause::Elsewhere).any(is_about_tools) {
        return Ok(Vec::new());
    }
    // Codex uses the version in the header if there is one, and otherwise that of the last turn that names one.
    let own = codex.outline.records.iter().enumerate().filter(|(_, record)| record.extent.file == 0);
    let headers = own.clone().filter(|(_, record)| record.kind == OutlineKind::Header);
    let turns = own.filter(|(_, record)| matches!(record.kind, OutlineKind::Context { .. }));
    for (index, _) in headers.rev().chain(turns.rev()) {
        let version = codex.outline.read(context.draft, index, |record| {
            let version = record.get("payload").get("multi_agent_version");
            version.text().map(|name| (name, version.span()))
        })?;
        let Some((name, span)) = version else { continue };
        if name != "v2" {
            break;
        }
        let fault = "the thread is pinned to version 2 of the multi-agent tools, which the API has rejected";
        let change = RecordChange::Rewrite { span, with: br#""v1""#.to_vec() };
        return Ok(vec![Finding::for_record(index, fault, "pins it to version 1", change)]);
    }
    Ok(Vec::new())
}
