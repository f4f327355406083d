//! The rules about a rollout's lines: what crashes leave, and what a client needs at the end to append to it.
//! Codex copes with a last line that is torn or has no newline.

use super::CodexTranscript as Codex;
use super::edit::empty_record;
use super::outline::Damage;
use crate::jsonl::{Draft, Fault};
use crate::rules::{Case, Finding, Findings, Fix, RecordChange, Site};

/// Writes spaces over all but the intact records of each such line, and a newline between those.
pub fn mend(codex: &Codex, fault: Fault) -> Vec<Finding> {
    let finding = |damage: &Damage| {
        let blank = |range: std::ops::Range<u64>, ends_line: bool| {
            crate::memory::require((range.end - range.start) as usize * 2);
            let mut with = vec![b' '; (range.end - range.start) as usize];
            with.last_mut().filter(|_| ends_line).into_iter().for_each(|last| *last = b'\n');
            Fix::Gap { file: damage.file, range, with }
        };
        let (mut fixes, mut start, mut previous) = (Vec::new(), damage.range.start, None);
        for record in damage.records.clone() {
            let extent = codex.outline.records[record].extent;
            match previous {
                Some((record, len)) if start == extent.offset => {
                    fixes.push(Fix::Record {
                        record,
                        change: RecordChange::Rewrite { span: len..len, with: "\n".into() },
                    });
                }
                _ if start < extent.offset => fixes.push(blank(start..extent.offset, previous.is_some())),
                _ => {}
            }
            (start, previous) = (extent.offset + u64::from(extent.len), Some((record, extent.len)));
        }
        fixes.push(blank(start..damage.range.end, false));
        // Ends the line, so that the next turn starts its own, and an undo can restore the damage without harming it.
        if !damage.has_newline {
            fixes.push(Fix::Gap { file: damage.file, range: damage.range.end..damage.range.end, with: "\n".into() });
        }
        let (fault, cure) = match fault {
            Fault::Torn if damage.records.is_empty() => ("a line is not a whole record", "blanks it"),
            Fault::Torn => ("a torn fragment is joined to a record", "blanks the fragment"),
            Fault::Joined => ("records share a line", "gives each its own"),
            Fault::Nul => ("a line holds a run of NUL bytes", "blanks them"),
        };
        Finding::new(Site::Line { file: damage.file, line: damage.line }, fault, cure, fixes)
    };
    codex.outline.damage.iter().filter(|damage| damage.fault == fault).map(finding).collect()
}

/// Older clients refuse to open a file that has even one byte of invalid UTF-8.
pub fn invalid_utf8(codex: &Codex, case: &Case) -> Findings {
    let mut findings = Vec::new();
    for (index, record) in codex.outline.records.iter().enumerate().filter(|(_, record)| !record.is_utf8) {
        let (json, mut fixes, mut at) =
            (case.conversation.draft.read(record.extent, 0..record.extent.len)?, Vec::new(), 0);
        for chunk in json.utf8_chunks() {
            let span = at + chunk.valid().len() as u32..at + (chunk.valid().len() + chunk.invalid().len()) as u32;
            at = span.end;
            let change = RecordChange::Rewrite { with: vec![b'?'; span.len()], span };
            fixes.extend((!chunk.invalid().is_empty()).then_some(Fix::Record { record: index, change }));
        }
        findings.push(Finding::new(
            Site::Record(index),
            "a record holds bytes that are not UTF-8",
            "puts question marks in their place",
            fixes,
        ));
    }
    Ok(findings)
}

/// An older client appends records without ordinals to a newer client's rollout. The newer then refuses the file.
pub fn last_ordinal(codex: &Codex, draft: &Draft) -> Vec<Finding> {
    let (ends, len) = (&codex.outline.ends, draft.sources[0].len);
    let finding = |highest: u64| {
        let record = empty_record(&format!("{:.3}", jiff::Timestamp::now()), highest.saturating_add(1));
        let with =
            format!("{}{record}\n", if ends.has_final_newline || draft.appended_len() > 0 { "" } else { "\n" }).into();
        let (fault, cure) = ("the last record has no ordinal", "adds an empty record that has one");
        Finding::new(
            Site::Line { file: 0, line: ends.lines },
            fault,
            cure,
            vec![Fix::Gap { file: 0, range: len..len, with }],
        )
    };
    let is_refused = ends.is_paginated && !ends.last_has_ordinal && draft.appended_len() <= 1;
    ends.highest_ordinal.filter(|_| is_refused).map(finding).into_iter().collect()
}
