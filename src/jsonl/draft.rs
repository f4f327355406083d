//! Files with edits that have not been written yet. Reading shows them as they will be, and memory follows the new
//! bytes alone.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Source, Span, Splice};
use crate::error::Result;
use crate::memory;

/// Where a record lies.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Among the draft's sources.
    pub file: u32,
    /// In the file as it is, like `line`.
    pub offset: u64,
    pub line: u32,
    /// With the edits so far.
    pub len: u32,
}

/// Ranges of a file in order, each with the bytes that take its place.
pub type Replacements = Vec<(Range<u64>, Vec<u8>)>;

#[derive(Clone)]
enum Stretch {
    /// Relative to the record as it is in the file.
    Old(Span),
    New(Vec<u8>),
}

impl Stretch {
    fn len(&self) -> u32 {
        match self {
            Self::Old(span) => span.end - span.start,
            Self::New(bytes) => bytes.len() as u32,
        }
    }

    fn slice(&self, span: Span) -> Self {
        match self {
            Self::Old(old) => Self::Old(old.start + span.start..old.start + span.end),
            Self::New(bytes) => Self::New(super::slice(bytes, &span).to_vec()),
        }
    }
}

/// An edited record.
#[derive(Clone)]
struct Patch {
    old_len: u32,
    /// Each with where it starts in the edited record. None is empty.
    stretches: Vec<(u32, Stretch)>,
}

impl Patch {
    fn len(&self) -> u32 {
        self.stretches.last().map_or(0, |(start, stretch)| start + stretch.len())
    }

    fn push(&mut self, stretch: Stretch) {
        if stretch.len() > 0 {
            self.stretches.push((self.len(), stretch));
        }
    }

    fn slice(&self, span: Span) -> impl Iterator<Item = Stretch> {
        let first = self.stretches.partition_point(|(start, stretch)| start + stretch.len() <= span.start);
        let overlapping = self.stretches[first..].iter().take_while(move |(start, _)| *start < span.end);
        overlapping.map(move |(start, stretch)| {
            stretch.slice(span.start.saturating_sub(*start)..stretch.len().min(span.end - start))
        })
    }
}

pub struct Draft<'a> {
    pub sources: Vec<Source<'a>>,
    /// A shorter record is padded with spaces, so that no other moves.
    pub keeps_offsets: bool,
    /// By file and offset.
    patches: BTreeMap<(u32, u64), Patch>,
    /// Replacements outside any record, each with its file.
    gaps: Vec<(u32, Range<u64>, Vec<u8>)>,
}

/// The edits of records at some moment.
pub struct Checkpoint(BTreeMap<(u32, u64), Patch>);

impl<'a> Draft<'a> {
    pub fn new(sources: Vec<Source<'a>>, keeps_offsets: bool) -> Self {
        Self { sources, keeps_offsets, patches: BTreeMap::new(), gaps: Vec::new() }
    }

    pub fn read(&self, record: Extent, span: Span) -> Result<Vec<u8>> {
        let source = self.sources[record.file as usize];
        let in_file = |span: Span| record.offset + u64::from(span.start)..record.offset + u64::from(span.end);
        let Some(patch) = self.patches.get(&(record.file, record.offset)) else { return source.read(in_file(span)) };
        let mut bytes = Vec::new();
        for stretch in patch.slice(span) {
            match stretch {
                Stretch::Old(old) => source.append_to(&mut bytes, in_file(old))?,
                Stretch::New(new) => bytes.extend(new),
            }
        }
        Ok(bytes)
    }

    /// How long the record is in the file.
    pub fn old_len(&self, record: Extent) -> u32 {
        self.patches.get(&(record.file, record.offset)).map_or(record.len, |patch| patch.old_len)
    }

    /// `splices` are in order, and relative to the record with the edits so far.
    pub fn splice(&mut self, record: Extent, splices: Vec<Splice>) {
        let key = (record.file, record.offset);
        let untouched = || Patch { old_len: record.len, stretches: vec![(0, Stretch::Old(0..record.len))] };
        let before = self.patches.remove(&key).unwrap_or_else(untouched);
        let (mut after, mut copied) = (Patch { old_len: before.old_len, stretches: Vec::new() }, 0);
        for Splice { span, with } in splices {
            before.slice(copied..span.start).for_each(|stretch| after.push(stretch));
            after.push(Stretch::New(with));
            copied = span.end;
        }
        before.slice(copied..before.len()).for_each(|stretch| after.push(stretch));
        self.patches.insert(key, after);
    }

