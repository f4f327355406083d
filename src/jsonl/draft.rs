//! Holds edits to files that have not been written yet. Reading from a draft returns the edited bytes. Only the new
//! bytes are kept in memory, and unchanged bytes are read from the file.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Parser, Source, Span, Splice, Value};
use crate::error::{Error, Result};
use crate::memory;

/// The position and length of a record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// The index of the record's file among the draft's sources.
    pub file: u32,
    /// The record's offset in the unedited file. `line` also refers to the unedited file.
    pub offset: u64,
    pub line: u32,
    /// The record's length with the edits so far.
    pub len: u32,
}

/// Byte ranges of a file, in order, each with the bytes that replace it.
pub type Replacements = Vec<(Range<u64>, Vec<u8>)>;

/// One segment of an edited record.
#[derive(Clone)]
enum Segment {
    /// Unchanged bytes. The span is relative to the start of the unedited record.
    Old(Span),
    New(Vec<u8>),
}

impl Segment {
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
    /// The segments of the record, each with its offset in the edited record. No segment is empty.
    segments: Vec<(u32, Segment)>,
}

impl Patch {
    fn len(&self) -> u32 {
        self.segments.last().map_or(0, |(start, segment)| start + segment.len())
    }

    fn push(&mut self, segment: Segment) {
        if segment.len() > 0 {
            self.segments.push((self.len(), segment));
        }
    }

    fn slice(&self, span: Span) -> impl Iterator<Item = Segment> {
        let first = self.segments.partition_point(|(start, segment)| start + segment.len() <= span.start);
        let overlapping = self.segments[first..].iter().take_while(move |(start, _)| *start < span.end);
        overlapping.map(move |(start, segment)| {
            segment.slice(span.start.saturating_sub(*start)..segment.len().min(span.end - start))
        })
    }
}

pub struct Draft<'a> {
    pub sources: Vec<Source<'a>>,
    /// If true, a record that has become shorter is padded with spaces, so that no later record moves.
    pub keeps_offsets: bool,
    /// The edited records, keyed by file index and offset.
    patches: BTreeMap<(u32, u64), Patch>,
    /// Replacements of bytes outside any record, each with its file index.
    gaps: Vec<(u32, Range<u64>, Vec<u8>)>,
}

/// A snapshot of the edits to records, which `Draft::restore` can return to.
pub struct Checkpoint(BTreeMap<(u32, u64), Patch>);

impl<'a> Draft<'a> {
    pub fn new(sources: Vec<Source<'a>>, keeps_offsets: bool) -> Self {
        Self { sources, keeps_offsets, patches: BTreeMap::new(), gaps: Vec::new() }
    }

    /// Returns the bytes in `span` of the record, with the edits so far.
    pub fn read(&self, record: Extent, span: Span) -> Result<Vec<u8>> {
        let source = self.sources[record.file as usize];
        let in_file = |span| super::in_file(record.offset, &span);
        let Some(patch) = self.patches.get(&(record.file, record.offset)) else { return source.read(in_file(span)) };
        let mut bytes = Vec::new();
        for segment in patch.slice(span) {
            match segment {
                Segment::Old(old) => source.append_to(&mut bytes, in_file(old))?,
                Segment::New(new) => bytes.extend(new),
            }
        }
        Ok(bytes)
    }

    /// Returns the whole record, with the edits so far.
    pub fn read_record(&self, record: Extent) -> Result<Vec<u8>> {
        self.read(record, 0..record.len)
    }

    /// Parses the JSON in `span` of the record, and passes it to `take`.
    pub fn parse<T>(&self, record: Extent, span: Span, take: impl FnOnce(Value) -> T) -> Result<T> {
        Parser::default().parse(&self.read(record, span)?).map(take).ok_or(Error::FileChanged)
    }

    pub fn parse_record<T>(&self, record: Extent, take: impl FnOnce(Value) -> T) -> Result<T> {
        self.parse(record, 0..record.len, take)
    }

