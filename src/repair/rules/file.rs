//! What crashes do to the file itself. Clients skip a line that they cannot parse, and with it all before it.

use crate::agents::claude::Damage;
use crate::error::Result;
use crate::jsonl::Fault;
use crate::repair::plan::Plan;

pub fn torn_line(plan: &mut Plan) -> Result<()> {
    mend(plan, Fault::Torn, |damage| match damage.records.len() {
        0 => "removed a line that is not a whole record",
        _ => "removed a torn fragment and kept the record that was joined to it",
    })
}

pub fn joined_lines(plan: &mut Plan) -> Result<()> {
    mend(plan, Fault::Joined, |_| "put records that shared a line on lines of their own")
}

pub fn nul_bytes(plan: &mut Plan) -> Result<()> {
    mend(plan, Fault::Nul, |_| "removed a run of NUL bytes")
}

/// Leaves the intact records of each such line, one to a line, and nothing else.
fn mend(plan: &mut Plan, fault: Fault, describe: fn(&Damage) -> &'static str) -> Result<()> {
    let damaged: Vec<_> = plan.outline.damage.extract_if(.., |damage| damage.fault == fault).collect();
    for damage in damaged {
        plan.report_line(damage.line, describe(&damage));
        let (mut start, mut separator) = (damage.range.start, "");
        for record in &damage.records {
            plan.edits.gaps.push((start..damage.range.start + u64::from(record.start), separator));
            (start, separator) = (damage.range.start + u64::from(record.end), "\n");
        }
        plan.edits.gaps.push((start..damage.range.end, separator));
        if !damage.has_newline {
            plan.outline.open_tail = None;
        }
    }
    plan.source.watch.step()
}

/// Older clients append straight onto the last line, which tears both.
pub fn final_newline(plan: &mut Plan) -> Result<()> {
    if let Some((line, _)) = plan.outline.open_tail.take() {
        plan.edits.gaps.push((plan.source.len..plan.source.len, "\n"));
        plan.report_line(line, "added the newline that the last line lacked");
    }
    Ok(())
}