    /// `with_newline`: the record has its line to itself, and that goes too.
    pub fn remove(&mut self, record: Extent, with_newline: bool) {
        let old_len = self.old_len(record) + u32::from(with_newline && !self.keeps_offsets);
        self.patches.insert((record.file, record.offset), Patch { old_len, stretches: Vec::new() });
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let is_new = |(_, stretch): &&(u32, Stretch)| matches!(stretch, Stretch::New(_));
        let new = self.patches.values().flat_map(|patch| &patch.stretches).filter(is_new);
        memory::claim(new.map(|(_, stretch)| stretch.len() as usize).sum());
        Checkpoint(self.patches.clone())
    }

    /// Takes back the edits of records that were made after `checkpoint`.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.patches = checkpoint.0;
    }

    pub fn replace_gap(&mut self, file: u32, range: Range<u64>, with: Vec<u8>) {
        self.gaps.push((file, range, with));
    }

    /// What has been added at the end of the first file.
    pub fn appended(&self) -> Vec<u8> {
        let at_end = self.gaps.iter().filter(|(file, range, _)| *file == 0 && range.start == self.sources[0].len);
        at_end.flat_map(|(_, _, with)| with).copied().collect()
    }

    pub fn has_edits_in(&self, file: u32) -> bool {
        self.patches.range((file, 0)..(file + 1, 0)).next().is_some() || self.gaps.iter().any(|(of, ..)| *of == file)
    }

    /// Whether the first file's first bytes have been replaced.
    pub fn has_new_start(&self) -> bool {
        self.gaps.iter().any(|(file, range, _)| *file == 0 && range.start == 0)
    }

    /// For each file.
    pub fn into_replacements(self) -> Result<Vec<Replacements>> {
        let mut files: Vec<Replacements> = self.sources.iter().map(|_| Vec::new()).collect();
        for (&(file, offset), patch) in &self.patches {
            let record = Extent { file, offset, line: 0, len: patch.len() };
            if self.keeps_offsets {
                let padded = pad(self.read(record, 0..record.len)?, patch.old_len as usize);
                files[file as usize].push((offset..offset + u64::from(patch.old_len), padded));
            } else {
                files[file as usize].extend(differences(offset, patch));
            }
        }
        for (file, range, with) in self.gaps {
            files[file as usize].push((range, with));
        }
        for replacements in &mut files {
            replacements.retain(|(range, with)| !range.is_empty() || !with.is_empty());
            replacements.sort_by_key(|(range, _)| (range.start, range.end));
        }
        Ok(files)
    }
}

/// The spaces go before a line ending, so that the next line starts where it did.
fn pad(mut record: Vec<u8>, len: usize) -> Vec<u8> {
    assert!(record.len() <= len, "an edit would move the bytes after it");
    let ending = record.pop_if(|last| matches!(last, b'\n' | b'\r'));
    record.resize(len - usize::from(ending.is_some()), b' ');
    record.extend(ending);
    record
}

/// What stands between the old stretches, which are always in their old order.
fn differences(offset: u64, patch: &Patch) -> Replacements {
    let (mut replacements, mut with, mut kept_until) = (Vec::new(), Vec::new(), 0);
    let end = Stretch::Old(patch.old_len..patch.old_len);
    for stretch in patch.stretches.iter().map(|(_, stretch)| stretch).chain([&end]) {
        match stretch {
            Stretch::New(bytes) => with.extend(bytes),
            Stretch::Old(old) => {
                let range = offset + u64::from(kept_until)..offset + u64::from(old.start);
                replacements.push((range, std::mem::take(&mut with)));
                kept_until = old.end;
            }
        }
    }
    replacements
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::job::JobContext;

    proptest! {
        #![proptest_config(crate::invariants::seeded(500))]

        #[test]
        fn edits_of_edits_come_to_the_same_as_making_each(edits in vec((0..30u32, 0..6u32, 0..5usize), 0..8)) {
            let (file, job) = (b"..abcdefghijklmnopqrst\n", JobContext::default());
            let mut draft = Draft::new(vec![Source::memory(file, &job)], false);
            let mut expected = file[2..22].to_vec();
            for (number, (start, len, new_len)) in edits.into_iter().enumerate() {
                let record = Extent { file: 0, offset: 2, line: 1, len: expected.len() as u32 };
                let span = start.min(record.len)..(start + len).min(record.len);
                let with = vec![b'0' + number as u8; new_len];
                expected.splice(span.start as usize..span.end as usize, with.clone());
                draft.splice(record, vec![Splice { span, with }]);
                prop_assert_eq!(&draft.read(record, 0..expected.len() as u32).unwrap(), &expected);
            }
            let mut written = file.to_vec();
            for (range, with) in draft.into_replacements().unwrap().remove(0).into_iter().rev() {
                written.splice(range.start as usize..range.end as usize, with);
            }
            prop_assert_eq!(written, [b"..", &expected[..], b"\n"].concat());
        }
    }
}
