//! Turns a rule's fixes into edits of records. Every fix passes through here, so this is also where its consequences
//! are handled: emptied messages, invalidated thinking and citations, and the scrub's counts.

use std::ops::Range;

use super::{Counts, Edit, EditBatch, Transcript, removal, staleness};
use crate::conversation::Conversation;
use crate::error::Result;
use crate::jsonl::Draft;
use crate::memory;
use crate::rules::{BlockChange, Fix, Progress, SideFile};

/// One rule's fixes, sorted into edits of records, edits between records, and side files.
#[derive(Default)]
pub struct SortedFixes {
    batch: EditBatch,
    gaps: Vec<(u32, Range<u64>, Vec<u8>)>,
    pub side_files: Vec<SideFile>,
}

/// Sorts one rule's fixes, and records their consequences in `progress` and `counts`.
pub fn prepare(
    conversation: &Conversation,
    fixes: Vec<Fix>,
    is_universal: bool,
    progress: &mut Progress,
    counts: &mut Counts,
) -> SortedFixes {
    memory::claim(fixes.len() * memory::KEPT_PER_ITEM);
    let fixes = removal::resolve(conversation, fixes);
    let stale = &conversation.parts[staleness::first_stale_part(conversation, &fixes)..];
    progress.stale.extend(stale.iter().filter(|part| part.is_real_reply).map(|part| part.record));

    let uncited = &conversation.parts[staleness::first_lost_source(conversation, &fixes)..];
    progress.after_lost_source.extend(uncited.iter().map(|part| part.record));

    let mut sorted =
        SortedFixes { batch: EditBatch { is_universal, ..EditBatch::default() }, ..SortedFixes::default() };
    for fix in fixes {
        let (record, edit) = match fix {
            Fix::Block { part, slot, change } => {
                let part = &conversation.parts[part];
                let media = part.slots[slot - part.first_slot].shape.media();
                let is_image = media.is_some_and(|media| media.is_image);
                if is_image {
                    progress.edited_images.insert(part.record);
                } else if media.is_some() {
                    progress.edited_documents.insert(part.record);
                }
                match change {
                    BlockChange::Relabel(_) | BlockChange::Payload { .. } if is_image => counts.corrected += 1,
                    BlockChange::ToText(_) if is_image => counts.stubbed += 1,
                    BlockChange::Uncache => counts.cache_stripped += 1,
                    _ => {}
                }
                (part.record, Edit::Block { slot, change })
            }
            Fix::Part { part, change } => {
                let part = &conversation.parts[part];
                (part.record, Edit::Part { at: part.item.map_or(0, |(start, _)| start), change })
            }
            Fix::Record { record, change } => (record, Edit::Record(change)),
            Fix::Gap { file, range, with } => {
                sorted.gaps.push((file, range, with));
                continue;
            }
            Fix::Save(file) => {
                sorted.side_files.push(file);
                continue;
            }
        };
        sorted.batch.edits.entry(record).or_default().push(edit);
    }
    sorted
}

impl SortedFixes {
    /// Writes the edits into the draft.
    pub fn commit(mut self, transcript: &mut impl Transcript, draft: &mut Draft) -> Result<()> {
        for (file, range, with) in self.gaps {
            self.batch.gaps.push((file, range.clone()));
            draft.replace_gap(file, range, with);
        }
        transcript.edit(draft, self.batch)
    }
}
