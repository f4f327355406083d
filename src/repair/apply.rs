//! The one place where fixes become edits, with all that follows from them: records that are left empty, thinking
//! that goes stale, and the scrub's counts.

use std::ops::Range;

use super::{Counts, Edit, Edits, Transcript, removal, staleness};
use crate::conversation::Conversation;
use crate::error::Result;
use crate::jsonl::Draft;
use crate::rules::{BlockChange, Fix, Progress};
use crate::undo::SideFile;

/// One rule's fixes, sorted by where they fall.
#[derive(Default)]
pub struct SortedFixes {
    edits: Edits,
    gaps: Vec<(u32, Range<u64>, Vec<u8>)>,
    pub side_files: Vec<SideFile>,
}

pub fn prepare(
    conversation: &Conversation,
    fixes: Vec<Fix>,
    progress: &mut Progress,
    counts: &mut Counts,
) -> SortedFixes {
    let fixes = removal::resolve(conversation, fixes);
    let stale = &conversation.parts[staleness::first_stale_part(conversation, &fixes)..];
    progress.stale.extend(stale.iter().filter(|part| part.is_real_reply).map(|part| part.record));

    let mut batch = SortedFixes::default();
    for fix in fixes {
        let (record, edit) = match fix {
            Fix::Block { part, slot, change } => {
                let part = &conversation.parts[part];
                let media = part.slots[slot - part.first_slot as usize].shape.media();
                match media.map(|media| media.is_image) {
                    Some(true) => drop(progress.edited_pictures.insert(part.record)),
                    Some(false) => drop(progress.edited_documents.insert(part.record)),
                    None => {}
                }
                match change {
                    BlockChange::Relabel(_) => counts.corrected += 1,
                    BlockChange::ToText(_) if media.is_some_and(|media| media.is_image) => counts.stubbed += 1,
                    BlockChange::Uncache => counts.cache_stripped += 1,
                    _ => {}
                }
                (part.record, Edit::Block { slot, change })
            }
            Fix::Part { part, change } => {
                let part = &conversation.parts[part];
                let first = part.first_slot as usize;
                (part.record, Edit::Part { slots: first..first + part.slots.len(), change })
            }
            Fix::Record { record, change } => (record, Edit::Record(change)),
            Fix::Gap { file, range, with } => {
                batch.gaps.push((file, range, with));
                continue;
            }
            Fix::Save(file) => {
                batch.side_files.push(file);
                continue;
            }
        };
        batch.edits.entry(record).or_default().push(edit);
    }
    batch
}

impl SortedFixes {
    pub fn commit(mut self, transcript: &mut impl Transcript, draft: &mut Draft) -> Result<()> {
        let ranges: Vec<_> = self.gaps.iter().map(|(file, range, _)| (*file, range.clone())).collect();
        for (file, range, with) in self.gaps {
            draft.replace_gap(file, range, with);
        }
        transcript.add_consequences(&mut self.edits);
        transcript.forget_gaps(&ranges);
        transcript.edit(draft, self.edits)
    }
}
