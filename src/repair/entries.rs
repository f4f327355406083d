//! Repairs a transcript that is held in memory: the entries of a session store.

use serde::Serialize;

use super::plan::Plan;
use super::survey::survey;
use super::{Finding, Options};
use crate::error::Result;
use crate::jsonl::{self, Source};
use crate::watch::Watch;

#[derive(Debug, Serialize)]
pub struct Healed {
    /// Each line that changes, counted from 1, with its new JSON; nothing where it is removed.
    pub lines: Vec<(u32, Option<String>)>,
    pub findings: Vec<Finding>,
}

/// `text` has one entry on each line.
///
/// # Errors
/// When an entry or an image is past one of our own limits.
pub fn heal(text: &[u8], options: &Options, watch: &Watch) -> Result<Healed> {
    let source = Source::memory(text, watch);
    let plan = Plan::make(source, survey(source, options)?, options)?;
    let mut lines = Vec::new();
    for (&record, edit) in &plan.edits.records {
        let entry = plan.entry(record);
        if edit.is_removed {
            lines.push((entry.line, None));
            continue;
        }
        let json = jsonl::apply(&source.read(entry.range())?, &edit.splices(source, &plan.outline.entries, entry)?);
        lines.push((entry.line, Some(String::from_utf8_lossy(&json).into_owned())));
    }
    Ok(Healed { lines, findings: plan.findings()? })
}

/// The whole text as a rewrite would leave it.
#[cfg(any(test, feature = "fuzzing"))]
pub fn repair_in_memory(text: &[u8], options: &Options, watch: &Watch) -> Result<(Vec<u8>, super::Report)> {
    let source = Source::memory(text, watch);
    let plan = Plan::make(source, survey(source, options)?, options)?;
    let (mut repaired, mut copied) = (Vec::new(), 0);
    plan.edits.render(source, &plan.outline.entries, |range, with| {
        source.append_to(&mut repaired, std::mem::replace(&mut copied, range.end)..range.start)?;
        repaired.extend(with.bytes());
        Ok(())
    })?;
    source.append_to(&mut repaired, copied..source.len)?;
    Ok((repaired, super::Report { counts: plan.counts, findings: plan.findings()? }))
}