    /// Returns the record's length in the unedited file.
    pub fn old_len(&self, record: Extent) -> u32 {
        self.patches.get(&(record.file, record.offset)).map_or(record.len, |patch| patch.old_len)
    }

    /// Edits a record. `splices` must be in order, and their spans refer to the record with the edits so far.
    pub fn splice(&mut self, record: Extent, splices: Vec<Splice>) {
        let key = (record.file, record.offset);
        let untouched = || Patch { old_len: record.len, segments: vec![(0, Segment::Old(0..record.len))] };
        let before = self.patches.remove(&key).unwrap_or_else(untouched);
        let mut after = Patch { old_len: before.old_len, segments: Vec::new() };
        let mut copied = 0;
        for Splice { span, with } in splices {
            before.slice(copied..span.start).for_each(|segment| after.push(segment));
            after.push(Segment::New(with));
            copied = span.end;
        }
        before.slice(copied..before.len()).for_each(|segment| after.push(segment));
        self.patches.insert(key, after);
    }

    /// Removes a record. Set `with_newline` if the record is alone on its line, to remove the line as well.
    pub fn remove(&mut self, record: Extent, with_newline: bool) {
        let old_len = self.old_len(record) + u32::from(with_newline && !self.keeps_offsets);
        self.patches.insert((record.file, record.offset), Patch { old_len, segments: Vec::new() });
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let is_new = |(_, segment): &&(u32, Segment)| matches!(segment, Segment::New(_));
        let new = self.patches.values().flat_map(|patch| &patch.segments).filter(is_new);
        memory::claim(new.map(|(_, segment)| segment.len() as usize).sum());
        Checkpoint(self.patches.clone())
    }

    /// Discards the edits to records that were made after `checkpoint`.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.patches = checkpoint.0;
    }

    pub fn replace_gap(&mut self, file: u32, range: Range<u64>, with: Vec<u8>) {
        self.gaps.push((file, range, with));
    }

    /// Returns the bytes that have been appended to the first file.
    pub fn appended(&self) -> Vec<u8> {
        let at_end = self.gaps.iter().filter(|(file, range, _)| *file == 0 && range.start == self.sources[0].len);
        at_end.flat_map(|(_, _, with)| with).copied().collect()
    }

    pub fn has_edits_in(&self, file: u32) -> bool {
        self.patches.range((file, 0)..(file + 1, 0)).next().is_some()
            || self.gaps.iter().any(|(gap_file, ..)| *gap_file == file)
    }

    /// Returns whether the bytes at the start of the first file have been replaced.
    pub fn has_new_start(&self) -> bool {
        self.gaps.iter().any(|(file, range, _)| *file == 0 && range.start == 0)
    }

    /// Returns the replacements for each file, in the order of `sources`.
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

/// Pads `record` with spaces to `len` bytes. The spaces go before a line ending, so that the next line starts at the
/// same offset as before.
fn pad(mut record: Vec<u8>, len: usize) -> Vec<u8> {
    assert!(record.len() <= len, "an edit would move the bytes after it");
    let ending = record.pop_if(|last| matches!(last, b'\n' | b'\r'));
    record.resize(len - usize::from(ending.is_some()), b' ');
    record.extend(ending);
    record
}

/// Returns a replacement for each gap between the unchanged segments of the record at `offset`. This relies on edits
/// never reordering those segments.
fn differences(offset: u64, patch: &Patch) -> Replacements {
    let mut replacements = Vec::new();
    let mut with = Vec::new();
    let mut kept_until = 0;
    let end = Segment::Old(patch.old_len..patch.old_len);
    for segment in patch.segments.iter().map(|(_, segment)| segment).chain([&end]) {
        match segment {
            Segment::New(bytes) => with.extend(bytes),
            Segment::Old(old) => {
                let range = super::in_file(offset, &(kept_until..old.start));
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
                let file = b"..abcdefghijklmnopqrst\n";
    let job = JobContext::default();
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
